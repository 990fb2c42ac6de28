package score

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"plateau/internal/result"
	"plateau/internal/testenv"
)

const ms = 1_000_000

// streamed is a request that is sent at once and whose chunks come at the given milliseconds after.
func streamed(sentMs int64, tokens int, chunksMs ...int64) result.Record {
	sent := sentMs*ms + 1
	r := result.Record{
		DueNs: sent, ReadyNs: sent, WriteNs: sent, SentNs: sent, FirstTokenNs: sent + chunksMs[0]*ms, LastTokenNs: sent + slices.Max(chunksMs)*ms,
		WantPromptTokens: 100, PromptTokens: 100, WantOutputTokens: tokens, OutputTokens: tokens, CountedBy: result.ByUsage, FinishReason: "length",
	}
	for i := range chunksMs[1:] {
		r.GapsUs = append(r.GapsUs, uint32(1000*(chunksMs[i+1]-chunksMs[i])))
	}
	r.EndNs = r.LastTokenNs
	return r
}

func traceOf(concurrency int, records ...result.Record) *result.Trace {
	return &result.Trace{
		Intent: result.Intent{Requests: len(records), Concurrency: concurrency, Streaming: true, IgnoreEOS: true, TokenTolerance: 8},
		Clock:  result.KernelClock, Records: records,
	}
}

func wantMetrics(t *testing.T, trace *result.Trace, want result.Metrics) {
	t.Helper()
	got, _ := Serving(trace)
	for name, value := range want {
		if v, measured := got[name]; !measured || math.Abs(v-value) > 1e-6 {
			t.Errorf("%s = %v (measured: %v), want %v", name, v, measured, value)
		}
	}
}

func TestOneRequestWorkedByHand(t *testing.T) {
	trace := traceOf(1, streamed(0, 5, 100, 140, 180))
	trace.Intent.GPUs = 4
	wantMetrics(t, trace, result.Metrics{
		"mean_ttft_ms": 100, "mean_itl_ms": 40, "mean_e2el_ms": 180, "mean_tpot_ms": 20, "duration": 0.18, "achieved_concurrency": 1,
		"output_throughput": 5 / 0.18, "total_token_throughput_per_gpu": 105 / 0.18 / 4, "user_throughput": 5 / 0.18, "output_throughput_per_user": 50,
	})
	trace.Records[0].ChunkTokens = []uint32{3, 1, 1}
	wantMetrics(t, trace, result.Metrics{"mean_tpot_ms": 40})
}

func TestPercentilesAreNumPys(t *testing.T) {
	trace := traceOf(4, streamed(0, 1, 10), streamed(0, 1, 20), streamed(0, 1, 30), streamed(0, 1, 40))
	trace.Intent.Percentiles, trace.Intent.Goodput.TTFTMs, trace.Intent.Goodput.TPOTMs = []float64{0, 100}, new(20.0), new(0.0)
	wantMetrics(t, trace, result.Metrics{
		"median_ttft_ms": 25, "p90_ttft_ms": 37, "p0_ttft_ms": 10, "p100_ttft_ms": 40, "std_ttft_ms": math.Sqrt(125), "request_goodput": 2 / 0.04,
	})
}

func TestTheSaturatedWindowLeavesOutTheDrain(t *testing.T) {
	wantMetrics(t, traceOf(2, streamed(0, 2, 50, 100), streamed(0, 2, 100, 200), streamed(100, 2, 50, 900)), result.Metrics{
		"saturated_start_s": 0, "saturated_end_s": 0.2, "saturated_output_throughput": 25, "output_throughput": 6,
		"achieved_concurrency": 1.2, "max_concurrent_requests": 2,
	})
}

func TestVerdicts(t *testing.T) {
	merged := func(lagNs int64) func(*result.Record) {
		return func(r *result.Record) {
			r.GapsUs[0], r.GapsUs[1], r.Reads = 0, 100_000, result.Reads{MergedWithFirst: 1, FirstLagNs: lagNs}
		}
	}
	for name, c := range map[string]struct {
		change          func(*result.Record)
		reason, warning string
	}{
		"faultless":               {func(*result.Record) {}, "", ""},
		"a token short":           {func(r *result.Record) { r.OutputTokens-- }, "", "output_drift"},
		"short":                   {func(r *result.Record) { r.OutputTokens -= 5 }, "short_output", ""},
		"long":                    {func(r *result.Record) { r.OutputTokens += 50 }, "long_output", ""},
		"a BOS":                   {func(r *result.Record) { r.PromptTokens++ }, "", "prompt_drift"},
		"a cut prompt":            {func(r *result.Record) { r.PromptTokens -= 9 }, "prompt_length", ""},
		"no usage":                {func(r *result.Record) { r.PromptTokens, r.CountedBy = 0, result.ByMaxTokens }, "", "no_usage"},
		"a cached BOS":            {func(r *result.Record) { r.CachedTokens = new(1) }, "", ""},
		"a cached prompt":         {func(r *result.Record) { r.CachedTokens = new(96) }, "unexpected_cache_hits", ""},
		"a shared prefix":         {func(r *result.Record) { r.CachedTokens, r.SharedTokens = new(96), 96 }, "", ""},
		"sent a little late":      {func(r *result.Record) { r.ReadyNs -= 10 * ms }, "", "client_late"},
		"sent late":               {func(r *result.Record) { r.ReadyNs -= 50 * ms }, "client_late", ""},
		"read late but alone":     {func(r *result.Record) { r.Reads.FirstLagNs = 40 * ms }, "", ""},
		"read late and merged":    {merged(40 * ms), "client_late", ""},
		"batched by the server":   {merged(ms / 10), "", ""},
		"taken slowly by a peer ": {func(r *result.Record) { r.WriteNs, r.ReadyNs = -50*ms, -50*ms }, "", "slow_upload"},
	} {
		r := streamed(0, 128, 100, 150, 200)
		c.change(&r)
		_, verdict := Serving(traceOf(1, r))
		code := func(findings []result.Finding) (codes string) {
			for _, f := range findings {
				codes += f.Code
			}
			return codes
		}
		if code(verdict.Reasons) != c.reason || code(verdict.Warnings) != c.warning || verdict.Valid != (c.reason == "") {
			t.Errorf("%s: %+v", name, verdict)
		}
	}
}

func TestAModelMayStopByItselfWithoutIgnoreEOS(t *testing.T) {
	trace := traceOf(1, streamed(0, 128, 100, 150))
	trace.Intent.IgnoreEOS, trace.Records[0].OutputTokens = false, 2
	if _, verdict := Serving(trace); verdict.Valid {
		t.Error("a reply that was cut at a limit is valid")
	}
	trace.Records[0].FinishReason = "stop"
	if _, verdict := Serving(trace); !verdict.Valid {
		t.Errorf("%+v", verdict)
	}
}

func TestAcceptanceLengthFromVerifyCallsAlone(t *testing.T) {
	trace := traceOf(1, streamed(0, 11, 100, 150))
	trace.Server = &result.ServerReport{Totals: map[string]float64{result.TotalDrafts: 4}}
	wantMetrics(t, trace, result.Metrics{"acceptance_length": 2.5})
}

func TestAnyRecordsScoreSoundly(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		var gaps []float64
		records := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) result.Record {
			chunks := slices.Sorted(slices.Values(rapid.SliceOfN(rapid.Int64Range(0, 5000), 1, 6).Draw(t, "chunks")))
			r := streamed(rapid.Int64Range(0, 3000).Draw(t, "sent"), len(chunks)+rapid.IntRange(0, 9).Draw(t, "more"), chunks...)
			if rapid.IntRange(0, 9).Draw(t, "fails") == 9 {
				r.Failure = &result.Finding{Code: result.FailCut}
			}
			return r
		}), 0, 30).Draw(t, "records")
		allGood := len(records) > 0
		for _, r := range records {
			if allGood = allGood && r.Succeeded(); r.Succeeded() {
				for _, gap := range r.GapsUs {
					gaps = append(gaps, float64(gap)/1000)
				}
			}
		}
		trace := traceOf(rapid.IntRange(0, 40).Draw(t, "concurrency"), records...)
		trace.Intent.OpenLoop = rapid.Bool().Draw(t, "open")
		m, verdict := Serving(trace)
		if _, err := json.Marshal(m); err != nil || verdict.Valid != allGood || m["achieved_concurrency"] > m["max_concurrent_requests"]+1e-9 {
			t.Fatalf("%v, %+v, %v", err, verdict, m)
		}
		if slices.Sort(gaps); len(gaps) > 0 {
			if median := (gaps[len(gaps)/2] + gaps[(len(gaps)-1)/2]) / 2; math.Abs(m["median_itl_ms"]-median) > 1e-9 {
				t.Fatalf("median ITL %v, want %v", m["median_itl_ms"], median)
			}
		}
	})
}
