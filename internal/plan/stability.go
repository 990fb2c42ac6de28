package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"plateau/internal/result"
	"plateau/internal/search"
	"plateau/internal/spec"
	"plateau/internal/steady"
)

const (
	// uncappedRequests is the count of an open loop that names none and cannot run until it is stable.
	uncappedRequests = 1000
	// mostRequests bounds a load that runs until it is stable.
	mostRequests = 10_000_000
	// A rehearsal searches no higher than these, and an open loop in it has no more requests.
	rehearsedConcurrency, rehearsedRate, rehearsedRequests = 16, 200, 200
	// A file's rows are made ready while the server waits, so a load with no time limit takes only about as many as these.
	fileRounds, fileTime, fileRequests = 30, 15 * time.Minute, 5000
)

// loads expands the spec's loads, once the command line and the job have had their say in how they end.
func (p *planner) loads() []Load {
	loads := slices.Clone(p.Loads)
	for i := range loads {
		p.chooseEnd(&loads[i], &p.Loads[i])
		p.boundSearch(&loads[i])
	}
	points := Loads(loads)
	for i := range points {
		if l := &points[i]; p.rehearsing && l.NumPrompts == 0 && (l.UntilStable != nil || l.Search != nil) {
			l.NumPrompts = cmp.Or(l.LeastRounds()*l.Concurrency, rehearsedRequests)
		}
	}
	return points
}

// chooseEnd changes a copy of a load, since the file knows only the original's place.
func (p *planner) chooseEnd(l, original *spec.Load) {
	why := l.NeedsCount()
	if why == "" && p.Clients > 1 {
		why = "several clients share a load by its count"
	}
	switch {
	case why == "" && p.UntilStable:
		l.UntilStable, l.NumPrompts, l.Rounds, l.Warmup = true, 0, 0, nil
	case why != "" && (p.UntilStable || l.Precision != 0 || l.TimeLimit != 0):
		p.File.Warn(original, "does not run until it is stable: %s", why)
	case !l.UntilStable && (l.Precision != 0 || l.TimeLimit != 0):
		p.File.Warn(original, "names its count, so precision and time_limit apply only with --until-stable")
	}
	if l.UntilStable && why != "" {
		if l.UntilStable = false; len(l.Concurrency) == 0 || l.Search != nil && l.Search.Of == search.Rate {
			l.NumPrompts = uncappedRequests
		}
	}
}

// boundSearch lets a search that names no bound go past what the workers hold, as far as this machine can follow.
func (p *planner) boundSearch(l *spec.Load) {
	if l.Search == nil {
		return
	}
	most := slices.Max(l.Concurrency)
	if l.MaxConcurrency == 0 {
		for _, w := range p.Workers.All() {
			most = max(most, min(2*w.Count*p.shapes[w].DataRanks*p.shapes[w].MaxBatch, spec.MaxConcurrency))
		}
		most = min(most, cmp.Or(p.MaxStreams, most))
	}
	if p.rehearsing {
		most = min(most, rehearsedConcurrency)
		l.Search = &search.Terms{Of: l.Search.Of, SLO: l.SLO, Most: rehearsedRate} // the file's rates would be slow to rehearse
	}
	l.Concurrency = []int{most}
}

func stopTerms(l *spec.Load) *result.StopTerms {
	return &result.StopTerms{Precision: cmp.Or(float64(l.Precision), steady.DefaultPrecision), TimeLimitS: time.Duration(l.TimeLimit).Seconds(), SLO: l.SLO}
}

func newSearch(l spec.Load) Load {
	planned, terms := newLoad(l, 0, 0), *l.Search
	planned.Search, planned.Concurrency = &terms, slices.Max(l.Concurrency)
	if l.NumPrompts > 0 && terms.Of == search.Concurrency {
		planned.Concurrency = min(planned.Concurrency, l.NumPrompts)
	}
	if terms.Of == search.Concurrency {
		terms.Most = float64(planned.Concurrency)
		terms.Least = min(terms.Least, terms.Most)
	}
	if !l.UntilStable && l.NumPrompts == 0 {
		planned.Rounds = cmp.Or(l.Rounds, defaultRounds)
	}
	planned.WarmupRound = !l.UntilStable && l.Warmup == nil
	if l.Name == "" && len(l.SLO) > 0 {
		planned.Name += "_slo"
	} else if l.Name == "" {
		planned.Name += "_auto"
	}
	return planned
}

// Step is the load of one step of a search.
func (l *Load) Step(s search.Step) Load {
	step := *l
	step.Search, step.Rounds, step.WarmupRound, step.Rate = nil, 0, false, s.Rate
	warmup := uncappedWarmup
	if step.Name = fmt.Sprintf("%s_rate%g", l.Name, s.Rate); s.Rate == 0 {
		step.Name, step.Concurrency, warmup = fmt.Sprintf("%s_con%d", l.Name, s.Concurrency), s.Concurrency, s.Concurrency
		step.Traffic.Arrivals = spec.AtOnce
	}
	if l.Rounds > 0 {
		step.NumPrompts = l.Rounds * s.Concurrency
	} else if l.UntilStable == nil && l.Search.Of == search.Rate && s.Rate == 0 {
		step.NumPrompts = min(l.NumPrompts, defaultRounds)
	}
	if l.WarmupRound {
		step.Warmup = warmup
	}
	return step
}

// LeastRounds is how many rounds of requests the load, or a step of it, must have to hand.
func (l *Load) LeastRounds() int { return cmp.Or(l.Rounds, steady.LeastRounds) }

// Requests bounds the requests that the load may come to send. The least is zero if the count is fixed.
func (l *Load) Requests() (least, most int) {
	switch {
	case l.NumPrompts > 0, l.UntilStable == nil && l.Search == nil:
		return 0, l.NumPrompts
	case l.Search != nil:
		return l.LeastRounds() * max(int(l.Search.Least), 1), min(l.LeastRounds()*l.Concurrency, mostRequests)
	}
	least, likely := l.LeastRounds()*l.Concurrency, float64(fileRounds*l.Concurrency)
	if l.Rate > 0 {
		least, likely = steady.LeastArrivals, l.Rate*fileTime.Seconds()
	}
	if !l.UsesUpRows() || l.UntilStable.TimeLimitS > 0 {
		return least, mostRequests
	}
	return least, int(min(max(likely, fileRequests), mostRequests))
}
