package plan

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"plateau/internal/result"
	"plateau/internal/search"
	"plateau/internal/spec"
	"plateau/internal/workload"
)

const (
	// defaultRounds is how many times over a load fills its slots if it names no count and cannot run until it is stable.
	defaultRounds = 10
	// uncappedWarmup is the size of the warm-up where there is no concurrency to make a round of.
	uncappedWarmup = 8
)

// Load is one workload at one concurrency and rate.
type Load struct {
	Name string `json:"name"`
	// Concurrency and Rate are zero when there is no cap and no pacing.
	Concurrency int     `json:"concurrency"`
	Rate        float64 `json:"request_rate,omitempty"`
	// NumPrompts is zero for the whole of a trace.
	NumPrompts int `json:"num_prompts"`
	Warmup     int `json:"warmup"`
	// ISL and OSL are the nominal lengths, or else the longest, or zero where a file decides.
	ISL int `json:"isl"`
	OSL int `json:"osl"`
	// SkipRows is how many rows of the dataset earlier loads of the job use.
	SkipRows int          `json:"skip_rows,omitempty"`
	Traffic  spec.Traffic `json:"traffic"`
	// UntilStable is set when the data decide the length of the load. NumPrompts is then a bound, or zero.
	UntilStable *result.StopTerms `json:"until_stable,omitempty"`
	// Search is set when the load makes a point for each concurrency or rate that a search tries.
	// Concurrency is then the most that it may try. Rounds, if set, gives each step its count, and WarmupRound its warm-up.
	Search      *search.Terms `json:"search,omitempty"`
	Rounds      int           `json:"rounds,omitempty"`
	WarmupRound bool          `json:"warmup_round,omitempty"`
}

// Loads expands checked loads into one for each point or search, with distinct names.
func Loads(loads []spec.Load) (points []Load) {
	names, usedRows := map[string]bool{}, map[string]int{}
	for _, l := range loads {
		for _, point := range expand(l) {
			for base, n := point.Name, 2; names[strings.ToLower(point.Name)]; n++ {
				point.Name = fmt.Sprintf("%s_%d", base, n)
			}
			names[strings.ToLower(point.Name)] = true
			if point.UsesUpRows() {
				if point.SkipRows = usedRows[l.DatasetPath]; point.UntilStable == nil && point.Search == nil {
					usedRows[l.DatasetPath] += point.NumPrompts
				}
			}
			points = append(points, point)
		}
	}
	return points
}

// UsesUpRows reports whether the load sends rows of a file that later loads should not send again.
func (l *Load) UsesUpRows() bool {
	return l.Traffic.Dataset != workload.Random && l.Traffic.Dataset != workload.Mooncake && !l.Traffic.Gated()
}

func expand(l spec.Load) (points []Load) {
	if l.Search != nil {
		return []Load{newSearch(l)}
	}
	for _, concurrency := range orZero(l.Concurrency) {
		for _, rate := range orZero(l.Rate) {
			points = append(points, newLoad(l, concurrency, rate))
		}
	}
	return points
}

func newLoad(l spec.Load, concurrency int, rate float64) Load {
	point := Load{Concurrency: concurrency, NumPrompts: l.NumPrompts, ISL: cmp.Or(l.Nominal.ISL, l.ISL.Max), OSL: cmp.Or(l.Nominal.OSL, l.OSL.Max), Traffic: l.Traffic}
	if !math.IsInf(rate, 1) {
		point.Rate = rate
	}
	switch {
	case l.UntilStable:
		point.UntilStable, point.Traffic.ExactRate = stopTerms(&l), false
	case l.NumPrompts > 0:
	case l.Gated():
		point.NumPrompts = cmp.Or(l.Rounds, 1) * concurrency
	case l.Rounds > 0 || l.Dataset != workload.Mooncake:
		point.NumPrompts = cmp.Or(l.Rounds, defaultRounds) * concurrency
	}
	if l.Warmup != nil {
		point.Warmup = *l.Warmup
	} else if !l.Gated() && !l.UntilStable {
		point.Warmup = min(cmp.Or(concurrency, uncappedWarmup), cmp.Or(point.NumPrompts, math.MaxInt))
	}

	parts := []string{cmp.Or(l.Name, l.Dataset)}
	if l.Name == "" && l.Dataset == workload.Random {
		parts[0] = fmt.Sprintf("isl%s_osl%s", workload.Range(l.ISL), workload.Range(l.OSL))
	}
	if concurrency > 0 && (l.Name == "" || len(l.Concurrency) > 1) {
		parts = append(parts, fmt.Sprintf("con%d", concurrency))
	}
	if point.Rate > 0 && (l.Name == "" || len(l.Rate) > 1) {
		parts = append(parts, fmt.Sprintf("rate%g", rate))
	}
	point.Name = strings.Join(parts, "_")
	return point
}

// Streams is the most connections that the load is known to need.
func (l *Load) Streams() int {
	if l.Concurrency == 0 && !l.Traffic.Schedule(l.Rate).OpenLoop() {
		return max(l.NumPrompts, l.Warmup)
	}
	return min(l.Concurrency, max(cmp.Or(l.NumPrompts, l.Concurrency), l.Warmup))
}

func orZero[T any](values []T) []T {
	if len(values) == 0 {
		return make([]T, 1)
	}
	return values
}
