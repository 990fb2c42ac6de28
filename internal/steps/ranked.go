package steps

import (
	"math"
	"math/rand/v2"
	"slices"
)

// ranked finds values by their place in sorted order, and sorts no more than it must.
type ranked struct {
	values []float64
	// cuts are places, in order, before which no value is larger than any from there on.
	cuts []int
}

// sortedBelow is the size of a part that is quicker to sort than to split.
const sortedBelow = 32

func (r *ranked) at(place int) float64 {
	for {
		next, _ := slices.BinarySearch(r.cuts, place+1)
		low, high := 0, len(r.values)
		if next > 0 {
			low = r.cuts[next-1]
		}
		if next < len(r.cuts) {
			high = r.cuts[next]
		}
		part := r.values[low:high]
		if len(part) < sortedBelow {
			slices.Sort(part)
			return r.values[place]
		}
		pivot := part[rand.N(len(part))] // any pivot gives the same answer, and no input can make a random one slow
		split := moveBelow(part, pivot)
		if split == 0 { // the pivot is the least, and may be all that there is
			if split = moveBelow(part, math.Nextafter(pivot, math.Inf(1))); place < low+split {
				return pivot
			}
		}
		r.cuts = slices.Insert(r.cuts, next, low+split)
	}
}

// moveBelow moves the values under a limit to the front, with no branch to mispredict, and counts them.
func moveBelow(values []float64, limit float64) (n int) {
	for i, v := range values {
		values[i], values[n] = values[n], v
		below := 0
		if v < limit {
			below = 1
		}
		n += below
	}
	return n
}

// span is a stretch of a ranking.
type span struct {
	*ranked
	first, size int
}

func (s span) median() float64 { return (s.at(s.first+(s.size-1)/2) + s.at(s.first+s.size/2)) / 2 }

func (s span) percentile(p float64, interpolate bool) float64 {
	place := p / 100 * float64(s.size-1)
	if !interpolate {
		return s.at(s.first + int(math.RoundToEven(place)))
	}
	whole, fraction := math.Modf(place)
	low := s.at(s.first + int(whole))
	return low + (s.at(s.first+min(int(whole)+1, s.size-1))-low)*fraction
}

// sum adds with twice a float's precision, so that its total is the rounded exact one in any order.
type sum struct{ high, low float64 }

func (s *sum) add(v float64) {
	high := s.high + v
	taken := high - s.high
	s.low += (s.high - (high - taken)) + (v - taken)
	s.high = high
}

func (s *sum) total() float64 { return s.high + s.low }
