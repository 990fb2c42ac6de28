package steps

import (
	"maps"
	"slices"

	"plateau/internal/result"
	"plateau/internal/score"
)

// clientCounts are the client's figures that hold behind a fill gate. Its times include the wait for the batch.
var clientCounts = []string{"completed", "failed", "unfinished", "duration", "total_input_tokens", "total_output_tokens", "acceptance_length"}

// ScoreLoad scores a gen-only load that plateau sent. Its requests must have succeeded, but how
// promptly the client took their replies is of no account.
func ScoreLoad(p *result.Point, trace *result.Trace, open Opener) *Scored {
	untimed := *trace
	untimed.Intent.Rehearsal = true
	p.Metrics, p.Verdict = score.Serving(&untimed)
	maps.DeleteFunc(p.Metrics, func(name string, _ float64) bool { return !slices.Contains(clientCounts, name) })
	s := Score(p, trace.Steps, open)
	if a := p.Steps.Acceptance; a.Source == result.AcceptanceMeasured && trace.Intent.RawRandomPrompts && !trace.Intent.Rehearsal {
		s.warn("speculation_on_random_prompts", "the acceptance length of %.2f was measured on raw random prompts, which flatters it: use real text, or give acceptance_length", a.Length)
	}
	return s
}
