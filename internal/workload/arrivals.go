package workload

import (
	"iter"
	"math"
	"math/rand/v2"
	"time"

	"gonum.org/v1/gonum/stat/distuv"
)

// Arrivals is the schedule of a load. The zero value has everything due at once: a closed loop.
type Arrivals struct {
	// Rate is in requests a second.
	Rate float64
	// Burstiness is the shape of the gamma distribution of gaps: 1 is Poisson, less is burstier,
	// and infinity is evenly spaced.
	Burstiness float64
	// FinalRate, when set, is the rate at the last request. It is reached by equal steps or, with
	// Exponential, by equal factors.
	FinalRate   float64
	Exponential bool
	// Exact stretches the drawn gaps so that their mean is exactly 1/Rate.
	Exact bool
	// Recorded keeps a trace's own times.
	Recorded bool
}

// OpenLoop reports whether there is a schedule at all.
func (a Arrivals) OpenLoop() bool { return a.Rate > 0 || a.Recorded }

// times yields absolute due times, so that one late request does not delay the rest.
func (a Arrivals) times(n int, seed int64) iter.Seq2[int, time.Duration] {
	return func(yield func(int, time.Duration) bool) {
		stretch := 1.0
		if a.Exact && a.Rate > 0 && a.FinalRate == 0 {
			for i, seconds := range a.drawn(n, seed) {
				if i == n-1 && seconds > 0 {
					stretch = float64(i) / a.Rate / seconds
				}
			}
		}
		for i, seconds := range a.drawn(n, seed) {
			if !yield(i, duration(seconds*stretch)) {
				return
			}
		}
	}
}

func (a Arrivals) drawn(n int, seed int64) iter.Seq2[int, float64] {
	return func(yield func(int, float64) bool) {
		gaps := distuv.Gamma{Alpha: a.Burstiness, Beta: a.Burstiness, Src: rand.NewPCG(uint64(newStream(seed, "arrivals")), 0)}
		for i, seconds := 0, 0.0; i < n && yield(i, seconds); i++ {
			switch {
			case a.Rate == 0:
			case math.IsInf(a.Burstiness, 1):
				seconds += 1 / a.rateAt(i+1, n)
			default:
				seconds += gaps.Rand() / a.rateAt(i+1, n)
			}
		}
	}
}

func (a Arrivals) rateAt(i, n int) float64 {
	progress := min(float64(i)/float64(max(n-1, 1)), 1)
	switch {
	case a.FinalRate == 0:
		return a.Rate
	case a.Exponential:
		return a.Rate * math.Pow(a.FinalRate/a.Rate, progress)
	}
	return a.Rate + (a.FinalRate-a.Rate)*progress
}

// duration converts seconds, and keeps a time of centuries from overflowing.
func duration(seconds float64) time.Duration { return time.Duration(min(seconds*1e9, math.MaxInt64/2)) }
