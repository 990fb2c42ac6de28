package gate

import (
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// All statistics are on costs: logarithms of a metric, signed so that more is worse. A difference of
// 0.01 is then a change of about 1%, whatever the metric.

const (
	// recentRuns is how far back noise is measured.
	recentRuns = 100
	// wildRuns is how far back its tails are.
	wildRuns = 60
	// leastNoise keeps a series of equal values from making any change infinitely significant.
	leastNoise = 0.0005
	// usualNoise is assumed of a series until it has shown its own.
	usualNoise = 0.02
	// leastShift is the smallest change that makes a new level.
	leastShift = 0.01
	// plainStep is the change, in deviations, that a series hardly makes by wandering.
	plainStep = 3.5
	// shortestLevel is the number of runs that tell a level from outliers, and provenLevel the number
	// after which a gain becomes the baseline.
	shortestLevel, provenLevel = 3, 5
)

// level is a stretch of runs with one mean.
type level struct {
	from, to int
	mean     float64
}

func (l level) runs() int { return l.to - l.from }

// fit describes the costs of one metric.
type fit struct {
	levels []level
	// baseline is the best level since the last acceptance, and so cannot sink to meet a regression.
	baseline level
	// noise is the deviation of one run from its level, with its degrees of freedom.
	noise, freedom float64
	// measured is the noise before a short series is given the benefit of the doubt.
	measured float64
	// residuals are the deviations of the recent runs, limited so that one broken run makes no correlation.
	residuals []float64
	// wildest is the largest of the latest residuals, in deviations of all the others.
	wildest float64
}

func (f *fit) latest() level { return f.levels[len(f.levels)-1] }

// fitLevels needs at least one cost from era on, which is where the last acceptance took effect.
func fitLevels(costs []float64, era int) *fit {
	rough, freedom := roughNoise(costs)
	f := &fit{}
	for _, part := range []level{{from: 0, to: era}, {from: era, to: len(costs)}} {
		if part.runs() > 0 {
			f.levels = append(f.levels, findLevels(costs, part, rough, freedom)...)
		}
	}
	f.measureNoise(costs, rough)
	// A short level must be better by more than its own error.
	pessimistic := func(l level) float64 { return l.mean + 2*f.noise/math.Sqrt(float64(l.runs())) }
	for _, l := range f.levels {
		if l.from == era || l.from > era && l.runs() >= provenLevel && pessimistic(l) < pessimistic(f.baseline) {
			f.baseline = l
		}
	}
	return f
}

// roughNoise comes from the differences between neighbours, which steps and drift hardly touch.
func roughNoise(costs []float64) (noise, freedom float64) {
	costs = costs[max(len(costs)-recentRuns, 0):]
	steps := make([]float64, len(costs)-1)
	for i := range steps {
		steps[i] = math.Abs(costs[i+1]-costs[i]) / math.Sqrt2
	}
	if len(steps) == 0 {
		return temper(0, 0)
	}
	slices.Sort(steps)
	const medianOfHalfNormal = 0.6745
	most, squares := 3*max(steps[len(steps)/2]/medianOfHalfNormal, leastNoise), 0.0
	for _, step := range steps {
		squares += square(min(step, most))
	}
	// Neighbouring differences share a run, so three tell as much as two that do not.
	return temper(math.Sqrt(squares/float64(len(steps))), float64(len(steps))*2/3)
}

// wandering is how much further the mean of some runs strays than neighbours' differences suggest.
// Where runs resemble the one before, as on a machine with good weeks and bad, that is no change of level.
func wandering(costs []float64, noise float64) float64 {
	costs = costs[max(len(costs)-recentRuns, 0):]
	if len(costs) < 15 {
		return 1
	}
	// A drift adds to each difference the same, and a step adds only to a few, which are limited.
	spread := func(lag int) float64 {
		differences := make([]float64, len(costs)-lag)
		for i := range differences {
			differences[i] = min(max(costs[i+lag]-costs[i], -4*noise), 4*noise)
		}
		return stat.Variance(differences, nil) + square(leastNoise)
	}
	memory := min(max(spread(2)/spread(1)-1, 0), 0.5)
	return math.Sqrt(1+memory) / (1 - memory)
}

// temper lets the usual noise stand in for the runs that a short series lacks, unless it is noisier still.
func temper(noise, freedom float64) (float64, float64) {
	borrowed := max(3-freedom/4, 0)
	blended := math.Sqrt((freedom*square(noise) + borrowed*square(usualNoise)) / (freedom + borrowed))
	return max(noise, blended, leastNoise), freedom + borrowed
}

// findLevels splits a stretch by binary segmentation, after pulling outliers in.
func findLevels(costs []float64, part level, noise, freedom float64) []level {
	wander := wandering(costs, noise)
	critical, sloping := quantile(0.003/float64(len(costs)), freedom), wander*quantile(0.001, freedom)
	fresh := freshShift(costs[part.from:part.to], noise)
	settled := costs[part.from : part.to-fresh]
	sums := make([]float64, len(settled)+1)
	for i, cost := range settled {
		centre := localMedian(settled, i)
		sums[i+1] = sums[i] + min(max(cost, centre-3*noise), centre+3*noise)
	}
	between := func(from, to int) level { return level{from, to, (sums[to] - sums[from]) / float64(to-from)} }
	strength := func(a, b level) float64 {
		shift := math.Abs(a.mean - b.mean)
		if shift < leastShift {
			return 0
		} else if shift < plainStep*noise {
			shift /= wander
		}
		return square(shift) * float64(a.runs()*b.runs()) / float64(a.runs()+b.runs())
	}
	var levels []level
	var split func(from, to int)
	split = func(from, to int) {
		best, strongest := 0, square(critical*noise)
		if slopeScore(sums, from, to) > sloping*noise {
			strongest = 0 // a drift has no one step that stands out
		}
		for at := from + shortestLevel; at <= to-shortestLevel; at++ {
			if s := strength(between(from, at), between(at, to)); s > strongest {
				best, strongest = at, s
			}
		}
		if best > 0 {
			split(from, best)
			split(best, to)
		} else if last := len(levels) - 1; last >= 0 && strength(levels[last], between(from, to)) < square(2*noise) {
			levels[last] = between(levels[last].from, to) // an earlier cut fell beside the real change
		} else {
			levels = append(levels, between(from, to))
		}
	}
	split(0, len(settled))
	for i := range levels {
		levels[i].from, levels[i].to = levels[i].from+part.from, levels[i].to+part.from
	}
	if fresh > 0 {
		levels = append(levels, level{part.to - fresh, part.to, mean(costs[part.to-fresh : part.to])})
	}
	return levels
}

// slopeScore is the slope of a stretch over its standard error at a noise of 1, from running sums.
func slopeScore(sums []float64, from, to int) float64 {
	n, moment := float64(to-from), 0.0
	for i := from; i < to; i++ {
		moment += (float64(i-from) - (n-1)/2) * (sums[i+1] - sums[i])
	}
	return moment / math.Sqrt(max(n*(n*n-1)/12, 1))
}

// freshShift counts the last one or two runs if they lie far to one side of those before. They may
// begin a regression, which must not pass for noise while it is too young to be a level.
func freshShift(costs []float64, noise float64) int {
	for fresh := min(shortestLevel-1, len(costs)-2); fresh > 0; fresh-- {
		before, last := costs[:len(costs)-fresh], costs[len(costs)-fresh:]
		near, far := before[len(before)-1], localMedian(before, len(before)-1)
		gap := max(plainStep*noise, leastShift)
		if slices.Min(last) > max(far+gap, near+gap/2) || slices.Max(last) < min(far-gap, near-gap/2) {
			return fresh
		}
	}
	return 0
}

// localMedian is that of the five runs around one. It follows a step, but not one or two outliers.
func localMedian(costs []float64, i int) float64 {
	if len(costs) < 5 {
		sorted := slices.Sorted(slices.Values(costs))
		return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
	}
	w := costs[min(max(i-2, 0), len(costs)-5):]
	a, b := max(min(w[0], w[1]), min(w[2], w[3])), min(max(w[0], w[1]), max(w[2], w[3]))
	return max(min(a, b), min(max(a, b), w[4]))
}

// measureNoise limits what one wild run can add, so that it does not blind the gate for months.
func (f *fit) measureNoise(costs []float64, rough float64) {
	squares, freedom := 0.0, 0.0
	for _, l := range f.levels {
		from := max(l.from, len(costs)-recentRuns)
		for i := from; i < l.to; i++ {
			f.residuals = append(f.residuals, costs[i]-l.mean)
			squares += square(min(math.Abs(costs[i]-l.mean), 4*rough))
		}
		freedom += float64(max(l.to-from-1, 0))
	}
	f.measured = math.Sqrt(squares / max(freedom, 1))
	f.noise, f.freedom = temper(f.measured, freedom)
	if freedom > 0 {
		latest := f.residuals[max(len(f.residuals)-wildRuns, 0):]
		// A run pulls its level towards itself, which hides some of its distance.
		far := max(slices.Max(latest), -slices.Min(latest)) * math.Sqrt(1+1/freedom)
		rest, _ := temper(math.Sqrt(max(squares-square(min(far, 4*rough)), 0)/max(freedom-1, 1)), freedom-1)
		f.wildest = far / rest
	}
	for i, residual := range f.residuals {
		f.residuals[i] = min(max(residual, -3*rough), 3*rough)
	}
}

// quantile is the value that Student's t exceeds with some chance.
func quantile(chance, freedom float64) float64 {
	key := [2]float64{chance, freedom}
	t, known := quantiles.Load(key)
	if !known {
		t = -distuv.StudentsT{Sigma: 1, Nu: freedom}.Quantile(chance)
		quantiles.Store(key, t)
	}
	return t.(float64)
}

// quantiles take longer to find than a whole fit, and few distinct ones are asked for.
var quantiles sync.Map

func square(x float64) float64 { return x * x }

func mean(values []float64) float64 { return stat.Mean(values, nil) }
