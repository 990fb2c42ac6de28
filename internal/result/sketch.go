package result

import (
	"math"
	"slices"
)

// SketchRanks are the percentiles at which a sketch samples each latency.
var SketchRanks = []float64{0, 1, 2, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98, 99, 99.9, 100}

// Sketch is a load's records cut down to what a chart can show. Its size does not depend on theirs.
type Sketch struct {
	// Percentiles has, by a latency's name such as ttft_ms, its value at each of SketchRanks.
	Percentiles map[string][]float64 `json:"percentiles,omitempty"`
	// DurationS is cut into equal bins, and each list below has a value for every bin.
	DurationS float64 `json:"duration_s"`
	// OutputThroughput spreads a chunk's tokens over the time since the chunk before.
	OutputThroughput []float64 `json:"output_throughput,omitempty"`
	// InFlight is the mean number of requests under way, failed ones too.
	InFlight []float64 `json:"in_flight,omitempty"`
	// SendLagMs is the worst wait to be written, and ReadLagMs the worst wait of a first token to be read.
	SendLagMs []float64 `json:"send_lag_ms,omitempty"`
	ReadLagMs []float64 `json:"read_lag_ms,omitempty"`
}

// Coarsen merges bins, evenly, until there are no more than some number, and drops the digits that no chart can show.
func (s *Sketch) Coarsen(most int) {
	const digitsOverTime, digitsOfPercentile = 3, 4
	width := 1
	for bins := len(s.InFlight); bins > most*width || bins%width != 0; {
		width++
	}
	merged := func(values []float64, merge func([]float64) float64) []float64 {
		few := values[:0]
		for bins := range slices.Chunk(values, width) {
			few = append(few, Rounded(merge(bins), digitsOverTime))
		}
		return few
	}
	s.OutputThroughput, s.InFlight = merged(s.OutputThroughput, mean), merged(s.InFlight, mean)
	s.SendLagMs, s.ReadLagMs = merged(s.SendLagMs, slices.Max), merged(s.ReadLagMs, slices.Max)
	for _, values := range s.Percentiles {
		for i, value := range values {
			values[i] = Rounded(value, digitsOfPercentile)
		}
	}
}

func mean(values []float64) (sum float64) {
	for _, v := range values {
		sum += v / float64(len(values))
	}
	return sum
}

// Rounded keeps a number's whole digits, and of its fraction those that are significant.
func Rounded(value float64, digits int) float64 {
	if value == math.Trunc(value) {
		return value
	}
	scale := math.Pow10(min(max(digits-1-int(math.Floor(math.Log10(math.Abs(value)))), 0), 12))
	return math.Round(value*scale) / scale
}
