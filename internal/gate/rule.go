package gate

import (
	"math"
	"slices"

	"plateau/internal/result"
)

// The chances, under normal noise, that the lead metric crosses each limit. They leave room for heavy
// tails and for the other metrics; TestPrintRates measures what comes of them.
const (
	alarmChance         = 0.002
	repeatedAlarmChance = 0.007
	doubtChance         = 0.02
)

// The chances, under tails as heavy as Student's t with three degrees, that any other metric does.
const (
	otherAlarmChance = 0.002
	otherDoubtChance = 0.01
)

// sample is all that is known of one metric of a case.
type sample struct {
	name      string
	better    result.Direction
	threshold float64
	// past and runs are costs, and the last acceptance took effect at past[era].
	past, runs []float64
	era        int
	// entries has the place of each past cost among the series' entries.
	entries []int
	*fit
}

func costOf(value float64, better result.Direction) float64 {
	return -float64(better) * math.Log(value)
}

func (s *sample) valueOf(cost float64) float64 {
	return math.Exp(min(-float64(s.better)*cost, 700)) // JSON has no infinity
}

// percent is the change of the metric that a change of cost stands for.
func (s *sample) percent(cost float64) float64 { return 100 * (s.valueOf(cost) - 1) }

func (s *sample) interval(cost, margin float64) [2]float64 {
	a, b := s.percent(cost-margin), s.percent(cost+margin)
	return [2]float64{min(a, b), max(a, b)}
}

// costOfLoss is the cost of getting worse by a share of the baseline.
func (s *sample) costOfLoss(share float64) float64 {
	return costOf(max(1-float64(s.better)*share, 0.01), s.better)
}

func (s *sample) loss() float64 { return s.typicalRun() - s.baseline.mean }

func (s *sample) allowed() float64 { return s.costOfLoss(s.threshold) }

// spread is the standard error of the loss of some runs.
func (s *sample) spread(runs int) float64 {
	return s.noise * math.Sqrt(1/float64(runs)+1/float64(s.baseline.runs()))
}

// limit is the number of deviations that no metric of a company should reach by chance.
func (s *sample) limit(c company, normalChance, heavyChance float64) float64 {
	// The next run is the wildest of n, and on the bad side, one time in 2n, whatever the noise.
	// A tail of three degrees then thins with the cube of the distance.
	beyond := math.Cbrt(1 / (2 * float64(min(len(s.residuals), wildRuns)) * heavyChance))
	// One broken run must not blind the gate, and runs that agree are hardly all wild.
	wildest := min(c.wildest, 10/math.Sqrt(float64(len(s.runs))))
	share := float64(c.size)
	if s.freedom > 20 {
		share = math.Sqrt(share)
	}
	return max(quantile(normalChance/share, s.freedom), beyond*wildest)
}

// alarm is the loss beyond which some runs are a regression.
func (s *sample) alarm(c company, runs int) float64 {
	allowed, spread := s.allowed(), s.spread(runs)
	noisiness := s.noise / math.Sqrt(float64(runs)) / allowed
	alarm := s.limit(c, alarmChance, otherAlarmChance) * spread * caution(noisiness/0.48)
	if runs >= 3 { // one run may be an outlier, and three that agree hardly
		alarm = s.limit(c, repeatedAlarmChance, otherAlarmChance*2) * spread * caution(noisiness/0.55)
	}
	// Just past the threshold is where a heavy tail reaches most often.
	alarm = max(alarm, allowed, min(5*spread, 1.3*allowed))
	if c.wary && runs < 3 {
		alarm = max(alarm, min(1.4*alarm, 7*spread))
	}
	return alarm
}

// judge holds one metric against its limits.
func (s *sample) judge(c company) Metric {
	loss, allowed, spread := s.loss(), s.allowed(), s.spread(len(s.runs))
	alarm := s.alarm(c, len(s.runs))
	doubt := max(s.limit(c, doubtChance, otherDoubtChance)*spread, allowed)
	if len(s.past) == 1 && c.size == 1 {
		doubt = allowed // nothing suggests that it is noise
	}

	margin := quantile(0.025, s.freedom) * spread
	m := s.describe(loss, margin)
	m.Detectable = math.Abs(s.percent(alarm))
	switch {
	case loss > alarm:
		m.Verdict = Regression
	case loss > doubt:
		m.Verdict = Inconclusive
	}
	// Among many metrics, one often seems to have sunk for a few runs. It must have done so beyond doubt.
	sunk := s.latest().mean - s.baseline.mean
	m.lasting = s.hasSunk() && (c.size == 1 || sunk*math.Sqrt(float64(s.latest().runs())) > alarm)
	if m.lasting && m.Verdict != Regression {
		m.Verdict = Worse(m.Verdict, s.holdToLatest(loss, spread))
	}
	// Repeats are worth their cost where this pass may hide twice the threshold, and four runs would show it.
	twice := s.costOfLoss(2 * s.threshold)
	m.Weak = m.Verdict == Pass && c.size == 1 && loss+1.2*margin > twice && s.alarm(c, 4) < twice
	return m
}

// caution widens a limit where the noise hides even twice the threshold. Such a loss needs repeats
// anyway, and nothing is gained by being quick to cry wolf.
func caution(noisiness float64) float64 { return min(max(square(noisiness), 1), 1.6) }

// holdToLatest keeps a regression that the history already shows from passing on a lucky run: then it
// is recovery that needs proof.
func (s *sample) holdToLatest(loss, spread float64) Verdict {
	switch sunk := s.latest().mean - s.baseline.mean; {
	case loss < sunk-2.5*spread:
		return Pass
	case loss > max(2*spread, sunk/2):
		return Regression
	case s.latest().runs() > 1:
		return Inconclusive
	}
	return Pass
}

// hasSunk reports whether the latest level is beyond the threshold.
func (s *sample) hasSunk() bool {
	return s.latest().mean-s.baseline.mean > s.allowed()
}

// typicalRun is the mean of the runs, with a wild one pulled towards the others.
func (s *sample) typicalRun() float64 {
	sorted := slices.Sorted(slices.Values(s.runs))
	if last := len(sorted) - 1; last > 0 {
		sorted[last] = min(sorted[last], sorted[last-1]+2.5*s.noise)
	}
	if len(sorted) > 2 {
		sorted[0] = max(sorted[0], sorted[1]-2.5*s.noise)
	}
	return mean(sorted)
}

func (s *sample) describe(loss, margin float64) Metric {
	return Metric{
		Name: s.name, Unit: result.MetricOf(s.name).Unit, Verdict: Pass,
		Value: s.valueOf(s.baseline.mean + loss), Baseline: s.valueOf(s.baseline.mean), BaselineRuns: s.baseline.runs(),
		Change: s.percent(loss), Interval: s.interval(loss, margin), Noise: 100 * s.noise, Threshold: 100 * s.threshold,
	}
}
