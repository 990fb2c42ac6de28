// Package spec is the one model of a benchmark: what to start and how to load it. Our own files and
// other tools' flags are all read into it, and checked here.
package spec

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"plateau/internal/result"
	"plateau/internal/workload"
	"plateau/internal/yamlfile"
)

// Spec describes a deployment and its loads.
type Spec struct {
	Name   string `yaml:"name"`
	Engine string `yaml:"engine" choices:"trtllm,vllm,sglang,llama.cpp,command,sim"`
	// Extends and Sweep are gone by the time that a spec is decoded.
	Extends []string         `yaml:"extends"`
	Sweep   []map[string]any `yaml:"sweep"`
	Client  `yaml:",inline"`
	// ModelDir is the model's folder under the site's models, where Model is only a label.
	ModelDir string `yaml:"model_dir"`

	Site    Site    `yaml:"site"`
	Packing string  `yaml:"packing" choices:"whole-node,compact"`
	Workers Workers `yaml:"workers"`
	Loads   []Load  `yaml:"loads"`
	// CannotRun says why the spec can be planned and rehearsed but not run.
	CannotRun []string `yaml:"cannot_run"`

	// File is where the spec was read from; faults in it are recorded there.
	File *yamlfile.File
	// Dir is the folder in which its processes start.
	Dir string
}

// Packings: each worker has nodes of its own, or workers share them.
const (
	WholeNode = "whole-node"
	Compact   = "compact"
)

// Need records something that only a real run needs, so that planning on a laptop only warns of it.
func (s *Spec) Need(field any, format string, args ...any) {
	s.File.Warn(field, format, args...)
	s.CannotRun = append(s.CannotRun, s.File.Where(s.File.NodeOf(field))+": "+s.File.Describe(field, format, args...))
}

// Client is what all loads on one server share.
type Client struct {
	Model string `json:"model" yaml:"model"`
	// ServedModelName is the name in requests, where it is not Model.
	ServedModelName string `json:"served_model_name,omitempty" yaml:"served_model_name"`
	// Tokenizer is a folder, a Hub name or ServerTokenizer.
	Tokenizer string `json:"tokenizer,omitempty" yaml:"tokenizer"`
	// ServerCounts is set by the planner when the model's name leads to no tokenizer.
	ServerCounts bool              `json:"server_counts,omitempty"`
	VocabSize    int               `json:"vocab_size" yaml:"vocab_size"`
	APIKey       string            `json:"api_key,omitempty" yaml:"api_key"`
	Headers      map[string]string `json:"headers,omitempty" yaml:"headers"`
	Seed         int64             `json:"seed" yaml:"seed"`
	Timeouts     Timeouts          `json:"timeouts" yaml:"timeouts"`
}

// ServerTokenizer is the tokenizer's name for counting through the server's /tokenize.
const ServerTokenizer = "server"

// ModelTokenizer is its name for the one that comes with the model, even where a load could do without.
const ModelTokenizer = "model"

// SetDefaults gives the values that hold when nothing is said.
func (c *Client) SetDefaults() {
	c.VocabSize = workload.DefaultVocabSize
	c.Timeouts = Timeouts{Start: yamlfile.Duration(2 * time.Hour), Load: yamlfile.Duration(6 * time.Hour), Stop: yamlfile.Duration(10 * time.Second)}
}

// Timeouts bound every wait.
type Timeouts struct {
	// Start is for the server to become healthy, and Stop for it to exit before it is killed.
	Start yamlfile.Duration `json:"start" yaml:"start"`
	Stop  yamlfile.Duration `json:"stop" yaml:"stop"`
	// Stall is how long the server may send no token. Zero chooses a time that suits the load.
	Stall yamlfile.Duration `json:"stall,omitempty" yaml:"stall"`
	// Load is for one load.
	Load yamlfile.Duration `json:"load" yaml:"load"`
}

// Load is one workload at a list of concurrencies and rates. Each combination makes a point.
type Load struct {
	Name        string    `yaml:"name"`
	Concurrency []int     `yaml:"concurrency"`
	Rate        []float64 `yaml:"rate"`
	// The number of requests is NumPrompts, or Rounds times the concurrency.
	NumPrompts int `yaml:"num_prompts"`
	Rounds     int `yaml:"rounds"`
	// Warmup is a number of requests; nil is one round.
	Warmup  *int `yaml:"warmup"`
	Traffic `yaml:",inline"`
}

// Traffic is what the points of a load have in common.
type Traffic struct {
	Mode string `json:"mode" yaml:"mode" choices:"e2e,gen_only,gen_only_no_context,ctx_only"`
	// ExactBatch refuses a gen-only load whose requests would not make exactly one full batch.
	ExactBatch bool `json:"exact_batch" yaml:"exact_batch"`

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
		Mode: EndToEnd, ExactBatch: true, Dataset: workload.Random, Shuffle: true, Prefixes: 1, BlockTokens: workload.DefaultBlockTokens,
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
