package steps

import (
	"iter"
	"math"
	"slices"
)

// Values from 2^-16 to 2^16 fall into 2^11 bins for each doubling, and all others into the bins at the ends.
const (
	binShift = 52 - 11
	firstBin = (1023 - 16) << 11
	bins     = 32 << 11
)

// binOf takes a value that is not negative, whose bits then rise with it.
func binOf(value float64) int {
	return min(max(int(math.Float64bits(value)>>binShift)-firstBin, 0), bins-1)
}

// ranked finds values by their place in sorted order. It copies and sorts only the bins that are asked for.
type ranked struct {
	values iter.Seq[float64]
	// before counts the values in all earlier bins.
	before []int
	sorted map[int][]float64
}

func rank(values iter.Seq[float64]) span {
	before := make([]int, bins+1)
	for value := range values {
		before[binOf(value)+1]++
	}
	for bin := range bins {
		before[bin+1] += before[bin]
	}
	return span{&ranked{values, before, map[int][]float64{}}, 0, before[bins]}
}

func (r *ranked) binAt(place int) int {
	next, _ := slices.BinarySearch(r.before, place+1)
	return next - 1
}

// gather sorts the bins of some places, in one pass over the values.
func (r *ranked) gather(places ...int) {
	var wanted [bins]bool
	for _, place := range places {
		if bin := r.binAt(place); r.sorted[bin] == nil {
			wanted[bin], r.sorted[bin] = true, make([]float64, 0, r.before[bin+1]-r.before[bin])
		}
	}
	if !slices.Contains(wanted[:], true) {
		return
	}
	for value := range r.values {
		if bin := binOf(value); wanted[bin] {
			r.sorted[bin] = append(r.sorted[bin], value)
		}
	}
	for _, inBin := range r.sorted {
		slices.Sort(inBin)
	}
}

func (r *ranked) at(place int) float64 {
	r.gather(place)
	bin := r.binAt(place)
	return r.sorted[bin][place-r.before[bin]]
}

// span is a stretch of a ranking.
type span struct {
	*ranked
	first, size int
}

// around lists the two places between which each percentile lies.
func (s span) around(percentiles ...float64) (places []int) {
	for _, p := range percentiles {
		low := int(p / 100 * float64(s.size-1))
		places = append(places, s.first+low, s.first+min(low+1, s.size-1))
	}
	return places
}

func (s span) median() float64 { return (s.at(s.first+(s.size-1)/2) + s.at(s.first+s.size/2)) / 2 }

func (s span) percentile(p float64, interpolate bool) float64 {
	place := p / 100 * float64(s.size-1)
	if !interpolate {
		return s.at(s.first + int(math.RoundToEven(place)))
	}
	around := s.around(p)
	low, high := s.at(around[0]), s.at(around[1])
	return low + (high-low)*(place-math.Floor(place))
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
