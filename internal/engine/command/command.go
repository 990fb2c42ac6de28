// Package command starts any program that serves the OpenAI API.
package command

import (
	"maps"
	"slices"
	"strings"

	"plateau/internal/engine"
	"plateau/internal/spec"
)

// Engine takes the worker's command as it stands.
var Engine = engine.Engine{Shape: shape, Worker: worker, OneNode: true}

func shape(s *spec.Spec, w *spec.Worker) engine.Shape {
	words := slices.AppendSeq(slices.Concat(w.Command, w.Args), maps.Values(w.Env))
	switch {
	case len(w.Command) == 0:
		s.File.Fault(&s.Engine, `needs workers.server.command, such as [vllm, serve, "{model}", --port, "{port}"]`)
	case w.Port == 0 && !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, "{port}") }):
		s.File.Fault(&w.Command, `does not say where the server listens: pass it "{port}", or set workers.server.port`)
	}
	engine.RefuseKeys(s, &w.Options, &w.OptionsFile, &w.EP, &w.MTP, &w.EPLBSlots, &w.Nsys)
	return engine.Shape{GPUs: max(w.TP, 1) * max(w.PP, 1) * max(w.CP, 1), DataRanks: 1}
}

func worker(w *engine.Instance) []engine.Process { return []engine.Process{w.Serving(nil)} }
