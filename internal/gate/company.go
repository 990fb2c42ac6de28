package gate

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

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
			if s.loss() > max(quantile(need.chance, s.freedom)*s.spread(len(s.runs)), s.allowed()) &&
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
