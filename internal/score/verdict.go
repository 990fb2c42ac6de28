package score

import (
	"fmt"
	"strings"

	"plateau/internal/result"
)

// outputDriftDivisor keeps the tolerance small beside a short output: 1 token in 32.
const outputDriftDivisor = 32

func (s *scorer) judge() {
	s.verdict.Warnings = append(s.verdict.Warnings, s.Notes...)
	s.verdict.Reasons = append(s.verdict.Reasons, s.Objections...)
	s.judgeCompletion()
	if len(s.good) == 0 {
		return
	}
	s.judgeOutputs()
	s.judgePrompts()
	if s.Intent.Rehearsal {
		return
	}
	s.judgeClient()
	s.judgeServer()
	if s.untilStable() {
		s.judgeStability()
	} else if _, found := s.metrics["saturated_output_throughput"]; !found {
		s.warn("never_saturated", "the load was never at full strength, so it has no saturated window: send more requests")
	}
}

func (s *scorer) refuse(code, format string, args ...any) {
	s.verdict.Reasons = append(s.verdict.Reasons, result.Finding{Code: code, Message: fmt.Sprintf(format, args...)})
}

func (s *scorer) warn(code, format string, args ...any) {
	s.verdict.Warnings = append(s.verdict.Warnings, result.Finding{Code: code, Message: fmt.Sprintf(format, args...)})
}

// group is the requests that have something in common, and the first of them.
type group struct {
	first *result.Record
	size  int
}

func (g *group) add(r *result.Record) {
	if g.size++; g.first == nil {
		g.first = r
	}
}

func (s *scorer) judgeCompletion() {
	due, missing := s.Intent.Requests, s.metrics["unfinished"]
	if s.untilStable() {
		due, missing = max(len(s.Records), s.Stop.Settled), float64(s.Stop.Settled)-s.countAll(func(r *result.Record) bool { return r.Index < s.Stop.Settled })
	}
	if s.EndedEarly != nil && (len(s.answered) < due || s.untilStable()) {
		s.refuse(s.EndedEarly.Code, "%s; %d of %d requests were completed", s.EndedEarly.Message, len(s.answered), due)
	} else if missing > 0 || len(s.Records) == 0 {
		s.refuse("incomplete", "%.0f of %d requests have no record", missing, due)
	}
	failures := map[string]*group{}
	var codes []string
	for i := range s.Records {
		if r := &s.Records[i]; r.Failed() {
			if failures[r.Failure.Code] == nil {
				failures[r.Failure.Code], codes = &group{}, append(codes, r.Failure.Code)
			}
			failures[r.Failure.Code].add(r)
		}
	}
	for _, code := range codes {
		g, reason := failures[code], "requests_failed"
		if code == result.FailEmpty {
			reason = code
		}
		s.refuse(reason, "%d of %d requests failed (%s); request %d: %s",
			g.size, due, strings.ReplaceAll(code, "_", " "), g.first.Index, g.first.Failure.Message)
	}
}

func (s *scorer) judgeOutputs() {
	var short, long, drifted, stopped, uncounted group
	for _, r := range s.answered {
		tolerance := min(s.Intent.TokenTolerance, r.WantOutputTokens/outputDriftDivisor)
		switch missing := r.WantOutputTokens - r.OutputTokens; {
		case missing == 0:
		case missing > 0 && !s.Intent.IgnoreEOS && r.FinishReason != "length":
			stopped.add(r)
		case missing > tolerance:
			short.add(r)
		case -missing > max(tolerance, min(s.Intent.TokenTolerance, 1)):
			long.add(r)
		default:
			drifted.add(r)
		}
		if r.CountedBy != result.ByUsage {
			uncounted.add(r)
		}
	}
	describe := func(g group) string {
		return fmt.Sprintf("%d of %d replies; request %d has %d tokens of %d, finish_reason %q",
			g.size, len(s.answered), g.first.Index, g.first.OutputTokens, g.first.WantOutputTokens, g.first.FinishReason)
	}
	if short.size > 0 {
		s.refuse("short_output", "output was short in %s: is the server's context long enough, and does it honour ignore_eos?", describe(short))
	}
	if long.size > 0 {
		s.refuse("long_output", "output was longer than asked in %s", describe(long))
	}
	if drifted.size > 0 {
		s.warn("output_drift", "the output length is off by a few tokens in %s", describe(drifted))
	}
	if stopped.size > 0 {
		s.warn("early_stop", "the model stopped by itself in %s; ignore_eos fixes the length", describe(stopped))
	}
	if uncounted.size > 0 {
		s.warn("no_usage", "%d of %d replies had no usage block: one that finished with \"length\" counts as the tokens asked for, any other as one token a chunk",
			uncounted.size, len(s.answered))
	}
}

func (s *scorer) judgePrompts() {
	var wrong, drifted group
	for _, r := range s.answered {
		if r.PromptTokens == 0 || r.WantPromptTokens == 0 {
			continue
		}
		drift := r.PromptTokens - r.WantPromptTokens - s.templateTokens(r)
		if max(drift, -drift) > s.Intent.TokenTolerance {
			wrong.add(r)
		} else if r.PromptTokens != r.WantPromptTokens {
			drifted.add(r)
		}
	}
	describe := func(g group) string {
		return fmt.Sprintf("the server counted other lengths than intended for %d of %d prompts; request %d has %d tokens, not %d",
			g.size, len(s.answered), g.first.Index, g.first.PromptTokens, g.first.WantPromptTokens)
	}
	switch {
	case wrong.size > 0:
		s.refuse("prompt_length", "%s (tolerance %d): is the tokenizer the model's, and does the server cut prompts?", describe(wrong), s.Intent.TokenTolerance)
	case drifted.size > 0 && s.Intent.TemplateAllowance > 0:
		s.warn("prompt_drift", "%s, which its chat template explains", describe(drifted))
	case drifted.size > 0:
		s.warn("prompt_drift", "%s, which special tokens explain", describe(drifted))
	}
}

// CountedBy is the least certain source of any successful request's token count.
func CountedBy(trace *result.Trace) (worst result.Counting) {
	for i := range trace.Records {
		if r := &trace.Records[i]; r.Succeeded() && worst != result.ByChunks && (worst == "" || r.CountedBy != result.ByUsage) {
			worst = r.CountedBy
		}
	}
	return worst
}
