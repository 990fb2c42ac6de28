package export

import (
	"cmp"
	"errors"
	"fmt"

	"plateau/internal/result"
	"plateau/internal/results"
	"plateau/internal/score"
)

// ErrUnreadable marks a fault in the records, as against one in writing them.
var ErrUnreadable = errors.New("the raw records cannot be read")

type request struct {
	point *results.Point
	*result.Record
	// measured is set if it is in the point's statistics.
	measured bool
}

func requestColumns() []column[request] {
	failure := func(r request) *result.Finding { return cmp.Or(r.Failure, &result.Finding{}) }
	// A failed request's latencies are in no statistic, and must not slip into the reader's.
	latency := func(name string, figure func(*result.Record) (float64, bool)) column[request] {
		return optional(name, func(r request) (float64, bool) { ms, known := figure(r.Record); return ms, known && r.Succeeded() })
	}
	return []column[request]{
		always("source", func(r request) string { return r.point.Source }),
		always("job", func(r request) string { return r.point.Job }),
		always("load", func(r request) string { return r.point.Load }),
		always("point_valid", func(r request) bool { return r.point.Verdict.Valid }),
		always("simulated", func(r request) bool { return r.point.Simulated }),
		always("index", func(r request) int { return r.Index }),
		always("measured", func(r request) bool { return r.measured }),
		latency("ttft_ms", score.TTFT),
		latency("tpot_ms", score.TPOT),
		latency("e2el_ms", score.E2EL),
		unlessZero("input_tokens", func(r request) int { return r.InputTokens() }),
		always("output_tokens", func(r request) int { return r.OutputTokens }),
		optional("cached_tokens", func(r request) (int, bool) { return *cmp.Or(r.CachedTokens, new(int)), r.CachedTokens != nil }),
		unlessZero("finish_reason", func(r request) string { return r.FinishReason }),
		unlessZero("failure", func(r request) string { return failure(r).Code }),
		unlessZero("failure_message", func(r request) string { return failure(r).Message }),
		always("due_ns", func(r request) int { return int(r.DueNs) }),
		always("ready_ns", func(r request) int { return int(r.ReadyNs) }),
		always("write_ns", func(r request) int { return int(r.WriteNs) }),
		always("sent_ns", func(r request) int { return int(r.SentNs) }),
		unlessZero("first_token_ns", func(r request) int { return int(r.FirstTokenNs) }),
		unlessZero("last_token_ns", func(r request) int { return int(r.LastTokenNs) }),
		always("end_ns", func(r request) int { return int(r.EndNs) }),
		optional("gaps_us", func(r request) ([]uint32, bool) { return r.GapsUs, len(r.GapsUs) > 0 }),
	}
}

// Requests has a row for each request of some points that have records. It holds one point's at a time.
func Requests(points []results.Point) *Sheet {
	return sheetOf(requestColumns(), func(yield func(request, error) bool) {
		for i := range points {
			trace, err := points[i].Stored.Trace()
			if err != nil {
				yield(request{}, fmt.Errorf("%w: %w", ErrUnreadable, err))
				return
			}
			warmup, left := 0, len(trace.Records)
			if s := points[i].Stability; s != nil {
				warmup, left = s.WarmupRequests, s.MeasuredRequests
			}
			for r := range trace.Records {
				row := request{point: &points[i], Record: &trace.Records[r]}
				if row.measured = row.Succeeded() && row.Index >= warmup && left > 0; row.measured {
					left--
				}
				if !yield(row, nil) {
					return
				}
			}
		}
	})
}
