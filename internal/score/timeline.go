package score

import (
	"iter"
	"math"
	"slices"

	"plateau/internal/result"
)

// arrivalsOfTokens yields the time and the tokens of each chunk. Where the server kept no running
// count, the first chunk is one token, as engines send it, and the rest are spread evenly.
func arrivalsOfTokens(r *result.Record) iter.Seq2[int64, float64] {
	return func(yield func(int64, float64) bool) {
		if r.Chunks() < 2 {
			yield(r.LastTokenNs, float64(r.OutputTokens))
			return
		}
		counted := len(r.ChunkTokens) == r.Chunks()
		at, tokens := r.FirstTokenNs, 1.0
		even := float64(r.OutputTokens-1) / float64(len(r.GapsUs))
		for i := 0; ; i++ {
			if counted {
				tokens = float64(r.ChunkTokens[i])
			}
			if !yield(at, tokens) || i == len(r.GapsUs) {
				return
			}
			at, tokens = min(at+int64(r.GapsUs[i])*1000, r.LastTokenNs), even
		}
	}
}

// timeline adds the figures that depend on how requests overlapped.
func (s *scorer) timeline() {
	m := s.metrics
	var writes, ends []int64
	var busy, lastDue int64
	for i := range s.Records {
		r := &s.Records[i]
		writes, ends = append(writes, r.WriteNs), append(ends, r.EndNs)
		busy += r.EndNs - r.WriteNs
		lastDue = max(lastDue, r.DueNs)
	}
	slices.Sort(writes)
	slices.Sort(ends)
	m["achieved_concurrency"] = seconds(busy) / s.elapsed()
	ended := 0
	for started, at := range writes {
		for ended < started && ends[ended] <= at {
			ended++
		}
		m["max_concurrent_requests"] = max(m["max_concurrent_requests"], float64(started+1-ended))
	}
	if last := len(writes) - 1; s.Intent.OpenLoop && lastDue > 0 && writes[last] > writes[0] {
		m["offered_request_rate"] = float64(last) / seconds(lastDue)
		m["achieved_request_rate"] = float64(last) / seconds(writes[last]-writes[0])
	}

	from, to := s.saturatedWindow(writes, ends)
	bySecond := make([]float64, int(s.elapsed())+1)
	var inWindow float64
	for _, r := range s.answered {
		for at, tokens := range arrivalsOfTokens(r) {
			bySecond[min(max(at-s.startNs, 0)/1e9, int64(len(bySecond)-1))] += tokens
			if at > from && at <= to {
				inWindow += tokens
			}
		}
	}
	m["max_output_tokens_per_s"] = slices.Max(bySecond) / math.Min(s.elapsed(), 1)
	if s.estimate != nil {
		s.steadyWindow()
	} else if to > from {
		m["saturated_start_s"], m["saturated_end_s"] = seconds(from-s.startNs), seconds(to-s.startNs)
		m["saturated_output_throughput"] = inWindow / seconds(to-from)
	}
}

// saturatedWindow is the time under full load, or empty if there was none. A closed loop is full from
// when its last slot is first used until a slot stays empty. An open loop is full from when the first
// request ends, so that the server holds requests of every age, until arrivals stop.
func (s *scorer) saturatedWindow(writes, ends []int64) (from, to int64) {
	n, slots := len(writes), s.Intent.Concurrency
	if s.Intent.OpenLoop {
		return ends[0], writes[n-1]
	}
	if slots == 0 {
		slots = n
	}
	if n < slots {
		return 0, 0
	}
	return writes[slots-1], ends[n-slots]
}
