package benchserving

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"plateau/internal/dialect/argparse"
	"plateau/internal/spec"
	"plateau/internal/workload"
)

// Flags are the command line of `plateau bench`: every client's flags, and plateau's own. Those that
// mean the same as a key of a spec are parsed straight into one.
type Flags struct {
	set    *pflag.FlagSet
	client spec.Client
	load   spec.Load
	bench  Bench
	// named finds the flag behind a field, for faults.
	named  map[any]string
	faults []error
	ending

	baseURL, host, backend, dataset, tokenizerMode, ratio string
	port, concurrency, warmups, inputLen, outputLen       int
	rate, rampStart                                       float64
	headers, goodput, metadata                            []string
	extraBody, templateArguments, loraAssignment          string
	metrics, percentiles, downloadPath                    string
	chatTemplate, dsv4, nonStreaming, profile, noShuffle  bool
}

// listFlags take any number of values, as argparse's nargs do.
var listFlags = []string{"metadata", "goodput", "header", "lora-modules", "slo"}

// bind declares a flag and remembers its field.
func bind[T any](f *Flags, declare func(*T, string, T, string), field *T, name string, value T, usage string) {
	declare(field, name, value, usage)
	f.named[field] = name
}

// NewPromptFlags declares the flags that say what prompts are made of.
func NewPromptFlags(set *pflag.FlagSet) *Flags {
	f := &Flags{set: set, named: map[any]string{}, rate: math.Inf(1), host: "127.0.0.1", port: 8000}
	f.client.SetDefaults()
	f.load.SetDefaults()
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	set.SortFlags = false
	c, l := &f.client, &f.load
	bind(f, set.StringVar, &f.bench.Like, "like", "", "take the defaults, request body, table and result file of this client: trtllm, inferencex or vllm")
	bind(f, set.StringVar, &c.Model, "model", "", "the model's name or path")
	bind(f, set.StringVar, &c.Tokenizer, "tokenizer", "", `a folder, a Hub name, or "server" to count with the server's /tokenize (default: the model's, where one is needed)`)
	bind(f, set.StringVar, &f.dataset, "dataset-name", "random", strings.Join(workload.Datasets, ", ")+"; or vLLM's custom, prefix_repetition or timed_trace")
	bind(f, set.StringVar, &l.DatasetPath, "dataset-path", "", "the dataset's file (ShareGPT is downloaded if there is none)")
	bind(f, set.IntVar, &l.NumPrompts, "num-prompts", 1000, "number of requests; without it, a trace is replayed whole")
	bind(f, set.Int64Var, &c.Seed, "seed", 0, "seed of prompts, lengths and arrivals")
	bind(f, set.IntVar, &f.inputLen, "random-input-len", 1024, "tokens in a random prompt")
	bind(f, set.IntVar, &f.outputLen, "random-output-len", 128, "tokens to generate for a random prompt")
	set.Var(lengthFlag{&l.ISL}, "isl", "prompt length as a range, such as 800-1024")
	set.Var(lengthFlag{&l.OSL}, "osl", "output length as a range; it overrides a file's")
	bind(f, set.StringVar, &f.ratio, "random-range-ratio", "", "spread of lengths; needs --like, since the clients read it in opposite ways")
	bind(f, set.IntVar, &l.PrefixLen, "random-prefix-len", 0, "shared tokens in front of each random prompt")
	bind(f, set.IntVar, &l.Prefixes, "prefixes", 1, "number of different shared prefixes")
	bind(f, set.StringVar, &l.Prompts, "prompts", "", "send generated prompts as ids or as text (default: ids; with --like, text)")
	bind(f, set.IntVar, &c.VocabSize, "vocab-size", c.VocabSize, "random ids stay below this when there is no tokenizer")
	bind(f, set.BoolVar, &f.chatTemplate, "use-chat-template", false, "frame each prompt as a user's turn; the frame counts in its length")
	bind(f, set.BoolVar, &f.dsv4, "dsv4", false, "with --use-chat-template, use DeepSeek-V4's form")
	bind(f, set.IntVar, &l.BlockTokens, "block-tokens", l.BlockTokens, "tokens for each hash id of a trace")
	bind(f, set.Float64Var, &l.TraceTimeScale, "trace-time-scale", 1, "factor on a trace's times: 0.5 replays it twice as fast")
	set.BoolVar(&f.noShuffle, "disable-shuffle", false, "take a file's rows in order")
	f.declareForeignPromptFlags()
	return f
}

// NewFlags declares all the flags of a benchmark.
func NewFlags(set *pflag.FlagSet) *Flags {
	f := NewPromptFlags(set)
	c, l, b := &f.client, &f.load, &f.bench
	bind(f, set.StringVar, &f.baseURL, "base-url", "", "the server's URL, instead of --host and --port")
	bind(f, set.StringVar, &f.host, "host", f.host, "the server's host")
	bind(f, set.IntVar, &f.port, "port", f.port, "the server's port")
	bind(f, set.StringVar, &f.backend, "backend", "openai", "openai (also vllm, sglang) for completions, or openai-chat")
	bind(f, set.StringVar, &l.Endpoint, "endpoint", "", "the route (default: the backend's usual one)")
	bind(f, set.StringVar, &c.ServedModelName, "served-model-name", "", "the model's name in requests, if not --model")
	bind(f, set.StringArrayVar, &f.headers, "header", nil, "KEY=VALUE headers; the bearer token comes from OPENAI_API_KEY")
	set.BoolVar(&b.Insecure, "insecure", false, "do not check the server's certificate")

	bind(f, set.IntVar, &f.concurrency, "max-concurrency", 0, "most requests in flight; auto traces the frontier (default: no limit)")
	bind(f, set.Float64Var, &f.rate, "request-rate", f.rate, "requests a second; inf sends each as soon as there is a slot; auto searches, with --slo")
	f.allowAuto("max-concurrency", &f.autoConcurrency)
	f.allowAuto("request-rate", &f.autoRate)
	bind(f, set.Float64Var, &l.Burstiness, "burstiness", 1, "shape of the gaps: 1 is Poisson, less is burstier, inf is evenly spaced")
	bind(f, set.StringVar, &l.Ramp, "ramp-up-strategy", "", "linear or exponential rise of the rate")
	bind(f, set.Float64Var, &f.rampStart, "ramp-up-start-rps", 0, "rate at the first request of a ramp")
	bind(f, set.Float64Var, &l.FinalRate, "ramp-up-end-rps", 0, "rate at its last")
	set.Bool("no-self-timed", false, "ignore a trace's own times")
	bind(f, set.IntVar, &f.warmups, "num-warmups", 0, "unmeasured requests to send first")
	f.declareEnding()

	set.BoolVar(&l.IgnoreEOS, "ignore-eos", false, "generate exactly the output length")
	set.BoolVar(&f.nonStreaming, "non-streaming", false, "ask for whole replies")
	bind(f, set.StringVar, &f.extraBody, "extra-body", "", "a JSON object to merge into each request")
	for _, name := range samplingFlags {
		set.Float64(name, 0, "sampling parameter")
	}
	bind(f, set.StringArrayVar, &l.Adapters, "lora-modules", nil, "adapters to name instead of the model")

	bind(f, set.StringVar, &f.metrics, "percentile-metrics", dialects[""].metrics, "the latencies to print and save; also "+strings.Join(blockNames()[4:], ", "))
	bind(f, set.StringVar, &f.percentiles, "metric-percentiles", dialects[""].percentiles, "their percentiles")
	bind(f, set.StringArrayVar, &f.goodput, "goodput", nil, "limits in ms that a request must meet, such as ttft:200 tpot:20 e2el:5000")
	bind(f, set.IntVar, &l.TokenTolerance, "token-tolerance", l.TokenTolerance, "drift in a token count that only warns")
	set.Var(&c.Timeouts.Stall, "stall-timeout", "end the load when the server sends no token for this long (default 2m, more if not streaming)")
	set.Var(&c.Timeouts.Load, "load-timeout", "end the load after this long")
	set.IntVar(&b.ReadySeconds, "ready-check-timeout-sec", 0, "first wait this long for the server to be healthy and generate")
	set.StringVar(&b.CacheReset, "reset-cache", "", "a route, such as /reset_prefix_cache, to POST to after the warm-up")
	set.BoolVar(&f.profile, "profile", false, "run the engine's profiler during the load")

	set.BoolVar(&b.SaveResult, "save-result", false, "write benchmark_serving's result file")
	set.BoolVar(&b.KeepText, "save-detailed", false, "put each request's times and text in it")
	set.BoolVar(&b.AppendResult, "append-result", false, "add the result to the file as another line")
	set.StringVar(&b.resultDir, "result-dir", "", "the result file's folder")
	set.StringVar(&b.resultFile, "result-filename", "", "its name")
	set.StringVar(&b.label, "label", "", "the start of its default name")
	bind(f, set.StringArrayVar, &f.metadata, "metadata", nil, "KEY=VALUE pairs to put in it")
	set.BoolVar(&b.SaveTimings, "save-request-time-breakdown", false, "save the server's /perf_metrics beside it")
	set.BoolVar(&b.Quiet, "disable-tqdm", false, "show no progress")
	f.declareForeignLoadFlags()
	return f
}

var samplingFlags = []string{"temperature", "top-p", "top-k", "min-p", "frequency-penalty", "presence-penalty", "repetition-penalty", "logprobs"}

// The flags below exist so that other clients' command lines work, and are left out of the help.

func (f *Flags) declareForeignPromptFlags() {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	bind(f, set.StringVar, &f.tokenizerMode, "tokenizer-mode", "auto", "")
	set.StringVar(&f.downloadPath, "download-path", "", "")
	for name, value := range map[string]int{
		"input-len": 0, "output-len": 0, "sharegpt-output-len": 0, "custom-output-len": 256, "timed-trace-chunk-hash-size": 16,
		"prefix-repetition-prefix-len": 256, "prefix-repetition-suffix-len": 256, "prefix-repetition-num-prefixes": 10, "prefix-repetition-output-len": 128,
		"random-num-workers": 0, "download-timeout": 0, // these two only tune how another client prepares
	} {
		set.Int(name, value, "")
	}
	set.Float64("timed-trace-sec-multiplier", 1, "")
	for _, name := range []string{"random-ids", "tokenize-on-client", "skip-tokenizer-init", "skip-chat-template", "trust-remote-code", "no-oversample"} {
		set.Bool(name, false, "")
	}
	f.addHidden(set)
}

func (f *Flags) declareForeignLoadFlags() {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	bind(f, set.StringVar, &f.templateArguments, "chat-template-kwargs", "", "")
	bind(f, set.StringVar, &f.loraAssignment, "lora-assignment", "random", "")
	bind(f, set.StringVar, &f.bench.RequestIDPrefix, "request-id-prefix", "", "")
	set.Int("best-of", 1, "")
	set.Bool("no-test-input", false, "")
	set.Bool("self-timed", false, "")
	f.addHidden(set)
}

func (f *Flags) addHidden(foreign *pflag.FlagSet) {
	foreign.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = true
		f.set.AddFlag(flag)
	})
}

type lengthFlag struct{ *spec.Length }

func (l lengthFlag) Set(text string) error { return l.UnmarshalText([]byte(text)) }
func (l lengthFlag) String() string        { return workload.Range(*l.Length).String() }
func (lengthFlag) Type() string            { return "range" }

// refusals explain the other clients' flags that plateau cannot honour, by the start of their names.
var refusals = map[string]string{
	"use-beam-search": "several beams cannot be timed as one stream",
	"sonnet-":         "there is no such dataset here", "hf-": "there is no such dataset here", "vllm-custom-": "there is no such dataset here",
	"spec-bench-": "there is no such dataset here", "speed-bench-": "there is no such dataset here",
	"random-image-": "prompts are text only", "random-num-images": "prompts are text only", "random-mm-": "prompts are text only",
	"plot-": "bench draws no charts", "timeline-": "bench draws no charts",
	"probe-request-rate": "a load sends only its own requests",
}

// Unfold rewrites a command line from argparse's habits to ours. Unlike there, a list flag that is given
// twice keeps all its values, so that no header or limit is dropped unseen.
func (f *Flags) Unfold(args []string) (unfolded []string, err error) {
	for _, arg := range args {
		flag, _, _ := strings.Cut(strings.ReplaceAll(arg, "_", "-"), "=")
		for start, reason := range refusals {
			if strings.HasPrefix(flag, "--"+start) {
				return nil, fmt.Errorf("%s cannot be honoured: %s", flag, reason)
			}
		}
	}
	if args, err = argparse.Unfold(f.set, nil, args); err != nil {
		return nil, err
	}
	list := ""
	for _, arg := range args {
		switch name, isFlag := strings.CutPrefix(arg, "--"); {
		case isFlag && slices.Contains(listFlags, name):
			list = arg + "="
		case strings.HasPrefix(arg, "-"):
			list, unfolded = "", append(unfolded, arg)
		default:
			unfolded = append(unfolded, list+arg)
		}
	}
	return unfolded, nil
}

// Name lets a command's own flag have faults recorded against it.
func (f *Flags) Name(field any, flag string) { f.named[field] = flag }

// Fault records a fault against the flag behind a field.
func (f *Flags) Fault(field any, format string, args ...any) {
	f.refuse(f.named[field], format, args...)
}

func (f *Flags) refuse(flag, format string, args ...any) {
	f.faults = append(f.faults, fmt.Errorf("--%s: %s", flag, fmt.Sprintf(format, args...)))
}

func (f *Flags) given(flag string) bool { return f.set.Changed(flag) }

// on and number read the flags that have no field. One that is not declared is off.
func (f *Flags) on(flag string) bool {
	value, _ := f.set.GetBool(flag)
	return value
}

func (f *Flags) number(flag string) int {
	value, _ := f.set.GetInt(flag)
	return value
}
