package gate

import (
	"cmp"
	"math"
	"slices"
	"time"

	"plateau/internal/history"
	"plateau/internal/result"
)

// perf-sanity's rule, as it was in late 2026.
const (
	upstreamWindow    = 90 * 24 * time.Hour
	preMergeThreshold = 0.10
)

func upstreamMetrics(kind string) []string {
	switch kind {
	case result.KindServing:
		return []string{"output_throughput", "total_token_throughput", "acceptance_length"}
	case result.KindGenOnly:
		return []string{"mean_step_time_ms", "median_step_time_ms"}
	}
	return usualMetrics[kind]
}

// judgeAsUpstream judges the last run alone, since that rule knows no repeats.
func (g *Gate) judgeAsUpstream(c *Case, r *repeats, entries []history.Entry) {
	p := r.points[len(r.points)-1]
	now := cmp.Or(p.Provenance.StartedAt, time.Now())
	if entries = slices.DeleteFunc(entries, func(e history.Entry) bool { return now.Sub(e.Time) > upstreamWindow }); len(entries) == 0 {
		c.note("the history has no other run of it in the 90 days before")
		return
	}
	stage, usual := result.PostMerge, DefaultThreshold
	if g.PreMerge || p.Labels[result.LabelStage] == result.PreMerge {
		stage, usual = result.PreMerge, preMergeThreshold
	}
	names, newest, excused := upstreamMetrics(p.Kind), entries[len(entries)-1].Metrics(), false
	for i, values := range history.Values(entries, names) {
		name, better := names[i], result.MetricOf(names[i]).Better
		baseline := cmp.Or(newest[result.SetBaseline+name], upstreamBaseline(entries, values, better))
		share, _ := g.Thresholds.of(c.Case, name, cmp.Or(newest[result.SetThreshold+stage+"_"+name], usual))
		if !(p.Metrics[name] > 0) || baseline == 0 || share == 0 {
			continue
		}
		m := Metric{
			Name: name, Unit: result.MetricOf(name).Unit, Verdict: Pass, Value: p.Metrics[name], Baseline: baseline, BaselineRuns: len(entries),
			Change: 100 * (p.Metrics[name]/baseline - 1), Threshold: 100 * share, Detectable: 100 * share,
		}
		if misses(m.Value, baseline, share, better) {
			m.Verdict = Regression
		}
		excused = excused || stage == result.PreMerge && newest[name] > 0 && misses(newest[name], baseline, share, better)
		c.Metrics = append(c.Metrics, m)
	}
	if len(c.Metrics) == 0 {
		c.note("the history has none of the metrics that perf-sanity gates")
		return
	}
	if c.Verdict = verdictOf(c.Metrics); excused && c.Verdict == Regression {
		c.Verdict = Pass
		c.note("perf-sanity excuses a regression before a merge when the newest run in the history has one too")
	}
	g.noteConfig(c, &entries[len(entries)-1], p)
}

func misses(value, baseline, share float64, better result.Direction) bool {
	if better == result.LowerIsBetter {
		return value > baseline*(1+share)
	}
	return value < baseline*(1-share)
}

// upstreamBaseline is the best twentieth of the three-day means of daily means, or zero.
func upstreamBaseline(entries []history.Entry, values []float64, better result.Direction) float64 {
	var daily, today []float64
	for i, value := range values {
		if !math.IsNaN(value) {
			today = append(today, value)
		}
		const day = 24 * time.Hour
		if dayEnds := i == len(values)-1 || !entries[i].Time.Truncate(day).Equal(entries[i+1].Time.Truncate(day)); dayEnds && len(today) > 0 {
			daily, today = append(daily, mean(today)), today[:0]
		}
	}
	if len(daily) == 0 {
		return 0
	}
	smoothed := make([]float64, len(daily))
	for i := range daily {
		smoothed[i] = mean(daily[max(i-2, 0) : i+1])
	}
	slices.Sort(smoothed)
	below, part := math.Modf((0.5 + 0.45*float64(better)) * float64(len(smoothed)-1))
	low, high := smoothed[int(below)], smoothed[min(int(below)+1, len(smoothed)-1)]
	return low + part*(high-low)
}
