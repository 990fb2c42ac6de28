package gate

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"plateau/internal/glob"
	"plateau/internal/history"
	"plateau/internal/result"
)

// Gate judges points against a history.
type Gate struct {
	History    *history.History
	Place      history.Place
	Thresholds Thresholds
	// Upstream applies perf-sanity's rule instead of ours. PreMerge chooses its wider threshold.
	Upstream, PreMerge bool
}

// repeats are the runs of one case with one config.
type repeats struct {
	key    history.Key
	points []*result.Point
	ids    []string
}

// group keeps the order in which cases first appear. A copy of a run is no repeat of it.
func group(points []result.Point, keyOf func(*result.Point) history.Key) (groups []*repeats) {
	type identity struct {
		history.Key
		config string
	}
	known := map[identity]*repeats{}
	for i := range points {
		p := &points[i]
		which, id := identity{keyOf(p), history.ConfigOf(p)}, history.ID(p)
		if known[which] == nil {
			known[which] = &repeats{key: which.Key}
			groups = append(groups, known[which])
		}
		if r := known[which]; !slices.Contains(r.ids, id) || !p.Verdict.Valid {
			r.points, r.ids = append(r.points, p), append(r.ids, id)
		}
	}
	return groups
}

// shared has the metrics that every run measured, with the first run's values.
func (r *repeats) shared() result.Metrics {
	metrics := maps.Clone(r.points[0].Metrics)
	for _, p := range r.points {
		maps.DeleteFunc(metrics, func(name string, _ float64) bool { return !(p.Metrics[name] > 0) })
		if p.Steps != nil && p.Steps.Acceptance.Assumed {
			delete(metrics, "acceptance_length")
		}
	}
	return metrics
}

func (r *repeats) costs(s *sample) (costs []float64) {
	for _, p := range r.points {
		costs = append(costs, costOf(p.Metrics[s.name], s.better))
	}
	return costs
}

// whyInvalid is empty if every run is valid.
func (r *repeats) whyInvalid() string {
	for _, p := range r.points {
		if !p.Verdict.Valid {
			return history.WhyInvalid(p)
		}
	}
	return ""
}

// Judge gives a verdict for each case. Points of one case are taken as repeats.
func (g *Gate) Judge(points []result.Point) []Case {
	return inParallel(group(points, g.History.Keyer(g.Place)), g.judge)
}

func inParallel[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	var work errgroup.Group
	work.SetLimit(runtime.GOMAXPROCS(0))
	for i, item := range items {
		work.Go(func() error {
			converted[i] = convert(item)
			return nil
		})
	}
	_ = work.Wait() // none fails
	return converted
}

func (c *Case) note(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

func (g *Gate) judge(r *repeats) Case {
	first := r.points[0]
	c := Case{Key: r.key, Verdict: New, Runs: len(r.points), Metrics: []Metric{}, Notes: []string{}}
	if why := r.whyInvalid(); why != "" {
		c.Verdict, c.Notes = Invalid, []string{why}
		return c
	}
	metrics := g.Thresholds.gated(c.Case, first.Kind, r.shared())
	if len(Thresholds{}.gated(c.Case, first.Kind, r.shared()))+len(metrics) == 0 {
		c.Verdict, c.Notes = Invalid, []string{"it has no metric that can be gated"}
		return c
	}
	series := g.History.Find(c.Key)
	if main := (history.Key{Case: c.Case, Hardware: c.Hardware, Branch: history.DefaultBranch}); series == nil && g.Place.Branch == "" && g.History.Find(main) != nil {
		c.note("branch %s has no history, so it is judged against %s", c.Branch, main.Branch)
		c.Key, series = main, g.History.Find(main)
	}
	switch {
	case series == nil:
		c.note("the history has no such series%s", g.nearSeries(c.Key))
	case len(metrics) == 0:
		c.Verdict = Pass
		c.note("all its metrics are turned off")
	case g.Upstream:
		g.judgeAsUpstream(&c, r, pastOf(series.Entries, nil, r.ids).entries)
	default:
		g.judgeAgainst(&c, r, pastOf(series.Entries, series.Acceptances, r.ids), metrics)
	}
	return c
}

// nearSeries names the series that a case may have been meant to continue.
func (g *Gate) nearSeries(key history.Key) string {
	var near []string
	for _, same := range []func(other string) bool{
		func(other string) bool { return other == key.Case },
		func(other string) bool { return leading(other, 2) == leading(key.Case, 2) },
		func(other string) bool { return strings.EqualFold(leading(other, 1), leading(key.Case, 1)) },
	} {
		for _, other := range g.History.Keys() {
			if same(other.Case) && len(near) < 3 {
				near = append(near, other.String())
			}
		}
		if len(near) > 0 {
			return "; it is not comparable with " + strings.Join(near, ", ")
		}
	}
	return ""
}

// leading is the first parts of a case: its job, then its load.
func leading(key string, n int) string {
	parts := strings.Split(key, "/")
	return strings.Join(parts[:min(n, len(parts))], "/")
}

func (g *Gate) judgeAgainst(c *Case, r *repeats, p past, metrics []string) {
	samples := p.samples(c.Case, metrics, g.Thresholds)
	if len(samples) == 0 {
		c.note("the history has no other run of it with these metrics")
		return
	}
	for _, s := range samples {
		s.runs = r.costs(s)
	}
	c.Metrics = judgeSamples(samples)
	c.Verdict = verdictOf(c.Metrics)
	at := c.Deciding()
	s, m := samples[at], &c.Metrics[at]
	g.noteConfig(c, p.last(s, s.baseline), r.points[0])
	if m.lasting && c.Verdict != Pass {
		c.note("%s has been at %+.1f%% since %s; if that is intended, record it with `plateau history accept`",
			m.Name, s.percent(s.latest().mean-s.baseline.mean), p.first(s, s.latest()).Where())
	}
	if lead := &c.Metrics[0]; lead.Limited() && c.Verdict != Regression {
		why := fmt.Sprintf("is too noisy (%.1f%%)", lead.Noise)
		if n := len(samples[0].past); n < 10 {
			why = fmt.Sprintf("has too short a history (%s)", count(n, "run"))
		}
		c.note("%s %s to show its threshold of %.3g%%: %s can show a loss of %.1f%%", lead.Name, why, lead.Threshold, count(c.Runs, "run"), lead.Detectable)
	}
	stored := g.Thresholds.gated(c.Case, r.points[0].Kind, p.entries[len(p.entries)-1].Metrics())
	if lacking := slices.DeleteFunc(stored, func(name string) bool { return r.points[0].Metrics[name] > 0 }); len(lacking) > 0 {
		c.note("not gated, since this result lacks them: %s", strings.Join(lacking, ", "))
	}
}

func (g *Gate) noteConfig(c *Case, baseline *history.Entry, p *result.Point) {
	if change := g.History.ConfigChange(baseline.Config, p.Provenance.Settings); change != "" {
		c.note("its settings differ from the baseline's: %s", change)
	}
}

func count(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprintf("%d %s", n, thing)
}

// Absent is the verdict on a case that should have had a result.
func Absent(key history.Key, why string) Case {
	return Case{Key: key, Verdict: Invalid, Metrics: []Metric{}, Notes: []string{why}}
}

// Expect lists what is absent from some cases: each series that matches a pattern on their hardware
// and branch, or else the pattern itself.
func (g *Gate) Expect(patterns []string, cases []Case) (absent []Case) {
	const why = "it was expected, and is absent from the results"
	have, places := map[history.Key]bool{}, map[history.Key]bool{}
	for _, c := range cases {
		have[c.Key], places[history.Key{Hardware: c.Hardware, Branch: c.Branch}] = true, true
	}
	for _, pattern := range patterns {
		found := slices.ContainsFunc(cases, func(c Case) bool { return glob.MatchCase(pattern, c.Case) })
		for _, key := range g.History.Keys() {
			if glob.MatchCase(pattern, key.Case) && places[history.Key{Hardware: key.Hardware, Branch: key.Branch}] {
				if found = true; !have[key] {
					have[key], absent = true, append(absent, Absent(key, why))
				}
			}
		}
		if !found {
			absent = append(absent, Absent(history.Key{Case: pattern}, why))
		}
	}
	return absent
}
