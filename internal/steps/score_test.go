package steps

import (
	"cmp"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"

	"plateau/internal/iterlog/logtest"
	"plateau/internal/result"
	"plateau/internal/score"
	"plateau/internal/testenv"
)

// termsFor has a full batch of 4 requests and 8 tokens on each of 2 ranks.
func termsFor(rule string) *result.StepTerms {
	return &result.StepTerms{Rule: rule, Requests: 8, Ranks: 2, GPUs: 2, MTP: 1, Workers: []result.WorkerLogs{{Timed: "timed", Whole: "whole"}}}
}

var full = logtest.Step{Iter: 1, Fetched: 8, Requests: 4, Tokens: 8, HostMs: 20, DeviceMs: 10}

func opener(logs map[string]string) Opener {
	return func(name string) (io.ReadCloser, error) {
		if text, ok := logs[name]; ok {
			return io.NopCloser(strings.NewReader(text)), nil
		}
		return nil, fs.ErrNotExist
	}
}

func scoreSteps(terms *result.StepTerms, steps []logtest.Step) (*result.Point, *Scored) {
	p := &result.Point{}
	return p, Score(p, terms, opener(map[string]string{"timed": logtest.Log('D', steps...), "whole": ""}))
}

func codes(findings []result.Finding) string {
	var all []string
	for _, f := range findings {
		all = append(all, f.Code)
	}
	return strings.Join(all, " ")
}

func only(steps []logtest.Step, keep func(logtest.Step) bool) []logtest.Step {
	return slices.DeleteFunc(slices.Clone(steps), func(s logtest.Step) bool { return !keep(s) })
}

func lastOfEach(steps []logtest.Step) []logtest.Step {
	order := func(a, b logtest.Step) int { return cmp.Or(a.Iter-b.Iter, a.Rank-b.Rank) }
	steps = slices.Clone(steps)
	slices.Reverse(steps)
	slices.SortStableFunc(steps, order)
	return slices.CompactFunc(steps, func(a, b logtest.Step) bool { return order(a, b) == 0 })
}

func middle(sorted []float64) float64 { return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2 }

// plainly applies a rule in the most direct way, and returns the sorted times that it keeps.
func plainly(rule string, steps []logtest.Step) (times []float64) {
	isFull := func(s logtest.Step) bool { return s.Requests == 4 && s.Tokens == 8 }
	trim := func(all []logtest.Step) []logtest.Step {
		return all[min(50, len(all)):max(len(all)-10, min(50, len(all)))]
	}
	decoding := only(steps, func(s logtest.Step) bool {
		return s.ContextTokens == 0 && (s.DeviceMs >= 0 || rule == result.RuleWideEP)
	})
	switch rule {
	case result.RuleInferenceX:
		steps = lastOfEach(only(decoding, isFull))
	case result.RuleInferenceXCSV:
		steps = only(trim(lastOfEach(decoding)), isFull)
	case result.RuleWideEP:
		slices.SortStableFunc(decoding, func(a, b logtest.Step) int { return a.Iter - b.Iter })
		steps = only(trim(decoding), isFull)
	case result.RulePerfSanity:
		byTokens, latest, most := map[int][]logtest.Step{}, map[int]logtest.Step{}, 0
		for _, s := range steps {
			before, seen := latest[s.Rank]
			if latest[s.Rank] = s; s.Iter >= 5 && s.DeviceMs >= 0 && (!seen || before.Requests > 0 || before.Iter != s.Iter-1) {
				byTokens[s.Tokens] = append(byTokens[s.Tokens], s)
				if cmp.Or(len(byTokens[s.Tokens])-len(byTokens[most]), s.Tokens-most) > 0 {
					most = s.Tokens
				}
			}
		}
		steps = byTokens[most]
	}
	for _, s := range steps {
		times = append(times, map[bool]float64{true: s.HostMs, false: s.DeviceMs}[rule == result.RuleWideEP])
	}
	if slices.Sort(times); len(times) > 0 && strings.HasPrefix(rule, result.RuleInferenceX) {
		median := middle(times)
		times = slices.DeleteFunc(times, func(v float64) bool { return v < 0.8*median || v > 1.2*median })
	}
	return times
}

// messySteps has repeats, several ranks, padded and empty batches, prefill, stalls and lines without a time.
func messySteps(random *rand.Rand, n int) []logtest.Step {
	steps, iter := make([]logtest.Step, n), 0
	rarely := func(usual int, others ...int) int {
		if random.IntN(12) > 0 {
			return usual
		}
		return others[random.IntN(len(others))]
	}
	for i := range steps {
		iter = max(iter+rarely(1, 0, -3, 70), 0)
		steps[i] = logtest.Step{
			Iter: iter, Rank: rarely(0, 1, 9), Requests: rarely(4, 0, 3), Tokens: rarely(8, 6, 16), ContextTokens: rarely(0, 512),
			HostMs: (20 + random.Float64()) * float64(rarely(1, 40)), DeviceMs: (7 + 5*random.Float64()) * float64(rarely(1, 40, -1)),
		}
	}
	return steps
}

func TestEachRuleKeepsWhatItsDefinitionKeeps(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		rule := rapid.SampledFrom(result.Rules).Draw(t, "rule")
		steps := messySteps(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), rapid.IntRange(40, 400).Draw(t, "rows"))
		p, scored := scoreSteps(termsFor(rule), steps)
		times, dropped := plainly(rule, steps), 0
		for _, n := range p.Steps.Dropped {
			dropped += n
		}
		inSeries := len(slices.DeleteFunc(scored.Series()[0].Steps, func(s result.Step) bool { return s.Dropped != "" }))
		if n := len(times); p.Steps.Kept != n || inSeries != n || n+dropped != len(steps) || p.Verdict.Valid != (n >= MinRows) {
			t.Fatalf("want %d rows: %+v, %+v", n, p.Steps, p.Verdict)
		} else if n == 0 {
			return
		}
		place := 0.99 * float64(len(times)-1)
		p99 := times[int(math.RoundToEven(place))]
		if low := int(place); rule == result.RulePerfSanity {
			p99 = times[low] + (times[min(low+1, len(times)-1)]-times[low])*(place-float64(low))
		}
		for name, want := range map[string]float64{"mean": stat.Mean(times, nil), "median": middle(times), "p99": p99} {
			if got := p.Metrics[name+stepTime]; math.Abs(got-want) > 1e-12*want {
				t.Fatalf("%s is %v, want %v", name, got, want)
			}
		}
	})
}

func TestRankingAgreesWithSorting(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.OneOf(rapid.Float64Range(0, 1e9), rapid.Float64Range(10, 10.01)), 1, 30).Draw(t, "values")
		all := rank(slices.Values(values))
		for place, want := range slices.Sorted(slices.Values(values)) {
			if got := all.at(place); got != want {
				t.Fatalf("at %d is %v, want %v", place, got, want)
			}
		}
	})
}

func TestStallsAreReportedBesideTheTrimmedFigures(t *testing.T) {
	steps := logtest.Repeat(100, full)
	steps[40].DeviceMs, steps[41].DeviceMs = 410, 210
	p, _ := scoreSteps(termsFor(result.RuleInferenceX), steps)
	m := p.Metrics
	if m["p99"+stepTime] != 10 || m["untrimmed_p99"+stepTime] != 210 || m["untrimmed_mean"+stepTime] != 16 || p.Steps.Stalls != 2 || p.Steps.StalledMs != 600 ||
		!p.Verdict.Valid || codes(p.Verdict.Warnings) != "stalls" {
		t.Errorf("%v, %+v, %+v", m, p.Steps, p.Verdict)
	}
}

func TestAPaddedPartialBatchNeverCountsAsAFullOne(t *testing.T) {
	padded := full
	padded.Iter, padded.Requests = 105, 3
	for _, rule := range result.Rules {
		if p, _ := scoreSteps(termsFor(rule), logtest.Repeat(100, padded)); p.Verdict.Valid || codes(p.Verdict.Reasons) != codeNeverFilled || p.Metrics[MeanStepTime] > 0 {
			t.Errorf("%s: %+v", rule, p.Verdict)
		}
	}
	p, _ := scoreSteps(termsFor(result.RulePerfSanity), append(logtest.Repeat(104, full), logtest.Repeat(100, padded)...))
	if p.Metrics["decode_step_throughput"] != 700 || !strings.Contains(codes(p.Verdict.Warnings), "padded_partial_batches") {
		t.Errorf("%v, %+v", p.Metrics, p.Verdict)
	}
}

func TestALongerSecondWaveIsNotWhatPerfSanitysRuleScores(t *testing.T) {
	steps := append(logtest.Repeat(50, full), logtest.Repeat(60, logtest.Step{Iter: 51, Requests: 1, Tokens: 2, DeviceMs: 3})...)
	terms := termsFor(result.RulePerfSanity)
	if p, _ := scoreSteps(terms, steps); p.Metrics[MeanStepTime] != 3 || codes(p.Verdict.Reasons) != codeNeverFilled {
		t.Errorf("in upstream's run: %v, %+v", p.Metrics, p.Verdict)
	}
	terms.Protocol = result.OneCohort
	if p, _ := scoreSteps(terms, steps); p.Metrics[MeanStepTime] != 10 || !p.Verdict.Valid {
		t.Errorf("in ours: %v, %+v", p.Metrics, p.Verdict)
	}
}

func TestWarmupCountsFromTheFirstFullStep(t *testing.T) {
	terms, opened := termsFor(result.RuleInferenceX), full
	terms.WarmupSteps, opened.Iter = 10, 301
	p, _ := scoreSteps(terms, append(logtest.Repeat(300, logtest.Step{Iter: 1, HostMs: 100, DeviceMs: 100}), logtest.Repeat(50, opened)...))
	if p.Steps.Kept != 40 || p.Steps.Dropped[result.DropWarmup] != 10 {
		t.Errorf("%+v", p.Steps)
	}
}

func TestTheOldestLayoutIsScoredOnlyWhereTokensTellTheBatch(t *testing.T) {
	for unpadded, want := range map[bool]string{true: "", false: codeAmbiguous} {
		terms, p := termsFor(result.RuleInferenceX), &result.Point{}
		terms.Unpadded = unpadded
		Score(p, terms, opener(map[string]string{"timed": logtest.Log('A', logtest.Repeat(30, full)...)}))
		if codes(p.Verdict.Reasons) != want || unpadded && (p.Metrics[MeanStepTime] != 20 || !slices.Contains(p.Basis, basisHostTime)) {
			t.Errorf("unpadded %v: %+v", unpadded, p)
		}
	}
}

func TestTheFallbackIsTakenOnlyWithoutAFullBatchAndNamesItsCohort(t *testing.T) {
	second, thin := full, full
	second.Iter, second.Fetched, thin.Requests = 31, 16, 2
	warm, later, partial := logtest.Log('C', logtest.Repeat(30, full)...), logtest.Log('C', logtest.Repeat(30, second)...), logtest.Log('C', thin, thin)
	for _, c := range []struct{ timed, whole, source, cohort, reasons string }{
		{later, warm + later, result.SourceTimedSlice, result.CohortTimed, ""},
		{partial + logtest.Log('C', second), warm, result.SourceTimedSlice, result.CohortTimed, codeTooFew},
		{partial, warm + partial, result.SourceFallback, result.CohortWarmup, ""},
		{"\n", warm, result.SourceFallback, result.CohortWarmup, ""},
		{"", warm + later, result.SourceFallback, result.CohortMixed, ""},
		{"", later, result.SourceFallback, result.CohortTimed, ""},
		{partial, partial, result.SourceTimedSlice, result.CohortTimed, codeNeverFilled},
		{partial[:len(partial)-9], warm, result.SourceTimedSlice, result.CohortTimed, codeCut},
	} {
		terms, p := termsFor(result.RuleInferenceX), &result.Point{}
		if c.timed == "" {
			terms.Workers[0].Timed = ""
		}
		Score(p, terms, opener(map[string]string{"timed": c.timed, "whole": c.whole}))
		if s := p.Steps; s.Source != c.source || s.Cohort != c.cohort || codes(p.Verdict.Reasons) != c.reasons ||
			slices.Contains(p.Basis, result.BasisFallback) != (c.source == result.SourceFallback) {
			t.Errorf("want %s, %s, %q: %+v, %+v", c.source, c.cohort, c.reasons, s, p.Verdict)
		}
	}
}

func TestAnAcceptanceLengthIsMarkedAtAnyDepth(t *testing.T) {
	for _, c := range []struct {
		depth                 int
		given, measured, want float64
		forcedRouting         bool
		source                string
	}{
		{0, 0, 0, 1, false, result.AcceptanceExact},
		{2, 0, 0, 2.27, false, result.AcceptanceAssumed},
		{3, 0, 2.9, 2.9, false, result.AcceptanceMeasured},
		{3, 0, 2.9, 2.44, true, result.AcceptanceAssumed},
		{3, 2, 2.9, 2, false, result.AcceptanceAssumed},
		{12, 0, 0, 0, false, result.AcceptanceUnknown},
	} {
		terms, step := termsFor(result.RuleInferenceX), full
		terms.MTP, terms.Acceptance, step.Tokens = c.depth, c.given, 4*(c.depth+1)
		p := &result.Point{Metrics: result.Metrics{"acceptance_length": c.measured}, Deployment: &result.Deployment{PerfectRouting: c.forcedRouting}}
		Score(p, terms, opener(map[string]string{"timed": logtest.Log('C', logtest.Repeat(30, step)...)}))
		if a := p.Steps.Acceptance; !p.Verdict.Valid || a.Source != c.source || a.Assumed != (c.source == result.AcceptanceAssumed) ||
			p.Metrics["decode_step_throughput"] != 800 || p.Metrics["token_equivalent_output_throughput"] != 800*c.want {
			t.Errorf("%+v gives %+v, %v", c, a, p.Metrics)
		}
	}
}

func TestTheTokenBudgetRoundsHalfToEvenAndGivesItsStepsBack(t *testing.T) {
	if got := []int{TokenBudget(256, 1.7), TokenBudget(256, 2.44), TokenBudget(6, 1.7)}; !slices.Equal(got, []int{435, 623, 9}) {
		t.Error(got)
	}
	testenv.Property(t, func(t *rapid.T) {
		steps, acceptance := rapid.IntRange(1, 1e5).Draw(t, "steps"), rapid.Float64Range(1, 9).Draw(t, "acceptance")
		if got := DecodeSteps(TokenBudget(steps, acceptance), acceptance); got != steps {
			t.Fatal(got)
		}
	})
}

func TestALateClientDoesNotInvalidateAPointButAFailedRequestDoes(t *testing.T) {
	const second = 1e9
	trace := &result.Trace{Steps: termsFor(result.RuleInferenceX), Intent: result.Intent{Requests: 8, Concurrency: 8}}
	for range 8 {
		trace.Records = append(trace.Records, result.Record{
			WriteNs: 5 * second, SentNs: 5 * second, FirstTokenNs: 6 * second, LastTokenNs: 6 * second, EndNs: 6 * second,
			WantOutputTokens: 50, OutputTokens: 50, CountedBy: result.ByUsage,
		})
	}
	open, p := opener(map[string]string{"timed": logtest.Log('C', logtest.Repeat(30, full)...)}), &result.Point{}
	if _, verdict := score.Serving(trace); verdict.Valid {
		t.Fatal("the client is not late enough for this test")
	}
	if ScoreLoad(p, trace, open); !p.Verdict.Valid || p.Metrics["completed"] != 8 || p.Metrics["mean_e2el_ms"] != 0 {
		t.Errorf("%+v", p)
	}
	trace.Records[3].Failure = &result.Finding{Code: result.FailCut}
	if ScoreLoad(p, trace, open); p.Verdict.Valid {
		t.Error("a request failed")
	}
}

// The figures in docs/gen-only.md are those that this test logs.
func TestTheIntervalCoversTheMeanOfCorrelatedSteps(t *testing.T) {
	const trials, rows = 1000, 200
	random := rand.New(rand.NewPCG(1, 1))
	for _, c := range []struct{ correlation, least float64 }{{0, 0.93}, {0.5, 0.92}, {0.9, 0.82}} {
		covered := 0.0
		for range trials {
			s, noise, figures := newSample("", termsFor(result.RuleInferenceX)), random.NormFloat64(), map[string]float64{}
			for range rows {
				noise = c.correlation*noise + math.Sqrt(1-c.correlation*c.correlation)*random.NormFloat64()
				s.rows.add(row{time: 10 + 0.2*noise})
			}
			if s.describeMean(rows, func(name string, time float64) { figures[name] = time }); math.Abs(figures["mean"]-10) <= figures["ci95"] {
				covered++
			}
		}
		if t.Logf("correlation %v: %.1f%%", c.correlation, 100*covered/trials); covered < c.least*trials || covered > 0.97*trials {
			t.Fail()
		}
	}
}
