package steady

import (
	"math"
	"time"
)

// These were chosen on the simulator's tuning seeds: see docs/stable.md.
const (
	// minRounds are measured before a load can be stable, and fewestRounds before it has an interval.
	minRounds, fewestRounds = 3, 2
	// waryRounds replace minRounds for an open loop or a limit, and are needed to speak of a drift.
	waryRounds = 4
	// The warm-up grows only if that narrows the interval to this share, since some cut always helps by luck.
	worthCutting = 0.6
	// horizonRounds is how far a trend is followed to see whether it matters.
	horizonRounds = 50.0
	// A trend of suspectT standard errors keeps a load going, and one of certainT is reported as drift.
	suspectT, certainT = 4.0, 5.0
	// One of only faintT does so too, if it has already moved its figure by largeShare of the precision.
	faintT, largeShare = 2.0, 0.6
	// A server is overloaded if it falls behind by overloadShare of the time, over overloadRounds or more.
	overloadShare, overloadRounds = 0.15, 3
)

// Estimate is what the steady part of a load shows.
type Estimate struct {
	// From and To bound the indexes of the measured requests.
	From, To int
	// Seconds is the server's time that they took: their tokens over it are the throughput.
	Seconds float64
	// HalfWidths has, by metric, half of the 95% interval as a share of the figure.
	HalfWidths map[string]float64
	// Drift, if there is one, is a figure that is still moving.
	Drift *Drift
	// Overloaded is set when requests arrive faster than they are answered.
	Overloaded bool

	// level is set when there are rounds enough, and they show no trend that matters.
	level  bool
	rounds []round
}

// Drift is the change of a figure from the first measured round to the last, as a share of it.
type Drift struct {
	Metric string
	Change float64
}

// Widest is the largest of the half-widths.
func (e *Estimate) Widest() (widest float64) {
	for _, half := range e.HalfWidths {
		widest = max(widest, half)
	}
	return widest
}

func (e *Estimate) span() time.Duration {
	return time.Duration(e.rounds[len(e.rounds)-1].endNs - e.rounds[0].startNs)
}

// figure is a metric as the ratio of two sums.
type figure struct {
	metric string
	parts  func(*round) (over, under float64)
}

var (
	bounded = []figure{
		{"output_throughput", func(r *round) (float64, float64) { return r.tokens, r.seconds }},
		{"mean_tpot_ms", func(r *round) (float64, float64) { return r.tpotMs, r.withTPOT }},
	}
	// A queue that grows in an open loop moves neither of those.
	backlog = figure{"mean_e2el_from_due_ms", func(r *round) (float64, float64) { return r.lifetimesS, r.requests() }}
)

// estimate ends the warm-up where the rest gives the narrowest interval, after the first round and
// within the first half. This is the marginal standard error rule, made reluctant.
func (s *series) estimate(precision float64) (best *Estimate) {
	n := len(s.rounds)
	for cut := 1; n-cut >= fewestRounds; cut += 1 + cut/4 {
		if best != nil && (cut > n/2 || n-cut < s.leastRounds) {
			break
		}
		if e := s.over(s.rounds[cut:], precision); best == nil || e.Widest() < worthCutting*best.Widest() {
			best = e
		}
	}
	if best != nil && s.rate > 0 {
		best.Overloaded = fallsBehind(s.rounds[n/2:])
	}
	return best
}

func (s *series) over(rounds []round, precision float64) *Estimate {
	first, last := &rounds[0], &rounds[len(rounds)-1]
	e := &Estimate{
		From: first.from, To: last.to, HalfWidths: map[string]float64{},
		level: len(rounds) >= s.leastRounds, rounds: rounds,
	}
	for i := range rounds {
		e.Seconds += rounds[i].seconds
	}
	watch := func(metric string, b batches, tolerance float64) {
		change, t := b.trend()
		matters := math.Abs(change)*max(horizonRounds/float64(len(rounds)), 1) > 2*tolerance
		suspect := matters && t >= suspectT || math.Abs(change) > largeShare*tolerance && t >= faintT
		e.level = e.level && !suspect
		if matters && t >= certainT && len(rounds) >= waryRounds && e.Drift == nil {
			e.Drift = &Drift{metric, change}
		}
	}
	for _, f := range bounded {
		if b, has := batch(rounds, f.parts); has {
			e.HalfWidths[f.metric] = b.halfWidth(precision)
			watch(f.metric, b, precision)
		}
	}
	if b, has := batch(rounds, backlog.parts); has && s.rate > 0 {
		watch(backlog.metric, b, overloadShare)
	}
	return e
}

func fallsBehind(rounds []round) bool {
	var behind, all float64
	for _, r := range rounds {
		if r.behindS <= 0 {
			return false
		}
		behind, all = behind+r.behindS, all+r.seconds
	}
	return len(rounds) >= overloadRounds && behind > overloadShare*all
}

// FallsBehind reports whether an open loop's queue grows, be it quickly or slowly.
func (e *Estimate) FallsBehind() bool {
	return e.Overloaded || e.Drift != nil && e.Drift.Metric == backlog.metric && e.Drift.Change > 0
}
