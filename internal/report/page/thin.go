package page

import (
	"cmp"
	"slices"

	"plateau/internal/report/frontier"
	"plateau/internal/rescore"
	"plateau/internal/result"
	"plateau/internal/store"
)

// shareOf is how many values a curve may have, so that a page of many points stays small.
func shareOf(points int) int { return min(max(60_000/points, 20), 600) }

// coarsen merges a sketch's bins, evenly, until they number at most the share.
func coarsen(s *result.Sketch, share int) {
	mean := func(values []float64) (sum float64) {
		for _, v := range values {
			sum += v / float64(len(values))
		}
		return sum
	}
	width := 1
	for bins := len(s.InFlight); bins > share*width || bins%width != 0; {
		width++
	}
	merged := func(values []float64, width int, merge func([]float64) float64) []float64 {
		few := values[:0]
		for bins := range slices.Chunk(values, width) {
			few = append(few, rounded(merge(bins), curveDigits))
		}
		return few
	}
	s.OutputThroughput, s.InFlight = merged(s.OutputThroughput, width, mean), merged(s.InFlight, width, mean)
	s.SendLagMs, s.ReadLagMs = merged(s.SendLagMs, width, slices.Max), merged(s.ReadLagMs, width, slices.Max)
	for name, values := range s.Percentiles {
		s.Percentiles[name] = merged(values, 1, mean)
	}
}

// stepRows are the rows of the decode workers' logs that met one fate.
type stepRows struct {
	// Dropped is the reason, or empty for the rows that were kept.
	Dropped string `json:"dropped"`
	Count   int    `json:"count"`
	// Shown has some or all of them, as iteration and milliseconds.
	Shown [][2]float64 `json:"shown"`
}

func stepRowsOf(stored *store.Stored, share int) ([]stepRows, error) {
	workers, err := rescore.StepSeries(stored)
	var steps []result.Step
	for _, worker := range workers {
		steps = append(steps, worker.Steps...)
	}
	return thinSteps(steps, share), err
}

// thinSteps keeps the quickest and the slowest of each stretch of rows, so that no stall is lost.
func thinSteps(steps []result.Step, share int) (all []stepRows) {
	byTime := func(a, b result.Step) int { return cmp.Compare(a.Ms, b.Ms) }
	for _, alike := range frontier.GroupBy(steps, func(s result.Step) string { return s.Dropped }) {
		rows := stepRows{Dropped: alike[0].Dropped, Count: len(alike)}
		for stretch := range slices.Chunk(alike, (len(alike)+share-1)/share) {
			for _, s := range slices.Compact([]result.Step{slices.MinFunc(stretch, byTime), slices.MaxFunc(stretch, byTime)}) {
				rows.Shown = append(rows.Shown, [2]float64{float64(s.Iter), rounded(s.Ms, curveDigits)})
			}
		}
		all = append(all, rows)
	}
	return all
}
