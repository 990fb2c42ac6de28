// Package plan turns a spec into jobs: the processes to start and the loads to send. A plan is plain
// data with symbolic hosts, and making one starts nothing.
package plan

import (
	"cmp"
	"strings"

	"plateau/internal/engine"
	"plateau/internal/engine/catalog"
	"plateau/internal/spec"
)

// Plan is all that one invocation will do.
type Plan struct {
	Jobs []Job `json:"jobs"`
}

// Job is one deployment, started once.
type Job struct {
	ID          string      `json:"id"`
	Mode        string      `json:"mode"`
	Engine      string      `json:"engine"`
	Nodes       int         `json:"nodes"`
	GPUsPerNode int         `json:"gpus_per_node"`
	TotalGPUs   int         `json:"total_gpus"`
	GPUsUsed    int         `json:"gpus_used"`
	Client      spec.Client `json:"client"`
	// Probe is set when the server must generate a token, besides being healthy, to count as ready.
	Probe     bool      `json:"probe"`
	Loads     []Load    `json:"loads"`
	Processes []Process `json:"processes"`
}

// Process is a server to start. Its arguments and environment may hold the engine package's placeholders.
type Process struct {
	Name  string            `json:"name"`
	Argv  []string          `json:"argv"`
	Env   map[string]string `json:"env,omitempty"`
	Dir   string            `json:"dir"`
	Files map[string]string `json:"files,omitempty"`
	// Port is zero when any free one will do.
	Port       int    `json:"port,omitempty"`
	Health     string `json:"health"`
	CacheReset string `json:"cache_reset,omitempty"`
}

// Make plans a spec, or reports all that is wrong with it. An engine's name, if given, replaces the spec's.
func Make(s *spec.Spec, engineName string) ([]Job, error) {
	if s.Engine == "" && engineName == "" {
		s.File.Fault(&s.Engine, "is needed: one of %s", strings.Join(catalog.Names(), ", "))
	}
	spec.OneOf(s.File, &s.Engine, catalog.Names()...)
	w := &s.Workers.Server
	if engineName == catalog.Simulator && s.Engine != catalog.Simulator && s.Engine != "" {
		// The real engine's options, command and routes mean nothing to the simulator.
		*w = spec.Worker{TP: w.TP, PP: w.PP}
	}
	s.Engine = cmp.Or(engineName, s.Engine)
	var server engine.Server
	if plan := catalog.Find(s.Engine); plan != nil {
		server = plan(s)
	}
	if err := s.File.Err(); err != nil {
		return nil, err
	}

	gpus := w.TP * w.PP
	job := Job{
		ID: s.Name, Mode: "aggregated", Engine: s.Engine, Nodes: 1, GPUsPerNode: gpus, TotalGPUs: gpus, GPUsUsed: gpus,
		Client: s.Client, Probe: true, Loads: Loads(s.Loads),
		Processes: []Process{{
			Name: "server", Argv: server.Argv, Env: w.Env, Dir: s.Dir, Files: server.Files, Port: w.Port,
			Health: cmp.Or(w.Health, server.Health), CacheReset: cmp.Or(w.CacheReset, server.CacheReset),
		}},
	}
	job.Client.ServerCounts = server.OwnTokenizer
	return []Job{job}, nil
}
