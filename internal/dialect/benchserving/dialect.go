// Package benchserving reads the flags, and writes the table and result file, of the
// benchmark_serving clients: TensorRT-LLM's, InferenceX's and vLLM's.
package benchserving

import (
	"math"

	"plateau/internal/spec"
)

// Names of the clients that `bench --like` can stand in for.
const (
	TRTLLM     = "trtllm"
	InferenceX = "inferencex"
	VLLM       = "vllm"
)

// dialect is what differs between the clients.
type dialect struct {
	backend, dataset     string
	metrics, percentiles string
	// lengths applies --random-range-ratio, whose default is fixedRatio. It reports a ratio out of range.
	lengths    func(nominal int, ratio float64) (spec.Length, bool)
	fixedRatio float64
	ratioHelp  string

	completionsBody map[string]any
	greedy          bool // sends temperature 0 unless told otherwise
	contentParts    bool
	specialOnTop    bool
	totalLabel      string
	goodputKey      string
}

var dialects = map[string]dialect{
	"": {
		backend: "openai", dataset: "random", metrics: "ttft,tpot,itl,e2el", percentiles: "99",
		greedy: true, totalLabel: "Total Token throughput (tok/s):", goodputKey: "request_goodput",
	},
	TRTLLM: {
		backend: "openai", dataset: "sharegpt", metrics: "ttft,tpot,itl", percentiles: "99",
		lengths: SpreadAround, ratioHelp: "from 0 to below 1",
		completionsBody: map[string]any{"repetition_penalty": 1.0, "logprobs": nil},
		greedy:          true, contentParts: true, specialOnTop: true,
		totalLabel: "Total Token throughput (tok/s):", goodputKey: "request_goodput:",
	},
	InferenceX: {
		backend: "vllm", dataset: "random", metrics: "ttft,tpot,itl,e2el", percentiles: "90,99,99.9",
		lengths: FloorAsShare, fixedRatio: 1, ratioHelp: "from 0 to 1",
		completionsBody: map[string]any{"best_of": 1, "logprobs": nil},
		greedy:          true, specialOnTop: true,
		totalLabel: "Total Token throughput (tok/s):", goodputKey: "request_goodput:",
	},
	VLLM: {
		backend: "openai", dataset: "random", metrics: "ttft,tpot,itl", percentiles: "99",
		lengths: func(nominal int, ratio float64) (spec.Length, bool) {
			length, ok := SpreadAround(nominal, ratio)
			length.Max = int(math.Ceil(float64(nominal) * (1 + ratio)))
			return length, ok
		},
		ratioHelp:       "from 0 to below 1",
		completionsBody: map[string]any{"repetition_penalty": 1.0, "logprobs": nil},
		contentParts:    true,
		totalLabel:      "Total token throughput (tok/s):", goodputKey: "request_goodput",
	},
}

// SpreadAround reads a range ratio as TensorRT-LLM's client does: 0 is a fixed length.
func SpreadAround(nominal int, ratio float64) (_ spec.Length, inRange bool) {
	n := float64(nominal)
	return spec.Length{Min: max(int(n*(1-ratio)), 1), Max: int(n * (1 + ratio))}, ratio >= 0 && ratio < 1
}

// FloorAsShare reads a range ratio as InferenceX's client does: 1 is a fixed length.
func FloorAsShare(nominal int, ratio float64) (_ spec.Length, inRange bool) {
	return spec.Length{Min: max(int(float64(nominal)*ratio), 1), Max: nominal}, ratio >= 0 && ratio <= 1
}
