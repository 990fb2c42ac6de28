package gate

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"plateau/internal/dialect/record"
	"plateau/internal/history"
	"plateau/internal/result"
)

// Finding is what a comparison shows of a metric or a case.
type Finding string

// Findings, from the least grave.
const (
	Same    Finding = "no change"
	TooFew  Finding = "too few runs to tell"
	Better  Finding = "better"
	Worsens Finding = "worse"
)

// Comparison is B against A.
type Comparison struct {
	Cases []Pair `json:"cases"`
	// Unpaired says why each of the other cases was not compared.
	Unpaired []string `json:"not_compared"`
}

// Pair is one case on both sides.
type Pair struct {
	Case string `json:"case"`
	// CaseA is set where A's name differs.
	CaseA string `json:"case_a,omitempty"`
	RunsA int    `json:"runs_a"`
	RunsB int    `json:"runs_b"`
	// Verdict is the gate's word for it: a loss within the threshold passes.
	Verdict Verdict  `json:"verdict"`
	Metrics []Delta  `json:"metrics"`
	Notes   []string `json:"notes"`
}

// Delta is the change of one metric, between geometric means.
type Delta struct {
	Name   string  `json:"metric"`
	Unit   string  `json:"unit"`
	A      float64 `json:"a"`
	B      float64 `json:"b"`
	Change float64 `json:"change_percent"`
	// Interval has 95% confidence. It needs two runs on each side.
	Interval *[2]float64 `json:"interval_percent"`
	Finding  Finding     `json:"finding"`
}

// Compare pairs cases by key. Where none pair so and each side is one deployment, it pairs their loads.
func Compare(a, b []result.Point, thresholds Thresholds) Comparison {
	keyOf := new(history.History).Keyer(history.Place{Branch: history.DefaultBranch})
	left, right := group(a, keyOf), group(b, keyOf)
	name := func(r *repeats) string { return r.key.Case }
	shares := func(r *repeats) bool {
		return slices.ContainsFunc(left, func(l *repeats) bool { return l.key.Case == r.key.Case })
	}
	if oneJob(a) && oneJob(b) && !slices.ContainsFunc(right, shares) {
		name = func(r *repeats) string { return r.points[0].Load }
	}
	c := Comparison{Cases: []Pair{}, Unpaired: []string{}}
	waiting := map[string][]*repeats{}
	for _, l := range left {
		waiting[name(l)] = append(waiting[name(l)], l)
	}
	for _, r := range right {
		candidates := waiting[name(r)]
		if len(candidates) == 0 {
			c.Unpaired = append(c.Unpaired, "only B has "+r.key.String())
			continue
		}
		i := closest(candidates, r)
		if why := unlike(candidates[i], r); why != "" {
			c.Unpaired = append(c.Unpaired, fmt.Sprintf("%s: %s", r.key.Case, why))
		} else {
			c.Cases = append(c.Cases, comparePair(candidates[i], r, thresholds))
		}
		waiting[name(r)] = slices.Delete(candidates, i, i+1)
	}
	for _, l := range left {
		if slices.Contains(waiting[name(l)], l) {
			c.Unpaired = append(c.Unpaired, "only A has "+l.key.String())
		}
	}
	return c
}

func oneJob(points []result.Point) bool {
	return !slices.ContainsFunc(points, func(p result.Point) bool { return p.Job != points[0].Job })
}

// closest prefers the same hardware, and then the same settings.
func closest(candidates []*repeats, r *repeats) int {
	sameHardware := func(l *repeats) bool { return l.key.Hardware == r.key.Hardware }
	if i := slices.IndexFunc(candidates, func(l *repeats) bool {
		return sameHardware(l) && history.ConfigOf(l.points[0]) == history.ConfigOf(r.points[0])
	}); i >= 0 {
		return i
	}
	return max(slices.IndexFunc(candidates, sameHardware), 0)
}

// unlike names what makes two cases measure different things. A deployment's settings do not: they are what people compare.
func unlike(l, other *repeats) string {
	facts := func(r *repeats) map[string]string {
		p := r.points[0]
		facts := map[string]string{
			"hardware": r.key.Hardware, "kind": p.Kind, "basis": strings.Join(p.Basis, ", "), "model": record.ModelName(cmp.Or(p.Provenance.Model, "unset")),
			"dataset": p.Workload.Dataset, "isl": p.Workload.ISL, "osl": p.Workload.OSL,
			"concurrency": fmt.Sprint(p.Workload.Concurrency), "request rate": fmt.Sprint(p.Workload.Rate),
		}
		if l.key.Case == other.key.Case && len(l.points[0].NearKeys)+len(other.points[0].NearKeys) > 0 {
			facts["isl"], facts["osl"] = "", "" // they are estimates, and near enough
		}
		return facts
	}
	if differences := history.Differences(facts(l), facts(other)); len(differences) > 0 {
		return "not comparable (" + strings.Join(differences, "; ") + ")"
	}
	return ""
}

func comparePair(l, r *repeats, thresholds Thresholds) Pair {
	pair := Pair{Case: r.key.Case, RunsA: len(l.points), RunsB: len(r.points), Verdict: Pass, Metrics: []Delta{}, Notes: []string{}}
	if l.key.Case != r.key.Case {
		pair.CaseA = l.key.Case
	}
	if why := cmp.Or(l.whyInvalid(), r.whyInvalid()); why != "" {
		pair.Verdict, pair.Notes = Invalid, []string{why}
		return pair
	}
	if before, after := l.points[0].Provenance.Settings, r.points[0].Provenance.Settings; len(before) > 0 && len(after) > 0 && !maps.Equal(before, after) {
		pair.Notes = append(pair.Notes, "settings differ: "+strings.Join(history.Differences(before, after), "; "))
	}
	both := repeats{points: slices.Concat(l.points, r.points)}
	names := thresholds.gated(pair.Case, r.points[0].Kind, both.shared())
	if len(names) == 0 {
		pair.Verdict, pair.Notes = Invalid, append(pair.Notes, "the two sides share no metric")
	}
	for i, name := range names {
		s := thresholds.newSample(pair.Case, name)
		// The lead metric takes half the chance of a false finding, and the others share the rest.
		chance := 0.025
		if i > 0 {
			chance /= float64(len(names) - 1)
		}
		delta, verdict := s.compare(l.costs(s), r.costs(s), chance)
		pair.Metrics, pair.Verdict = append(pair.Metrics, delta), Worse(pair.Verdict, verdict)
	}
	return pair
}

// compare is Welch's test.
func (s *sample) compare(a, b []float64, chance float64) (Delta, Verdict) {
	loss, allowed := mean(b)-mean(a), s.costOfLoss(s.threshold)
	d := Delta{Name: s.name, Unit: result.MetricOf(s.name).Unit, A: s.valueOf(mean(a)), B: s.valueOf(mean(b)), Change: s.percent(loss), Finding: TooFew}
	if na, nb := float64(len(a)), float64(len(b)); na > 1 && nb > 1 {
		va, vb := max(stat.Variance(a, nil), square(leastNoise))/na, max(stat.Variance(b, nil), square(leastNoise))/nb
		spread, freedom := math.Sqrt(va+vb), square(va+vb)/(square(va)/(na-1)+square(vb)/(nb-1))
		margin := quantile(0.025, freedom) * spread
		d.Interval = new(s.interval(loss, margin))
		switch sure := quantile(chance/2, freedom) * spread; {
		case loss > sure:
			d.Finding = Worsens
		case -loss > sure:
			d.Finding = Better
		case math.Abs(loss)+margin < allowed:
			d.Finding = Same
		}
	}
	switch {
	case loss <= allowed:
		return d, Pass
	case d.Finding == Worsens:
		return d, Regression
	}
	return d, Inconclusive
}
