package steady

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// clearBy is the factor by which a latency must be off its limit for a load to end before it is precise.
const clearBy = 1.1

// limit is an upper bound on a statistic of a latency.
type limit struct {
	ms float64
	// latency is nil for one that samples do not have, which then settles nothing early.
	latency func(*sample) (ms, weight float64)
	// beyond is the share of requests that may pass a percentile's limit.
	beyond float64
	isMean bool
}

var latencies = map[string]func(*sample) (ms, weight float64){
	"ttft_ms": func(s *sample) (float64, float64) { return float64(s.firstNs-s.fromNs) / 1e6, 1 },
	"e2el_ms": func(s *sample) (float64, float64) { return float64(s.lastNs-s.fromNs) / 1e6, 1 },
	"tpot_ms": func(s *sample) (float64, float64) { return s.tpotMs, s.withTPOT },
}

type limits []limit

// readLimits takes checked names such as p99_ttft_ms. It also gives the fewest requests that let one lie
// beyond every percentile.
func readLimits(slo map[string]float64) (all limits, fewestRequests int) {
	for name, ms := range slo {
		statistic, latency, _ := strings.Cut(name, "_")
		l := limit{ms: ms, latency: latencies[latency], isMean: statistic == "mean"}
		if p, err := strconv.ParseFloat(strings.NewReplacer("median", "50", "p", "").Replace(statistic), 64); err == nil {
			if l.beyond = 1 - p/100; latency != "itl_ms" {
				fewestRequests = max(fewestRequests, int(math.Round(1/l.beyond)))
			}
		}
		all = append(all, l)
	}
	return all, fewestRequests
}

// oneMissed reports whether more rounds could hardly bring every latency within its limit.
func (all limits) oneMissed(s *series, rounds []round) bool {
	return slices.ContainsFunc(all, func(l limit) bool {
		low, _ := l.excess(s, rounds, l.ms*clearBy)
		return low > 0
	})
}

// allMet reports whether more rounds could hardly take any latency past its limit.
func (all limits) allMet(s *series, rounds []round) bool {
	return len(all) > 0 && !slices.ContainsFunc(all, func(l limit) bool {
		_, high := l.excess(s, rounds, l.ms/clearBy)
		return high > 0
	})
}

// excess is an interval that lies above zero if the statistic is past ms. For a percentile it is that
// of the share of requests past ms, since a round may be too small to have the percentile.
func (l limit) excess(s *series, rounds []round, ms float64) (low, high float64) {
	if l.latency == nil {
		return math.Inf(-1), math.Inf(1)
	}
	b, has := batch(rounds, func(r *round) (over, under float64) {
		for i := r.from; i < r.to; i++ {
			value, weight := l.latency(&s.samples[i])
			if under += weight; l.isMean {
				over += weight * value
			} else if value > ms {
				over += weight
			}
		}
		return over, under
	})
	if !has {
		return 0, 0
	}
	allowed := l.beyond
	if l.isMean {
		allowed = ms
	}
	half := b.halfWidth(0)
	return b.mean*(1-half) - allowed, b.mean*(1+half) - allowed
}
