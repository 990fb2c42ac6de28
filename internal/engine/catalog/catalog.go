// Package catalog lists the engines by the names that specs use.
package catalog

import (
	"io"
	"maps"
	"slices"

	"plateau/internal/engine"
	"plateau/internal/engine/command"
	"plateau/internal/engine/llamacpp"
	"plateau/internal/engine/sglang"
	"plateau/internal/engine/simulator"
	"plateau/internal/engine/trtllm"
	"plateau/internal/engine/vllm"
	"plateau/internal/sim"
	"plateau/internal/yamlfile"
)

// Simulator is the name of the simulated engine.
const Simulator = "sim"

var engines = map[string]*engine.Engine{
	Simulator:   &simulator.Engine,
	"trtllm":    &trtllm.Engine,
	"vllm":      &vllm.Engine,
	"sglang":    &sglang.Engine,
	"llama.cpp": &llamacpp.Engine,
	"command":   &command.Engine,
}

// Names lists the engines.
var Names = slices.Sorted(maps.Keys(engines))

// Find returns an engine, or nil.
func Find(name string) *engine.Engine { return engines[name] }

// Imitations set the simulator up from another engine's options file, and may make it log as that does.
var Imitations = map[string]func(options *yamlfile.File, server *sim.Server, log io.Writer){
	"trtllm": trtllm.Simulate,
}
