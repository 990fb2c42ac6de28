package gate

import (
	"fmt"
	"slices"

	"plateau/internal/glob"
	"plateau/internal/history"
	"plateau/internal/result"
	"plateau/internal/results"
)

// LevelsOf has the levels that some points show: for the cases that match a pattern or, given none,
// for those that do not pass. The others keep their baselines, which rest on more runs.
func (g *Gate) LevelsOf(points []results.Point, patterns []string) (levels []history.Level, err error) {
	plain, sources := make([]result.Point, len(points)), map[*result.Point]results.Point{}
	for i := range points {
		plain[i], sources[&plain[i]] = points[i].Point, points[i]
	}
	groups := group(plain, g.History.Keyer(g.Place))
	for _, pattern := range patterns {
		if !slices.ContainsFunc(groups, func(r *repeats) bool { return glob.MatchCase(pattern, r.key.Case) }) {
			return nil, fmt.Errorf("no case of these results matches %q", pattern)
		}
	}
	for _, r := range groups {
		c := g.judge(r)
		named := slices.ContainsFunc(patterns, func(pattern string) bool { return glob.MatchCase(pattern, c.Case) })
		if !named && (len(patterns) > 0 || c.Verdict == Pass || c.Verdict == New) {
			continue
		}
		if c.Verdict == Invalid {
			return nil, fmt.Errorf("%s is invalid, and cannot be accepted: %s", c.Key, c.Notes[0])
		}
		// Runs on a branch without a history are judged against main's, but must not move it.
		level := history.Level{Key: r.key, Runs: r.ids}
		for _, p := range r.points {
			level.Points = append(level.Points, sources[p])
		}
		levels = append(levels, level)
	}
	return levels, nil
}

// LatestLevels has the latest level of each series that fails. In one that a pattern names, any loss will do.
func (g *Gate) LatestLevels(patterns []string) (levels []history.Level, err error) {
	keys, err := g.History.Select(patterns, g.Place)
	for _, t := range TrendsOf(g.History, keys, g.Thresholds) {
		if runs := t.latestLevel(len(patterns) == 0); len(runs) > 0 {
			levels = append(levels, history.Level{Key: t.Key, Runs: runs})
		}
	}
	return levels, err
}

// latestLevel has the ids of the runs at the latest level, if for some metric that is worse than the
// baseline. With onlySunk it must be so by more than the threshold.
func (t *Trend) latestLevel(onlySunk bool) (ids []string) {
	from, last := -1, len(t.Entries)-1
	for _, s := range t.samples {
		if s.hasSunk() || !onlySunk && s.latest().mean > s.baseline.mean+leastShift {
			from = max(from, s.entries[s.latest().from])
		}
	}
	if verdict := t.Verdicts(1)[last]; from < 0 && verdict != Regression && (verdict != Inconclusive || onlySunk) {
		return nil
	} else if from < 0 {
		from = last
	}
	for _, e := range t.Entries[max(from, len(t.Entries)-recentRuns):] {
		ids = append(ids, e.ID)
	}
	return ids
}
