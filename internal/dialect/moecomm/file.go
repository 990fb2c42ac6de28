// Package moecomm speaks the language of TensorRT-LLM's bench_moe_comm.py: its flags and its report.
package moecomm

import (
	"bytes"
	"encoding/json"
	"fmt"

	"plateau/internal/result"
)

const benchName = "bench_moe_comm"

// Report is the script's output file. Keys that only plateau writes come after the script's own.
type Report struct {
	Metadata Metadata `json:"benchmark_metadata"`
	Results  []entry  `json:"results"`
	// Failed are the points that were not timed, since their data was wrong.
	Failed  []result.Point `json:"failed,omitempty"`
	Skipped []result.Skip  `json:"skipped,omitempty"`
}

// Metadata is the head of a report.
type Metadata struct {
	Bench          string  `json:"bench"`
	Launcher       string  `json:"launcher"`
	Profile        string  `json:"profile"`
	Backend        *string `json:"backend"`
	Ranks          int     `json:"ep_size"`
	Hidden         int     `json:"hidden_size"`
	Sizes          []int   `json:"local_batch_size"`
	TopK           int     `json:"top_k"`
	Dtype          string  `json:"dtype"`
	Quant          string  `json:"quant_algo"`
	PerfectRouter  bool    `json:"perfect_router"`
	ExpertsPerRank int     `json:"experts_per_rank"`
	Experts        int     `json:"num_experts_total"`
	Capacity       int     `json:"max_num_tokens_per_rank"`
	Seed           int64   `json:"random_seed"`
	Devices        int     `json:"device_count"`
	Graph          *bool   `json:"cuda_graph"`
	PDL            bool    `json:"pdl"`
	// Warning is printed by the script that compares two reports.
	Warning string `json:"warning,omitempty"`
}

type entry struct {
	Backend         string   `json:"backend"`
	Tokens          int      `json:"local_batch_size"`
	Dispatch        perRank  `json:"dispatch_us"`
	Combine         perRank  `json:"combine_us"`
	DispatchKernels []kernel `json:"dispatch_kernels,omitzero"`
	CombineKernels  []kernel `json:"combine_kernels,omitzero"`
	OtherKernels    []kernel `json:"other_kernels,omitzero"`
	// Point has what plateau knows beyond the keys above.
	Point *result.Point `json:"point,omitempty"`
}

type kernel struct {
	Name    string  `json:"name"`
	Count   int     `json:"count"`
	PerRank perRank `json:"per_rank"`
}

// perRank is an object with the keys rank0, rank1 and so on, in that order. Each value is a mean, or an
// object of five statistics.
type perRank []result.Times

func rankKey(rank int) string { return fmt.Sprintf("rank%d", rank) }

func (p perRank) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(p))
	for rank, times := range p {
		var value any = times
		if times.Spread == nil {
			value = times.Mean
		}
		text, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		members[rank] = fmt.Appendf(nil, "%q:%s", rankKey(rank), text)
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
}

func (p *perRank) UnmarshalJSON(data []byte) error {
	var members map[string]json.RawMessage
	if json.Unmarshal(data, &members) != nil {
		return fmt.Errorf("want times by rank, such as {\"rank0\": 18.5}, not %.40s", data)
	}
	*p = make(perRank, len(members))
	for rank := range *p {
		text, found := members[rankKey(rank)]
		if !found {
			return fmt.Errorf("%s is missing among the times of %d ranks", rankKey(rank), len(members))
		}
		times := &(*p)[rank]
		times.Mean = -1
		var into any = &times.Mean
		if text[0] == '{' {
			into = times
		}
		if json.Unmarshal(text, into) != nil || times.Mean < 0 {
			return fmt.Errorf("%s: want a mean in microseconds or an object with one, not %.40s", rankKey(rank), text)
		}
	}
	return nil
}
