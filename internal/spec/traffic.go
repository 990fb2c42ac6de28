package spec

import (
	"fmt"
	"strconv"
	"strings"

	"plateau/internal/result"
	"plateau/internal/workload"
)

// Load is one workload at a list of concurrencies and rates. Each combination makes a point.
type Load struct {
	Name        string        `yaml:"name"`
	Concurrency Concurrencies `yaml:"concurrency"`
	Rate        Rates         `yaml:"rate"`
	// The number of requests is NumPrompts, or Rounds times the concurrency. With neither, the load runs until it is stable.
	NumPrompts int `yaml:"num_prompts"`
	Rounds     int `yaml:"rounds"`
	// Warmup is a number of requests; nil is one round, or none for a load that finds its own.
	Warmup    *int `yaml:"warmup"`
	Stopping  `yaml:",inline"`
	Searching `yaml:",inline"`
	Traffic   `yaml:",inline"`
}

// Traffic is what the points of a load have in common.
type Traffic struct {
	Mode   string `json:"mode" yaml:"mode" choices:"e2e,gen_only,gen_only_no_context,ctx_only"`
	Gating `yaml:",inline"`
	// Unsent leaves the load out of a job that has accuracy tasks. It still sizes the job.
	Unsent bool `json:"unsent,omitempty" yaml:"unsent"`

	Dataset     string `json:"dataset" yaml:"dataset" choices:"random,sharegpt,sharegpt_fitted,trtllm_custom,trtllm_bench,mooncake"`
	DatasetPath string `json:"dataset_path,omitempty" yaml:"dataset_path"`
	Shuffle     bool   `json:"shuffle" yaml:"shuffle"`
	ISL         Length `json:"isl,omitzero" yaml:"isl"`
	OSL         Length `json:"osl,omitzero" yaml:"osl"`
	// Nominal has the lengths that a load is known by, where a range or a file decides the real ones.
	Nominal Lengths `json:"nominal,omitzero" yaml:"nominal"`
	// Generate makes the dataset's file before launch if it is missing.
	Generate     *Generate `json:"generate,omitempty" yaml:"generate"`
	PrefixLen    int       `json:"prefix_len,omitempty" yaml:"prefix_len"`
	Prefixes     int       `json:"prefixes" yaml:"prefixes"`
	BlockTokens  int       `json:"block_tokens" yaml:"block_tokens"`
	Prompts      string    `json:"prompts,omitempty" yaml:"prompts" choices:"ids,text"`
	ChatTemplate string    `json:"chat_template,omitempty" yaml:"chat_template"`
	SpecialOnTop bool      `json:"special_tokens_on_top,omitempty" yaml:"special_tokens_on_top"`

	Arrivals       string  `json:"arrivals,omitempty" yaml:"arrivals" choices:"poisson,constant,recorded,at_once"`
	Burstiness     float64 `json:"burstiness" yaml:"burstiness"`
	ExactRate      bool    `json:"exact_rate,omitempty" yaml:"exact_rate"`
	FinalRate      float64 `json:"final_rate,omitempty" yaml:"final_rate"`
	TraceTimeScale float64 `json:"trace_time_scale" yaml:"trace_time_scale"`
	Ramp           string  `json:"ramp,omitempty" yaml:"ramp"`

	API          string         `json:"api" yaml:"api" choices:"completions,chat"`
	Endpoint     string         `json:"endpoint,omitempty" yaml:"endpoint"`
	Stream       bool           `json:"stream" yaml:"stream"`
	IgnoreEOS    bool           `json:"ignore_eos" yaml:"ignore_eos"`
	Temperature  *float64       `json:"temperature" yaml:"temperature"`
	ContentParts bool           `json:"content_parts,omitempty" yaml:"content_parts"`
	Adapters     []string       `json:"adapters,omitempty" yaml:"adapters"`
	ExtraBody    map[string]any `json:"extra_body,omitempty" yaml:"extra_body"`

	TokenTolerance int        `json:"token_tolerance" yaml:"token_tolerance"`
	Goodput        result.SLO `json:"goodput,omitzero" yaml:"goodput"`
	Percentiles    []float64  `json:"percentiles,omitempty" yaml:"percentiles"`
}

// Lengths are a prompt's and an output's, in tokens.
type Lengths struct {
	ISL int `json:"isl" yaml:"isl"`
	OSL int `json:"osl" yaml:"osl"`
}

// Generate describes a file of random prompts with the load's nominal lengths.
type Generate struct {
	Rows         int    `json:"rows" yaml:"rows"`
	ChatTemplate string `json:"chat_template,omitempty" yaml:"chat_template"`
}

// The values of Traffic's keys that have a fixed set.
const (
	EndToEnd         = "e2e"
	GenOnly          = "gen_only"
	GenOnlyNoContext = "gen_only_no_context"
	CtxOnly          = "ctx_only"

	Completions = "completions"
	Chat        = "chat"

	AsIDs  = "ids"
	AsText = "text"

	Poisson  = "poisson"
	Constant = "constant"
	Recorded = "recorded"
	AtOnce   = "at_once"

	Linear      = "linear"
	Exponential = "exponential"
)

// Modes lists the ways in which a load can use a deployment.
var Modes = []string{EndToEnd, GenOnly, GenOnlyNoContext, CtxOnly}

// Gated reports whether the decode workers hold the load back until all of it has arrived.
func (t *Traffic) Gated() bool { return t.Mode == GenOnly || t.Mode == GenOnlyNoContext }

// DefaultTokenTolerance covers the special tokens that servers add to a prompt.
const DefaultTokenTolerance = 8

// SetDefaults gives the values that hold when nothing is said.
func (t *Traffic) SetDefaults() {
	*t = Traffic{
		Mode: EndToEnd, Gating: defaultGating(), Dataset: workload.Random, Shuffle: true, Prefixes: 1, BlockTokens: workload.DefaultBlockTokens,
		Burstiness: 1, TraceTimeScale: 1, API: Completions, Temperature: new(0.0), Stream: true, IgnoreEOS: true, TokenTolerance: DefaultTokenTolerance,
	}
}

// Length is a number of tokens, written as 1024, as 800-1024 or as {min: 800, max: 1024}.
type Length struct {
	Min int `json:"min" yaml:"min"`
	Max int `json:"max" yaml:"max"`
}

// Fixed is the length of exactly n tokens.
func Fixed(n int) Length { return Length{n, n} }

// UnmarshalText parses a number or a range.
func (l *Length) UnmarshalText(text []byte) error {
	ends := strings.SplitN(strings.NewReplacer("_", "", " ", "").Replace(string(text)), "-", 2)
	least, err1 := strconv.Atoi(strings.TrimSuffix(ends[0], ".0"))
	most, err2 := strconv.Atoi(strings.TrimSuffix(ends[len(ends)-1], ".0"))
	if err1 != nil || err2 != nil || least < 1 {
		return fmt.Errorf("want a number of tokens from 1 up, such as 1024, or a range such as 800-1024, found %.60q", text)
	}
	*l = Length{least, most}
	return nil
}

// MarshalText writes a length as it is parsed.
func (l Length) MarshalText() ([]byte, error) { return []byte(workload.Range(l).String()), nil }
