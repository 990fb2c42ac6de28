package gate

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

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

// judgeSamples judges the metrics of one case, of which the first leads.
//
// Many metrics must not mean many false alarms. So only the lead, and those that move with it, are
// held to its limits. The others must also stand out from the wildest of all their recent runs, which
// allows for their number, their correlation and their tails at once.
func judgeSamples(samples []*sample) []Metric {
	others, apart := company{size: len(samples) - 1}, make([]bool, len(samples))
	for i, s := range samples {
		s.fit = fitLevels(s.past, s.era)
		if apart[i] = i > 0 && !(correlation(s, samples[0]) > 0.95); apart[i] {
			others.wildest = max(others.wildest, s.wildest)
		}
	}
	metrics := make([]Metric, len(samples))
	for i, s := range samples {
		if apart[i] {
			metrics[i] = s.judge(others)
		} else {
			metrics[i] = s.judge(company{size: 1, wary: i == 0 && standsAlone(s, samples[1:])})
		}
	}
	for _, i := range witnesses(samples) {
		metrics[i].Verdict = Regression
	}
	return metrics
}

// witnesses finds metrics that have never moved together, and now all exceed their thresholds.
// The more there are, the less each must stand out.
func witnesses(samples []*sample) []int {
	for _, need := range []struct {
		count  int
		chance float64
	}{{3, 0.004}, {2, 0.00005}} {
		var found []int
		for i, s := range samples {
			if s.loss() > max(quantile(need.chance, s.freedom)*s.spread(), s.allowed()) &&
				!slices.ContainsFunc(found, func(j int) bool { return !(math.Abs(correlation(s, samples[j])) < 0.5) }) {
				found = append(found, i)
			}
		}
		if len(found) >= need.count {
			return found
		}
	}
	return nil
}

// correlation is that of the recent runs, or NaN if they are too few or too steady to tell.
func correlation(a, b *sample) float64 {
	if len(a.residuals) != len(b.residuals) || len(a.residuals) < 5 || min(a.measured, b.measured) < leastNoise {
		return math.NaN()
	}
	return stat.Correlation(a.residuals, b.residuals, nil)
}

func (s *sample) loss() float64 { return s.typicalRun() - s.baseline.mean }

func (s *sample) allowed() float64 { return s.costOfLoss(s.threshold) }

// spread is the standard error of the loss.
func (s *sample) spread() float64 {
	return s.noise * math.Sqrt(1/float64(len(s.runs))+1/float64(s.baseline.runs()))
}

// company is the metrics that share one chance of a false alarm.
type company struct {
	size int
	// wildest is the most that any of their recent runs has strayed, in deviations of the rest.
	wildest float64
	// wary is set on a lead that can leave much of its work to witnesses.
	wary bool
}

// standsAlone reports whether none of many metrics follows the lead.
func standsAlone(lead *sample, others []*sample) bool {
	independent := 0
	for _, s := range others {
		if c := math.Abs(correlation(lead, s)); c > 0.8 {
			return false
		} else if c < 0.5 {
			independent++
		}
	}
	return independent >= 8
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

// judge holds one metric against its limits.
func (s *sample) judge(c company) Metric {
	loss, allowed, spread := s.loss(), s.allowed(), s.spread()
	runs := float64(len(s.runs))
	noisiness := s.noise / math.Sqrt(runs) / allowed
	alarm := s.limit(c, alarmChance, otherAlarmChance) * spread * caution(noisiness/0.48)
	if runs >= 3 { // one run may be an outlier, and three that agree hardly
		alarm = s.limit(c, repeatedAlarmChance, otherAlarmChance*2) * spread * caution(noisiness/0.55)
	}
	// Just past the threshold is where a heavy tail reaches most often.
	alarm = max(alarm, allowed, min(5*spread, 1.3*allowed))
	if c.wary && runs < 3 {
		alarm = max(alarm, min(1.4*alarm, 7*spread))
	}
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
	twice, ofFour := s.costOfLoss(2*s.threshold), s.noise*math.Sqrt(0.25+1/float64(s.baseline.runs()))
	m.Weak = m.Verdict == Pass && c.size == 1 && loss+1.2*margin > twice && quantile(repeatedAlarmChance, s.freedom)*ofFour < twice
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
