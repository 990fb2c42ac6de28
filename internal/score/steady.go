package score

import (
	"fmt"
	"slices"

	"plateau/internal/result"
	"plateau/internal/steady"
)

func (s *scorer) untilStable() bool { return s.Intent.UntilStable != nil && s.Stop != nil }

// keepSteady leaves the warm-up, and whatever followed the last whole round, out of the statistics.
func (s *scorer) keepSteady() {
	if s.estimate = steady.Assess(s.Trace); s.estimate != nil {
		s.good = slices.DeleteFunc(slices.Clone(s.good), func(r *result.Record) bool { return r.Index < s.estimate.From || r.Index >= s.estimate.To })
	}
}

// steadyWindow runs from the first measured request's start to the last one's end, all of it under full load.
func (s *scorer) steadyWindow() {
	m, from, to := s.metrics, s.endNs, s.startNs
	for _, r := range s.good {
		from, to = min(from, r.WriteNs), max(to, r.EndNs)
	}
	m["saturated_start_s"], m["saturated_end_s"] = seconds(from-s.startNs), seconds(to-s.startNs)
	m["saturated_output_throughput"] = m["output_throughput"]
}

func (s *scorer) intervals() {
	if s.estimate == nil {
		return
	}
	for name, half := range s.estimate.HalfWidths {
		s.metrics[result.IntervalLow+name], s.metrics[result.IntervalHigh+name] = max(s.metrics[name]*(1-half), 0), s.metrics[name]*(1+half)
	}
}

// Stability tells how a load ended, or is nil if it did not run until stable.
func Stability(trace *result.Trace) *result.Stability { return newScorer(trace).stability() }

func (s *scorer) stability() *result.Stability {
	if !s.untilStable() {
		return nil
	}
	e, ended := s.estimate, s.Stop.Ended
	st := &result.Stability{
		Stable: ended == result.EndedStable && e != nil, Ended: ended, Precision: s.Intent.UntilStable.Precision,
		MeasuredRequests: len(s.good), ElapsedS: s.elapsed(),
	}
	if e != nil {
		st.HalfWidth, st.WarmupRequests = e.Widest(), e.From
	}
	when := fmt.Sprintf("after %.4g s", st.ElapsedS)
	atLimit := "at the time limit " + when
	if ended == result.EndedRequestLimit {
		atLimit = "when the requests ran out " + when
	}
	switch {
	case ended == result.EndedFailure:
		st.Summary = "not stable: the load failed " + when
	case e == nil:
		st.Summary = fmt.Sprintf("not stable %s: too few rounds had ended to tell the warm-up from the rest", atLimit)
	case st.Stable:
		st.Summary = fmt.Sprintf("stable to ±%.2g%% %s, over %d requests that followed %d of warm-up", 100*st.HalfWidth, when, st.MeasuredRequests, e.From)
	case ended == result.EndedDecided:
		st.Summary = fmt.Sprintf("well clear of the limits %s, and known to ±%.2g%% over %d requests", when, 100*st.HalfWidth, st.MeasuredRequests)
	case e.Overloaded:
		st.Summary = fmt.Sprintf("not stable %s: the server answers %.3g requests a second of the %.3g that arrive, so its queue keeps growing",
			when, float64(len(s.good))/e.Seconds, s.Intent.UntilStable.Rate)
	case e.Drift != nil:
		st.Summary = fmt.Sprintf("not stable %s: %s keeps drifting, by %+.2g%% over the measured requests", atLimit, e.Drift.Metric, 100*e.Drift.Change)
	case st.HalfWidth <= st.Precision:
		st.Summary = fmt.Sprintf("not yet stable %s: %d requests agree to ±%.2g%%, but do not rule out a trend", atLimit, st.MeasuredRequests, 100*st.HalfWidth)
	default:
		st.Summary = fmt.Sprintf("not yet stable %s: known to ±%.2g%% over %d requests, where ±%.2g%% was asked for", atLimit, 100*st.HalfWidth, st.MeasuredRequests, 100*st.Precision)
	}
	return st
}

// judgeStability refuses figures that describe no steady state. Those that are only noisy have their interval.
func (s *scorer) judgeStability() {
	switch st, e := s.stability(), s.estimate; {
	case st.Stable, st.Ended == result.EndedDecided && e != nil, st.Ended == result.EndedFailure && len(s.verdict.Reasons) > 0:
	case e != nil && e.FallsBehind() && len(s.Intent.UntilStable.SLO) > 0:
		s.warn(result.EndedOverloaded, "%s", st.Summary)
	case e == nil || e.Overloaded || e.Drift != nil || st.Ended == result.EndedFailure:
		s.refuse(result.NotStable, "%s", st.Summary)
	default:
		s.warn("imprecise", "%s", st.Summary)
	}
}
