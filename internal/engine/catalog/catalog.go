// Package catalog lists the engines by the names that specs use.
package catalog

import (
	"maps"
	"slices"

	"plateau/internal/engine"
	"plateau/internal/engine/command"
	"plateau/internal/engine/llamacpp"
	"plateau/internal/engine/simulator"
)

// Simulator is the name of the simulated engine.
const Simulator = "sim"

var engines = map[string]engine.Engine{
	Simulator:   simulator.Plan,
	"llama.cpp": llamacpp.Plan,
	"command":   command.Plan,
}

// Names lists the engines.
func Names() []string { return slices.Sorted(maps.Keys(engines)) }

// Find returns an engine, or nil.
func Find(name string) engine.Engine { return engines[name] }
