package score

import "plateau/internal/result"

// The client's delay, as a share of the figure that it spoils, at which a point is doubted and refused.
const (
	lateWarning = 0.02
	lateInvalid = 0.10
)

// clientLag adds the figures by which the client's own promptness is judged.
func (s *scorer) clientLag() {
	m := s.metrics
	lag := s.sample(func(r *result.Record) (float64, bool) { return since(r.ReadyNs, r.WriteNs) })
	m["mean_send_lag_ms"], m["max_send_lag_ms"] = lag.average(func(v float64) float64 { return v }), lag.percentile(100)
	m["mean_upload_ms"] = s.mean(func(r *result.Record) float64 { return millis(r.SentNs - r.WriteNs) })
	chunks := s.sum(func(r *result.Record) float64 { return float64(r.Chunks()) })
	if chunks == 0 {
		return
	}
	m["mean_read_lag_ms"] = s.sum(func(r *result.Record) float64 { return millis(r.Reads.TotalLagNs) }) / chunks
	m["merged_read_share"] = s.sum(func(r *result.Record) float64 { return float64(r.Reads.Merged) }) / chunks
	m["ttft_uncertainty_ms"] = s.mean(s.hiddenBeforeFirstRead)
}

// hiddenBeforeFirstRead estimates by how many milliseconds a first token's stamp is late because it
// was read together with k later chunks. If the client was away, that is k gaps, and the last chunk
// has then waited half a gap on average. If the server sent them together, it has hardly waited at
// all. The lesser of the two estimates serves both cases.
func (s *scorer) hiddenBeforeFirstRead(r *result.Record) float64 {
	merged := r.Reads.MergedWithFirst
	if merged == 0 {
		return 0
	}
	ttft, _ := TTFT(r)
	gap := ttft / float64(merged)
	if later := len(r.GapsUs) - merged; later > 0 {
		gap = min(gap, millis(r.LastTokenNs-r.FirstTokenNs)/float64(later))
	}
	return float64(merged) * min(gap, 2*millis(r.Reads.FirstLagNs))
}

// judgeClient weighs each of the client's delays against the figure that it would distort.
func (s *scorer) judgeClient() {
	m := s.metrics
	if s.Clock != result.KernelClock {
		s.warn("user_clock", "this system gave no kernel time stamps, so the client's own delay in reading is inside the latencies")
	}
	lag := m["mean_send_lag_ms"]
	if s.Intent.OpenLoop {
		// Lateness matters once it bunches arrivals, and by enough to show in their first tokens.
		scale := m["mean_e2el_ms"]
		if ttft, streamed := m["mean_ttft_ms"]; streamed {
			scale = ttft
		}
		if rate := m["offered_request_rate"]; rate > 0 {
			scale = max(scale, 1000/rate)
		}
		s.weigh(lag/(2*scale), "requests left %.3g ms after they were due on average (at most %.4g ms), so the server did not see the intended arrivals", lag, m["max_send_lag_ms"])
	} else {
		share := lag / (lag + m["mean_upload_ms"] + m["mean_e2el_ms"])
		s.weigh(share, "slots stood empty %.0f%% of the time, %.3g ms a request, waiting for the client to send", 100*share, lag)
	}
	if ttft := m["mean_ttft_ms"]; ttft > 0 {
		hidden := m["ttft_uncertainty_ms"]
		s.weigh(hidden/ttft, "replies were read too late to time first tokens: about %.3g ms of the mean TTFT of %.4g ms is the client's", hidden, ttft)
		if upload := m["mean_upload_ms"]; upload > lateInvalid*ttft && upload > lag {
			s.warn("slow_upload", "a request took %.3g ms to leave, because the server or the network took it slowly; TTFT counts from its last byte, and ttft_from_due includes this", upload)
		}
	}
	if share := m["merged_read_share"]; share > lateInvalid {
		s.warn("merged_reads", "%.0f%% of chunks were read together with another, so ITL percentiles have zero gaps; the mean is right", 100*share)
	}
	if queued := m["mean_client_queue_time_ms"] - lag; s.Intent.OpenLoop && queued > lateWarning*m["mean_e2el_ms"] {
		s.warn("client_queue", "requests waited %.4g ms on average for one of %d slots: %.3g a second were offered and %.3g sent; see ttft_from_due and e2el_from_due",
			queued, s.Intent.Concurrency, m["offered_request_rate"], m["achieved_request_rate"])
	}
}

func (s *scorer) weigh(share float64, format string, args ...any) {
	switch {
	case share > lateInvalid:
		s.refuse("client_late", "the client was too late: "+format+"; give it a core of its own", args...)
	case share > lateWarning:
		s.warn("client_late", "the client was a little late: "+format, args...)
	}
}
