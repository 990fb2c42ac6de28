package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"plateau/internal/plan"
	"plateau/internal/result"
	"plateau/internal/testenv"
)

// benchUncounted is a small benchmark that names no count.
func benchUncounted(tb testing.TB, url, flags string) outcome {
	return inProcess(tb, strings.Fields("bench --model m --isl 64 --osl 8 --ignore-eos --base-url "+url+" "+flags)...)
}

// pacedBy is a server whose replies take as long as a function says.
func pacedBy(t *testing.T, gap func(*testenv.Call) time.Duration) *testenv.Mock {
	return testenv.Serve(t, func(c *testenv.Call) {
		c.Wait(200 * time.Millisecond)
		c.Tokens(c.MaxTokens(), gap(c))
		c.Finish(c.PromptTokens(), c.MaxTokens())
	})
}

func TestBenchUntilStableLeavesOutAColdStartAndScoresTheSameAgain(t *testing.T) {
	t.Parallel()
	mock := pacedBy(t, func(c *testenv.Call) time.Duration {
		if c.Serial < 4 {
			return 200 * time.Millisecond
		}
		return 40 * time.Millisecond
	})
	dir := t.TempDir()
	out, file := filepath.Join(dir, "out"), filepath.Join(dir, "result.json")
	p := benchUncounted(t, mock.URL, "--max-concurrency 2 --until-stable --precision 20% --json --save-detailed --out "+out+" --result-filename "+file).exits(0, "stable to ±").point()
	low, high, _ := p.Metrics.Interval("mean_tpot_ms")
	if s, tpot := p.Stability, p.Metrics["mean_tpot_ms"]; !s.Stable || s.WarmupRequests < 4 || low >= tpot || high <= tpot || !slices.Contains(p.Basis, result.BasisUntilStable) {
		t.Errorf("%+v with TPOT in %v to %v, on basis %v", s, low, high, p.Basis)
	}
	wantMetrics(t, p, result.Metrics{"completed": float64(p.Stability.MeasuredRequests), "failed": 0, "unfinished": 0})
	if again := inProcess(t, "score", out, "--json").exits(0).point(); !maps.Equal(again.Metrics, p.Metrics) || again.Key != p.Key {
		t.Errorf("scored again as %s: %v, want %v", again.Key, again.Metrics, p.Metrics)
	}
	if saved := decode[struct{ TTFTs []float64 }](t, read(t, file)); len(saved.TTFTs) != p.Stability.MeasuredRequests {
		t.Errorf("the result file has %d requests", len(saved.TTFTs))
	}
	if !slices.Contains(filesUnder(t, out), "report.html") {
		t.Error("there is no report")
	}
}

func TestAServerThatKeepsSlowingIsNotStable(t *testing.T) {
	t.Parallel()
	mock := pacedBy(t, func(c *testenv.Call) time.Duration { return time.Duration(10+8*c.Serial) * time.Millisecond })
	p := benchUncounted(t, mock.URL, "--max-concurrency 1 --until-stable --num-prompts 12 --json").exits(exitInvalid).point()
	if wantFinding(t, p.Verdict.Reasons, result.NotStable, "keeps drifting"); p.Stability.Ended != result.EndedRequestLimit || len(mock.Calls()) != 12 {
		t.Errorf("%+v after %d requests", p.Stability, len(mock.Calls()))
	}
}

func TestATimeLimitBeforeAnySteadyStateGivesNoValidPoint(t *testing.T) {
	t.Parallel()
	mock := testenv.Serve(t, (*testenv.Call).Answer)
	benchUncounted(t, mock.URL, "--max-concurrency 2 --until-stable --time-limit 100ms").exits(exitInvalid, "not stable at the time limit", "too few rounds")
}

func TestAFailureEndsALoadThatRunsUntilStable(t *testing.T) {
	t.Parallel()
	mock := testenv.Serve(t, func(c *testenv.Call) {
		if c.Serial != 3 {
			c.Answer()
		}
	})
	if p := benchUncounted(t, mock.URL, "--max-concurrency 2 --until-stable --json").exits(exitInvalid).point(); p.Stability.Ended != result.EndedFailure {
		t.Errorf("%+v", p.Stability)
	}
}

func TestALimitThatOneUserMissesIsReportedWithWhatWasMeasured(t *testing.T) {
	t.Parallel()
	mock := testenv.Serve(t, (*testenv.Call).Answer)
	points := benchUncounted(t, mock.URL, "--slo p99_ttft_ms:50 --search-up-to 8 --num-prompts 8 --json").exits(exitInvalid).points()
	last := points[len(points)-1]
	wantFinding(t, last.Verdict.Reasons, "slo_unmet", fmt.Sprintf("even concurrency 1 misses the limits: p99_ttft_ms is %.5g against a limit of 50", last.Metrics["p99_ttft_ms"]))
}

func TestARunSearchesWithinOneServerStart(t *testing.T) {
	t.Parallel()
	// Steps are long, and the limit lies between one step and the wait for a whole reply.
	o, dir := runSpec(t, simSpec("max_batch_size: 3", `[{isl: 8, osl: 8, rounds: 2, warmup: 0, concurrency: auto, max_concurrency: 4},
  {isl: 8, osl: 8, rounds: 2, warmup: 0, concurrency: [2, 5], slo: {max_ttft_ms: 400}}]`))
	o.exits(0, "the limits hold at concurrency 3, and not at concurrency 4")
	var finished []string
	for _, p := range storedPoints(t, dir) {
		if load, finishes := p.Planned(); finishes {
			finished = append(finished, load)
		}
		wantMetrics(t, p, result.Metrics{"completed": float64(2 * p.Workload.Concurrency)})
	}
	if want := []string{"isl8_osl8_auto", "isl8_osl8_slo"}; !slices.Equal(finished, want) || strings.Count(o.stderr, "ready after") != 1 {
		t.Errorf("finished %v\n%s", finished, o.stderr)
	}
}

func planLoad(t *testing.T, load string, flags ...string) outcome {
	return inProcess(t, append([]string{"plan", "--json", filepath.Join(folder(t, "spec.yaml", simSpec("", "[{isl: 8, osl: 4, "+load+"}]")), "spec.yaml")}, flags...)...)
}

func TestOnlyALoadThatNamesNoCountRunsUntilStable(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		load, flags string
		count       int
	}{
		{"concurrency: 4", "", 0},
		{"rate: 2", "", 0},
		{"concurrency: 4, rounds: 3", "", 12},
		{"concurrency: 4, num_prompts: 5", "", 5},
		{"concurrency: 4, rounds: 3", "--until-stable", 0},
		{"num_prompts: 5", "--until-stable", 5},
		{"concurrency: 4", "--set clients=2", 40},
	} {
		l := decode[plan.Plan](t, planLoad(t, c.load, strings.Fields(c.flags)...).exits(0).stdout).Jobs[0].Loads[0]
		if l.NumPrompts != c.count || (l.UntilStable != nil) != (c.count == 0) {
			planned, _ := json.Marshal(l)
			t.Errorf("%s %s: %s", c.load, c.flags, planned)
		}
	}
}

func TestAPlanShowsWhatIsSearchedFor(t *testing.T) {
	t.Parallel()
	for load, want := range map[string]string{"concurrency: auto": " auto - ", "concurrency: 32, rate: auto, slo: {mean_tpot_ms: 20}": " 32 auto "} {
		dir := folder(t, "spec.yaml", simSpec("", "[{isl: 8, osl: 8, "+load+"}]"))
		if table := plateau(t, dir, "plan", "spec.yaml").exits(0).stdout; !strings.Contains(strings.Join(strings.Fields(table), " "), want) {
			t.Errorf("%s: want %q in\n%s", load, want, table)
		}
	}
}

func TestBadStoppingAndSearchingAreRefusedByName(t *testing.T) {
	t.Parallel()
	for load, phrase := range map[string]string{
		"concurrency: 4, precision: 1":                 "spec.yaml:5: loads[0].precision: want a share from 0.01% to 20%",
		"num_prompts: 4, time_limit: 1m":               "time_limit: is for a load that runs until it is stable",
		"concurrency: 4, max_concurrency: 8":           "max_concurrency: bounds a search",
		"concurrency: [1, auto]":                       "want a whole number",
		"rate: auto":                                   "rate: auto needs limits",
		"rate: 4, concurrency: auto":                   "not both",
		"slo: {ttft: 5}":                               `"ttft" is not a latency's metric`,
		"slo: {p100_ttft_ms: 5}":                       "is not a latency's metric",
		"slo: {p99_ttft_ms: 0}":                        "above 0",
		"slo: {p99_ttft_ms: 5, P99-TTFT-MS: 6}":        "twice",
		"slo: {p99_ttft_ms: 5}, stream: false":         "does not stream",
		"slo: {p99_ttft_ms: 5}, rate: auto, rounds: 2": "this search is for a rate",
	} {
		planLoad(t, load).exits(exitBadInput, phrase)
	}
	mock := testenv.Serve(t, (*testenv.Call).Answer)
	for flags, phrase := range map[string]string{
		"--until-stable": "--until-stable: cannot be honoured: a load with no concurrency and no rate",
		"--until-stable --max-concurrency 8 --num-prompts 16": "--num-prompts: bounds a load",
		"--max-concurrency 8 --precision 2%":                  "--precision: needs --until-stable",
		"--slo p99_ttft_ms:soon":                              "--slo: want a metric and milliseconds",
		"--slo p99_ttft_ms:5 --save-result":                   "--save-result: is for one point",
		"--request-rate auto":                                 "--request-rate: auto needs limits",
		"--search-up-to 8":                                    "--search-up-to: bounds a search",
	} {
		benchUncounted(t, mock.URL, flags).exits(exitBadInput, phrase)
	}
	if calls := mock.Calls(); len(calls) > 0 {
		t.Errorf("%d requests were sent", len(calls))
	}
}

// llamaLoads runs loads on llama-server with a tiny model. A busy machine may make their points invalid.
func llamaLoads(tb testing.TB, loads string) []result.Point {
	server := testenv.Need(tb, "PLATEAU_TEST_LLAMA_SERVER")
	dir := folder(tb, "spec.yaml", fmt.Sprintf("model: tiny.gguf\nengine: llama.cpp\nworkers: {server: {command: [%q], options: {threads: 1}}}\nloads: %s\n", server, loads))
	testenv.WriteTinyModel(tb, filepath.Join(dir, "tiny.gguf"))
	o := plateau(tb, dir, "run", "spec.yaml", "--json")
	if o.status != exitInvalid {
		o.exits(0)
	}
	return o.points()
}

func TestLlamaServerGoesOnAfterStreamsAreClosed(t *testing.T) {
	points := llamaLoads(t, "[{isl: 64, osl: 16-48, concurrency: 4, precision: 10%, time_limit: 3s}, {isl: 64, osl: 32, concurrency: 4, rounds: 1}]")
	wantMetrics(t, points[0], result.Metrics{"failed": 0, "unfinished": 0})
	wantMetrics(t, points[1], result.Metrics{"completed": 4, "total_output_tokens": points[1].Server.Totals[result.TotalOutputTokens]})
}

// reportAgainst compares a point that ran until stable with one of 2 + 10 rounds and with one of 100.
func reportAgainst(b *testing.B, stable, customary, reference result.Point) {
	b.Log(stable.Stability.Summary)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(stable.Stability.ElapsedS/(1.2*customary.Metrics["duration"]), "time/12-rounds")
	b.ReportMetric(100*stable.Stability.HalfWidth, "%-half-width")
	b.ReportMetric(100*(stable.Metrics["output_throughput"]/reference.Metrics["saturated_output_throughput"]-1), "%-off-throughput")
	b.ReportMetric(100*(stable.Metrics["mean_tpot_ms"]/reference.Metrics["mean_tpot_ms"]-1), "%-off-tpot")
}

func BenchmarkUntilStableOnLlamaServer(b *testing.B) {
	for _, concurrency := range []int{1, 4} {
		b.Run(fmt.Sprint(concurrency), func(b *testing.B) {
			for b.Loop() {
				points := llamaLoads(b, fmt.Sprintf("[{%[1]s}, {%[1]s, rounds: 10}, {%[1]s, rounds: 100}]", fmt.Sprint("isl: 128, osl: 64, concurrency: ", concurrency)))
				reportAgainst(b, points[0], points[1], points[2])
			}
		})
	}
}

func BenchmarkUntilStableOnTheReferee(b *testing.B) {
	for _, c := range []struct {
		concurrency int
		osl         string
	}{{1, "32"}, {64, "32"}, {64, "16-48"}} {
		b.Run(fmt.Sprintf("con%d_osl%s", c.concurrency, c.osl), func(b *testing.B) {
			url := serve(b, refereeBinary(b), "-ttft=100ms", "-gap=15ms")
			measure := func(flags string) result.Point {
				return benchUncounted(b, url, fmt.Sprintf("--json --max-concurrency %d --osl %s %s", c.concurrency, c.osl, flags)).exits(0).point()
			}
			for b.Loop() {
				reportAgainst(b, measure("--until-stable"), measure(fmt.Sprint("--num-prompts ", 10*c.concurrency)), measure(fmt.Sprint("--num-prompts ", 100*c.concurrency)))
			}
		})
	}
}
