package score

import (
	"math"
	"slices"
	"sort"
	"strconv"

	"plateau/internal/result"
)

// distribution is a sample as its distinct values in order, with running counts. Gaps between
// chunks number hundreds of millions but have few distinct values.
type distribution struct {
	values []float64
	upTo   []int // how many samples are at most values[i]
}

// distributionOf takes over its argument.
func distributionOf(samples []float64) (d distribution) {
	slices.Sort(samples)
	d.values, d.upTo = samples[:0], make([]int, 0, len(samples))
	for _, v := range samples {
		d.add(v, 1)
	}
	return d
}

// add takes values in rising order.
func (d *distribution) add(value float64, count int) {
	total := d.size() + count
	if last := len(d.values) - 1; last >= 0 && d.values[last] == value {
		d.upTo[last] = total
		return
	}
	d.values, d.upTo = append(d.values, value), append(d.upTo, total)
}

func (d *distribution) size() int {
	if len(d.upTo) == 0 {
		return 0
	}
	return d.upTo[len(d.upTo)-1]
}

// percentile interpolates between ranks, as NumPy does by default.
func (d *distribution) percentile(p float64) float64 {
	ranked := func(rank int) float64 { return d.values[sort.SearchInts(d.upTo, min(rank+1, d.size()))] }
	rank, fraction := math.Modf(p / 100 * float64(d.size()-1))
	low := ranked(int(rank))
	return low + (ranked(int(rank)+1)-low)*fraction
}

// average is the mean of f over the sample.
func (d *distribution) average(f func(float64) float64) float64 {
	sum, before := 0.0, 0
	for i, v := range d.values {
		sum += f(v) * float64(d.upTo[i]-before)
		before = d.upTo[i]
	}
	return sum / float64(before)
}

// describe stores the sample's statistics as mean_NAME, p99_NAME and so on, or nothing if it is empty.
func (d distribution) describe(m result.Metrics, name string, percentiles []float64) {
	if d.size() == 0 {
		return
	}
	mean := d.average(func(v float64) float64 { return v })
	m["mean_"+name] = mean
	m["std_"+name] = math.Sqrt(d.average(func(v float64) float64 { return (v - mean) * (v - mean) }))
	m["median_"+name] = d.percentile(50)
	m["min_"+name], m["max_"+name] = d.values[0], d.values[len(d.values)-1]
	for _, p := range percentiles {
		m[PercentileName(p)+"_"+name] = d.percentile(p)
	}
}

// PercentileName is the start of a percentile's metric name, such as p99.9.
func PercentileName(p float64) string { return "p" + strconv.FormatFloat(p, 'f', -1, 64) }

// gapDistribution pools the gaps of all successful requests, in milliseconds, by counting.
func gapDistribution(records []*result.Record) (d distribution) {
	const countedUs = 1 << 20
	var counts []int
	var longer []uint32
	for _, r := range records {
		for _, gap := range r.GapsUs {
			if gap >= countedUs {
				longer = append(longer, gap)
				continue
			}
			if int(gap) >= len(counts) {
				counts = append(counts, make([]int, int(gap)+1-len(counts))...)
			}
			counts[gap]++
		}
	}
	for gap, count := range counts {
		if count > 0 {
			d.add(float64(gap)/1000, count)
		}
	}
	slices.Sort(longer)
	for _, gap := range longer {
		d.add(float64(gap)/1000, 1)
	}
	return d
}
