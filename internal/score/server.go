package score

import "plateau/internal/result"

// strayCacheShare is the share of prompt tokens that may come from the cache unasked.
const strayCacheShare = 0.01

// serverFigures adds what the server says of its cache and of speculation.
func (s *scorer) serverFigures() {
	m := s.metrics
	if cached, known := s.cachedTokens(); known {
		m["cached_tokens"] = cached
		if input := m["total_input_tokens"]; input > 0 {
			m["cache_hit_rate"] = cached / input
		}
	}
	s.describe("tokens_per_step", func(r *result.Record) (float64, bool) { return r.TokensPerStep, r.TokensPerStep > 0 })
	if drafts := s.total(result.TotalDrafts); drafts > 0 {
		accepted, reported := s.Server.Totals[result.TotalAcceptedTokens]
		if !reported { // every step yields one token besides those it accepts, and prefill yields the first
			accepted = s.laterTokens() - drafts
		}
		m["acceptance_length"] = 1 + max(accepted, 0)/drafts
	} else if mean, reported := m["mean_tokens_per_step"]; reported {
		m["acceptance_length"] = mean
	}
}

// laterTokens counts the tokens after each reply's first, over the whole load as the server's counters do.
func (s *scorer) laterTokens() (tokens float64) {
	if generated := s.total(result.TotalOutputTokens); generated > 0 && s.untilStable() {
		return generated - float64(len(s.Records)) // a stream that was closed never told its count
	}
	for i := range s.Records {
		tokens += float64(max(s.Records[i].OutputTokens-1, 0))
	}
	return tokens
}

func (s *scorer) total(name string) float64 {
	if s.Server == nil {
		return 0
	}
	return s.Server.Totals[name]
}

// cachedTokens prefers each reply's own count. The server's counter also grows when a preempted
// request finds its own blocks again, and with other clients' requests, so it is used only without those.
func (s *scorer) cachedTokens() (cached float64, known bool) {
	for _, r := range s.good {
		if r.CachedTokens != nil {
			cached, known = cached+float64(*r.CachedTokens), true
		}
	}
	if known || s.Server == nil || s.total(result.TotalPreemptions) > 0 || s.otherTraffic() {
		return cached, known
	}
	if cached, known = s.Server.Totals[result.TotalCachedTokens]; s.untilStable() {
		cached *= float64(len(s.good)) / float64(len(s.Records))
	}
	return cached, known
}

// otherTraffic reports whether the server generated clearly more than this load received.
func (s *scorer) otherTraffic() bool {
	var ours float64
	for i := range s.Records {
		r := &s.Records[i]
		tokens := r.OutputTokens
		if !r.Succeeded() && r.Failure.Code == result.FailSurplus {
			tokens = r.WantOutputTokens
		}
		ours += float64(tokens + s.Intent.TokenTolerance)
	}
	return s.total(result.TotalOutputTokens) > 1.05*ours
}

func (s *scorer) judgeServer() {
	m := s.metrics
	explained := s.sum(func(r *result.Record) float64 {
		allowed := r.SharedTokens + s.Intent.TokenTolerance + s.templateTokens(r)
		if r.CachedTokens != nil {
			return float64(min(allowed, *r.CachedTokens))
		}
		return float64(allowed)
	})
	if stray := m["cached_tokens"] - explained; stray > strayCacheShare*m["total_input_tokens"] {
		s.refuse("unexpected_cache_hits", "the server found %.0f prompt tokens (%.0f%%) in its prefix cache, %.0f more than the workload shares: it has seen these prompts before, so reset its cache or change the seed",
			m["cached_tokens"], 100*m["cache_hit_rate"], stray)
	}
	if length := m["acceptance_length"]; length > 1.01 && s.Intent.RawRandomPrompts {
		s.warn("speculation_on_random_prompts", "speculation accepted %.2f tokens a step on raw random prompts, which flatters it: use the chat template or real text", length)
	}
	if m["unfinished"]+m["failed"] == 0 && s.otherTraffic() {
		s.warn("other_traffic", "the server counted %.0f generated tokens but this load received %.0f: something else was using it", s.total(result.TotalOutputTokens), m["total_output_tokens"])
	}
}

// templateTokens is what a chat template that only the server knows added to a prompt, at most.
func (s *scorer) templateTokens(r *result.Record) int {
	if r.PromptTokens == 0 || r.WantPromptTokens == 0 {
		return s.Intent.TemplateAllowance
	}
	return min(max(r.PromptTokens-r.WantPromptTokens, 0), s.Intent.TemplateAllowance)
}
