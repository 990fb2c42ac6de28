// Package spec is the one model of a benchmark: what to start and how to load it. Our own files and
// other tools' flags are all read into it, and checked here.
package spec

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"plateau/internal/result"
	"plateau/internal/workload"
	"plateau/internal/yamlfile"
)

// Spec describes a deployment and its loads.
type Spec struct {
	Name   string `yaml:"name"`
	Engine string `yaml:"engine"`
	Client `yaml:",inline"`

	Workers Workers `yaml:"workers"`
	Loads   []Load  `yaml:"loads"`

	// File is where the spec was read from; faults in it are recorded there.
	File *yamlfile.File
	// Dir is the folder that relative paths start from.
	Dir string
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

// Workers are the groups of server processes. Aggregated serving has one.
type Workers struct {
	Server Worker `yaml:"server"`
}

// Worker describes a server process.
type Worker struct {
	TP int `yaml:"tp"`
	PP int `yaml:"pp"`
	// Command is the whole argv for the command engine, and replaces the executable of any other.
	Command []string          `yaml:"command"`
	Env     map[string]string `yaml:"env"`
	// Options are the engine's own keys.
	Options *yaml.Node `yaml:"options"`
	// Port is chosen among the free ones when it is zero.
	Port int `yaml:"port"`
	// Health and CacheReset replace the engine's routes.
	Health     string `yaml:"health"`
	CacheReset string `yaml:"cache_reset"`
}

// SetDefaults gives the values that hold when nothing is said.
func (w *Workers) SetDefaults() { w.Server.TP, w.Server.PP = 1, 1 }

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
	Mode string `json:"mode" yaml:"mode"`

	Dataset      string `json:"dataset" yaml:"dataset"`
	DatasetPath  string `json:"dataset_path,omitempty" yaml:"dataset_path"`
	Shuffle      bool   `json:"shuffle" yaml:"shuffle"`
	ISL          Length `json:"isl,omitzero" yaml:"isl"`
	OSL          Length `json:"osl,omitzero" yaml:"osl"`
	PrefixLen    int    `json:"prefix_len,omitempty" yaml:"prefix_len"`
	Prefixes     int    `json:"prefixes" yaml:"prefixes"`
	BlockTokens  int    `json:"block_tokens" yaml:"block_tokens"`
	Prompts      string `json:"prompts,omitempty" yaml:"prompts"`
	ChatTemplate string `json:"chat_template,omitempty" yaml:"chat_template"`
	SpecialOnTop bool   `json:"special_tokens_on_top,omitempty" yaml:"special_tokens_on_top"`

	Arrivals       string  `json:"arrivals,omitempty" yaml:"arrivals"`
	Burstiness     float64 `json:"burstiness" yaml:"burstiness"`
	ExactRate      bool    `json:"exact_rate,omitempty" yaml:"exact_rate"`
	FinalRate      float64 `json:"final_rate,omitempty" yaml:"final_rate"`
	TraceTimeScale float64 `json:"trace_time_scale" yaml:"trace_time_scale"`
	Ramp           string  `json:"ramp,omitempty" yaml:"ramp"`

	API          string         `json:"api" yaml:"api"`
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

// The values of Traffic's keys that have a fixed set.
const (
	EndToEnd = "e2e"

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

// DefaultTokenTolerance covers the special tokens that servers add to a prompt.
const DefaultTokenTolerance = 8

// SetDefaults gives the values that hold when nothing is said.
func (t *Traffic) SetDefaults() {
	*t = Traffic{
		Mode: EndToEnd, Dataset: workload.Random, Shuffle: true, Prefixes: 1, BlockTokens: workload.DefaultBlockTokens,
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

// Read decodes and checks a spec, after applying overrides of the form KEY=VALUE. Faults are left in
// the spec's File, so that those which planning finds are reported with them.
func Read(path string, overrides []string) (*Spec, error) {
	file, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	for _, override := range overrides {
		if err := file.Set(override); err != nil {
			return nil, err
		}
	}
	s := &Spec{File: file, Name: safeName(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))}
	if s.Dir, err = filepath.Abs(filepath.Dir(path)); err != nil {
		return nil, err
	}
	if file.Decode(file.Root, "", s); file.Root.Kind != yaml.MappingNode {
		return nil, file.Err()
	}
	s.check()
	s.anchorPaths()
	return s, nil
}
