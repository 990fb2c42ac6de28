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
func shareOf(points int) int { return min(max(45_000/points, 15), 600) }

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
				rows.Shown = append(rows.Shown, [2]float64{float64(s.Iter), result.Rounded(s.Ms, curveDigits)})
			}
		}
		all = append(all, rows)
	}
	return all
}
