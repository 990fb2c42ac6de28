package plan

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"plateau/internal/engine"
	"plateau/internal/engine/simulator"
	"plateau/internal/spec"
)

// VisibleDevices is the variable that gives a process its GPUs.
const VisibleDevices = "CUDA_VISIBLE_DEVICES"

func (p *planner) addProcesses(job *Job, workers []*engine.Instance) {
	routing := &engine.Routing{Spec: p.Spec, Program: &p.Workers.Router, Mode: job.Mode, Port: routerPort, SparePorts: firstSparePort, Files: job.Files}
	for _, w := range workers {
		processes := p.engine.Worker(w)
		first := &processes[0]
		first.Health, first.CacheReset = cmp.Or(w.Health, first.Health), cmp.Or(w.CacheReset, first.CacheReset)
		for i := range processes {
			w.Wrap(&processes[i])
			p.giveDevices(&processes[i], w, job)
		}
		if p.rehearsing {
			first.Placement = w.Shares
			processes = []engine.Process{simulator.StandInForWorker(*first, w)}
		}
		for _, process := range processes {
			job.Processes = append(job.Processes, p.fillIn(process, w.Host(), w.Port))
		}
		switch w.Role {
		case spec.Prefill:
			routing.Prefill = append(routing.Prefill, w)
		case spec.Decode:
			routing.Decode = append(routing.Decode, w)
		}
	}
	if len(routing.Decode) == 0 {
		return
	}
	routing.Node = routing.Decode[0].Shares[0].Node
	router := p.engine.Router(routing)
	if p.rehearsing {
		router = simulator.StandInForRouter(router, routing)
	}
	job.Processes = append(job.Processes, p.fillIn(router, engine.Host(routing.Node), routing.Port))
	if p.engine.LazyLinks && job.Mode == spec.EndToEnd {
		job.LinkWarmup = 2 * len(routing.Prefill) * routing.Prefill[0].Shape.DataRanks * len(routing.Decode) * routing.Decode[0].Shape.DataRanks
	}
}

// giveDevices names a process's GPUs, if they are the same on each of its nodes. Otherwise the launcher
// gives each rank its own.
func (p *planner) giveDevices(process *engine.Process, w *engine.Instance, job *Job) {
	gpus := process.Placement[0].GPUs
	_, given := process.Env[VisibleDevices]
	switch {
	case given && w.SharesNode:
		p.File.Fault(&w.Env, "%s is dealt by the planner to workers that share a node", VisibleDevices)
	case given, job.GPUsPerNode == nil && !w.SharesNode:
	case !slices.ContainsFunc(process.Placement, func(share engine.Share) bool { return !slices.Equal(share.GPUs, gpus) }):
		process.Env[VisibleDevices] = Devices(gpus)
	case w.SharesNode && w.Shape.DataRanks == 1:
		p.File.Warn(&w.TP, "the %s worker has unequal shares of nodes that others use too, so each rank sees only its own GPU, which tensor-parallel attention may not survive", w.Role)
	}
}

// Devices lists GPUs as VisibleDevices does.
func Devices(gpus []int) string {
	names := make([]string, len(gpus))
	for i, gpu := range gpus {
		names[i] = strconv.Itoa(gpu)
	}
	return strings.Join(names, ",")
}

// fillIn replaces the placeholders that a spec's own commands and variables may use.
func (p *planner) fillIn(process engine.Process, host string, port int) engine.Process {
	return rewritten(process, func(text string) string {
		if strings.Contains(text, "{") {
			text = strings.ReplaceAll(strings.ReplaceAll(text, "{host}", host), "{port}", engine.Port(port))
			text = strings.ReplaceAll(text, "{model}", p.Model)
		}
		return text
	})
}

func rewritten(process engine.Process, change func(string) string) engine.Process {
	process.Argv, process.Env = slices.Clone(process.Argv), maps.Clone(process.Env)
	for i, arg := range process.Argv {
		process.Argv[i] = change(arg)
	}
	for name, value := range process.Env {
		process.Env[name] = change(value)
	}
	return process
}
