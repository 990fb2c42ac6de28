// Package engine says what differs from one inference server to the next. Each engine is a package
// below this one, and catalog lists them.
package engine

import "plateau/internal/spec"

// Placeholders in a command's arguments and environment, which the supervisor fills in.
const (
	Host    = "{host}"
	Port    = "{port}"
	Model   = "{model}"
	Dir     = "{dir}"     // the job's folder in the run
	Plateau = "{plateau}" // this program
)

// Engine works out how to start a spec's server. It starts nothing, and records what is wrong in
// the spec's file.
type Engine func(s *spec.Spec) Server

// Server is a way to start an engine and to talk to it.
type Server struct {
	Argv []string
	// Files are written to the job's folder first, by name.
	Files map[string]string
	// Health answers 2xx once the server is up. CacheReset, if there is one, empties its prefix cache.
	Health, CacheReset string
	// OwnTokenizer is set when the model has no tokenizer.json, so that only the server can count.
	OwnTokenizer bool
}

// Executable is the start of a worker's argv: its command if it has one, else the engine's usual one.
func Executable(w *spec.Worker, usual ...string) []string {
	if len(w.Command) > 0 {
		usual = w.Command
	}
	return append([]string{}, usual...)
}
