package steady

import (
	"math"
	"slices"
	"time"

	"plateau/internal/result"
)

const (
	// An open loop's round has at least openRound requests, and lasts openLifetimes times as long as one does.
	openRound     = 32
	openLifetimes = 2
)

// sample is what the statistics need of one request.
type sample struct {
	answered bool
	// fromNs is where latencies count from: in an open loop the due time, so that no queue in the client hides a wait.
	fromNs                              int64
	dueNs, firstNs, lastNs, endNs       int64
	tokens, tpotMs, withTPOT, lifetimeS float64
}

// round sums consecutive requests.
type round struct {
	from, to                             int
	startNs, endNs                       int64
	tokens, tpotMs, withTPOT, lifetimesS float64
	// seconds is the server's time that the requests took, and behindS the part of it that an open loop had not allowed.
	seconds, behindS float64
}

func (r *round) requests() float64 { return float64(r.to - r.from) }

// series turns a load's records into rounds. The outcome does not depend on the order in which they come.
type series struct {
	concurrency int
	rate        float64
	leastRounds int

	samples []sample
	settled int
	// roundSize is zero until the opening requests have shown what it should be.
	roundSize int
	rounds    []round
}

func newSeries(intent result.Intent) series {
	s := series{concurrency: intent.Concurrency, rate: intent.UntilStable.Rate, leastRounds: minRounds}
	if s.rate > 0 || len(intent.UntilStable.SLO) > 0 {
		s.leastRounds = waryRounds
	}
	return s
}

func (s *series) add(r *result.Record) {
	if missing := r.Index + 1 - len(s.samples); missing > 0 {
		s.samples = append(s.samples, make([]sample, missing)...)
	}
	at := &s.samples[r.Index]
	*at = sample{
		answered: true, dueNs: r.DueNs, firstNs: r.FirstTokenNs, lastNs: r.LastTokenNs, endNs: r.EndNs,
		tokens: float64(r.OutputTokens), lifetimeS: time.Duration(r.EndNs - r.DueNs).Seconds(),
	}
	if at.fromNs = r.SentNs; s.rate > 0 {
		at.fromNs = r.DueNs
	}
	if ms, has := r.TPOTMs(); has {
		at.tpotMs, at.withTPOT = ms, 1
	}
	for s.settled < len(s.samples) && s.samples[s.settled].answered {
		s.settled++
		s.closeRounds()
	}
}

func (s *series) closeRounds() {
	if s.roundSize == 0 {
		s.roundSize = s.chooseRoundSize()
	}
	for s.roundSize > 0 {
		from, size := 0, max(s.roundSize, s.opening())
		if n := len(s.rounds); n > 0 {
			from, size = s.rounds[n-1].to, s.roundSize
		}
		if from+size > s.settled {
			return
		}
		s.rounds = append(s.rounds, s.sum(from, from+size))
	}
}

// opening counts the requests that find the server empty.
func (s *series) opening() int {
	if s.rate > 0 {
		return openRound
	}
	return s.concurrency
}

// chooseRoundSize makes a closed loop's round the whole number of waves that is nearest to its
// concurrency. A wave is less than that where the server holds only some of the requests at a time.
func (s *series) chooseRoundSize() int {
	if s.rate > 0 && s.settled == openRound {
		inFlight := s.rate * s.sum(0, openRound).lifetimesS / openRound
		return max(openRound, int(openLifetimes*inFlight))
	}
	if s.rate > 0 || s.settled < 2*s.concurrency {
		return 0
	}
	wave := mostDecoding(s.samples[:s.settled])
	if wave == 0 {
		return s.concurrency
	}
	return wave * int(math.Round(float64(s.concurrency)/float64(wave)))
}

// mostDecoding is the most requests that were between their first and last token at once.
func mostDecoding(samples []sample) (most int) {
	var firsts, lasts []int64
	for _, s := range samples {
		if s.withTPOT > 0 {
			firsts, lasts = append(firsts, s.firstNs), append(lasts, s.lastNs)
		}
	}
	slices.Sort(firsts)
	slices.Sort(lasts)
	done := 0
	for begun, at := range firsts {
		for done < begun && lasts[done] <= at {
			done++
		}
		most = max(most, begun+1-done)
	}
	return most
}

// sum finds a round's time from its requests' lifetimes, not from two moments, which would cut through waves.
func (s *series) sum(from, to int) round {
	r := round{from: from, to: to, startNs: s.samples[from].dueNs}
	for _, q := range s.samples[from:to] {
		r.tokens, r.tpotMs, r.withTPOT, r.lifetimesS = r.tokens+q.tokens, r.tpotMs+q.tpotMs, r.withTPOT+q.withTPOT, r.lifetimesS+q.lifetimeS
		r.endNs = max(r.endNs, q.endNs)
	}
	if s.rate == 0 {
		r.seconds = r.lifetimesS / float64(s.concurrency) // Little's law: every slot is always in use
		return r
	}
	// Answers come at the rate of arrivals, less what they fall behind. The luck of the arrivals is left out.
	if n := len(s.rounds); n > 0 {
		r.behindS = r.lifetimesS/r.requests() - s.rounds[n-1].lifetimesS/s.rounds[n-1].requests()
	}
	r.seconds = r.requests()/s.rate + r.behindS
	return r
}
