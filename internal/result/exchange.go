package result

import (
	"fmt"
	"strings"
)

// Exchange describes an all-to-all point: one backend at one size.
//
// Every such point has the metrics dispatch_us, combine_us and round_trip_us, each the mean of the rank
// that was slowest on average. Where single rounds are known, it also has their statistics over the
// slowest rank of each round (median_dispatch_us, p99_round_trip_us and so on), dispatch_bytes and
// combine_bytes, and the rates dispatch_gb_per_s, combine_gb_per_s and copy_gb_per_s.
type Exchange struct {
	Backend string `json:"backend"`
	Shape
	// Tokens is how many each rank sends; with uneven ranks, the most.
	Tokens int `json:"tokens"`
	// Device is "cpu" or "gpu".
	Device string `json:"device"`
	// Kernels names the instructions or the library that moved the data.
	Kernels string `json:"kernels,omitempty"`
	// Verified is set when the data was checked and found right.
	Verified bool `json:"verified"`
	Iters    int  `json:"iters,omitempty"`
	Warmup   int  `json:"warmup,omitempty"`
	// CacheFlush is set when the cache was emptied before each round.
	CacheFlush bool `json:"cache_flush"`
	// DirectOutput is set when the experts wrote into a one-sided workspace, so that combine had nothing to copy there.
	DirectOutput bool     `json:"direct_output"`
	Payload      *Payload `json:"payload,omitempty"`

	PerRank   []RankFigures `json:"per_rank,omitempty"`
	Breakdown *Breakdown    `json:"kernel_breakdown,omitempty"`
}

// Shape is the MoE layer whose tokens are exchanged.
type Shape struct {
	Profile string `json:"profile,omitempty"`
	Ranks   int    `json:"ep_size"`
	Hidden  int    `json:"hidden_size"`
	TopK    int    `json:"top_k"`
	Experts int    `json:"num_experts"`
	Quant   string `json:"quant_algo"`
}

// Payload says what a row is made of, and which rows the byte counts include.
type Payload struct {
	Dispatch         string `json:"dispatch"`
	DispatchRowBytes int    `json:"dispatch_row_bytes"`
	Combine          string `json:"combine"`
	CombineRowBytes  int    `json:"combine_row_bytes"`
	Convention       string `json:"byte_convention"`
}

// RankFigures are one rank's.
type RankFigures struct {
	Dispatch Times `json:"dispatch_us"`
	Combine  Times `json:"combine_us"`
	// Traffic is absent where single rounds are not known.
	*Traffic
}

// Traffic is what a rank moved, and how often it held up the others.
type Traffic struct {
	Tokens        int `json:"tokens"`
	SentRows      int `json:"sent_rows"`
	ReceivedRows  int `json:"received_rows"`
	SlowestRounds int `json:"slowest_rounds"`
}

// Times sums up samples in microseconds.
type Times struct {
	Mean float64 `json:"mean"`
	*Spread
}

// Spread is what may be known of samples beside their mean. Median is the sorted sample at index n/2,
// and Stdev divides by n.
type Spread struct {
	Median float64 `json:"median"`
	Stdev  float64 `json:"stdev"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

// Breakdown lists the kernels that ran wholly inside each phase, and all others.
type Breakdown struct {
	Dispatch []Kernel `json:"dispatch"`
	Combine  []Kernel `json:"combine"`
	Other    []Kernel `json:"other"`
}

// Kernel is the durations of one kernel, or on a CPU of one step.
type Kernel struct {
	Name string `json:"name"`
	// Count is the most samples that any rank has.
	Count   int     `json:"count"`
	PerRank []Times `json:"per_rank_us"`
}

// Skip records a backend that did not run.
type Skip struct {
	Backend string `json:"backend"`
	Reason  string `json:"reason"`
}

// Devices of an exchange.
const (
	DeviceCPU = "cpu"
	DeviceGPU = "gpu"
)

// Words of an all-to-all point's basis, beside those that describe its routing.
const (
	BasisVirtualRanks   = "virtual-ranks"
	BasisOversubscribed = "oversubscribed"
	BasisDirectOutput   = "direct-output"
	BasisFP8Combine     = "fp8-combine"
	BasisEager          = "eager"
	BasisPDL            = "pdl"
	BasisTraced         = "traced"
)

// Point starts the valid point of an exchange. A job is a backend and a shape, and a load is a size.
func (e *Exchange) Point(basis ...string) Point {
	job := fmt.Sprintf("%s-ep%d", e.Backend, e.Ranks)
	if e.Hidden > 0 {
		job += fmt.Sprintf("-h%d-k%d-e%d-%s", e.Hidden, e.TopK, e.Experts, e.Quant)
	}
	p := Point{
		Job: strings.ToLower(job), Load: fmt.Sprintf("t%d", e.Tokens), Kind: KindA2A, Exchange: e, Metrics: Metrics{},
		Verdict: Verdict{Valid: true, Reasons: []Finding{}, Warnings: []Finding{}},
	}
	p.Provenance.Model = e.Profile
	p.Qualify(basis...)
	if p.Basis == nil {
		p.Basis = []string{}
	}
	e.Headline(p.Metrics)
	return p
}

// Headline stores the metrics that follow from the ranks' means.
func (e *Exchange) Headline(m Metrics) {
	var dispatch, combine, both float64
	for _, r := range e.PerRank {
		dispatch, combine, both = max(dispatch, r.Dispatch.Mean), max(combine, r.Combine.Mean), max(both, r.Dispatch.Mean+r.Combine.Mean)
	}
	if len(e.PerRank) > 0 {
		m["dispatch_us"], m["combine_us"], m["round_trip_us"] = dispatch, combine, both
	}
}
