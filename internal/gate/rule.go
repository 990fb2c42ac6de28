package gate

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"plateau/internal/result"
)

// The chances, under normal noise, that the lead metric crosses each limit. They leave room for heavy
// tails and for the other metrics; TestRates measures what comes of them.
var (
	alarmChance         = 0.002
	repeatedAlarmChance = 0.006
	doubtChance         = 0.02
	knee, steep, most   = 0.5, 1.0, 1.6
	nearA, nearB        = 5.0, 1.3
	wildA, wildD        = 1.7, 1.1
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
	wildest, apart := 0.0, make([]bool, len(samples))
	for i, s := range samples {
		s.fit = fitLevels(s.past, s.era)
		if apart[i] = i > 0 && !movesWith(s.residuals, samples[0].residuals); apart[i] {
			for _, residual := range s.residuals[max(len(s.residuals)-40, 0):] {
				wildest = max(wildest, math.Abs(residual)/s.noise)
			}
		}
	}
	metrics := make([]Metric, len(samples))
	for i, s := range samples {
		if apart[i] {
			metrics[i] = s.judge(min(wildest, 6), len(samples)-1)
		} else {
			metrics[i] = s.judge(0, 1)
		}
	}
	return metrics
}

func movesWith(a, b []float64) bool {
	return len(a) == len(b) && len(a) >= 5 && stat.Correlation(a, b, nil) > 0.95
}

// judge holds one metric against its limits. It shares its chance of a false alarm with some others,
// whose wildest run was so many times their noise.
func (s *sample) judge(wildest float64, others int) Metric {
	runs := float64(len(s.runs))
	loss, allowed := s.typicalRun()-s.baseline.mean, s.costOfLoss(s.threshold)
	spread := s.noise * math.Sqrt(1/runs+1/float64(s.baseline.runs()))

	// One run may be an outlier, and three that agree hardly.
	chance := alarmChance
	if runs >= 3 {
		chance, wildest = repeatedAlarmChance, min(wildest, 3)
	}
	share := float64(others)
	if s.freedom > 20 {
		share = math.Sqrt(share)
	}
	alarm := max(quantile(chance/share, s.freedom), wildA*wildest) * spread
	// Where even twice the threshold would not show, nothing is gained by being quick to cry wolf.
	alarm *= min(max(math.Pow(s.noise*math.Sqrt(1/runs)/(knee*allowed), steep), 1), most)
	alarm = max(alarm, allowed, min(nearA*spread, nearB*allowed))
	doubt := max(max(quantile(doubtChance/float64(others), s.freedom), wildD*wildest)*spread, allowed)

	margin := quantile(0.025, s.freedom) * spread
	m := s.describe(loss, margin)
	m.Detectable = math.Abs(s.percent(alarm))
	switch {
	case loss > alarm:
		m.Verdict = Regression
	case loss > doubt:
		m.Verdict = Inconclusive
	}
	s.holdToLatest(&m, loss, spread, allowed)
	m.Weak = m.Verdict == Pass && others == 1 && loss+1.2*margin > s.costOfLoss(2*s.threshold)
	return m
}

// holdToLatest keeps a regression that the history already shows from passing on a lucky run: then it
// is recovery that needs proof.
func (s *sample) holdToLatest(m *Metric, loss, spread, allowed float64) {
	if m.lasting = s.hasSunk(); !m.lasting || m.Verdict == Regression {
		return
	}
	sunk := s.latest().mean - s.baseline.mean
	switch recovered := loss < sunk-2.5*spread || loss < allowed-2.5*spread; {
	case recovered:
	case loss > max(2*spread, sunk/2):
		m.Verdict = Regression
	case s.latest().runs() > 1:
		m.Verdict = Inconclusive
	}
}

// hasSunk reports whether the latest level is beyond the threshold.
func (s *sample) hasSunk() bool {
	return s.latest().mean-s.baseline.mean > s.costOfLoss(s.threshold)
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
