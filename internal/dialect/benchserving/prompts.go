package benchserving

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"plateau/internal/spec"
	"plateau/internal/workload"
)

// vLLM's names for datasets that are ours with other settings.
const (
	custom           = "custom"
	prefixRepetition = "prefix_repetition"
	timedTrace       = "timed_trace"
)

// readPrompts settles the dataset, its lengths and the form of its prompts.
func (f *Flags) readPrompts() {
	spec.OneOf(f, &f.bench.Like, TRTLLM, InferenceX, VLLM)
	l, like := &f.load, f.bench.Like
	d, known := dialects[like]
	if !known {
		d = dialects[""]
	}
	f.bench.dialect = d
	if !f.given("dataset-name") {
		f.dataset = d.dataset
	}
	spec.OneOf(f, &f.dataset, slices.Concat(workload.Datasets, []string{custom, prefixRepetition, timedTrace})...)
	spec.OneOf(f, &f.tokenizerMode, "auto", "slow", "hf", "deepseek_v4")
	l.Shuffle, l.SpecialOnTop = !f.noShuffle, d.specialOnTop
	f.named[&l.ISL], f.named[&l.OSL] = f.firstGiven("isl", "input-len", "random-input-len"), f.firstGiven("osl", "output-len", "random-output-len")

	switch f.dataset {
	case workload.Random, workload.ShareGPTFitted:
		l.Dataset = f.dataset
		if like == TRTLLM && !f.on("random-ids") {
			l.Dataset = workload.ShareGPTFitted
		}
		f.readLengths(d)
		l.IgnoreEOS = l.IgnoreEOS || like == VLLM
	case prefixRepetition:
		l.PrefixLen, l.Prefixes = f.number("prefix-repetition-prefix-len"), f.number("prefix-repetition-num-prefixes")
		l.ISL = cmp.Or(l.ISL, spec.Fixed(f.number("prefix-repetition-suffix-len")))
		f.overrideOutput("prefix-repetition-output-len")
	case workload.ShareGPT:
		l.Dataset = f.dataset
		f.overrideOutput("sharegpt-output-len")
	case custom:
		l.Dataset, f.chatTemplate = workload.TRTLLMBench, !f.on("skip-chat-template")
		f.overrideOutput("custom-output-len")
	case timedTrace:
		toSeconds, _ := f.set.GetFloat64("timed-trace-sec-multiplier")
		l.Dataset, l.BlockTokens, l.TraceTimeScale = workload.Mooncake, f.number("timed-trace-chunk-hash-size"), 1000*toSeconds
		l.Prompts, l.IgnoreEOS = spec.AsIDs, true
	case workload.TRTLLMCustom, workload.TRTLLMBench, workload.Mooncake:
		l.Dataset = f.dataset
	}
	if l.Dataset == workload.Mooncake && !f.given("num-prompts") {
		l.NumPrompts = 0
	} else {
		spec.Within(f, &l.NumPrompts, 1, workload.MaxRequests)
	}
	f.readForm()
}

func (f *Flags) firstGiven(flags ...string) string {
	if i := slices.IndexFunc(flags, f.given); i >= 0 {
		return flags[i]
	}
	return flags[len(flags)-1]
}

// overrideOutput takes the output length of a dataset that has a flag for it, where vLLM's -1 is none.
func (f *Flags) overrideOutput(flag string) {
	flag = f.firstGiven("output-len", flag)
	if n := f.number(flag); !f.given("osl") && n != -1 && (n != 0 || f.given(flag)) {
		f.load.OSL, f.named[&f.load.OSL] = spec.Length{Min: n, Max: max(n, 1)}, flag
	}
}

func (f *Flags) readLengths(d dialect) {
	l := &f.load
	if f.given("input-len") {
		f.inputLen = f.number("input-len")
	}
	if f.given("output-len") {
		f.outputLen = f.number("output-len")
	}
	input, output := spec.Fixed(f.inputLen), spec.Fixed(f.outputLen)
	ratios := struct{ Input, Output float64 }{d.fixedRatio, d.fixedRatio}
	switch {
	case !f.given("random-range-ratio"):
	case d.lengths == nil:
		f.Fault(&f.ratio, "means opposite things in different clients: at 0.8, a length of 1024 becomes 204 to 1843 in TensorRT-LLM's and vLLM's, "+
			"but 819 to 1024 in InferenceX's. Say which with --like trtllm, vllm or inferencex, or give ranges with --isl and --osl")
	case f.given("isl") || f.given("osl"):
		f.Fault(&f.ratio, "does not go with --isl or --osl")
	default:
		var notRatios error
		if strings.HasPrefix(strings.TrimSpace(f.ratio), "{") { // vLLM takes a ratio for each
			notRatios = json.Unmarshal([]byte(f.ratio), &ratios)
		} else {
			ratios.Input, notRatios = parseNumber(f.ratio)
			ratios.Output = ratios.Input
		}
		var inputOK, outputOK bool
		input, inputOK = d.lengths(f.inputLen, ratios.Input)
		output, outputOK = d.lengths(f.outputLen, ratios.Output)
		if notRatios != nil || !inputOK || !outputOK {
			f.Fault(&f.ratio, "must be %s for %s, not %s", d.ratioHelp, f.bench.Like, f.ratio)
			input, output = spec.Fixed(f.inputLen), spec.Fixed(f.outputLen)
		}
	}
	l.ISL, l.OSL = cmp.Or(l.ISL, input), cmp.Or(l.OSL, output)
}

// readForm decides between ids and text, and on the template and tokenizer.
func (f *Flags) readForm() {
	l, c := &f.load, &f.client
	if f.chatTemplate {
		l.ChatTemplate = string(workload.TokenizerTemplate)
	}
	if f.dsv4 && !f.chatTemplate {
		f.Fault(&f.dsv4, "needs --use-chat-template")
	} else if f.dsv4 || f.chatTemplate && f.tokenizerMode == "deepseek_v4" {
		l.ChatTemplate = string(workload.DeepSeekV4Template)
	}
	asIDs := f.on("tokenize-on-client") || f.on("skip-tokenizer-init")
	if f.bench.Like != "" && !asIDs {
		l.Prompts = cmp.Or(l.Prompts, spec.AsText)
	}
	if f.bench.Like != "" && !f.on("skip-tokenizer-init") {
		f.bench.ModelTokenizer = c.Tokenizer == ""
	}
	if downloaded := filepath.Join(f.downloadPath, workload.ShareGPTFile); f.downloadPath != "" && l.DatasetPath == "" &&
		(l.Dataset == workload.ShareGPT || l.Dataset == workload.ShareGPTFitted) {
		if _, err := os.Stat(downloaded); err == nil {
			l.DatasetPath = downloaded
		}
	}
	if f.bench.Like == TRTLLM && l.Dataset == workload.Random {
		l.DatasetPath = "" // that client takes ShareGPT's path beside --random-ids, and leaves it unread
	}
}
