package gate

import (
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"plateau/internal/history"
	"plateau/internal/result"
)

// shape draws noise with a mean of 0 and a deviation of 1. More is worse.
type shape struct {
	name string
	draw func(*rand.Rand) float64
	// memory is the correlation between one run and the next.
	memory float64
}

func student(freedom int) func(*rand.Rand) float64 {
	return func(r *rand.Rand) float64 {
		squares := 0.0
		for range freedom {
			squares += square(r.NormFloat64())
		}
		return r.NormFloat64() * math.Sqrt(float64(freedom-2)/squares)
	}
}

// The rule's constants were chosen on the first three shapes, with seeds below 100.
var (
	normal  = shape{name: "normal", draw: (*rand.Rand).NormFloat64}
	heavy   = shape{name: "Student's t, 3 degrees", draw: student(3)}
	wanders = shape{name: "correlated 0.5 from run to run", draw: (*rand.Rand).NormFloat64, memory: 0.5}
	shapes  = []shape{
		normal, heavy, wanders,
		{name: "Student's t, 5 degrees", draw: student(5)},
		{name: "Laplace", draw: func(r *rand.Rand) float64 { return (r.ExpFloat64() - r.ExpFloat64()) / math.Sqrt2 }},
		{name: "one run in 20 three times as noisy", draw: func(r *rand.Rand) float64 {
			if r.IntN(20) == 0 {
				return 3 * r.NormFloat64() / math.Sqrt(1.4)
			}
			return r.NormFloat64() / math.Sqrt(1.4)
		}},
		{name: "skewed to slow (Gumbel)", draw: func(r *rand.Rand) float64 { return (-math.Log(r.ExpFloat64()) - 0.5772) / 1.2825 }},
		{name: "correlated 0.3, Student's t with 5 degrees", draw: student(5), memory: 0.3},
	}
)

// servingMetrics are those of a benchmark_serving file.
var servingMetrics = usualMetrics[result.KindServing][:15]

// machine makes runs of one case.
type machine struct {
	*rand.Rand
	shape
	noise float64
	// own is the share of each metric's variance that is not common to all.
	own float64
	// family is the number of neighbouring metrics that have that share in common.
	family int
	state  [16]float64
}

// run has each metric's value, where 1 is the usual. A loss lowers throughput and raises latency.
func (m *machine) run(loss float64) []float64 {
	next := func(i int) float64 {
		m.state[i] = m.memory*m.state[i] + math.Sqrt(1-square(m.memory))*m.draw(m.Rand)
		return m.state[i]
	}
	common, own, values := next(len(servingMetrics)), 0.0, make([]float64, len(servingMetrics))
	for i, name := range servingMetrics {
		deviation := math.Sqrt(1-m.own) * common
		if m.own > 0 && i%max(m.family, 1) == 0 {
			own = next(i)
		}
		deviation += math.Sqrt(m.own) * own
		if values[i] = max(1-m.noise*deviation, 0.05) * (1 - loss); strings.HasSuffix(name, "_ms") {
			values[i] = max(1+m.noise*deviation, 0.05) / (1 - loss)
		}
	}
	return values
}

func (m *machine) runs(n int, loss float64) (runs [][]float64) {
	for range n {
		runs = append(runs, m.run(loss))
	}
	return runs
}

func column(runs [][]float64, metric int) []float64 {
	values := make([]float64, len(runs))
	for i := range runs {
		values[i] = runs[i][metric]
	}
	return values
}

// judgeRuns is the gate without the files, which would take most of the time.
func judgeRuns(past, runs [][]float64) Case {
	samples := make([]*sample, len(servingMetrics))
	for i, name := range servingMetrics {
		s := Thresholds{}.newSample("case", name)
		s.fill(column(past, i), 0)
		for _, value := range column(runs, i) {
			s.runs = append(s.runs, costOf(value, s.better))
		}
		samples[i] = s
	}
	metrics := judgeSamples(samples)
	return Case{Verdict: verdictOf(metrics), Metrics: metrics}
}

// repeating judges as suite run does.
func (m *machine) repeating(past [][]float64, loss float64) (verdict Verdict, runs int) {
	for made := m.runs(1, loss); ; made = append(made, m.run(loss)) {
		if c := judgeRuns(past, made); !c.WantsRepeat() || len(made) > 3 {
			return c.Verdict, len(made)
		}
	}
}

// upstreamFlags applies perf-sanity's post-merge rule to a run a day.
func upstreamFlags(past [][]float64, run []float64) bool {
	past = past[max(len(past)-90, 0):]
	entries := make([]history.Entry, len(past))
	for i := range entries {
		entries[i].Time = time.Unix(int64(i)*86400, 0)
	}
	for metric := range 2 {
		if misses(run[metric], upstreamBaseline(entries, column(past, metric), result.HigherIsBetter), DefaultThreshold, result.HigherIsBetter) {
			return true
		}
	}
	return false
}
