// Package reporttest gives the tests of reports made-up results, and a browser to open them in.
package reporttest

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"plateau/internal/result"
	"plateau/internal/results"
	"plateau/internal/score"
	"plateau/internal/store"
)

// Markup is a name that would act, if it were not kept as text.
const Markup = `</script><img src=x onerror=alert(1)><b>"&amp;'{{.}}<!--`

// Point is a valid serving point on eight GPUs.
func Point(job string, concurrency int, perUser, perGPU float64) result.Point {
	p := result.Point{
		Job: job, Load: fmt.Sprint("con", concurrency), Kind: result.KindServing, Verdict: result.Verdict{Valid: true},
		Deployment: &result.Deployment{Nodes: 1, GPUs: 8, Groups: []result.Group{{Role: "server", Count: 1, GPUs: 8, TP: 8, EP: 4}}},
		Workload:   result.Workload{ISL: "1024", OSL: "100", Concurrency: concurrency, Requests: 10},
		Provenance: result.Provenance{Model: "org/model", Engine: "engine", Origin: result.Origin{GPU: "gpu"}},
		Metrics: result.Metrics{
			"completed": 10, "output_throughput_per_user": perUser, "output_throughput_per_gpu": perGPU, "output_throughput": 8 * perGPU,
			"mean_tpot_ms": 1000 / perUser, "mean_e2el_ms": 100_000 / perUser, "p99_ttft_ms": 10 * float64(concurrency),
		},
	}
	p.Qualify()
	return p
}

// StepPoint is a valid gen-only point.
func StepPoint(job string, concurrency int, stepMs float64) result.Point {
	p, steps := Point(job, concurrency, 1, 1), float64(concurrency)*1000/stepMs/8
	p.Kind, p.Steps = result.KindGenOnly, &result.Steps{Acceptance: result.Acceptance{Length: 2, Assumed: true}}
	p.Metrics = result.Metrics{
		"mean_step_time_ms": stepMs, "decode_step_throughput_per_gen_gpu": steps,
		"token_equivalent_throughput_per_user": 2000 / stepMs, "token_equivalent_output_throughput_per_gen_gpu": 2 * steps,
	}
	return p
}

// ExchangePoint is a valid all-to-all point, whose dispatch has two kernels.
func ExchangePoint(backend string, tokens int, us float64) result.Point {
	kernel := func(name string, us float64) result.Kernel {
		return result.Kernel{Name: name, PerRank: []result.Times{{Mean: us / 2}, {Mean: us}}}
	}
	p := (&result.Exchange{
		Backend: backend, Tokens: tokens, Device: result.DeviceCPU, Ranks: 2, Hidden: 64, TopK: 2, Experts: 8, Quant: "none",
		PerRank:   []result.RankFigures{{Dispatch: result.Times{Mean: us}, Combine: result.Times{Mean: 2 * us}}, {}},
		Breakdown: &result.Breakdown{Dispatch: []result.Kernel{kernel("pack", us/4), kernel("send", 3*us/4)}},
	}).Point()
	p.Metrics["dispatch_gb_per_s"] = float64(tokens) / us
	return p
}

// Invalid is a point with a reason against it.
func Invalid(p result.Point, message string) result.Point {
	p.Verdict = result.Verdict{Reasons: []result.Finding{{Code: "requests_failed", Message: message}}}
	return p
}

// Qualified is a point with more words in its basis.
func Qualified(p result.Point, words ...string) result.Point {
	p.Qualify(words...)
	return p
}

// Set holds points as if they came from one file.
func Set(source string, points ...result.Point) *results.Set {
	set := &results.Set{}
	for _, p := range points {
		set.Points = append(set.Points, results.Point{Point: p, Source: source})
	}
	return set
}

// Trace is a closed loop of eight slots, whose replies have four tokens and take about 50 ms.
func Trace(requests int, seed uint64) *result.Trace {
	const slots = 8
	random := rand.New(rand.NewPCG(seed, 0))
	trace := &result.Trace{Intent: result.Intent{Requests: requests, Concurrency: slots, Streaming: true, GPUs: 8}, Clock: result.KernelClock}
	var free [slots]int64
	for i := range requests {
		due := free[i%slots]
		r := result.Record{Index: i, DueNs: due, ReadyNs: due, WriteNs: due + 1 + random.Int64N(20_000), WantPromptTokens: 16, WantOutputTokens: 4, OutputTokens: 4}
		r.SentNs, r.FirstTokenNs, r.Reads.FirstLagNs = r.WriteNs, r.WriteNs+15e6+random.Int64N(10e6), random.Int64N(20_000)
		r.LastTokenNs = r.FirstTokenNs
		for range 3 {
			gap := 8000 + random.Uint32N(4000)
			r.GapsUs, r.LastTokenNs = append(r.GapsUs, gap), r.LastTokenNs+1000*int64(gap)
		}
		r.EndNs, free[i%slots] = r.LastTokenNs, r.LastTokenNs
		trace.Records = append(trace.Records, r)
	}
	return trace
}

// Run stores a run of one job, with a scored point for each trace.
func Run(tb testing.TB, traces ...*result.Trace) *store.Run {
	tb.Helper()
	must := func(err error) {
		if err != nil {
			tb.Fatal(err)
		}
	}
	run, err := store.Create(filepath.Join(tb.TempDir(), "run"), []string{"plateau", "run", "my spec.yaml", "--out", "run"})
	must(err)
	attempt, err := run.NewAttempt("job")
	must(err)
	for i, trace := range traces {
		p := Point("job", 8, 1, 1)
		p.Load, p.Provenance.StartedAt = fmt.Sprint("load", i), time.Date(2027, 1, 2, 3, 4, i, 0, time.UTC)
		p.Metrics, p.Verdict = score.Serving(trace)
		p.Qualify()
		must(attempt.SavePoint(i, &p, trace, nil))
	}
	return run
}

// Read reads RESULTs.
func Read(tb testing.TB, paths ...string) *results.Set {
	tb.Helper()
	set, err := results.Read(paths...)
	if err != nil {
		tb.Fatal(err)
	}
	return set
}
