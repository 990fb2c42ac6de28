// Package command starts any program that serves the OpenAI API.
package command

import (
	"maps"
	"slices"
	"strings"

	"plateau/internal/engine"
	"plateau/internal/spec"
)

// Plan takes the worker's command as it stands.
func Plan(s *spec.Spec) engine.Server {
	w := &s.Workers.Server
	words := slices.AppendSeq(slices.Clone(w.Command), maps.Values(w.Env))
	switch {
	case len(w.Command) == 0:
		s.File.Fault(&s.Engine, `needs workers.server.command, such as [vllm, serve, "{model}", --port, "{port}"]`)
	case w.Port == 0 && !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, engine.Port) }):
		s.File.Fault(&w.Command, `does not say where the server listens: pass it "{port}", or set workers.server.port`)
	}
	if w.Options != nil {
		s.File.Fault(&w.Options, "the command engine has no options: put them in its command")
	}
	return engine.Server{Argv: engine.Executable(w), Health: "/health"}
}
