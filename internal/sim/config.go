// Package sim is a simulated inference server, for rehearsals and tests. It batches continuously, so
// that latency rises and throughput flattens with load, but it predicts no hardware.
package sim

import (
	"time"

	"plateau/internal/spec"
	"plateau/internal/yamlfile"
)

// Config is the simulated engine. Each key is also a flag of `plateau sim`, with hyphens.
type Config struct {
	MaxBatchSize int `yaml:"max_batch_size" help:"most requests in a batch"`
	MaxNumTokens int `yaml:"max_num_tokens" help:"most tokens in a step; longer prompts are prefilled in chunks"`
	MaxSeqLen    int `yaml:"max_seq_len" help:"most tokens in a request, prompt and output together"`
	KVTokens     int `yaml:"kv_tokens" help:"size of the KV cache; a request waits until all of it fits"`

	DataRanks int `yaml:"data_ranks" help:"batches that run side by side, each with the limits and costs given here"`
	FillGate  int `yaml:"fill_gate" help:"hold back every token until this many requests are in the batch; it opens once"`

	StepMs         float64 `yaml:"step_ms" help:"fixed cost of a step"`
	DecodeTokenMs  float64 `yaml:"decode_token_ms" help:"cost of each token, drafts included, that a step decodes"`
	PrefillTokenMs float64 `yaml:"prefill_token_ms" help:"cost of each prompt token that a step computes"`
	ContextTokenMs float64 `yaml:"context_token_ms" help:"cost of each token of context that a step attends to"`

	StreamInterval int     `yaml:"stream_interval" help:"steps between a stream's events"`
	DraftTokens    int     `yaml:"draft_tokens" help:"tokens drafted in each step under speculation"`
	AcceptRate     float64 `yaml:"accept_rate" help:"chance that a draft token is accepted, if those before it were"`
	PrefixCache    bool    `yaml:"prefix_cache" help:"reuse the blocks of earlier prompts"`

	Noise            float64 `yaml:"noise" help:"standard deviation of a step's time, as a share of it"`
	NoiseCorrelation float64 `yaml:"noise_correlation" help:"correlation of the noise from one step to the next"`
	Seed             int     `yaml:"seed" help:"seed of the noise and of speculation"`
	TimeScale        float64 `yaml:"time_scale" help:"factor on every time: 0.1 runs ten times faster"`

	StartDelay yamlfile.Duration `yaml:"start_delay" help:"fault: answer 503 for this long"`
	CrashAfter int               `yaml:"crash_after" help:"fault: exit once this many requests have finished"`
	StallAfter int               `yaml:"stall_after" help:"fault: stop generating, but stay healthy, once this many requests have finished"`
}

// MaxSize bounds every count in a Config.
const MaxSize = 1 << 30

// never is the count of a fault that is not injected.
const never = -1

// SetDefaults describes an engine of a plausible shape.
func (c *Config) SetDefaults() {
	*c = Config{
		MaxBatchSize: 256, MaxNumTokens: 8192, MaxSeqLen: 1 << 18, KVTokens: 1 << 22,
		StepMs: 8, DecodeTokenMs: 0.05, PrefillTokenMs: 0.02, ContextTokenMs: 0.00001,
		DataRanks: 1, StreamInterval: 1, AcceptRate: 0.7, TimeScale: 1, CrashAfter: never, StallAfter: never,
	}
}

// Check reports impossible values.
func (c *Config) Check(faults spec.Faults) {
	for _, size := range []*int{&c.MaxBatchSize, &c.MaxNumTokens, &c.MaxSeqLen, &c.KVTokens, &c.DataRanks, &c.StreamInterval} {
		spec.Within(faults, size, 1, MaxSize)
	}
	for _, cost := range []*float64{&c.StepMs, &c.DecodeTokenMs, &c.PrefillTokenMs, &c.ContextTokenMs, &c.TimeScale} {
		spec.Within(faults, cost, 0, 60_000)
	}
	for _, share := range []*float64{&c.AcceptRate, &c.Noise, &c.NoiseCorrelation} {
		spec.Within(faults, share, 0, 1)
	}
	spec.Within(faults, &c.FillGate, 0, MaxSize)
	spec.Within(faults, &c.DraftTokens, 0, 64)
	spec.Within(faults, &c.CrashAfter, never, MaxSize)
	spec.Within(faults, &c.StallAfter, never, MaxSize)
}

func (c *Config) scaled(d time.Duration) time.Duration {
	return time.Duration(float64(d) * c.TimeScale)
}
