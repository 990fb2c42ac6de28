// Package engine says what differs from one inference server to the next. Each engine is a package
// below this one, and catalog lists them. An engine starts nothing, and records what is wrong in the
// spec's file.
package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"plateau/internal/spec"
)

// Engine is a kind of server.
type Engine struct {
	// Shape reads a group's sizes and limits from its keys and its options.
	Shape func(s *spec.Spec, w *spec.Worker) Shape
	// Worker returns the processes of one worker. The first serves requests.
	Worker func(w *Instance) []Process
	// Router is nil for an engine that cannot disaggregate.
	Router func(r *Routing) Process

	// MPI is set when a worker is one process for each GPU, wherever that GPU is. Otherwise it is one for
	// each node, and its nodes must be alike.
	MPI bool
	// OneNode is set when a worker cannot span nodes at all.
	OneNode bool
	// FillGate is set when decode workers can hold a load back until all of it has arrived.
	FillGate bool
	// LazyLinks is set when a prefill and a decode rank connect only at their first transfer.
	LazyLinks bool
	// OwnTokenizer is set when the model has no tokenizer.json, so that only the server can count.
	OwnTokenizer bool
}

// Shape is what the planner needs to know of a group. A limit that is zero is not known.
type Shape struct {
	GPUs int
	// TP, PP and CP are zero where they are the group's own keys.
	TP, PP, CP int
	// PerfectRouting is set when experts are chosen by a schedule, not by the model.
	PerfectRouting bool
	// DataRanks is the number of batches that a worker runs side by side. The limits are for each.
	DataRanks           int
	MaxBatch, MaxTokens int
	MaxSeqLen           int
	ChunkedPrefill      bool
	Draft               int
	EP, Slots           int
	// GraphSizes are the batch sizes that others are padded up to.
	GraphSizes     []int
	StreamInterval int
}

// Share is the GPUs that a worker has on one node.
type Share struct {
	Node int   `json:"node"`
	GPUs []int `json:"gpus"`
}

// Instance is one placed worker.
type Instance struct {
	Spec *spec.Spec
	*spec.Worker
	Shape      Shape
	Role, Name string
	Mode       string
	Shares     []Share
	SharesNode bool
	// Port serves requests. SparePorts is the first of SparePortCount that are the worker's to use.
	Port, SparePorts int
	// Gate is the number of requests that a decode worker waits for, or zero.
	Gate int
	// Files are the job's, by name. The workers of a group share theirs.
	Files map[string]string
}

// SparePortCount covers the ports that an engine derives from one that it is given.
const SparePortCount = 16

// Routing is a placed router.
type Routing struct {
	Spec *spec.Spec
	*spec.Program
	Mode             string
	Node             int
	Port, SparePorts int
	Prefill, Decode  []*Instance
	Files            map[string]string
}

// Process is a program to start. Its text may hold the placeholders of this package.
type Process struct {
	Name string            `json:"name"`
	Role string            `json:"role"`
	Argv []string          `json:"argv"`
	Env  map[string]string `json:"env,omitempty"`
	// Placement has its nodes, the first one first. A router has no GPUs.
	Placement []Share `json:"placement"`
	// Ranks is the number of copies that MPI starts; without MPI it is 1.
	Ranks int `json:"ranks"`
	// MPILauncher is the word of Argv that only works under srun or mpirun.
	MPILauncher string `json:"mpi_launcher,omitempty"`
	// Port is zero for a process that serves no requests. OtherPorts are those that it may also bind.
	Port       int    `json:"port,omitempty"`
	OtherPorts []int  `json:"other_ports,omitempty"`
	Health     string `json:"health,omitempty"`
	CacheReset string `json:"cache_reset,omitempty"`
	// Uncontained is set for plateau's own steps, which need no container.
	Uncontained bool `json:"-"`
	// SimArgs let the simulator read this process's own options in a rehearsal.
	SimArgs []string `json:"-"`
}

// ClientRole is that of a process that sends a share of a load, and talks to its supervisor by stdin and stdout.
const ClientRole = "client"

// Placeholders that are filled in when a job starts.
const (
	Dir     = "{dir}"     // the job's folder in the run
	Plateau = "{plateau}" // this program
)

// Host is the placeholder for the name of a job's node.
func Host(node int) string { return fmt.Sprintf("{node%d}", node) }

// Listen is the placeholder for a program on a node that can listen only at an IP address.
func Listen(node int) string { return fmt.Sprintf("{listen%d}", node) }

// Port is the placeholder for a planned port, which a workstation trades for a free one. YAML leaves
// it unquoted, so that it can become a number.
func Port(planned int) string { return fmt.Sprintf("__port%d__", planned) }

// Host is where the worker serves.
func (w *Instance) Host() string { return Host(w.Shares[0].Node) }

// Address is its host and port.
func (w *Instance) Address() string { return w.Host() + ":" + Port(w.Port) }

// Serving starts a worker's first process: the group's command or the usual one, then the arguments.
func (w *Instance) Serving(usual []string, args ...string) Process {
	return Process{
		Name: w.Name, Role: w.Role, Argv: CommandLine(&w.Program, usual, args...), Env: Environment(&w.Program),
		Placement: w.Shares, Ranks: 1, Port: w.Port, Health: "/health",
	}
}

// OnNode makes the process of a worker's i-th node. Only the first serves.
func (w *Instance) OnNode(i int, usual []string, args ...string) Process {
	p := w.Serving(usual, args...)
	if p.Placement = w.Shares[i : i+1]; i > 0 {
		p.Name, p.Port, p.Health = fmt.Sprintf("%s-node%d", w.Name, i), 0, ""
	}
	return p
}

// Serving starts the router's process.
func (r *Routing) Serving(usual []string, args ...string) Process {
	return Process{
		Name: spec.Router, Role: spec.Router, Argv: CommandLine(r.Program, usual, args...), Env: Environment(r.Program),
		Placement: []Share{{Node: r.Node, GPUs: []int{}}}, Ranks: 1, Port: r.Port, Health: "/health",
	}
}

// CommandLine is a program's command or else the usual one, the given arguments, and the program's own.
func CommandLine(p *spec.Program, usual []string, args ...string) []string {
	if len(p.Command) > 0 {
		usual = p.Command
	}
	return slices.Concat(usual, args, p.Args)
}

// Environment is a copy of a program's that can be added to.
func Environment(p *spec.Program) map[string]string {
	env := make(map[string]string, len(p.Env))
	maps.Copy(env, p.Env)
	return env
}

// Patience is, in seconds, how long a router must wait for its workers to start and for a reply.
func Patience(s *spec.Spec) (start, request string) {
	seconds := func(d time.Duration) string { return fmt.Sprint(int(d.Seconds() + 0.5)) }
	limit := time.Duration(s.Timeouts.Start)
	return seconds(max(limit, time.Second)), seconds(max(limit, 2*time.Hour))
}
