package steady

import (
	"cmp"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"plateau/internal/result"
	"plateau/internal/testenv"
)

const ttft = 50 * time.Millisecond

// server says how many tokens request i has, and how many milliseconds each takes if it is sent at a given time.
type server func(i int, sent time.Duration) (tokens int, tpotMs float64)

// follow sends up to 2,000 requests to a server whose slots do not slow each other, until the rule stops them.
func follow(concurrency int, terms result.StopTerms, answer server) (*result.Trace, *Estimate) {
	terms.Precision = cmp.Or(terms.Precision, DefaultPrecision)
	trace := &result.Trace{Intent: result.Intent{Requests: 2000, Concurrency: concurrency, OpenLoop: terms.Rate > 0, UntilStable: &terms}}
	free := make([]int64, concurrency)
	for i := range trace.Intent.Requests {
		slot := slices.Index(free, slices.Min(free))
		due := free[slot]
		if terms.Rate > 0 {
			due = int64(1e9 * float64(i) / terms.Rate)
		}
		sent := max(due, free[slot])
		tokens, tpotMs := answer(i, time.Duration(sent))
		free[slot] = sent + int64(ttft) + int64(1e6*tpotMs*float64(tokens-1))
		trace.Records = append(trace.Records, result.Record{
			Index: i, DueNs: due, SentNs: sent, FirstTokenNs: sent + int64(ttft), LastTokenNs: free[slot], EndNs: free[slot], OutputTokens: tokens, GapsUs: []uint32{0},
		})
	}
	slices.SortStableFunc(trace.Records, func(a, b result.Record) int { return cmp.Compare(a.EndNs, b.EndNs) })
	rule := NewRule(trace.Intent)
	for i := range trace.Records {
		if rule.Enough(&trace.Records[i]) {
			trace.Records = trace.Records[:i+1]
			break
		}
	}
	trace.Stop = rule.Stop()
	return trace, Assess(trace)
}

func constant(int, time.Duration) (int, float64) { return 101, 10 }

func noisy(share float64) server {
	random := rand.New(rand.NewPCG(1, 2))
	return func(int, time.Duration) (int, float64) { return 101, 10 * (1 + share*(2*random.Float64()-1)) }
}

func wantEnd(t *testing.T, trace *result.Trace, ended string) {
	t.Helper()
	if trace.Stop.Ended != ended {
		t.Fatalf("ended as %s after %d requests, want %s", trace.Stop.Ended, len(trace.Records), ended)
	}
}

func TestAServerWithoutNoiseTakesTheFewestRounds(t *testing.T) {
	trace, e := follow(8, result.StopTerms{}, constant)
	wantEnd(t, trace, result.EndedStable)
	if e.From != 8 || e.To != 8*(1+minRounds) || math.Abs(e.Seconds-minRounds*1.05) > 1e-6 {
		t.Errorf("measured requests %d to %d in %v s", e.From, e.To, e.Seconds)
	}
}

func TestTheWarmupIsFoundHoweverLongItIs(t *testing.T) {
	for _, cold := range []int{2, 3, 4} {
		trace, e := follow(4, result.StopTerms{}, func(i int, _ time.Duration) (int, float64) {
			return 101, 10 + 5*float64(max(cold-i/4, 0))
		})
		if wantEnd(t, trace, result.EndedStable); e.From < 4*cold || e.From > 4*(cold+1) {
			t.Errorf("%d cold rounds of 4: measured from request %d", cold, e.From)
		}
	}
}

func TestADriftIsNeverStable(t *testing.T) {
	for _, perSecond := range []float64{0.02, 0.002, -0.002} {
		trace, e := follow(4, result.StopTerms{}, func(_ int, sent time.Duration) (int, float64) { return 101, 10 * (1 + perSecond*sent.Seconds()) })
		if wantEnd(t, trace, result.EndedTimeLimit); e.Drift == nil {
			t.Errorf("%v a second is not reported", perSecond)
		}
	}
}

func TestALongRequestIsWaitedFor(t *testing.T) {
	const long = 9
	trace, _ := follow(4, result.StopTerms{}, func(i int, _ time.Duration) (int, float64) {
		if i == long {
			return 2001, 10
		}
		return 101, 10
	})
	if !slices.ContainsFunc(trace.Records, func(r result.Record) bool { return r.Index == long }) {
		t.Error("the load ended without it")
	}
}

func TestNoiseTakesLongerAndEndsAtALimit(t *testing.T) {
	trace, loose := follow(2, result.StopTerms{Precision: 0.05}, noisy(0.05))
	wantEnd(t, trace, result.EndedStable)
	trace, tight := follow(2, result.StopTerms{}, noisy(0.05))
	if wantEnd(t, trace, result.EndedStable); tight.To < 2*loose.To || tight.Widest() > DefaultPrecision {
		t.Errorf("%d requests for 5%%, and %d for %v", loose.To, tight.To, tight.Widest())
	}
	for _, terms := range []result.StopTerms{{TimeLimitS: 10}, {DeadlineS: 10}} {
		trace, _ := follow(2, terms, noisy(0.5))
		if wantEnd(t, trace, result.EndedTimeLimit); len(trace.Records) > 24 {
			t.Errorf("%+v let %d requests of a second through 2 slots", terms, len(trace.Records))
		}
	}
	trace, _ = follow(64, result.StopTerms{Precision: 0.0001}, noisy(0.5))
	wantEnd(t, trace, result.EndedRequestLimit)
}

func TestAnOpenLoopIsStableOnlyBelowCapacity(t *testing.T) {
	trace, e := follow(8, result.StopTerms{Rate: 6}, constant)
	if wantEnd(t, trace, result.EndedStable); math.Abs(float64(e.To-e.From)/e.Seconds-6) > 0.01 {
		t.Errorf("%d requests in %v s", e.To-e.From, e.Seconds)
	}
	trace, e = follow(8, result.StopTerms{Rate: 12}, constant)
	if wantEnd(t, trace, result.EndedOverloaded); math.Abs(float64(e.To-e.From)/e.Seconds-8/1.05) > 0.1 {
		t.Errorf("%d requests in %v s", e.To-e.From, e.Seconds)
	}
	if trace, e = follow(8, result.StopTerms{Rate: 8}, constant); trace.Stop.Ended == result.EndedStable || !e.FallsBehind() {
		t.Errorf("5%% over capacity ended as %s", trace.Stop.Ended)
	}
}

func TestAStepOfASearchEndsOnceItIsClearOfItsLimits(t *testing.T) {
	for _, c := range []struct {
		slo         map[string]float64
		ended       string
		least, most int
	}{
		{map[string]float64{"mean_tpot_ms": 5, "p99_itl_ms": 100}, result.EndedDecided, 10, 20},
		{map[string]float64{"mean_tpot_ms": 20, "median_e2el_ms": 2000}, result.EndedDecided, 10, 20},
		{map[string]float64{"p99_ttft_ms": 10}, result.EndedDecided, 10, 20},
		{map[string]float64{"p99_ttft_ms": 100}, result.EndedDecided, 100, 120},
		{map[string]float64{"mean_tpot_ms": 10.2}, result.EndedTimeLimit, 190, 220},
		{map[string]float64{"mean_tpot_ms": 20, "p99_itl_ms": 100}, result.EndedTimeLimit, 190, 220},
	} {
		trace, _ := follow(2, result.StopTerms{SLO: c.slo}, noisy(0.3))
		if n := len(trace.Records); trace.Stop.Ended != c.ended || n < c.least || n > c.most {
			t.Errorf("%v: ended as %s after %d requests", c.slo, trace.Stop.Ended, n)
		}
	}
}

func TestAFailureEndsTheLoad(t *testing.T) {
	rule := NewRule(result.Intent{Requests: 100, Concurrency: 2, UntilStable: &result.StopTerms{Precision: DefaultPrecision}})
	if !rule.Enough(&result.Record{Failure: &result.Finding{Code: result.FailCut}}) || rule.Stop().Ended != result.EndedFailure {
		t.Error("it goes on")
	}
}

func TestTheEstimateDoesNotDependOnTheOrderOfRecords(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		terms := result.StopTerms{Precision: 0.05, Rate: rapid.SampledFrom([]float64{0, 0, 3, 50}).Draw(t, "rate"), TimeLimitS: rapid.Float64Range(0.1, 60).Draw(t, "limit")}
		trace, want := follow(rapid.IntRange(1, 16).Draw(t, "concurrency"), terms, func(int, time.Duration) (int, float64) { return 1 + random.IntN(100), 9 + random.Float64() })
		random.Shuffle(len(trace.Records), reflect.Swapper(trace.Records))
		if got := Assess(trace); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		if want != nil && (want.From < 1 || want.To > trace.Stop.Settled || want.Seconds <= 0 || math.IsNaN(want.Widest())) {
			t.Fatalf("%+v of %d settled", want, trace.Stop.Settled)
		}
	})
}

// BenchmarkRule is what the rule costs a load for each request.
func BenchmarkRule(b *testing.B) {
	trace, _ := follow(64, result.StopTerms{Precision: 0.0001}, noisy(0.5))
	for b.Loop() {
		rule := NewRule(trace.Intent)
		for i := range trace.Records {
			rule.Enough(&trace.Records[i])
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(trace.Records)), "ns/request")
}
