// Package score turns the records of a load into metrics and a verdict. It is pure, so a point can
// be recomputed from a run directory on any machine.
package score

import (
	"slices"

	"plateau/internal/result"
	"plateau/internal/steady"
)

// defaultPercentiles are reported whatever else is asked for.
var defaultPercentiles = []float64{90, 99, 99.9}

// scorer holds a trace while it is scored.
type scorer struct {
	*result.Trace
	// answered has the successful requests, and good those of them that enter the statistics: all, or
	// the ones in the steady state if there is an estimate of it.
	answered, good []*result.Record
	estimate       *steady.Estimate
	startNs, endNs int64
	metrics        result.Metrics
	verdict        result.Verdict
}

func newScorer(trace *result.Trace) *scorer {
	s := &scorer{Trace: trace, metrics: result.Metrics{}, verdict: result.Verdict{Reasons: []result.Finding{}, Warnings: []result.Finding{}}}
	for i := range trace.Records {
		r := &trace.Records[i]
		if i == 0 || r.WriteNs < s.startNs {
			s.startNs = r.WriteNs
		}
		s.endNs = max(s.endNs, r.EndNs)
		if r.Succeeded() {
			s.answered = append(s.answered, r)
		}
	}
	if s.good = s.answered; s.untilStable() {
		s.keepSteady()
	}
	return s
}

// Serving scores a load on a server.
func Serving(trace *result.Trace) (result.Metrics, result.Verdict) {
	s := newScorer(trace)
	s.count()
	if len(s.good) > 0 && s.endNs > s.startNs {
		s.latencies()
		s.throughputs()
		s.timeline()
		s.clientLag()
		s.serverFigures()
		s.intervals()
	}
	s.judge()
	s.verdict.Valid = len(s.verdict.Reasons) == 0
	return s.metrics, s.verdict
}

func (s *scorer) elapsed() float64 { return seconds(s.endNs - s.startNs) }

func (s *scorer) count() {
	m := s.metrics
	m["completed"] = float64(len(s.good))
	m["failed"] = s.countAll((*result.Record).Failed)
	m["unfinished"] = max(float64(s.Intent.Requests)-m["completed"]-m["failed"], 0)
	if s.untilStable() {
		m["unfinished"] = s.countAll(func(r *result.Record) bool { return !r.Succeeded() && r.Failure.Code == result.FailCancelled })
	}
	if m["duration"] = s.elapsed(); s.estimate != nil {
		m["duration"] = s.estimate.Seconds
	}
	m["total_output_tokens"] = s.sum(func(r *result.Record) float64 { return float64(r.OutputTokens) })
	if !slices.ContainsFunc(s.good, func(r *result.Record) bool { return r.InputTokens() == 0 }) {
		m["total_input_tokens"] = s.sum(func(r *result.Record) float64 { return float64(r.InputTokens()) })
	}
}

// latency is one per-request figure in milliseconds, which some requests may not have.
type latency func(r *result.Record) (ms float64, ok bool)

func since(from, to int64) (float64, bool) { return millis(to - from), to != 0 }

// TTFT is the time from the request having left to its first token of any kind.
func TTFT(r *result.Record) (ms float64, ok bool) { return since(r.SentNs, r.FirstTokenNs) }

// E2EL is the time from the request having left to its last token.
func E2EL(r *result.Record) (ms float64, ok bool) { return since(r.SentNs, r.LastTokenNs) }

// TPOT is the mean time per token after those of the first chunk.
func TPOT(r *result.Record) (ms float64, ok bool) { return r.TPOTMs() }

func (s *scorer) latencies() {
	for name, figure := range map[string]latency{
		"ttft_ms": TTFT, "tpot_ms": TPOT, "e2el_ms": E2EL,
		"ttfa_ms":              func(r *result.Record) (float64, bool) { return since(r.SentNs, r.FirstAnswerNs) },
		"ttft_from_due_ms":     func(r *result.Record) (float64, bool) { return since(r.DueNs, r.FirstTokenNs) },
		"e2el_from_due_ms":     func(r *result.Record) (float64, bool) { return since(r.DueNs, r.LastTokenNs) },
		"client_queue_time_ms": func(r *result.Record) (float64, bool) { return since(r.DueNs, r.WriteNs) },
	} {
		s.describe(name, figure)
	}
	gapDistribution(s.good).describe(s.metrics, "itl_ms", s.percentiles())
}

func (s *scorer) percentiles() []float64 {
	return slices.Concat(defaultPercentiles, s.Intent.Percentiles)
}

func (s *scorer) describe(name string, figure latency) {
	s.sample(figure).describe(s.metrics, name, s.percentiles())
}

func (s *scorer) sample(figure latency) distribution {
	samples := make([]float64, 0, len(s.good))
	for _, r := range s.good {
		if v, ok := figure(r); ok {
			samples = append(samples, v)
		}
	}
	return distributionOf(samples)
}

func (s *scorer) throughputs() {
	m := s.metrics
	duration := m["duration"]
	m["request_throughput"] = m["completed"] / duration
	m["output_throughput"] = m["total_output_tokens"] / duration
	if input, known := m["total_input_tokens"]; known {
		m["input_throughput"] = input / duration
		m["total_token_throughput"] = (input + m["total_output_tokens"]) / duration
	}
	for _, name := range []string{"output_throughput", "total_token_throughput"} {
		if total, known := m[name]; known && s.Intent.GPUs > 0 {
			m[name+"_per_gpu"] = total / float64(s.Intent.GPUs)
		}
	}
	m["user_throughput"] = s.mean(func(r *result.Record) float64 {
		return float64(r.OutputTokens) / seconds(max(r.LastTokenNs-r.SentNs, 1))
	})
	if tpot := m["mean_tpot_ms"]; tpot > 0 {
		m["output_throughput_per_user"] = 1000 / tpot
	}
	if s.Intent.Goodput != (result.SLO{}) {
		met := slices.DeleteFunc(slices.Clone(s.good), func(r *result.Record) bool { return !meets(r, s.Intent.Goodput) })
		m["request_goodput"] = float64(len(met)) / duration
	}
}

// meets lets a reply of one chunk pass any limit on TPOT.
func meets(r *result.Record, slo result.SLO) bool {
	within := func(figure latency, limit *float64) bool {
		v, ok := figure(r)
		return limit == nil || !ok || v <= *limit
	}
	return within(TTFT, slo.TTFTMs) && within(TPOT, slo.TPOTMs) && within(E2EL, slo.E2ELMs)
}

// sum adds a figure over the requests that enter the statistics.
func (s *scorer) sum(figure func(*result.Record) float64) (total float64) {
	for _, r := range s.good {
		total += figure(r)
	}
	return total
}

func (s *scorer) mean(figure func(*result.Record) float64) float64 {
	return s.sum(figure) / float64(len(s.good))
}

// countAll counts over all requests, failed ones too.
func (s *scorer) countAll(is func(*result.Record) bool) (n float64) {
	for i := range s.Records {
		if is(&s.Records[i]) {
			n++
		}
	}
	return n
}

func millis(ns int64) float64  { return float64(ns) / 1e6 }
func seconds(ns int64) float64 { return float64(ns) / 1e9 }
