package plan

import (
	"cmp"
	"fmt"

	"plateau/internal/engine/catalog"
	"plateau/internal/engine/simulator"
	"plateau/internal/spec"
	"plateau/internal/workload"
)

const (
	rehearsalISL, rehearsalOSL = 32, 8
	// A gated load keeps its output length up to gatedOSL, so that its log has full batches to score.
	// It streams only if that makes no more than gatedEvents.
	gatedOSL, gatedEvents = 2048, 300_000
	traceRequests         = 100
)

// shorten makes a job's loads quick and free of any model or dataset. It keeps the topology, and the
// concurrency and number of requests unless the machine cannot hold them.
func (p *planner) shorten(job *Job) {
	job.Engine = catalog.Simulator
	job.Rehearsal = []string{fmt.Sprintf("the simulator stands in for %s, with time shortened %g times", p.Spec.Engine, 1/simulator.TimeScale)}
	p.Tokenizer, job.Client.Tokenizer, job.Client.ServerCounts = "", "", true
	for i := range job.Loads {
		l := &job.Loads[i]
		note := func(format string, args ...any) {
			job.Rehearsal = append(job.Rehearsal, l.Name+": "+fmt.Sprintf(format, args...))
		}
		if l.NumPrompts == 0 {
			l.NumPrompts = max(traceRequests, l.Concurrency)
			note("%d requests stand in for the whole trace", l.NumPrompts)
		}
		if p.MaxStreams > 0 && l.Streams() > p.MaxStreams {
			l.Concurrency = p.MaxStreams
			note("concurrency %d, the most that the descriptor limit allows", l.Concurrency)
		}
		t, longest := &l.Traffic, rehearsalOSL
		if t.Gated() {
			longest = gatedOSL
		}
		isl, osl := min(cmp.Or(l.ISL, rehearsalISL), rehearsalISL), min(cmp.Or(l.OSL, longest), longest)
		note("random prompts of %d tokens with outputs of %d stand in for the %s load's %s and %s", isl, osl, t.Dataset, orFiles(l.ISL), orFiles(l.OSL))
		if osl < l.OSL {
			t.DecodeSteps = 0
		}
		if t.Gated() && t.Stream && l.NumPrompts*osl/max(p.shapes[p.Workers.Decode].StreamInterval, 1) > gatedEvents {
			t.Stream = false
			note("replies are not streamed, since only the workers' logs are scored")
		}
		l.ISL, l.OSL, l.SkipRows, l.Rate = isl, osl, 0, l.Rate/simulator.TimeScale
		t.ISL, t.OSL, t.Nominal, t.PrefixLen, t.FinalRate = spec.Fixed(isl), spec.Fixed(osl), spec.Lengths{}, 0, t.FinalRate/simulator.TimeScale
		t.Dataset, t.DatasetPath, t.Generate, t.ChatTemplate, t.Endpoint = workload.Random, "", nil, "", ""
		if t.Prompts = spec.AsIDs; t.API == spec.Chat {
			t.Prompts = spec.AsText
		}
		if t.Arrivals == spec.Recorded {
			t.Arrivals = spec.AtOnce
		}
	}
}

func orFiles(length int) string {
	if length == 0 {
		return "its own"
	}
	return fmt.Sprint(length)
}
