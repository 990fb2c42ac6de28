package gate

import (
	"maps"
	"math"
	"slices"

	"plateau/internal/history"
	"plateau/internal/result"
)

// Trend is a series with the levels of each gated metric. The first metric leads.
type Trend struct {
	history.Key
	Kind string `json:"kind"`
	// Entries are oldest first, except that accepted runs follow those which they supersede.
	Entries     []history.Entry      `json:"runs"`
	Acceptances []history.Acceptance `json:"acceptances,omitempty"`
	Metrics     []MetricTrend        `json:"metrics"`

	samples []*sample
}

// MetricTrend is one metric of a series.
type MetricTrend struct {
	Name   string           `json:"metric"`
	Unit   string           `json:"unit"`
	Better result.Direction `json:"better"`
	// Values has one for each entry, or zero where the entry lacks the metric.
	Values []float64 `json:"values"`
	// Noise is the standard deviation of one run, or zero after only one.
	Noise    float64 `json:"noise_percent"`
	Baseline float64 `json:"baseline"`
	Levels   []Level `json:"levels"`
	// Sunk is set where the latest level is worse than the baseline by more than the threshold.
	Sunk bool `json:"below_baseline"`
}

// Level is a stretch of entries with one mean.
type Level struct {
	// First and Last are indexes of entries.
	First int     `json:"first"`
	Last  int     `json:"last"`
	Value float64 `json:"value"`
	// Low and High are two deviations of the noise away.
	Low  float64 `json:"low"`
	High float64 `json:"high"`
	// Change is from the level before.
	Change float64 `json:"change_percent"`
	// Run and Commit are those of the first entry.
	Run    string `json:"run"`
	Commit string `json:"commit,omitempty"`
	// Settings says what changed in the config with the first entry.
	Settings string `json:"settings_changed,omitempty"`
}

// TrendsOf describes some series of a history.
func TrendsOf(h *history.History, keys []history.Key, thresholds Thresholds) []*Trend {
	return inParallel(keys, func(key history.Key) *Trend { return TrendOf(h, key, thresholds) })
}

// TrendOf describes one series of a history.
func TrendOf(h *history.History, key history.Key, thresholds Thresholds) *Trend {
	series := h.Find(key)
	p := pastOf(series.Entries, series.Acceptances, nil)
	t := &Trend{Key: key, Kind: series.Kind, Entries: p.entries, Acceptances: series.Acceptances, Metrics: []MetricTrend{}}
	has := result.Metrics{}
	for _, e := range p.entries[max(len(p.entries)-shortestLevel, 0):] {
		maps.Copy(has, e.Metrics())
	}
	t.samples = p.samples(key.Case, thresholds.gated(key.Case, series.Kind, has), thresholds)
	for _, s := range t.samples {
		s.fit = fitLevels(s.past, s.era)
		t.Metrics = append(t.Metrics, p.trend(h, s))
	}
	return t
}

func (p past) trend(h *history.History, s *sample) MetricTrend {
	m := MetricTrend{
		Name: s.name, Unit: result.MetricOf(s.name).Unit, Better: s.better, Values: make([]float64, len(p.entries)),
		Noise: 100 * s.measured, Baseline: s.valueOf(s.baseline.mean), Sunk: s.hasSunk(),
	}
	for i, cost := range s.past {
		m.Values[s.entries[i]] = history.Significant(s.valueOf(cost))
	}
	for i, l := range s.levels {
		first, value := p.first(s, l), s.valueOf(l.mean)
		described := Level{
			First: s.entries[l.from], Last: s.entries[l.to-1], Run: first.Run, Commit: first.Commit,
			Value: value, Low: value * math.Exp(-2*s.noise), High: value * math.Exp(2*s.noise),
		}
		if i > 0 {
			described.Change = s.percent(l.mean - s.levels[i-1].mean)
			described.Settings = h.ConfigChange(p.last(s, s.levels[i-1]).Config, h.Settings(first.Config))
		}
		m.Levels = append(m.Levels, described)
	}
	return m
}

// Verdicts has what the gate says of each of the last entries, given only those before it. Earlier
// entries get no verdict, since each costs a fit.
func (t *Trend) Verdicts(last int) []Verdict {
	verdicts := make([]Verdict, len(t.Entries))
	for entry := max(len(t.Entries)-last, 0); entry < len(t.Entries); entry++ {
		var then []*sample
		for _, s := range t.samples {
			if at, measured := slices.BinarySearch(s.entries, entry); measured && at > 0 {
				earlier := *s
				if earlier.past, earlier.runs = s.past[:at], s.past[at:at+1]; at <= s.era {
					earlier.era = 0
				}
				then = append(then, &earlier)
			}
		}
		if verdicts[entry] = New; len(then) > 0 {
			verdicts[entry] = verdictOf(judgeSamples(then))
		}
	}
	return verdicts
}
