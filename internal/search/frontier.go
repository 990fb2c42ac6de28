package search

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"plateau/internal/result"
)

const (
	// flatGain is the gain in throughput, for twice the concurrency, below which the climb ends.
	flatGain = 0.02
	// While a step gains nearlyLinear of what it could, the frontier is straight and the next step is longer.
	nearlyLinear = 0.8
	// straightEnough is how far a segment may be thought to lie from the true frontier.
	straightEnough = 0.01
	// closeEnough is the ratio of concurrencies that no step is put between.
	closeEnough = 1.15
	maxSteps    = 24
)

// place is a point on the plane of throughput and speed for each user.
type place struct {
	concurrency         int
	throughput, perUser float64
}

// frontier climbs until throughput flattens, and then fills in where the curve bends.
type frontier struct {
	most, next int
	places     []place // by concurrency
	tried      []int
	// top says why the climb ended, and is empty until it has.
	top       string
	flattened bool
}

func (f *frontier) Next() Step { return Step{Concurrency: f.next} }

func (f *frontier) Tell(m result.Metrics, verdict result.Verdict) (p Progress) {
	if f.tried = append(f.tried, f.next); verdict.Valid {
		f.places = append(f.places, place{f.next, m["output_throughput"], cmp.Or(m["output_throughput_per_user"], m["user_throughput"])})
		slices.SortFunc(f.places, func(a, b place) int { return a.concurrency - b.concurrency })
	}
	if f.top == "" {
		f.climb(verdict)
	}
	if f.top == "" {
		return p
	}
	if f.next = cmp.Or(f.knee(f.plateau()), f.sharpestBend()); f.next > 0 && len(f.tried) < maxSteps {
		return p
	}
	if p.conclude(f.top); len(f.places) > 0 {
		best := f.places[f.plateau()]
		p.Summary = fmt.Sprintf("%s; %d points reach %.0f output tok/s at concurrency %d", f.top, len(f.places), best.throughput, best.concurrency)
	}
	if !f.flattened {
		p.Doubt = p.finding("not_flattened")
	}
	return p
}

func (f *frontier) climb(verdict result.Verdict) {
	factor, n, highest := 2, len(f.places), slices.Max(f.tried)
	switch {
	case !verdict.Valid && !onlyUnstable(verdict):
		f.top = fmt.Sprintf("the search could not go on from concurrency %d, whose point is invalid", f.next)
		return
	case !verdict.Valid && len(f.tried)-n > 1:
		f.top = fmt.Sprintf("the search gave up at concurrency %d, the second that was not stable", f.next)
		return
	case verdict.Valid && n > 1:
		last, before := f.places[n-1], f.places[n-2]
		gain, step := last.throughput/before.throughput, float64(last.concurrency)/float64(before.concurrency)
		if f.flattened = gain < math.Pow(1+flatGain, math.Log2(step)) && step >= closeEnough; f.flattened {
			f.top = "throughput has flattened"
			return
		}
		// Where a queue has formed, the knee can show that throughput is flat, and costs less than a higher step.
		if knee := f.knee(n - 1); knee > 0 && f.next == highest {
			f.next = knee
			return
		}
		if gain >= nearlyLinear*step && f.next == highest {
			factor = 4
		}
	}
	if highest == f.most {
		f.top = fmt.Sprintf("throughput had not flattened by concurrency %d, the most that the search could try", f.most)
	}
	f.next = min(factor*highest, f.most)
}

func onlyUnstable(verdict result.Verdict) bool {
	return !slices.ContainsFunc(verdict.Reasons, func(f result.Finding) bool { return f.Code != result.NotStable })
}

// plateau finds the first place whose throughput is as good as any.
func (f *frontier) plateau() int {
	if len(f.places) == 0 {
		return -1
	}
	best := slices.MaxFunc(f.places, func(a, b place) int { return cmp.Compare(a.throughput, b.throughput) })
	return slices.IndexFunc(f.places, func(p place) bool { return p.throughput*(1+flatGain) >= best.throughput })
}

// knee is the concurrency below place i beyond which requests only queue, or zero if there is none
// or a step lies near it.
func (f *frontier) knee(i int) int {
	if i < 1 {
		return 0
	}
	at, before := f.places[i], f.places[i-1]
	knee := math.Round(float64(before.concurrency) * at.decoding() / before.decoding())
	if knee < closeEnough*float64(before.concurrency) || knee*closeEnough > float64(at.concurrency) || slices.Contains(f.tried, int(knee)) {
		return 0
	}
	return int(knee)
}

// decoding is how many requests are getting tokens at a time, by Little's law.
func (p place) decoding() float64 { return p.throughput / p.perUser }

// sharpestBend is the middle of the segment that is likely to be furthest from the true curve, or zero
// if all are near enough. A place that lies off the line between its neighbours shows a bend, and the
// longer of its two segments hides more of it.
func (f *frontier) sharpestBend() (concurrency int) {
	worst := straightEnough
	for i := 1; i+1 < len(f.places); i++ {
		before, at, after := f.places[i-1], f.places[i], f.places[i+1]
		off := at.distanceFrom(before, after)
		for _, other := range []place{before, after} {
			low, high := float64(min(at.concurrency, other.concurrency)), float64(max(at.concurrency, other.concurrency))
			middle := int(math.Round(math.Sqrt(low * high)))
			hidden := off * at.apart(other) / (at.apart(before) + at.apart(after))
			if hidden > worst && high >= closeEnough*low && !slices.Contains(f.tried, middle) {
				worst, concurrency = hidden, middle
			}
		}
	}
	return concurrency
}

// offset is where another place lies, in shares of this one's figures.
func (p place) offset(other place) (x, y float64) {
	return other.throughput/p.throughput - 1, other.perUser/p.perUser - 1
}

func (p place) apart(other place) float64 {
	return math.Hypot(math.Log(other.throughput/p.throughput), math.Log(other.perUser/p.perUser))
}

// distanceFrom is that to the nearest point of a segment.
func (p place) distanceFrom(a, b place) float64 {
	ax, ay := p.offset(a)
	bx, by := p.offset(b)
	dx, dy := bx-ax, by-ay
	along := min(max(-(ax*dx+ay*dy)/max(dx*dx+dy*dy, math.SmallestNonzeroFloat64), 0), 1)
	return math.Hypot(ax+along*dx, ay+along*dy)
}
