// Package spec is the one model of a benchmark: what to start and how to load it. Our own files and
// other tools' flags are all read into it, and checked here.
package spec

import (
	"time"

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

	// Labels are copied to each point, for reports and exports.
	Labels map[string]string `yaml:"labels"`

	Site     Site       `yaml:"site"`
	Packing  string     `yaml:"packing" choices:"whole-node,compact"`
	Workers  Workers    `yaml:"workers"`
	Loads    []Load     `yaml:"loads"`
	Install  Install    `yaml:"install"`
	Accuracy []Accuracy `yaml:"accuracy"`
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
	// Clients is the number of processes, on as many nodes, that share each load. Zero is one.
	Clients  int      `json:"clients,omitempty" yaml:"clients"`
	Timeouts Timeouts `json:"timeouts" yaml:"timeouts"`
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
