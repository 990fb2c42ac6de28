package steps

import (
	"io"
	"slices"

	"plateau/internal/iterlog"
	"plateau/internal/result"
)

// IsContextOnly reports whether a step did prefill and nothing else.
func IsContextOnly(line *iterlog.Row) bool {
	return line.GenerationTokens == 0 && line.ContextTokens > 0
}

// summarizeContext describes the prefill workers' steps. It takes medians of the host's time, which
// belongs to its own line but includes any wait for work.
func (s *Scored) summarizeContext() {
	var c result.ContextSteps
	var times, rates []float64
	add := func(line *iterlog.Row) bool {
		if ms, timed := line.Host.In(iterlog.Milliseconds); timed && ms >= minStepMs && IsContextOnly(line) {
			c.Rows, c.Requests, c.Tokens = c.Rows+1, c.Requests+max(line.ContextRequests, 0), c.Tokens+line.ContextTokens
			times, rates = append(times, ms), append(rates, float64(line.ContextTokens)/ms*1000)
		}
		return true
	}
	for _, name := range s.terms.Context {
		err := s.reading(name, func(log io.Reader) error {
			_, err := iterlog.Read(log, add)
			return err
		})
		if err != nil {
			s.warn("context_unread", "the prefill workers' steps are left out: %v", err)
			return
		}
	}
	if c.Rows > 0 {
		c.MedianMs, c.RankThroughput = rank(slices.Values(times)).median(), rank(slices.Values(rates)).median()
		s.point.Steps.Context = &c
	}
}
