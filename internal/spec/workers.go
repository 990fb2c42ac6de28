package spec

import (
	"iter"
	"math"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// The roles of a process.
const (
	Server  = "server"
	Prefill = "prefill"
	Decode  = "decode"
	Router  = "router"
)

// Ways to bind a worker to NUMA nodes.
const (
	// NUMAMemory allocates only from nodes 0 and 1, the CPUs' own on GB200 and GB300.
	NUMAMemory = "memory"
	// NUMALocal runs each rank on the node of its GPU.
	NUMALocal = "local"
)

const maxWorkers = 4096

// Workers are the groups of processes: one server, or prefill and decode workers behind a router.
type Workers struct {
	Server  *Worker `yaml:"server"`
	Prefill *Worker `yaml:"prefill"`
	Decode  *Worker `yaml:"decode"`
	Router  Program `yaml:"router"`
}

// Program is how any process is started.
type Program struct {
	// Command is the whole argv for the command engine, and replaces the executable of any other.
	Command []string `yaml:"command"`
	// Args follow the arguments that plateau gives.
	Args []string          `yaml:"args"`
	Env  map[string]string `yaml:"env"`
	// Options are the engine's own keys.
	Options *yaml.Node `yaml:"options"`
}

// Worker describes a group of equal workers. A size that is zero is left to the options, or is 1.
type Worker struct {
	Count int `yaml:"count"`
	TP    int `yaml:"tp"`
	PP    int `yaml:"pp"`
	CP    int `yaml:"cp"`
	EP    int `yaml:"ep"`
	// AttentionDP gives each of the TP ranks a batch of its own.
	AttentionDP bool `yaml:"attention_dp"`
	// MTP is the number of draft tokens in a step.
	MTP int `yaml:"mtp"`
	// EPLBSlots is the number of places for experts, replicas included, and Experts the model's own number.
	EPLBSlots int `yaml:"eplb_slots"`
	Experts   int `yaml:"experts"`

	Program `yaml:",inline"`
	// OptionsFile holds options whose top-level keys Options replace.
	OptionsFile string `yaml:"options_file"`
	NUMA        string `yaml:"numa" choices:"memory,local"`
	// Nsys is the range of iterations to profile, such as 200-250.
	Nsys string `yaml:"nsys"`

	// Port fixes a server's port. Health and CacheReset replace the engine's routes.
	Port       int    `yaml:"port"`
	Health     string `yaml:"health"`
	CacheReset string `yaml:"cache_reset"`
}

// SetDefaults gives the values that hold when nothing is said.
func (w *Worker) SetDefaults() { w.Count = 1 }

// All yields the groups that there are, with their roles.
func (w *Workers) All() iter.Seq2[string, *Worker] {
	return func(yield func(string, *Worker) bool) {
		_ = (w.Server == nil || yield(Server, w.Server)) && (w.Prefill == nil || yield(Prefill, w.Prefill)) && (w.Decode == nil || yield(Decode, w.Decode))
	}
}

var iterationRange = regexp.MustCompile(`^\d+(-\d+)?(,\d+(-\d+)?)*$`)

func (s *Spec) checkWorkers() {
	faults, groups := s.File, &s.Workers
	if disaggregated := groups.Prefill != nil || groups.Decode != nil; groups.Server != nil && disaggregated {
		faults.Fault(&groups.Server, "does not go with prefill and decode workers: serving is aggregated or it is not")
	} else if !disaggregated {
		if groups.Server == nil {
			groups.Server = &Worker{Count: 1}
		}
		if groups.Server.Count > 1 {
			faults.Fault(&groups.Server.Count, "must be 1: there is no router in front of aggregated servers")
		}
		if faults.Given(&groups.Router) {
			faults.Fault(&groups.Router, "needs prefill and decode workers")
		}
	}
	groups.Router.check(faults)
	for role, w := range groups.All() {
		w.check(faults)
		Within(faults, &w.Count, 1, maxWorkers)
		for _, size := range []*int{&w.TP, &w.PP, &w.CP, &w.EP} {
			if faults.Given(size) {
				Within(faults, size, 1, maxGPUs)
			}
		}
		Within(faults, &w.MTP, 0, 64)
		Within(faults, &w.EPLBSlots, 0, 1<<20)
		Within(faults, &w.Experts, 0, 1<<20)
		if Within(faults, &w.Port, 0, math.MaxUint16); w.Port != 0 && role != Server {
			faults.Fault(&w.Port, "is dealt by the planner for prefill and decode workers")
		}
		if OneOf(faults, &w.NUMA, NUMAMemory, NUMALocal); w.Nsys != "" && !iterationRange.MatchString(w.Nsys) {
			faults.Fault(&w.Nsys, "want a range of iterations, such as 200-250")
		}
		checkRoute(faults, &w.Health)
		checkRoute(faults, &w.CacheReset)
	}
}

func (p *Program) check(faults Faults) {
	if len(p.Command) == 1 && strings.Contains(p.Command[0], " -") {
		faults.Fault(&p.Command, `is not given to a shell: write a list with one item for each argument, such as [serve, --port, "{port}"]`)
	}
	for name := range p.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			faults.Fault(&p.Env, "%q is not a variable's name", name)
		}
	}
	if p.Options != nil && p.Options.Kind != yaml.MappingNode {
		faults.Fault(&p.Options, "want the engine's own keys with values, such as {max_batch_size: 64}")
		p.Options = nil
	}
}

// checkMode makes sure that there are the workers which a load's mode uses.
func (s *Spec) checkMode(l *Load) {
	switch w := &s.Workers; {
	case w.Server != nil && !l.Gated():
	case w.Decode == nil && l.Mode != CtxOnly:
		s.File.Fault(&l.Mode, "%s needs workers.decode", l.Mode)
	case w.Prefill == nil && l.Mode != GenOnlyNoContext:
		s.File.Fault(&l.Mode, "%s needs workers.prefill", l.Mode)
	}
}
