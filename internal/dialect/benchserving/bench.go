package benchserving

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"math"
	mathrand "math/rand/v2"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"plateau/internal/measure"
	"plateau/internal/plan"
	"plateau/internal/spec"
	"plateau/internal/workload"
)

// Bench is a checked command line.
type Bench struct {
	Like   string
	URL    *url.URL
	Client spec.Client
	Load   plan.Load
	measure.Options
	// ModelTokenizer is set when the tokenizer is to be the model's, whether or not the load needs one.
	ModelTokenizer bool
	ReadySeconds   int
	Quiet          bool

	SaveResult, AppendResult, SaveTimings bool

	dialect
	label, resultDir, resultFile string
	blocks                       []string
	metadata                     object
	burstiness                   float64
}

// Bench checks the parsed flags, and reports all that is wrong with them.
func (f *Flags) Bench() (*Bench, error) {
	f.readPrompts()
	f.readServer()
	f.readBody()
	f.readArrivals()
	f.readEnding()
	f.readReporting()
	return f.finish()
}

// Dataset checks the prompt flags alone, for prompts that go to a file instead of a server.
func (f *Flags) Dataset(textOnly bool) (*Bench, error) {
	f.readPrompts()
	l, c := &f.load, &f.client
	if textOnly && l.Prompts == spec.AsIDs {
		f.Fault(&l.Prompts, "the trtllm_custom format holds text; trtllm_bench can hold ids")
	}
	c.Tokenizer = cmp.Or(c.Tokenizer, c.Model)
	if textOnly || c.Tokenizer != "" {
		l.Prompts = cmp.Or(l.Prompts, spec.AsText)
	}
	copied := l.Dataset == workload.TRTLLMCustom || l.Dataset == workload.TRTLLMBench
	if needed := l.ChatTemplate != "" || !copied && (l.Prompts == spec.AsText || l.DatasetPath != "" && l.Dataset != workload.Mooncake); c.Tokenizer == spec.ServerTokenizer || needed && c.Tokenizer == "" {
		f.Fault(&c.Tokenizer, "must name a folder or a Hub repository, to make text of an exact length")
	}
	l.Warmup, l.Arrivals = new(0), spec.AtOnce
	return f.finish()
}

func (f *Flags) finish() (*Bench, error) {
	b, l, c := &f.bench, &f.load, &f.client
	f.named[&c.Headers], f.named[&l.ExtraBody], f.named[&l.Goodput], f.named[&l.Arrivals] = "header", "extra-body", "goodput", "self-timed"
	if len(f.faults) == 0 { // else the load is half made, and its own faults would be echoes
		l.Check(f)
	}
	unnamed := c.Model == "" // the server is asked
	if unnamed {
		c.Model = "unnamed"
	}
	if c.Check(f); unnamed {
		c.Model = ""
	}
	if len(f.faults) > 0 {
		return nil, errors.Join(f.faults...)
	}
	b.Client, b.Load = *c, plan.Loads([]spec.Load{*l})[0]
	return b, nil
}

func (f *Flags) readServer() {
	b, l, c := &f.bench, &f.load, &f.client
	address := cmp.Or(f.baseURL, "http://"+net.JoinHostPort(strings.Trim(f.host, "[]"), strconv.Itoa(f.port)))
	var err error
	if b.URL, err = url.Parse(address); err != nil || b.URL.Hostname() == "" || b.URL.RawQuery != "" || b.URL.Scheme != "http" && b.URL.Scheme != "https" {
		f.refuse(f.firstGiven("base-url", "host"), "want an address such as http://127.0.0.1:8000, with no query")
	}
	spec.Within(f, &f.port, 1, math.MaxUint16)

	if f.given("backend") {
		spec.OneOf(f, &f.backend, "openai", "openai-chat", "vllm", "sglang", "lmdeploy", "scalellm")
		b.backend = f.backend
	} else if strings.HasSuffix(l.Endpoint, "/chat/completions") {
		b.backend = "openai-chat"
	}
	if b.backend == "openai-chat" {
		l.API = spec.Chat
		if b.Like == TRTLLM {
			l.Endpoint = "" // that client overrides it too
		} else if strings.HasSuffix(l.Endpoint, "/v1/completions") {
			f.Fault(&l.Endpoint, "is the completions route, but the backend is openai-chat")
		}
	}
	if c.APIKey = strings.TrimSpace(os.Getenv("OPENAI_API_KEY")); c.APIKey != "" {
		f.named[&c.APIKey] = "header (OPENAI_API_KEY)"
	}
	c.Headers = map[string]string{}
	for _, pair := range f.pairs(&f.headers, "=:") {
		c.Headers[pair.key] = pair.value.(string)
	}
	if b.Like == VLLM && !f.given("request-id-prefix") {
		b.RequestIDPrefix = "bench-" + strings.ToLower(rand.Text()[:8]) + "-"
	}
	if strings.ContainsFunc(b.RequestIDPrefix, func(c rune) bool { return c < ' ' }) {
		f.Fault(&b.RequestIDPrefix, "has a line break or another control character")
	}
}

// pairs splits each value of a list flag at its first separator.
func (f *Flags) pairs(list *[]string, separators string) (o object) {
	for _, item := range *list {
		if at := strings.IndexAny(item, separators); at > 0 {
			o.set(strings.TrimSpace(item[:at]), strings.TrimSpace(item[at+1:]))
		} else {
			f.Fault(list, "each value must have the form KEY%cVALUE", separators[0])
		}
	}
	return o
}

func (f *Flags) readBody() {
	b, l := &f.bench, &f.load
	l.Stream, l.ContentParts, l.ExtraBody = !f.nonStreaming, b.contentParts, map[string]any{}
	if l.API == spec.Completions {
		maps.Copy(l.ExtraBody, b.completionsBody)
	}
	if !b.greedy {
		l.Temperature = nil
	}
	for _, flag := range samplingFlags {
		if value, _ := f.set.GetFloat64(flag); f.given(flag) && (flag != "logprobs" || l.API == spec.Completions) {
			l.ExtraBody[strings.ReplaceAll(flag, "-", "_")] = value
		} else if f.given(flag) {
			f.refuse(flag, "applies to completions only")
		}
	}
	if arguments := f.jsonObject(&f.templateArguments); arguments != nil {
		l.ExtraBody["chat_template_kwargs"] = arguments
		if l.API != spec.Chat {
			f.Fault(&f.templateArguments, "can only be passed to the server, with --backend openai-chat")
		}
	}
	maps.Copy(l.ExtraBody, f.jsonObject(&f.extraBody))
	if f.given("best-of") && f.number("best-of") != 1 {
		f.refuse("best-of", "cannot be honoured above 1: the best of several cannot be streamed")
	}
	spec.OneOf(f, &f.loraAssignment, "random", "round-robin")
	if adapters := l.Adapters; f.loraAssignment == "random" && len(adapters) > 1 {
		random := mathrand.New(mathrand.NewPCG(uint64(f.client.Seed), 0))
		l.Adapters = make([]string, min(max(l.NumPrompts, len(adapters)), 4096))
		for i := range l.Adapters {
			l.Adapters[i] = adapters[random.IntN(len(adapters))]
		}
	}
	if f.profile {
		b.Profile = map[string]any{}
		if b.Like == InferenceX {
			b.Profile = map[string]any{"num_steps": 1, "merge_profiles": true, "profile_by_stage": true}
		}
	}
}

func (f *Flags) jsonObject(text *string) (fields map[string]any) {
	if *text == "" {
		return nil
	}
	decoder := json.NewDecoder(strings.NewReader(*text))
	decoder.UseNumber()
	if err := decoder.Decode(&fields); err != nil || decoder.More() {
		f.Fault(text, `must be one JSON object, such as {"top_k": 1}`)
	}
	return fields
}

func (f *Flags) readArrivals() {
	b, l := &f.bench, &f.load
	if f.given("max-concurrency") {
		l.Concurrency = []int{f.concurrency}
		f.named[&l.Concurrency[0]] = "max-concurrency"
	}
	l.Rate, l.ExactRate, b.burstiness = []float64{f.rate}, b.Like == VLLM, l.Burstiness
	f.named[&l.Rate], f.named[&l.Rate[0]] = "request-rate", "request-rate"
	if l.Ramp != "" {
		l.Rate[0], f.named[&l.Rate[0]] = f.rampStart, "ramp-up-start-rps"
		if !math.IsInf(f.rate, 1) {
			f.Fault(&f.rate, "does not go with --ramp-up-strategy")
		}
	} else if f.rampStart != 0 || l.FinalRate != 0 {
		f.Fault(&l.Ramp, "is needed for a ramp")
	}
	if f.on("self-timed") {
		l.Arrivals = spec.Recorded
	} else if f.on("no-self-timed") && math.IsInf(l.Rate[0], 1) {
		l.Arrivals = spec.AtOnce
	}
	if b.Like == TRTLLM && !f.on("no-test-input") && !f.given("num-warmups") {
		f.warmups = 1
	}
	l.Warmup = &f.warmups
}

func (f *Flags) readReporting() {
	b, l := &f.bench, &f.load
	if !f.given("percentile-metrics") {
		f.metrics = b.metrics
	}
	if !f.given("metric-percentiles") {
		f.percentiles = b.percentiles
	}
	for name := range strings.SplitSeq(f.metrics, ",") {
		name = strings.TrimSpace(name)
		f.named[&name] = "percentile-metrics"
		spec.OneOf(f, &name, blockNames()...)
		b.blocks = append(b.blocks, name)
	}
	for text := range strings.SplitSeq(f.percentiles, ",") {
		p, err := parseNumber(text)
		if err != nil || p < 0 || p > 100 {
			f.Fault(&f.percentiles, "want numbers from 0 to 100, such as 50,99, not %q", text)
		}
		l.Percentiles = append(l.Percentiles, p)
	}
	limits := map[string]**float64{"ttft": &l.Goodput.TTFTMs, "tpot": &l.Goodput.TPOTMs, "e2el": &l.Goodput.E2ELMs}
	for _, pair := range f.pairs(&f.goodput, ":") {
		if ms, err := parseNumber(pair.value.(string)); err != nil || limits[pair.key] == nil {
			f.Fault(&f.goodput, "want %s and milliseconds, such as ttft:200", strings.Join(slices.Sorted(maps.Keys(limits)), " or "))
		} else {
			*limits[pair.key], f.named[&ms] = &ms, "goodput"
		}
	}
	b.metadata = f.pairs(&f.metadata, "=")
	// The other clients leave /perf_metrics for whoever reads it next, unless they are asked.
	b.Timings = b.SaveTimings || b.Like == ""
	b.SaveResult = b.SaveResult || b.AppendResult || b.Like == "" && (b.resultFile != "" || b.KeepText)
	if b.CacheReset != "" && !strings.HasPrefix(b.CacheReset, "/") {
		f.refuse("reset-cache", "must be a path on the server that starts with /")
	}
	if b.ReadySeconds < 0 || b.ReadySeconds > workload.MaxTokens {
		f.refuse("ready-check-timeout-sec", "must be a number of seconds from 0 up")
	}
}

func parseNumber(text string) (float64, error) {
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if math.IsNaN(number) {
		return 0, strconv.ErrSyntax
	}
	return number, err
}
