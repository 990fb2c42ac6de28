package score

import (
	"slices"

	"plateau/internal/result"
)

// Rounds are one rank's samples of an all-to-all, in microseconds.
type Rounds struct {
	Dispatch []float64 `json:"dispatch_us"`
	Combine  []float64 `json:"combine_us"`
}

// Slowest describes, for each phase and for the round trip, the time of each round's slowest rank. It
// returns the number of round trips in which each rank alone was that one.
func Slowest(m result.Metrics, ranks []Rounds) (counts []int) {
	rounds := len(ranks[0].Dispatch)
	dispatch, combine, both := make([]float64, rounds), make([]float64, rounds), make([]float64, rounds)
	counts = make([]int, len(ranks))
	for i := range rounds {
		slowest := -1
		for rank, r := range ranks {
			dispatch[i], combine[i] = max(dispatch[i], r.Dispatch[i]), max(combine[i], r.Combine[i])
			if trip := r.Dispatch[i] + r.Combine[i]; trip > both[i] {
				both[i], slowest = trip, rank
			} else if trip == both[i] {
				slowest = -1
			}
		}
		if slowest >= 0 {
			counts[slowest]++
		}
	}
	for name, samples := range map[string][]float64{"dispatch_us": dispatch, "combine_us": combine, "round_trip_us": both} {
		distributionOf(samples).describe(m, name, []float64{90, 99})
	}
	return counts
}

// Times sums up samples by bench_moe_comm.py's rules, under which none gives zeros.
func Times(samples []float64) result.Times {
	if len(samples) == 0 {
		return result.Times{Spread: &result.Spread{}}
	}
	sorted, m := slices.Sorted(slices.Values(samples)), result.Metrics{}
	upperMedian := sorted[len(sorted)/2]
	distributionOf(sorted).describe(m, "", nil)
	return result.Times{Mean: m["mean_"], Spread: &result.Spread{Median: upperMedian, Stdev: m["std_"], Min: m["min_"], Max: m["max_"]}}
}
