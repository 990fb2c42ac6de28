package gate

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

var trials = flag.Int("rates", 0, "print the tables of docs/ci.md, from this many trials a cell")

// tally is in percent.
type tally struct{ regression, notPass, upstream float64 }

func (t tally) worst(other tally) tally {
	return tally{max(t.regression, other.regression), max(t.notPass, other.notPass), max(t.upstream, other.upstream)}
}

// measure judges one run after each of many pasts.
func (m machine) measure(seed uint64, trials int, loss float64, pastOf func(*machine) [][]float64) (t tally) {
	m.Rand = rand.New(rand.NewPCG(seed, uint64(1000*m.noise)))
	for range trials {
		past, run, share := pastOf(&m), m.run(loss), 100/float64(trials)
		verdict := judgeRuns(past, [][]float64{run}).Verdict
		if verdict == Regression {
			t.regression += share
		}
		if verdict != Pass {
			t.notPass += share
		}
		if upstreamFlags(past, run) {
			t.upstream += share
		}
	}
	return t
}

// measureRepeating gives the regressions in percent, and the mean number of runs.
func (m machine) measureRepeating(seed uint64, trials, length int, loss float64) (regression, runs float64) {
	m.Rand = rand.New(rand.NewPCG(seed, uint64(1000*m.noise)))
	for range trials {
		verdict, made := m.repeating(m.runs(length, 0), loss)
		if runs += float64(made) / float64(trials); verdict == Regression {
			regression += 100 / float64(trials)
		}
	}
	return regression, runs
}

func steadyFor(length int) func(*machine) [][]float64 {
	return func(m *machine) [][]float64 { return m.runs(length, 0) }
}

func sunkFor(length int) func(*machine) [][]float64 {
	return func(m *machine) [][]float64 { return slices.Concat(m.runs(30, 0), m.runs(length, 0.1)) }
}

func driftingFor(length int) func(*machine) [][]float64 {
	return func(m *machine) (past [][]float64) {
		for i := range length {
			past = append(past, m.run(0.1*float64(i)/float64(length)))
		}
		return past
	}
}

// The limits here allow for the error of so few trials.
func TestNoiseSeldomFails(t *testing.T) {
	for _, m := range []machine{{shape: normal}, {shape: heavy}, {shape: heavy, own: 1}} {
		var all tally
		for _, m.noise = range []float64{0.005, 0.02, 0.04, 0.08} {
			got := m.measure(101, 400, 0, steadyFor(30))
			all.regression, all.notPass = all.regression+got.regression/4, all.notPass+got.notPass/4
		}
		if all.regression > 1 || all.notPass > 5 {
			t.Errorf("%s, own share %v: %+v", m.name, m.own, all)
		}
	}
}

func TestWanderingMakesFewLevels(t *testing.T) {
	if got := (machine{shape: wanders, noise: 0.04}).measure(107, 200, 0, steadyFor(100)); got.regression > 2 || got.notPass > 8 {
		t.Errorf("%+v", got)
	}
}

func TestOneBrokenRunNeitherBlindsNorAlarms(t *testing.T) {
	broken := func(m *machine) [][]float64 { return slices.Concat(m.runs(20, 0), m.runs(1, 0.6), m.runs(9, 0)) }
	if got := (machine{shape: normal, noise: 0.04, own: 1}).measure(105, 300, 0, broken); got.notPass > 5 {
		t.Errorf("on noise: %+v", got)
	}
	if got := (machine{shape: normal, noise: 0.01}).measure(106, 100, 0.1, broken); got.regression < 99 {
		t.Errorf("on a drop: %+v", got)
	}
}

func TestATenthIsCaught(t *testing.T) {
	m := machine{shape: normal, noise: 0.02}
	for name, past := range map[string]func(*machine) [][]float64{"fresh": steadyFor(30), "lasting": sunkFor(100), "drift": driftingFor(100)} {
		if got := m.measure(102, 300, 0.1, past); got.regression < 93 {
			t.Errorf("%s: %+v", name, got)
		}
	}
	if got := m.measure(103, 100, 0, sunkFor(10)); got.notPass > 5 {
		t.Errorf("after a repair: %+v", got)
	}
	m.noise = 0.04
	if caught, _ := m.measureRepeating(104, 300, 30, 0.1); caught < 93 {
		t.Errorf("with repeats, %.1f%% are caught", caught)
	}
}

func TestPrintRates(t *testing.T) {
	if *trials == 0 {
		t.Skip("give -rates")
	}
	const seed = 7041
	noises := []float64{0.005, 0.01, 0.02, 0.03, 0.04, 0.08}
	row := func(name any, m machine, length int, noises []float64) {
		var together, apart tally
		for _, m.noise = range noises {
			together = together.worst(m.measure(seed, *trials, 0, steadyFor(length)))
			for _, other := range []machine{{own: 0.5, family: 3}, {own: 1}} {
				other.shape, other.noise = m.shape, m.noise
				apart = apart.worst(other.measure(seed, *trials, 0, steadyFor(length)))
			}
		}
		m.noise = 0.02
		single := m.measure(seed, *trials, 0.1, steadyFor(length))
		m.noise = 0.04
		caught, _ := m.measureRepeating(seed, *trials, length, 0.1)
		wrong, runs := m.measureRepeating(seed, *trials, length, 0)
		t.Logf("| %v | %.1f | %.1f | %.1f | %.1f | %.1f (%.1f) | %.1f | upstream at 2%%: %.1f; repeating on noise: %.1f in %.2f runs",
			name, together.regression, together.notPass, apart.regression, apart.notPass, single.regression, single.notPass, caught, single.upstream, wrong, runs)
	}
	for _, noise := range noises {
		a, b := machine{shape: normal, noise: noise}.measure(seed, *trials, 0, steadyFor(30)), machine{shape: heavy, noise: noise}.measure(seed, *trials, 0, steadyFor(30))
		t.Logf("| %g%% | %.1f | %.1f | %.1f | %.1f | %.1f | %.1f |", 100*noise, a.regression, a.notPass, a.upstream, b.regression, b.notPass, b.upstream)
	}
	for _, s := range shapes {
		row(s.name, machine{shape: s}, 30, noises[2:])
	}
	for _, length := range []int{1, 3, 5, 10, 20, 100} {
		row(length, machine{shape: normal}, length, noises[2:])
	}
	for _, length := range []int{30, 120} {
		m := machine{shape: normal, noise: 0.02}
		t.Log(length, fmt.Sprintf("sunk: %.1f, drifting: %.1f", m.measure(seed, *trials, 0.1, sunkFor(length)), m.measure(seed, *trials, 0.1, driftingFor(length))))
	}
}
