// Package frontier sorts points into series that may be compared, and finds those that no other beats.
package frontier

import (
	"cmp"
	"slices"

	"plateau/internal/result"
)

// Of returns the members that no other member beats on one axis while matching it on the other, from
// the worst x to the best. Members are indexes of points. An invalid point, or one that lacks a figure,
// neither joins the frontier nor keeps another off it. Points that tie on both axes stand or fall together.
func Of(points []result.Point, members []int, x, y Axis) []int {
	type candidate struct {
		index int
		x, y  float64 // more is better
	}
	candidates := make([]candidate, 0, len(members))
	for _, i := range members {
		p := &points[i]
		if p.Verdict.Valid && x.Has(p) && y.Has(p) {
			candidates = append(candidates, candidate{i, x.merit(p), y.merit(p)})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.x, a.x), cmp.Compare(b.y, a.y), b.index-a.index)
	})
	front := []int{}
	var best candidate
	for i, c := range candidates {
		if i == 0 || c.y > best.y || c.y == best.y && c.x == best.x {
			front, best = append(front, c.index), c
		}
	}
	slices.Reverse(front)
	return front
}

// Marks tells for each point whether it is on its series' frontier, on the series' usual axes.
func Marks(points []result.Point, all []Series) []bool {
	marks := make([]bool, len(points))
	for _, s := range all {
		x, y := Usual(points, s.Members)
		for _, i := range Of(points, s.Members, x, y) {
			marks[i] = true
		}
	}
	return marks
}

// Listing is a series with its frontier, for programs.
type Listing struct {
	Name string `json:"name"`
	Contest
	System
	X        string   `json:"x"`
	Y        string   `json:"y"`
	Frontier []Listed `json:"frontier"`
}

// Listed is a point on a frontier.
type Listed struct {
	Job  string  `json:"job"`
	Load string  `json:"load"`
	X    float64 `json:"x"`
	Y    float64 `json:"y"`
}

// List gives every series' frontier, on its usual axes.
func List(points []result.Point, sources []string) []Listing {
	all := []Listing{}
	for _, s := range Split(points, sources) {
		x, y := Usual(points, s.Members)
		listing := Listing{s.Name, s.Contest, s.System, x.Metric, y.Metric, []Listed{}}
		for _, i := range Of(points, s.Members, x, y) {
			p := &points[i]
			listing.Frontier = append(listing.Frontier, Listed{p.Job, p.Load, p.Metrics[x.Metric], p.Metrics[y.Metric]})
		}
		all = append(all, listing)
	}
	return all
}
