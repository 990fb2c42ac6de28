package search

import (
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"plateau/internal/result"
	"plateau/internal/testenv"
)

// model is a server whose steps take 10 ms and perRequestMs for each request in a batch. Replies have 100 tokens.
type model struct {
	batch        int
	perRequestMs float64
	// failsFrom, if set, is the concurrency from which points are invalid.
	failsFrom int
}

func (m model) closed(concurrency float64) result.Metrics {
	served := min(concurrency, float64(m.batch))
	tpot := 10 + m.perRequestMs*served
	return result.Metrics{
		"output_throughput": 1000 * served / tpot, "request_throughput": 10 * served / tpot, "output_throughput_per_user": 1000 / tpot,
		"mean_tpot_ms": tpot, "p99_ttft_ms": 20 + 100*tpot*(concurrency/served-1),
	}
}

func (m model) measure(step Step) (result.Metrics, result.Verdict) {
	full := m.closed(float64(m.batch))
	switch {
	case m.failsFrom > 0 && step.Concurrency >= m.failsFrom:
		return result.Metrics{}, result.Verdict{Reasons: []result.Finding{{Code: "requests_failed"}}}
	case step.Rate == 0:
		return m.closed(float64(step.Concurrency)), result.Verdict{Valid: true}
	case step.Rate > full["request_throughput"]:
		return full, result.Verdict{Valid: true, Warnings: []result.Finding{{Code: result.EndedOverloaded}}}
	}
	return m.closed(step.Rate / (1 - step.Rate*m.perRequestMs/10)), result.Verdict{Valid: true}
}

func (m model) follow(terms Terms) (steps []Step, last Progress) {
	for s := New(terms); !last.Last && len(steps) < 100; {
		steps = append(steps, s.Next())
		last = s.Tell(m.measure(s.Next()))
	}
	return steps, last
}

func drawModel(t *rapid.T) model {
	return model{batch: rapid.IntRange(1, 2048).Draw(t, "batch"), perRequestMs: rapid.Float64Range(0.001, 1).Draw(t, "cost")}
}

func wantDistinct(t *rapid.T, steps []Step, most int) {
	for i, step := range steps {
		if slices.Contains(steps[:i], step) || len(steps) > most {
			t.Fatalf("steps %v", steps)
		}
	}
}

func TestTheFrontierReachesThePeakAndStopsNearIt(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		m := drawModel(t)
		steps, last := m.follow(Terms{Of: Concurrency, Most: 1 << 16})
		wantDistinct(t, steps, maxSteps)
		highest := slices.MaxFunc(steps, func(a, b Step) int { return a.Concurrency - b.Concurrency }).Concurrency
		found, peak := m.closed(float64(highest))["output_throughput"], m.closed(float64(m.batch))["output_throughput"]
		if found < 0.98*peak || highest > 8*m.batch || last.Doubt != nil {
			t.Fatalf("%v of %v by steps %v: %s", found, peak, steps, last.Summary)
		}
	})
}

func TestAFrontierThatIsCutShortSaysSo(t *testing.T) {
	for phrase, m := range map[string]model{"not flattened by concurrency 100": {batch: 512}, "whose point is invalid": {batch: 512, failsFrom: 20}} {
		steps, last := m.follow(Terms{Of: Concurrency, Most: 100})
		if last.Doubt == nil || !strings.Contains(last.Summary, phrase) || slices.ContainsFunc(steps, func(s Step) bool { return s.Concurrency > 100 }) {
			t.Errorf("steps %v: %s", steps, last.Summary)
		}
	}
}

func TestABracketHoldsTheTrueConcurrency(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		m, truth := drawModel(t), float64(rapid.IntRange(1, 4095).Draw(t, "truth"))
		at := m.closed(truth)
		steps, last := m.follow(Terms{Of: Concurrency, Most: 4096, SLO: map[string]float64{"mean_tpot_ms": at["mean_tpot_ms"], "p99_ttft_ms": at["p99_ttft_ms"]}})
		wantDistinct(t, steps, MaxLoads)
		if meets, misses := *last.Bracket.Meets, *last.Bracket.Misses; meets > truth || misses <= truth || misses > math.Ceil(1.08*meets) {
			t.Fatalf("steps %v: %s", steps, last.Summary)
		}
	})
}

func TestABracketHoldsTheTrueRate(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		m := drawModel(t)
		at := m.closed(float64(rapid.IntRange(1, m.batch).Draw(t, "in flight")))
		steps, last := m.follow(Terms{Of: Rate, SLO: map[string]float64{"mean_tpot_ms": at["mean_tpot_ms"]}})
		wantDistinct(t, steps, MaxLoads)
		if meets, misses, truth := *last.Bracket.Meets, *last.Bracket.Misses, at["request_throughput"]; meets > 1.0001*truth || misses < 0.9999*truth || misses > 1.35*meets {
			t.Fatalf("%v by steps %v: %s", truth, steps, last.Summary)
		}
	})
}

func TestASearchWithNoBracketSaysWhatItMeasured(t *testing.T) {
	m := model{batch: 64, perRequestMs: 0.5}
	for _, of := range []string{Concurrency, Rate} {
		_, last := m.follow(Terms{Of: of, Most: 4096, SLO: map[string]float64{"mean_tpot_ms": 5}})
		if want := "even concurrency 1 misses the limits: mean_tpot_ms is 10.5 against a limit of 5"; last.Objection == nil || last.Summary != want || last.Bracket.Meets != nil {
			t.Errorf("%s: %s", of, last.Summary)
		}
	}
	_, last := m.follow(Terms{Of: Concurrency, Most: 32, SLO: map[string]float64{"mean_tpot_ms": 500}})
	if last.Doubt == nil || *last.Bracket.Meets != 32 || last.Bracket.Misses != nil {
		t.Error(last.Summary)
	}
}

func TestAnInvalidStepMeetsNoLimit(t *testing.T) {
	_, last := model{batch: 64, failsFrom: 10}.follow(Terms{Of: Concurrency, Most: 4096, SLO: map[string]float64{"mean_tpot_ms": 500}})
	if *last.Bracket.Meets != 9 || !strings.Contains(last.Summary, "invalid (requests_failed)") {
		t.Error(last.Summary)
	}
}
