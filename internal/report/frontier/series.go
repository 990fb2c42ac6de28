package frontier

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"plateau/internal/result"
)

// Contest is what points must share before one can be called better than another.
type Contest struct {
	Kind  string `json:"kind"`
	Model string `json:"model"`
	// Lengths and Traffic describe the workload: its token counts, and all else.
	Lengths string `json:"lengths"`
	Traffic string `json:"traffic"`
	Basis   string `json:"basis"`
}

// System is what tells the series of a contest apart.
type System struct {
	// Label is the point's label "series", by which a spec splits a series further.
	Label     string `json:"label"`
	Hardware  string `json:"hardware"`
	Engine    string `json:"engine"`
	Precision string `json:"precision"`
	// Source is set only where several sources measured the same things.
	Source string `json:"source"`
}

// Series is the points that share a frontier.
type Series struct {
	Name string `json:"name"`
	Contest
	System
	// Members are indexes of points.
	Members []int `json:"members"`
}

// Split sorts the points that can have a frontier into series. Sources, if given, says where each came from.
func Split(points []result.Point, sources []string) []Series {
	type identity struct {
		Contest
		System
	}
	var plottable []int
	for i := range points {
		if PlaneOf(points[i].Kind) != nil {
			plottable = append(plottable, i)
		}
	}
	var all []Series
	for _, members := range GroupBy(plottable, func(i int) identity { return identity{contestOf(&points[i]), systemOf(&points[i])} }) {
		s := Series{Contest: contestOf(&points[members[0]]), System: systemOf(&points[members[0]]), Members: members}
		repeats := repeatedSweeps(points, sources, members)
		for _, sweep := range repeats {
			s.Source, s.Members = sources[sweep[0]], sweep
			all = append(all, s)
		}
		if repeats == nil {
			all = append(all, s)
		}
	}
	name(all)
	return all
}

// GroupBy puts the items with equal keys together, in the order in which they first come.
func GroupBy[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	places := map[K]int{}
	for _, item := range items {
		k := key(item)
		place, seen := places[k]
		if !seen {
			place, places[k], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[place] = append(groups[place], item)
	}
	return groups
}

// repeatedSweeps splits members by source if the sources repeat each other, as a run before a change and
// one after do. Sources that add to each other, or that hold a point each, make one series.
func repeatedSweeps(points []result.Point, sources []string, members []int) [][]int {
	if sources == nil {
		return nil
	}
	sweeps := GroupBy(members, func(i int) string { return sources[i] })
	if len(sweeps) == len(members) {
		return nil
	}
	seenIn := map[[2]string]string{}
	for _, i := range members {
		load := [2]string{points[i].Job, points[i].Load}
		if source, seen := seenIn[load]; seen && source != sources[i] {
			return sweeps
		}
		seenIn[load] = sources[i]
	}
	return nil
}

func contestOf(p *result.Point) Contest {
	w, basis := &p.Workload, slices.Clone(p.Basis)
	if p.Simulated {
		basis = append(basis, result.BasisSimulated)
	}
	if p.Deployment != nil && p.Deployment.PerfectRouting {
		basis = append(basis, result.BasisPerfectRouting)
	}
	slices.Sort(basis)
	c := Contest{Kind: p.Kind, Basis: strings.Join(slices.Compact(basis), ", "), Traffic: Join(", ", w.Dataset, w.Mode)}
	if p.Provenance.Model != "" {
		c.Model = path.Base(p.Provenance.Model)
	}
	if p.Steps != nil && p.Steps.DecodeSteps > 0 {
		// The same number of steps takes another output length at each depth of speculation.
		c.Lengths = cmp.Or(w.ISL, "?") + " in, " + strconv.Itoa(p.Steps.DecodeSteps) + " steps"
	} else if w.ISL != "" || w.OSL != "" {
		c.Lengths = cmp.Or(w.ISL, "?") + " in, " + cmp.Or(w.OSL, "?") + " out"
	}
	if w.PrefixLen > 0 {
		c.Lengths = Join(", ", c.Lengths, "prefix of "+strconv.Itoa(w.PrefixLen))
	}
	return c
}

func systemOf(p *result.Point) System {
	return System{
		Label: p.Labels["series"], Hardware: cmp.Or(p.Labels["hw"], p.Provenance.GPU),
		Engine: cmp.Or(p.Labels["framework"], p.Provenance.Engine), Precision: p.Labels["precision"],
	}
}

// name gives each series its system, and whatever of its contest is not the same for all of its kind.
func name(all []Series) {
	facets := func(s *Series) [4]string { return [...]string{s.Model, s.Lengths, s.Traffic, s.Basis} }
	first, varies := map[string]*Series{}, map[string][4]bool{}
	for i := range all {
		s := &all[i]
		first[s.Kind] = cmp.Or(first[s.Kind], s)
		differs := varies[s.Kind]
		for f, own := range facets(s) {
			differs[f] = differs[f] || own != facets(first[s.Kind])[f]
		}
		varies[s.Kind] = differs
	}
	for i := range all {
		s := &all[i]
		words := []string{Join(" ", s.Label, s.Hardware, s.Engine, s.Precision), s.Source}
		for f, own := range facets(s) {
			if varies[s.Kind][f] {
				words = append(words, own)
			}
		}
		s.Name = cmp.Or(Join(" · ", words...), s.Model, "unnamed")
	}
}

// Join joins the words that are not empty.
func Join(separator string, words ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word == "" }), separator)
}
