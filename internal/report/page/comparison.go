package page

import (
	"path/filepath"
	"slices"

	"plateau/internal/gate"
	"plateau/internal/result"
)

// comparison is the second of two results against the first.
type comparison struct {
	A string `json:"a"`
	B string `json:"b"`
	gate.Comparison
}

// compare takes as its sides two sources, or else two folders that were named. It is nil unless they
// have a case in common or are two runs, whose reader will want to know why they have none.
func (r *Report) compare(points []result.Point) *comparison {
	names := r.SourceNames()
	sides, inFirst := slices.Compact(slices.Clone(names)), func(i int) bool { return names[i] == names[0] }
	if len(sides) != 2 {
		sides, inFirst = r.Paths, func(i int) bool {
			below, err := filepath.Rel(r.Paths[0], r.Points[i].Source)
			return err == nil && filepath.IsLocal(below)
		}
	}
	if len(sides) != 2 {
		return nil
	}
	var a, b []result.Point
	for i := range points {
		if inFirst(i) {
			a = append(a, points[i])
		} else {
			b = append(b, points[i])
		}
	}
	if len(a) == 0 || len(b) == 0 {
		return nil
	}
	c := &comparison{sides[0], sides[1], gate.Compare(a, b, r.Thresholds)}
	if len(c.Cases) == 0 && len(r.Runs) != 2 {
		return nil
	}
	for _, pair := range c.Cases {
		for i := range pair.Metrics {
			d := &pair.Metrics[i]
			d.A, d.B, d.Change = result.Rounded(d.A, figureDigits), result.Rounded(d.B, figureDigits), result.Rounded(d.Change, curveDigits)
		}
	}
	return c
}
