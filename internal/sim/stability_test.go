package sim

import (
	"cmp"
	"flag"
	"math"
	"slices"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"

	"plateau/internal/result"
	"plateau/internal/score"
	"plateau/internal/search"
	"plateau/internal/steady"
)

// The constants of steady and search were chosen on seeds below heldOut.
const heldOut = 20_000

// small is the concurrency of the trials that are quick enough for every run of the tests.
const small = 24

var (
	trialCount = flag.Int("trials", 0, "run this many trials, for the figures of docs/stable.md")
	firstSeed  = flag.Int("first-seed", heldOut, "the seed of the first trial")
)

// trials are as many as the flag asks for, of up to a concurrency, or else a few small ones.
func trials(few, most int) (all []*trial) {
	if *trialCount == 0 {
		most = small
	}
	for seed := *firstSeed; len(all) < cmp.Or(*trialCount, few); seed++ {
		if t := newTrial(seed); t.concurrency <= most {
			all = append(all, t)
		}
	}
	return all
}

// sample is one figure over all trials.
type sample []float64

func (s sample) quantile(p float64) float64 {
	return stat.Quantile(p, stat.Empirical, slices.Sorted(slices.Values(s)), nil)
}

func (s sample) shareUpTo(limit float64) float64 {
	return stat.CDF(limit, stat.Empirical, slices.Sorted(slices.Values(s)), nil)
}

// accuracy compares estimates of throughput and of TPOT with their references.
type accuracy struct {
	errors, errorsInHalfWidths sample
}

func (a *accuracy) add(m, reference result.Metrics) {
	for name, truth := range reference {
		a.errors = append(a.errors, math.Abs(m[name]/truth-1))
		if _, high, known := m.Interval(name); known {
			a.errorsInHalfWidths = append(a.errorsInHalfWidths, math.Abs(m[name]-truth)/(high-m[name]))
		} else {
			a.errorsInHalfWidths = append(a.errorsInHalfWidths, math.Inf(1))
		}
	}
}

func (a *accuracy) within() float64   { return a.errors.shareUpTo(steady.DefaultPrecision) }
func (a *accuracy) coverage() float64 { return a.errorsInHalfWidths.shareUpTo(1) }

// slack allows for the luck of a few trials.
func slack() float64 {
	if *trialCount == 0 {
		return 0.1
	}
	return 0
}

func TestUntilStableIsQuickerThanTwelveRoundsAndAsRightAsAHundred(t *testing.T) {
	t.Parallel()
	var ours, customary accuracy
	var cost sample
	var spent, customarySpent time.Duration
	ends := map[string]int{}
	for _, trial := range trials(24, 4096) {
		reference, _ := trial.reference(trial.concurrency, 100)
		usual, trace := trial.customary(trial.concurrency)
		m, _ := score.Serving(trace)
		customary.add(m, reference)

		took, trace := trial.untilStable(trial.concurrency, result.StopTerms{})
		m, verdict := score.Serving(trace)
		ours.add(m, reference)
		cost, spent, customarySpent = append(cost, took.Seconds()/usual.Seconds()), spent+took, customarySpent+usual
		if ends[trace.Stop.Ended]++; !verdict.Valid {
			ends["invalid"]++
		}
	}
	t.Logf("server time over that of 2 + 10 rounds: median %.3f, 90th percentile %.2f, in all %.3f; ends %v",
		cost.quantile(0.5), cost.quantile(0.9), spent.Seconds()/customarySpent.Seconds(), ends)
	t.Logf("within 1%% of the reference: %.3f (2 + 10 rounds: %.3f); intervals that cover it: %.3f", ours.within(), customary.within(), ours.coverage())
	if cost.quantile(0.5) > 0.5+3*slack() || ours.within() < 0.95-slack() || ours.coverage() < 0.9-slack() {
		t.Error("a target is missed")
	}
}

func TestAServerThatKeepsSlowingIsSeldomCalledStable(t *testing.T) {
	t.Parallel()
	for _, perRound := range []float64{0.003, 0.01, 0.03} {
		all, stable, refused := trials(8, 256), 0.0, 0.0
		for _, trial := range all {
			v, _ := trial.fixed(trial.concurrency, 3)
			trial.slowing = perRound / (v.now.Seconds() / 3)
			_, trace := trial.untilStable(trial.concurrency, result.StopTerms{})
			if _, verdict := score.Serving(trace); !verdict.Valid {
				refused++
			} else if trace.Stop.Ended == result.EndedStable {
				stable++
			}
		}
		n := float64(len(all))
		if t.Logf("slowing by %g%% a round: called stable %.3f, invalid %.3f", 100*perRound, stable/n, refused/n); perRound >= 0.01 && stable/n > 0.05+slack() {
			t.Error("too many are called stable")
		}
	}
}

// capacity is the requests a second that the trial's server answers at its concurrency.
func (t *trial) capacity() float64 {
	reference, _ := t.reference(t.concurrency, 4)
	return reference["output_throughput"] / (float64(t.osl.Min+t.osl.Max) / 2)
}

func TestAnOpenLoopsIntervalsCoverALongRun(t *testing.T) {
	t.Parallel()
	var ours accuracy
	ends := map[string]int{}
	for _, trial := range trials(8, 256) {
		rate := (0.2 + 0.6*trial.random.Float64()) * trial.capacity()
		reference := trial.openReference(rate, max(5000, 50*trial.concurrency))
		_, trace := trial.untilStable(uncapped, result.StopTerms{Rate: rate})
		m, verdict := score.Serving(trace)
		if ends[trace.Stop.Ended]++; !verdict.Valid {
			ends["invalid"]++
		}
		ours.add(m, reference)
	}
	t.Logf("within 1%% of the reference: %.3f; intervals that cover it: %.3f; ends %v", ours.within(), ours.coverage(), ends)
	if ours.coverage() < 0.85-2*slack() {
		t.Error("too few intervals cover the reference")
	}
}

// searched is the steps of a search, and the server's time for them.
type searched struct {
	steps  []search.Step
	points []result.Metrics // of the valid ones
	took   time.Duration
	last   search.Progress
}

func (t *trial) search(terms search.Terms) (s searched) {
	for under := search.New(terms); !s.last.Last; {
		step := under.Next()
		concurrency := step.Concurrency
		if step.Rate > 0 {
			concurrency = uncapped
		}
		took, trace := t.untilStable(concurrency, result.StopTerms{Rate: step.Rate, SLO: terms.SLO})
		m, verdict := score.Serving(trace)
		if s.steps, s.took, s.last = append(s.steps, step), s.took+took, under.Tell(m, verdict); verdict.Valid {
			m["concurrency"] = float64(step.Concurrency)
			s.points = append(s.points, m)
		}
	}
	return s
}

// holdNoMore makes the trial's concurrency the most that its server runs at once.
func (t *trial) holdNoMore() {
	t.MaxBatchSize = (t.concurrency + t.DataRanks - 1) / t.DataRanks
}

// referenceRounds are fewer where each has many requests, to keep a search's trial quick.
func referenceRounds(concurrency int) int { return min(max(2000/concurrency, 10), 100) }

// denseSweep measures four concurrencies to each doubling, and gives the time that 12 rounds of each take.
func (t *trial) denseSweep(most int) (points []result.Metrics, took time.Duration) {
	for exact, last := 1.0, 0; last < most; exact *= math.Pow(2, 0.25) {
		if concurrency := int(math.Round(exact)); concurrency > last {
			m, trace := t.reference(concurrency, referenceRounds(concurrency))
			took += time.Duration(trace.Records[12*concurrency-1].EndNs)
			points, last = append(points, m), concurrency
		}
	}
	return points, took
}

// distance is that from a point to the nearest place on a curve, in shares of its throughput and its speed for each user.
func distance(point result.Metrics, curve []result.Metrics) float64 {
	const pieces = 500
	nearest := math.Inf(1)
	for i, b := range curve {
		a := curve[max(i-1, 0)]
		for piece := range pieces + 1 {
			along := float64(piece) / pieces
			throughput, perUser := (1-along)*a["output_throughput"]+along*b["output_throughput"], (1-along)/a["mean_tpot_ms"]+along/b["mean_tpot_ms"]
			nearest = min(nearest, math.Hypot(throughput/point["output_throughput"]-1, perUser*point["mean_tpot_ms"]-1))
		}
	}
	return nearest
}

func TestAutoTracesTheFrontierOfADenseSweep(t *testing.T) {
	t.Parallel()
	var worst, peak, cost, steps sample
	for _, trial := range trials(4, 1024) {
		trial.holdNoMore()
		auto := trial.search(search.Terms{Of: search.Concurrency, Most: float64(max(4096, 2*trial.concurrency))})
		slices.SortFunc(auto.points, func(a, b result.Metrics) int { return int(a["concurrency"] - b["concurrency"]) })
		dense, took := trial.denseSweep(2 * trial.concurrency)
		var furthest, best, found float64
		for _, point := range dense {
			beaten := slices.ContainsFunc(dense, func(other result.Metrics) bool {
				return other["output_throughput"] > point["output_throughput"] && other["mean_tpot_ms"] < point["mean_tpot_ms"]
			})
			if best = max(best, point["output_throughput"]); !beaten {
				furthest = max(furthest, distance(point, auto.points))
			}
		}
		for _, point := range auto.points {
			found = max(found, point["output_throughput"])
		}
		worst, peak = append(worst, furthest), append(peak, math.Abs(found/best-1))
		cost, steps = append(cost, auto.took.Seconds()/took.Seconds()), append(steps, float64(len(auto.steps)))
		if furthest > 0.02 || math.Abs(found/best-1) > 0.02 || auto.took > took/2 {
			t.Logf("seed %d, holding %d: furthest %.3f, peak %+.3f, time %.2f, steps %v", trial.seed, trial.concurrency, furthest, found/best-1, cost[len(cost)-1], auto.steps)
		}
	}
	t.Logf("furthest point of the dense frontier: median %.4f, within 2%% in %.3f, worst %.3f; peak throughput within 2%% in %.3f",
		worst.quantile(0.5), worst.shareUpTo(0.02), worst.quantile(1), peak.shareUpTo(0.02))
	t.Logf("server time over the dense sweep's: median %.3f, at most half in %.3f; loads: median %.0f, most %.0f", cost.quantile(0.5), cost.shareUpTo(0.5), steps.quantile(0.5), steps.quantile(1))
	if worst.quantile(0.5) > 0.02 || cost.quantile(0.5) > 0.5+5*slack() {
		t.Error("a target is missed")
	}
}

func TestASearchForLimitsBracketsTheTruthInEightLoads(t *testing.T) {
	t.Parallel()
	var loads, width, wrongBy sample
	for _, trial := range trials(6, 4096) {
		steadyAt := func(concurrency int) result.Metrics {
			rounds := referenceRounds(concurrency)
			_, trace := trial.reference(concurrency, rounds)
			trace.Records = trace.Records[2*concurrency : (rounds+2)*concurrency]
			m, _ := score.Serving(trace)
			return m
		}
		hidden := steadyAt(trial.concurrency)
		slo := map[string]float64{"mean_tpot_ms": 1.05 * hidden["mean_tpot_ms"], "p99_ttft_ms": 1.5 * hidden["p99_ttft_ms"]}
		strain := func(concurrency float64) (most float64) {
			m := steadyAt(int(concurrency))
			for name, limit := range slo {
				most = max(most, m[name]/limit)
			}
			return most
		}
		found := trial.search(search.Terms{Of: search.Concurrency, Most: 8192, SLO: slo})
		loads = append(loads, float64(len(found.steps)))
		meets, misses := found.last.Bracket.Meets, found.last.Bracket.Misses
		if meets == nil || misses == nil {
			t.Errorf("seed %d: %s", trial.seed, found.last.Summary)
			continue
		}
		width, wrongBy = append(width, (*misses-1) / *meets - 1), append(wrongBy, max(strain(*meets)-1, 1-strain(*misses), 0))
		if wrongBy[len(wrongBy)-1] > 0.02 {
			t.Logf("seed %d: wrong by %.3f: %s", trial.seed, wrongBy[len(wrongBy)-1], found.last.Summary)
		}
	}
	t.Logf("loads: median %.0f, most %.0f; untried span of the bracket: median %.3f, most %.3f; both ends hold in another run: %.3f, or to within 2%% of a limit: %.3f",
		loads.quantile(0.5), loads.quantile(1), width.quantile(0.5), width.quantile(1), wrongBy.shareUpTo(0), wrongBy.shareUpTo(0.02))
	if loads.quantile(1) > 8 || wrongBy.quantile(0.5) > 0.02 {
		t.Error("a target is missed")
	}
}

func TestASearchForARateBracketsTheTruthInEightLoads(t *testing.T) {
	t.Parallel()
	var loads, width, wrongBy sample
	spoilt := 0
	for _, trial := range trials(4, 128) {
		trial.holdNoMore()
		truth := (0.3 + 0.6*trial.random.Float64()) * trial.capacity()
		tpotAt := func(rate float64) float64 { return trial.openReference(rate, 3000)["mean_tpot_ms"] }
		limit := 1.02 * tpotAt(truth)
		found := trial.search(search.Terms{Of: search.Rate, SLO: map[string]float64{"mean_tpot_ms": limit}})
		meets, misses := found.last.Bracket.Meets, found.last.Bracket.Misses
		if meets == nil || misses == nil {
			t.Errorf("seed %d: %s", trial.seed, found.last.Summary)
			continue
		}
		if len(found.points) < len(found.steps) {
			spoilt++
			t.Logf("seed %d: a step of %v is invalid: %s", trial.seed, found.steps, found.last.Summary)
		}
		loads, width = append(loads, float64(len(found.steps))), append(width, *misses / *meets - 1)
		if *misses > 1.25**meets {
			t.Logf("seed %d: steps %v leave a wide bracket: %s", trial.seed, found.steps, found.last.Summary)
		}
		wrongBy = append(wrongBy, max(tpotAt(*meets)/limit-1, 0))
	}
	t.Logf("loads: most %.0f; width of the bracket: median %.3f, most %.3f; its lower end holds to within 2%% in another run: %.3f; searches with an invalid step: %d",
		loads.quantile(1), width.quantile(0.5), width.quantile(1), wrongBy.shareUpTo(0.02), spoilt)
	if loads.quantile(1) > 8 || wrongBy.quantile(0.5) > 0.02 {
		t.Error("a target is missed")
	}
}
