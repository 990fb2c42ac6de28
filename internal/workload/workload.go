// Package workload decides what each request of a load asks for and when it is due. Request i is a
// function of the seed and i, and a prompt is only rendered when it is about to be sent.
package workload

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"
)

// Names of the datasets.
const (
	Random         = "random"
	ShareGPT       = "sharegpt"
	ShareGPTFitted = "sharegpt_fitted"
	TRTLLMCustom   = "trtllm_custom"
	TRTLLMBench    = "trtllm_bench"
	Mooncake       = "mooncake"
)

// Datasets lists the names above.
var Datasets = []string{Random, ShareGPT, ShareGPTFitted, TRTLLMCustom, TRTLLMBench, Mooncake}

// Limits on a workload, far above real use.
const (
	MaxTokens   = 1 << 24
	MaxRequests = 50_000_000
)

// Range is a span of lengths, both ends included.
type Range struct {
	Min int `json:"min" yaml:"min"`
	Max int `json:"max" yaml:"max"`
}

// Exactly is the range of one length.
func Exactly(n int) Range { return Range{n, n} }

func (r Range) String() string {
	switch {
	case r.Max == 0:
		return ""
	case r.Min == r.Max:
		return fmt.Sprint(r.Min)
	}
	return fmt.Sprintf("%d-%d", r.Min, r.Max)
}

// Config says what prompts are made of.
type Config struct {
	Dataset string
	Path    string
	// ISL is the prompt's length as the server counts it, less the shared prefix.
	ISL Range
	// OSL overrides a file's output lengths when it is set.
	OSL Range
	// PrefixLen tokens go in front of each random prompt, taken from one of Prefixes alternatives.
	PrefixLen, Prefixes int
	// BlockTokens is the size of a Mooncake trace's blocks, and TimeScale a factor on its times.
	BlockTokens int
	TimeScale   float64
	// Text asks for prompts as text, where a dataset could also give token ids.
	Text bool
	// Chat is set when prompts are sent as chat messages, which the server frames.
	Chat bool
	// Template frames each prompt as a user's turn, and counts the frame in ISL.
	Template Template
	// ModelDir is the checkpoint, for a template that needs more than the tokenizer.
	ModelDir string
	// SpecialOnTop leaves out of ISL the special tokens, such as BOS, that a server adds to text.
	SpecialOnTop bool
	// InOrder takes a file's rows as they stand instead of shuffling them.
	InOrder bool
	Seed    int64
}

// Request is the shape of one request.
type Request struct {
	Index int
	Due   time.Duration
	// PromptTokens is zero when no tokenizer was at hand to count a file's text.
	PromptTokens int
	OutputTokens int
	// SharedTokens is at least the length of the prefix that other requests have too.
	SharedTokens int
}

// Prompts renders prompts. It is safe for concurrent use.
type Prompts interface {
	// AppendPrompt appends a JSON string or an array of token ids.
	AppendPrompt(dst []byte, request Request) ([]byte, error)
}

// Draw selects the requests of one load or warm-up.
type Draw struct {
	// Count is the number of requests; zero is all of a file.
	Count int
	// Least, if set, lets a file that has fewer than Count rows give them all, as long as it has this many.
	Least int
	// Salt makes generated prompts unlike those of any other draw, so none is found in a cache.
	Salt string
	// Skip is how many rows of a file earlier loads have used.
	Skip int
	// Warmup lets a short file repeat, and gives its prompts a lead-in that no timed prompt has.
	Warmup   bool
	Arrivals Arrivals
}

// Workload is a drawn set of requests.
type Workload struct {
	Prompts
	Count    int
	Requests iter.Seq[Request]
}

// selection is a dataset's part of a workload: all but the schedule.
type selection interface {
	Prompts
	len() int
	request(i int) Request
}

// Source is an opened dataset, from which any number of workloads can be drawn.
type Source struct {
	cfg     Config
	lexicon *Lexicon
	frame   frame
	file    *datasetFile // nil for random prompts
}

// Library opens datasets, and reads each file once however many loads use it.
type Library struct {
	files map[[2]string]*datasetFile
}

// Open checks that the dataset can be used, every line of a file included.
func (l *Library) Open(ctx context.Context, cfg Config, lexicon *Lexicon) (*Source, error) {
	s := &Source{cfg: cfg, lexicon: lexicon}
	var err error
	if s.frame, err = newFrame(cfg, lexicon); err != nil || cfg.Dataset == Random {
		return s, err
	}
	key := [2]string{cfg.Dataset, cfg.Path}
	if s.file = l.files[key]; s.file != nil {
		return s, nil
	}
	if s.file, err = openDataset(ctx, cfg.Dataset, cfg.Path); err != nil {
		return nil, err
	}
	if l.files == nil {
		l.files = map[[2]string]*datasetFile{}
	}
	l.files[key] = s.file
	return s, nil
}

// Close releases the files.
func (l *Library) Close() error {
	var errs []error
	for _, f := range l.files {
		errs = append(errs, f.file.Close())
	}
	return errors.Join(errs...)
}

// Draw selects requests. A dataset that has too few is an error.
func (s *Source) Draw(d Draw) (*Workload, error) {
	var chosen selection
	var err error
	switch s.cfg.Dataset {
	case Random:
		chosen, err = s.drawRandom(d)
	case Mooncake:
		chosen, err = s.drawTrace(d)
	case ShareGPTFitted:
		chosen, err = s.drawFitted(d)
	default:
		chosen, err = s.drawRows(d)
	}
	if err != nil {
		return nil, err
	}
	requests := func(yield func(Request) bool) {
		for i, due := range d.Arrivals.times(chosen.len(), s.cfg.Seed) {
			request := chosen.request(i)
			if request.Index = i; !d.Arrivals.Recorded {
				request.Due = due
			}
			if !yield(request) {
				return
			}
		}
	}
	return &Workload{Prompts: chosen, Count: chosen.len(), Requests: requests}, nil
}
