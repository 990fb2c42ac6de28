// Package steady decides when a load has run long enough, and what it then knows. It is pure: the same
// code follows a load as it runs and scores its records afterwards.
//
// Requests are taken in the order in which they were sent, and only up to the first that is still
// unanswered, so a long request is never left out in favour of a short one. They are summed in rounds,
// each a whole number of the waves in which equal requests move through a server. The statistics see
// only those sums.
package steady

import (
	"time"

	"plateau/internal/result"
)

const (
	// DefaultPrecision is the half-width of an interval, as a share of its figure.
	DefaultPrecision = 0.01
	// By default a load ends once it has had manyRounds and shortTime, or fewRounds and longTime.
	manyRounds, shortTime = 100, 30 * time.Second
	fewRounds, longTime   = 12, 10 * time.Minute
	// LeastRounds of requests let a closed loop become stable.
	LeastRounds = 7
	// LeastArrivals do so for an open loop at a low rate.
	LeastArrivals = LeastRounds * openRound
	// minTime is the least that is measured, however short the rounds.
	minTime = 2 * time.Second
	// checksPerDoubling thins out the checks of a long load.
	checksPerDoubling = 32
)

// Rule follows one load.
type Rule struct {
	intent result.Intent
	terms  result.StopTerms
	series
	limits           limits
	fewestRequests   int
	ended, nextCheck int
	stop             string
}

// NewRule takes an intent that has UntilStable.
func NewRule(intent result.Intent) *Rule {
	r := &Rule{intent: intent, terms: *intent.UntilStable, series: newSeries(intent)}
	r.limits, r.fewestRequests = readLimits(r.terms.SLO)
	return r
}

// Enough takes each record as its request ends, and reports whether the load should stop.
func (r *Rule) Enough(record *result.Record) bool {
	if r.stop == "" {
		r.ended++
		r.stop = r.judge(record)
	}
	return r.stop != ""
}

// Stop tells where the load ended. One that the rule did not end has failed.
func (r *Rule) Stop() *result.Stop {
	if r.stop == "" {
		r.stop = result.EndedFailure
	}
	return &result.Stop{Ended: r.stop, Settled: r.settled}
}

func (r *Rule) judge(record *result.Record) (ended string) {
	if !record.Succeeded() {
		return result.EndedFailure
	}
	r.add(record)
	bound := r.bound(time.Duration(record.EndNs))
	if len(r.rounds) < r.nextCheck && bound == "" {
		return ""
	}
	r.nextCheck = len(r.rounds) + 1 + len(r.rounds)/checksPerDoubling
	e := r.estimate(r.terms.Precision)
	if e == nil {
		return bound
	}
	precise, long, ample := e.Widest() <= r.terms.Precision, e.span() >= minTime, e.To-e.From >= r.fewestRequests
	switch {
	case e.Overloaded:
		return result.EndedOverloaded
	case !e.level:
	case precise && (long && ample || bound != ""):
		return result.EndedStable
	case long && (r.limits.oneMissed(&r.series, e.rounds) || ample && r.limits.allMet(&r.series, e.rounds)):
		return result.EndedDecided
	}
	return bound
}

// bound names the limit of time or requests that the load has reached, if any.
func (r *Rule) bound(now time.Duration) string {
	past := func(seconds float64) bool { return seconds > 0 && now.Seconds() >= seconds }
	byDefault := r.terms.TimeLimitS == 0
	spent := len(r.rounds) >= manyRounds && now >= shortTime || len(r.rounds) >= fewRounds && now >= longTime
	// What ends after the last request has left was not served under full load.
	lastLeft := r.ended > r.intent.Requests-r.intent.Concurrency
	if r.intent.OpenLoop {
		hadSlot := lastLeft || r.intent.Concurrency == 0
		lastLeft = r.ended == r.intent.Requests || hadSlot && past(float64(r.intent.Requests)/r.terms.Rate)
	}
	switch {
	case past(r.terms.TimeLimitS), past(r.terms.DeadlineS), byDefault && spent:
		return result.EndedTimeLimit
	case lastLeft:
		return result.EndedRequestLimit
	}
	return ""
}

// Assess gives what the rule knew when it stopped a load, or nil if too few rounds had ended for an interval.
func Assess(trace *result.Trace) *Estimate {
	s := newSeries(trace.Intent)
	for i := range trace.Records {
		if r := &trace.Records[i]; r.Index >= 0 && r.Index < min(trace.Stop.Settled, len(trace.Records)) && r.Succeeded() {
			s.add(r)
		}
	}
	return s.estimate(trace.Intent.UntilStable.Precision)
}
