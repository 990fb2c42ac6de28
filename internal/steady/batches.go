package steady

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// maxBatches keeps batches long in a long load, so that they outgrow slow correlations.
	maxBatches = 16
	// overlap is the correlation that neighbouring rounds are taken to have at least, since their requests share steps.
	overlap = 0.1
	// floorShare of the precision is the least half-width. Even a server without noise is still settling by about that much.
	floorShare = 0.3
)

// batches are a figure's deviations from its mean, as shares of it, in consecutive runs of rounds.
type batches struct {
	mean       float64
	deviations []float64
	roundsEach float64
}

// batch reports false for a figure that the requests do not have.
func batch(rounds []round, parts func(*round) (over, under float64)) (b batches, has bool) {
	k := min(len(rounds), maxBatches)
	overs, unders := make([]float64, k), make([]float64, k)
	for i := range rounds {
		over, under := parts(&rounds[i])
		overs[i*k/len(rounds)] += over
		unders[i*k/len(rounds)] += under
	}
	over, under := floats.Sum(overs), floats.Sum(unders)
	if over <= 0 || under <= 0 {
		return b, false
	}
	for i := range overs {
		overs[i] = (overs[i]/over - unders[i]/under) * float64(k)
	}
	return batches{over / under, overs, float64(len(rounds)) / float64(k)}, true
}

// halfWidth is that of the 95% interval by batch means, widened for the correlation of neighbours.
func (b batches) halfWidth(precision float64) float64 {
	d, k := b.deviations, float64(len(b.deviations))
	squares, correlation := floats.Dot(d, d), overlap/b.roundsEach
	if squares > 0 {
		correlation = max(correlation, floats.Dot(d[1:], d[:len(d)-1])/squares)
	}
	t := distuv.StudentsT{Sigma: 1, Nu: k - 1}.Quantile(0.975)
	return math.Hypot(t*math.Sqrt(squares/(k-1)/k*(1+2*correlation)), floorShare*min(precision, DefaultPrecision))
}

// trend fits a line, and gives its change over all batches and how many standard errors that is.
func (b batches) trend() (change, t float64) {
	k := float64(len(b.deviations))
	if k < 3 {
		return 0, 0
	}
	places := floats.Span(make([]float64, len(b.deviations)), 0, 1)
	_, change = stat.LinearRegression(places, b.deviations, nil, false)
	r := stat.Correlation(places, b.deviations, nil)
	if math.IsNaN(r) {
		return 0, 0
	}
	return change, math.Abs(r) * math.Sqrt((k-2)/max(1-r*r, 1e-12))
}
