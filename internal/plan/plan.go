// Package plan turns a spec into jobs: the nodes, GPUs and ports of each process, and the loads to
// send. A plan is plain data with symbolic hosts, and making one starts nothing.
package plan

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"plateau/internal/engine"
	"plateau/internal/engine/catalog"
	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/yamlfile"
)

// Aggregated is the mode of a job whose one server does both prefill and decode.
const Aggregated = "aggr"

// Plan is all that one invocation will do.
type Plan struct {
	Jobs     []Job    `json:"jobs"`
	Warnings []string `json:"warnings"`
}

// Job is one deployment, started once.
type Job struct {
	ID     string `json:"id"`
	Mode   string `json:"mode"`
	Engine string `json:"engine"`
	Nodes  int    `json:"nodes"`
	// GPUsPerNode is nil where nothing says, and the job is taken to fit one machine.
	GPUsPerNode *int `json:"gpus_per_node"`
	// TotalGPUs are allocated, and GPUsUsed have a rank.
	TotalGPUs int `json:"total_gpus"`
	GPUsUsed  int `json:"gpus_used"`
	// Segment is the number of nodes that must share an NVLink domain, or zero.
	Segment int `json:"segment,omitempty"`
	// Gate is the number of requests that each decode worker waits for, or zero.
	Gate int `json:"fill_gate,omitempty"`
	// LinkWarmup is a number of small requests that connect every prefill rank to every decode rank.
	LinkWarmup int `json:"link_warmup,omitempty"`

	Labels     map[string]string `json:"labels,omitempty"`
	Deployment result.Deployment `json:"deployment"`

	Site spec.Site `json:"site"`
	// Origins says which flag, or which line of which file, each fact of the site came from.
	Origins map[string]string `json:"site_origins,omitempty"`
	// Rehearsal says what was changed for the simulator. CannotRun says what a real run lacks.
	Rehearsal []string `json:"rehearsal,omitempty"`
	CannotRun []string `json:"cannot_run,omitempty"`

	Client spec.Client `json:"client"`
	Loads  []Load      `json:"loads"`
	// Processes start in Dir, after Files are written to the job's folder. The last to serve takes the loads.
	Processes []engine.Process  `json:"processes"`
	Files     map[string]string `json:"files,omitempty"`
	Dir       string            `json:"dir"`
	// Setup runs before the processes, and Evaluations after the loads.
	Setup       []engine.Process `json:"setup,omitempty"`
	Evaluations []Evaluation     `json:"accuracy,omitempty"`
	// Inputs are what the processes read, by the paths that they see.
	Inputs []string `json:"inputs,omitempty"`
	// Settings are filled in when the job is stored in a run.
	Settings map[string]string `json:"settings,omitempty"`
	// FixedPort is set when the server's port is the user's choice, and may not be traded for a free one.
	FixedPort bool `json:"fixed_port,omitempty"`
}

// DefaultTimeLimit is asked of Slurm when the site names none.
const DefaultTimeLimit = spec.TimeLimit(2 * time.Hour)

// profileStop is the least time that workers under nsys get to exit, since it writes its report first.
const profileStop = yamlfile.Duration(5 * time.Minute)

// TimeLimit is the length of the job's allocation.
func (j *Job) TimeLimit() spec.TimeLimit { return cmp.Or(j.Site.Time, DefaultTimeLimit) }

// GPUHours is what the job asks for.
func (j *Job) GPUHours() float64 { return float64(j.TotalGPUs) * time.Duration(j.TimeLimit()).Hours() }

// Simulated reports whether no real engine is started.
func (j *Job) Simulated() bool { return j.Engine == catalog.Simulator }

// Front is the process that loads are sent to.
func (j *Job) Front() *engine.Process {
	if last := &j.Processes[len(j.Processes)-1]; last.Role == spec.Router {
		return last
	}
	return &j.Processes[0]
}

// Options are the choices of a command line.
type Options struct {
	// Engine replaces the spec's. The simulator does not: it stands in for each process.
	Engine string
	// MaxStreams is the most connections that this machine allows a rehearsal.
	MaxStreams int
	// UntilStable sets aside the counts of every load that can do without one.
	UntilStable bool
}

// planner holds one spec while it is planned.
type planner struct {
	*spec.Spec
	Options
	engine     *engine.Engine
	shapes     map[*spec.Worker]engine.Shape
	rehearsing bool
}

// Make plans a spec. Its faults go to the spec's file, and no job comes of a spec that has any, or
// that was not sound to begin with.
func Make(s *spec.Spec, sound bool, options Options) (jobs []Job) {
	before := s.File.Faults()
	p := &planner{Spec: s, Options: options, shapes: map[*spec.Worker]engine.Shape{}}
	spec.OneOf(s.File, &s.Engine, catalog.Names...)
	if p.rehearsing = options.Engine == catalog.Simulator && s.Engine != catalog.Simulator && s.Engine != ""; !p.rehearsing {
		s.Engine = cmp.Or(options.Engine, s.Engine)
	}
	if s.Engine == "" {
		s.File.Fault(&s.Engine, "is needed: one of %s", strings.Join(catalog.Names, ", "))
	}
	if p.engine = catalog.Find(s.Engine); p.engine == nil {
		return nil
	}
	for _, w := range s.Workers.All() {
		p.shapes[w] = p.engine.Shape(s, w)
		p.checkGroup(w)
	}
	for i := range s.Loads {
		p.checkLoad(&s.Loads[i])
	}
	if !sound || s.File.Faults() > before {
		return nil
	}

	groups := byServerStart(p.loads())
	for _, loads := range groups {
		id := s.Name
		if first := &loads[0]; len(groups) > 1 && first.Traffic.Gated() {
			id += "-" + first.Name
		} else if len(groups) > 1 {
			id += "-" + first.Traffic.Mode
		}
		jobs = append(jobs, p.job(id, loads))
	}
	if s.File.Faults() == before {
		p.addEvaluations(jobs)
	}
	if s.File.Faults() > before {
		return nil
	}
	return jobs
}

// byServerStart puts together the loads that one start of the servers can take. The fill gate opens
// once, so each gated load is alone.
func byServerStart(loads []Load) (groups [][]Load) {
	for _, l := range loads {
		i := slices.IndexFunc(groups, func(group []Load) bool { return group[0].Traffic.Mode == l.Traffic.Mode && !l.Traffic.Gated() })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], l)
	}
	return groups
}

func (p *planner) job(id string, loads []Load) Job {
	job := Job{
		ID: id, Mode: loads[0].Traffic.Mode, Engine: p.Spec.Engine, Site: p.Site, Origins: p.Site.Origins(p.File),
		Client: p.Client, Loads: loads, Files: map[string]string{}, Dir: p.Dir, Labels: p.Labels,
	}
	job.Client.ServerCounts = p.engine.OwnTokenizer
	for _, w := range p.Workers.All() {
		if w.Nsys != "" && !p.rehearsing {
			job.Client.Timeouts.Stop = max(job.Client.Timeouts.Stop, profileStop)
		}
	}
	if job.Mode == spec.EndToEnd && p.Workers.Server != nil {
		job.Mode = Aggregated
	}
	p.shapeLoads(&job)
	workers := p.workers(&job)
	if p.place(&job, workers) {
		p.addProcesses(&job, workers)
		p.addSetup(&job)
		job.Deployment = describe(&job, workers)
	}
	if !p.rehearsing {
		job.CannotRun = p.CannotRun
	}
	if !job.Simulated() && filepath.IsAbs(p.Model) {
		job.Inputs = append(job.Inputs, p.Model)
	}
	return job
}
