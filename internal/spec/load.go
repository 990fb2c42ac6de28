package spec

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"plateau/internal/workload"
)

const (
	minRate, maxRate             = 1e-6, 1e9
	minBurstiness, maxBurstiness = 1e-3, 1e9
)

// Check reports what is impossible about a load, and settles the keys whose default depends on others.
func (l *Load) Check(faults Faults) {
	checkName(faults, &l.Name)
	OneOf(faults, &l.Mode, Modes...)
	if l.Mode == CtxOnly {
		l.OSL, l.Nominal.OSL = Fixed(1), 1
	}
	l.checkSearch(faults)
	l.checkGated(faults)
	l.checkRequest(faults)
	l.checkPrompts(faults)
	l.checkArrivals(faults)
	l.checkStopping(faults)
	l.checkCounts(faults)
	Within(faults, &l.TokenTolerance, 0, workload.MaxTokens)
	for i := range l.Percentiles {
		Within(faults, &l.Percentiles[i], 0, 100)
	}
	for _, limit := range []*float64{l.Goodput.TTFTMs, l.Goodput.TPOTMs, l.Goodput.E2ELMs} {
		if limit != nil {
			Within(faults, limit, 0, 1e12)
		}
	}
	if !l.Stream && (l.Goodput.TTFTMs != nil || l.Goodput.TPOTMs != nil) {
		faults.Fault(&l.Goodput, "a load that does not stream has no TTFT or TPOT to limit")
	}
}

func (t *Traffic) checkRequest(faults Faults) {
	OneOf(faults, &t.API, Completions, Chat)
	checkRoute(faults, &t.Endpoint)
	if t.API == Completions && strings.HasSuffix(t.Endpoint, "/chat/completions") {
		faults.Fault(&t.Endpoint, "is the chat route, but the requests are completions")
	}
	if t.Temperature != nil {
		Within(faults, t.Temperature, 0, 100)
	}
	t.checkExtraBody(faults)
}

func (t *Traffic) checkPrompts(faults Faults) {
	OneOf(faults, &t.Dataset, workload.Datasets...)
	OneOf(faults, &t.Prompts, AsIDs, AsText)
	checkTemplate(faults, &t.ChatTemplate)
	Within(faults, &t.Nominal.ISL, 0, workload.MaxTokens)
	Within(faults, &t.Nominal.OSL, 0, workload.MaxTokens)
	if g := t.Generate; g != nil {
		checkTemplate(faults, &g.ChatTemplate)
		if Within(faults, &g.Rows, 1, workload.MaxRequests); t.Dataset != workload.TRTLLMCustom && t.Dataset != workload.TRTLLMBench || t.Nominal.ISL == 0 || t.Nominal.OSL == 0 {
			faults.Fault(&t.Generate, "needs the dataset trtllm_custom or trtllm_bench, and nominal lengths")
		}
	}
	Within(faults, &t.PrefixLen, 0, workload.MaxTokens)
	Within(faults, &t.Prefixes, 1, workload.MaxRequests)
	Within(faults, &t.BlockTokens, 1, workload.MaxTokens)

	sized := t.Dataset == workload.Random || t.Dataset == workload.ShareGPTFitted
	generated := sized || t.Dataset == workload.Mooncake
	mustBeText := t.API == Chat || t.ChatTemplate != "" || !generated
	if t.Prompts == AsIDs && mustBeText {
		faults.Fault(&t.Prompts, "token ids cannot stand for a chat message, a templated prompt or a file's text")
	}
	if t.Prompts = cmp.Or(t.Prompts, AsIDs); mustBeText {
		t.Prompts = AsText
	}
	for _, length := range []*Length{&t.ISL, &t.OSL} {
		switch {
		case *length == Length{} && sized:
			faults.Fault(length, "is needed: a number of tokens from 1 up, such as 1024")
		case *length != Length{} && (length.Min < 1 || length.Min > length.Max || length.Max > workload.MaxTokens):
			faults.Fault(length, "must be from 1 to %d tokens, the lesser first, not %s", workload.MaxTokens, cmp.Or(workload.Range(*length).String(), "0"))
		}
	}
	if slices.Contains(workload.Datasets, t.Dataset) {
		t.checkSource(faults, sized)
	}
}

func checkTemplate(faults Faults, name *string) {
	switch strings.ToLower(*name) {
	case "true", "yes", "on":
		*name = string(workload.TokenizerTemplate)
	case "false", "no", "off":
		*name = ""
	}
	OneOf(faults, name, "true", "false", string(workload.TokenizerTemplate), string(workload.DeepSeekV4Template), string(workload.DeepSeekV4MaxTemplate))
}

func (t *Traffic) checkSource(faults Faults, sized bool) {
	if !sized && t.ISL != (Length{}) {
		faults.Fault(&t.ISL, "does not apply: the %s dataset has its own prompts; nominal: {isl: N} describes them", t.Dataset)
	}
	if !sized && t.PrefixLen > 0 {
		faults.Fault(&t.PrefixLen, "does not apply: the %s dataset has its own prompts", t.Dataset)
	}
	downloadable := t.Dataset == workload.ShareGPT || t.Dataset == workload.ShareGPTFitted
	if t.Dataset == workload.Random && t.DatasetPath != "" {
		faults.Fault(&t.DatasetPath, "is given, but the dataset is random: name the file's format")
	} else if t.Dataset != workload.Random && !downloadable && t.DatasetPath == "" {
		faults.Fault(&t.DatasetPath, "is needed for the %s dataset", t.Dataset)
	}
}

func (l *Load) checkArrivals(faults Faults) {
	OneOf(faults, &l.Arrivals, Poisson, Constant, Recorded, AtOnce)
	OneOf(faults, &l.Ramp, Linear, Exponential)
	for i, rate := range l.Rate {
		if !math.IsInf(rate, 1) {
			Within(faults, &l.Rate[i], minRate, maxRate)
		}
	}
	if math.IsInf(l.Burstiness, 1) {
		l.Arrivals, l.Burstiness = cmp.Or(l.Arrivals, Constant), 1
	}
	Within(faults, &l.Burstiness, minBurstiness, maxBurstiness)
	Within(faults, &l.TraceTimeScale, 1e-6, 1e6)
	paced := slices.ContainsFunc(l.Rate, func(rate float64) bool { return !math.IsInf(rate, 1) })
	if l.FinalRate != 0 || l.Ramp != "" {
		if Within(faults, &l.FinalRate, minRate, maxRate); !paced {
			faults.Fault(&l.FinalRate, "needs a rate to start from")
		}
	}
	switch {
	case l.Arrivals == Recorded && l.Dataset != workload.Mooncake:
		faults.Fault(&l.Arrivals, "only a mooncake trace has recorded times")
	case paced && (l.Arrivals == Recorded || l.Arrivals == AtOnce):
		faults.Fault(&l.Rate, "does not go with arrivals that are %s", l.Arrivals)
	case paced:
		l.Arrivals = cmp.Or(l.Arrivals, Poisson)
	case l.Arrivals == "" && l.Dataset == workload.Mooncake:
		l.Arrivals = Recorded
	case l.Arrivals != Recorded:
		l.Arrivals = AtOnce
	}
}

func (l *Load) checkCounts(faults Faults) {
	for i := range l.Concurrency {
		Within(faults, &l.Concurrency[i], 1, MaxConcurrency)
	}
	Within(faults, &l.NumPrompts, 0, workload.MaxRequests)
	Within(faults, &l.Rounds, 0, workload.MaxRequests)
	if l.Warmup != nil {
		Within(faults, l.Warmup, 0, workload.MaxRequests)
	}
	switch capped := len(l.Concurrency) > 0; {
	case l.NumPrompts > 0 && l.Rounds > 0:
		faults.Fault(&l.Rounds, "and num_prompts both set the number of requests: keep one")
	case l.Rounds > 0 && !capped:
		faults.Fault(&l.Rounds, "needs a concurrency to multiply; or give num_prompts")
	case l.NumPrompts == 0 && l.FinalRate != 0 && !capped && l.Dataset != workload.Mooncake:
		faults.Fault(&l.NumPrompts, "is needed for a ramp")
	case !capped && l.NumPrompts == 0 && l.Dataset != workload.Mooncake && !l.UntilStable:
		faults.Fault(&l.Concurrency, "is needed, such as [1, 8, 64] or auto; or give a rate")
	case capped && slices.Max(l.Concurrency) <= MaxConcurrency && l.Rounds*slices.Max(l.Concurrency) > workload.MaxRequests:
		faults.Fault(&l.Rounds, "makes more than the limit of %d requests", workload.MaxRequests)
	}
}

// Workload restates the traffic for the package that makes prompts.
func (t *Traffic) Workload(c *Client) workload.Config {
	return workload.Config{
		Dataset: t.Dataset, Path: t.DatasetPath, ISL: workload.Range(t.ISL), OSL: workload.Range(t.OSL),
		PrefixLen: t.PrefixLen, Prefixes: t.Prefixes, BlockTokens: t.BlockTokens, TimeScale: t.TraceTimeScale,
		Text: t.Prompts == AsText, Chat: t.API == Chat, Template: workload.Template(t.ChatTemplate),
		SpecialOnTop: t.SpecialOnTop, InOrder: !t.Shuffle, Seed: c.Seed, ModelDir: c.Model,
	}
}

// Schedule restates the arrivals at one rate, where zero is no pacing.
func (t *Traffic) Schedule(rate float64) workload.Arrivals {
	a := workload.Arrivals{
		Rate: rate, Burstiness: t.Burstiness, FinalRate: t.FinalRate, Exponential: t.Ramp == Exponential,
		Exact: t.ExactRate, Recorded: t.Arrivals == Recorded,
	}
	if t.Arrivals == Constant {
		a.Burstiness = math.Inf(1)
	}
	return a
}
