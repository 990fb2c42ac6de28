package score

import (
	"math"
	"slices"
	"testing"

	"plateau/internal/result"
)

func TestARoundIsAsSlowAsItsSlowestRank(t *testing.T) {
	m := result.Metrics{}
	counts := Slowest(m, []Rounds{
		{Dispatch: []float64{9, 1, 2}, Combine: []float64{1, 1, 2}},
		{Dispatch: []float64{1, 3, 2}, Combine: []float64{4, 4, 2}},
	})
	// The round trip is one rank's, and not the sum of two ranks' worst phases.
	if m["median_dispatch_us"] != 3 || m["median_combine_us"] != 4 || m["max_round_trip_us"] != 10 || m["mean_round_trip_us"] != 7 || !slices.Equal(counts, []int{1, 1}) {
		t.Errorf("%v, and the slowest so often: %v", m, counts)
	}
}

func TestARanksTimesFollowTheScriptsRules(t *testing.T) {
	if got, want := Times([]float64{4, 1, 3, 2}), (result.Spread{Median: 3, Stdev: math.Sqrt(1.25), Min: 1, Max: 4}); got.Mean != 2.5 || math.Abs(got.Stdev-want.Stdev) > 1e-12 || got.Median != want.Median || got.Min != 1 || got.Max != 4 {
		t.Errorf("got %v and %+v, want 2.5 and %+v", got.Mean, got.Spread, want)
	}
	if none := Times(nil); none.Mean != 0 || *none.Spread != (result.Spread{}) {
		t.Errorf("no samples give %+v", none)
	}
}
