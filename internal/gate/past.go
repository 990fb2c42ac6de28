package gate

import (
	"math"
	"slices"

	"plateau/internal/history"
)

// past is the entries that something is judged against. Those from era on count for the baseline.
type past struct {
	entries []history.Entry
	era     int
}

// pastOf applies the last of some acceptances, and leaves out the entries that are being judged.
func pastOf(entries []history.Entry, acceptances []history.Acceptance, judged []string) past {
	var before []history.Entry
	since := make([]history.Entry, 0, len(entries))
	for _, e := range entries {
		counts, isAccepted := true, false
		if len(acceptances) > 0 {
			last := &acceptances[len(acceptances)-1]
			isAccepted = slices.Contains(last.Runs, e.ID)
			counts = isAccepted || e.Time.After(last.After)
		}
		switch {
		case slices.Contains(judged, e.ID) && !isAccepted:
		case counts:
			since = append(since, e)
		default:
			before = append(before, e)
		}
	}
	return past{slices.Insert(since, 0, before...), len(before)}
}

// fill gives a sample the values that exist, and reports whether they make a baseline.
func (s *sample) fill(values []float64, era int) bool {
	s.past, s.entries, s.era = make([]float64, 0, len(values)), make([]int, 0, len(values)), 0
	for i, value := range values {
		if math.IsNaN(value) {
			continue
		}
		if s.past, s.entries = append(s.past, costOf(value, s.better)), append(s.entries, i); i < era {
			s.era++
		}
	}
	return len(s.past) > s.era
}

// samples has those of some metrics that have a baseline.
func (p past) samples(key string, metrics []string, thresholds Thresholds) (samples []*sample) {
	for i, values := range history.Values(p.entries, metrics) {
		if s := thresholds.newSample(key, metrics[i]); s.fill(values, p.era) {
			samples = append(samples, s)
		}
	}
	return samples
}

// first is the entry with which a level begins.
func (p past) first(s *sample, l level) *history.Entry { return &p.entries[s.entries[l.from]] }

// last is the entry with which a level ends.
func (p past) last(s *sample, l level) *history.Entry { return &p.entries[s.entries[l.to-1]] }
