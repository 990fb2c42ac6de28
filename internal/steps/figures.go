package steps

import (
	"math"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"plateau/internal/result"
	"plateau/internal/score"
)

const (
	bandLow, bandHigh = 0.8, 1.2
	// stallFactor times the median is a stall.
	stallFactor = 2
	// stretches of consecutive steps give the interval, since neighbouring steps are not independent.
	stretches = 10
)

// Names of a gen-only point's metrics.
const (
	stepTime     = "_step_time_ms"
	MeanStepTime = "mean" + stepTime
	interval     = "ci95" + stepTime
)

// figures are one worker's.
type figures struct {
	times     result.Metrics
	stalls    int
	stalledMs float64
}

// fullTimes yields the times of the rows that the sieve left, outliers included.
func (s *sample) fullTimes(yield func(float64) bool) {
	for _, chunk := range s.rows.chunks {
		for i := range chunk {
			if r := &chunk[i]; (r.dropped == kept || r.dropped == outlier) && !yield(r.time) {
				return
			}
		}
	}
}

// measure drops the outliers of a sieved sample and describes its times. They are empty if no row is left.
func (s *sample) measure() figures {
	f := figures{times: result.Metrics{}}
	all := rank(s.fullTimes)
	if all.size == 0 {
		return f
	}
	median, inBand, longest := all.median(), all, 0.0
	var total sum
	for _, r := range s.rows.kept {
		if total.add(r.time); r.time > longest {
			longest = r.time
		}
		if r.time > stallFactor*median {
			f.stalls++
			f.stalledMs += s.milliseconds(r.time - median)
		}
		if below := r.time < median*bandLow; s.banded && (below || r.time > median*bandHigh) {
			r.dropped = outlier
			if inBand.size--; below {
				inBand.first++
			}
		}
	}
	if inBand.size == 0 {
		return f
	}
	all.gather(append(inBand.around(50, 75, 90, 99), all.around(90, 99)...)...)
	set := func(name string, time float64) { f.times[name+stepTime] = s.milliseconds(time) }
	set("untrimmed_mean", total.total()/float64(all.size))
	set("untrimmed_median", median)
	set("untrimmed_max", longest)
	set("median", inBand.median())
	set("p75", inBand.percentile(75, s.interpolates))
	for _, p := range []float64{90, 99} {
		set(score.PercentileName(p), inBand.percentile(p, s.interpolates))
		set("untrimmed_"+score.PercentileName(p), all.percentile(p, s.interpolates))
	}
	s.describeMean(inBand.size, set)
	return f
}

// describeMean gives the mean of the n kept rows, their deviation, and half the width of the mean's 95% interval.
func (s *sample) describeMean(n int, set func(name string, time float64)) {
	var total sum
	for _, r := range s.rows.kept {
		total.add(r.time)
	}
	mean, squares, seen := total.total()/float64(n), 0.0, 0
	var means, sizes [stretches]float64
	stretch := 0
	for _, r := range s.rows.kept {
		squares += (r.time - mean) * (r.time - mean)
		means[stretch] += r.time
		sizes[stretch]++
		if seen++; seen*stretches >= (stretch+1)*n {
			stretch++
		}
	}
	set("mean", mean)
	set("std", math.Sqrt(squares/float64(max(n-1, 1))))
	if n >= MinRows {
		for i := range means {
			means[i] /= sizes[i]
		}
		t := distuv.StudentsT{Sigma: 1, Nu: stretches - 1}.Quantile(0.975)
		set("ci95", t*stat.StdDev(means[:], nil)/math.Sqrt(stretches))
	}
}

// average combines the workers' times as perf-sanity does, each with one vote. The longest step is the
// longest of all, and independent errors add as squares.
func average(workers []figures) result.Metrics {
	m, n := result.Metrics{}, float64(len(workers))
	for name := range workers[0].times {
		total, squares, most, have := 0.0, 0.0, 0.0, 0
		for _, w := range workers {
			if v, ok := w.times[name]; ok {
				total, squares, most, have = total+v, squares+v*v, max(most, v), have+1
			}
		}
		switch {
		case have < len(workers):
		case name == interval:
			m[name] = math.Sqrt(squares) / n
		case name == "untrimmed_max"+stepTime:
			m[name] = most
		default:
			m[name] = total / n
		}
	}
	return m
}
