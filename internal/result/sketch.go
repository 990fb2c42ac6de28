package result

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
