package cli

import (
	"bytes"
	"encoding/csv"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"

	"plateau/internal/iterlog/logtest"
	"plateau/internal/result"
	"plateau/internal/testenv"
)

// scoredConfig has a full batch of 8 requests and 32 tokens on a rank.
const scoredConfig = `benchmark: {mode: gen_only, concurrency_list: '256', input_length: 8192, output_length: 623}
hardware: {gpus_per_node: 4, num_ctx_servers: 1, num_gen_servers: 1}
environment: {worker_env_var: ENABLE_PERFECT_ROUTER=1}
worker_config:
  ctx: {tensor_parallel_size: 4, moe_expert_parallel_size: 4, enable_attention_dp: true}
  gen:
    tensor_parallel_size: 32
    moe_expert_parallel_size: 32
    enable_attention_dp: true
    speculative_config: {decoding_type: MTP, max_draft_len: 3}
`

const timedSlice, wholeLog = "logs/concurrency_256/gen_only_0.txt", "logs/3_output_GEN_0.log"

func stepLog(layout byte, rows, requests int, ms float64) string {
	return logtest.Log(layout, logtest.Repeat(rows, logtest.Step{Iter: 1, Fetched: 256, Requests: requests, Tokens: 4 * requests, HostMs: 2 * ms, DeviceMs: ms})...)
}

func scoreWith(tb testing.TB, dir string, more ...string) outcome {
	return inProcess(tb, append([]string{"score", filepath.Join(dir, "logs"), "--config", filepath.Join(dir, "case.yaml")}, more...)...)
}

func alike(got, want any) bool {
	a, isNumber := got.(float64)
	b, _ := want.(float64)
	return got == want || isNumber && math.Abs(a-b) <= 1e-9*math.Abs(b)
}

func wantSameFields(tb testing.TB, got, want map[string]any) {
	tb.Helper()
	for key := range want {
		if !alike(got[key], want[key]) {
			tb.Errorf("%s is %v, want %v", key, got[key], want[key])
		}
	}
	if len(got) != len(want) {
		tb.Errorf("got %v, want the fields of %v", got, want)
	}
}

func wantSameTable(t *testing.T, got, want string) {
	t.Helper()
	cells := func(text string) (all []any) {
		rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		for _, cell := range slices.Concat(rows...) {
			if number, err := strconv.ParseFloat(cell, 64); err == nil && strings.Contains(cell, ".") {
				all = append(all, number)
			} else {
				all = append(all, cell)
			}
		}
		return all
	}
	if !slices.EqualFunc(cells(got), cells(want), alike) {
		t.Errorf("got\n%.600s\nwant\n%.600s", got, want)
	}
}

func TestScoreGivesUpstreamsFilesForTheCorpus(t *testing.T) {
	t.Parallel()
	corpus, out := testenv.Corpus(t, "gen-only"), t.TempDir()
	for name, config := range map[string]string{"tep": "tep4_concurrency4", "dep-duplicates-outliers": "dep32_concurrency256", "fallback": "dep32_concurrency1024"} {
		logs := filepath.Join(corpus, "logs", name)
		args := []string{"score", logs, "--config", filepath.Join(corpus, "configs/ctx1_gen1_"+config+"_mtp3.yaml"), "--decode-steps", "256", "--model", "deepseek-ai/DeepSeek-V4-Pro"}
		if got := inProcess(t, append(args, "--format", "inferencex")...).exits(0).stdout; got != read(t, logs, "expected-result.json") {
			t.Errorf("%s gives %s", name, got)
		}
		points := folder(t, "points.json", inProcess(t, append(args, "--json")...).exits(0).stdout)
		row := inProcess(t, "export", filepath.Join(points, "points.json"), "--format", "inferencex", "--label", "hw=gb300-nv", "--label", "framework=trt",
			"--label", "precision=fp4", "--label", "spec_decoding=offline", "--label", "model_prefix=dsv4", "--label", "image=example/trtllm:1").exits(0)
		wantSameFields(t, decode[[]map[string]any](t, row.stdout)[0], decode[map[string]any](t, read(t, logs, "expected-agg.json")))

		if o := inProcess(t, "score", logs, "--rule", "inferencex-csv", "--out", out); name == "fallback" {
			o.exits(exitInvalid, "nothing was scored", "never filled")
		} else if o.exits(0); read(t, out, "gen_only_perf.csv") != read(t, logs, "expected-perf.csv") {
			t.Errorf("%s gives %s", name, read(t, out, "gen_only_perf.csv"))
		}
	}
	logs := filepath.Join(corpus, "logs/wide-ep-2025")
	inProcess(t, "score", logs, "--out", out).exits(0, "rule wide-ep", "412.0 ms")
	wantSameTable(t, read(t, out, "_iterlog.csv"), read(t, logs, "expected-summary.csv"))
	wantSameTable(t, read(t, out, "ctx1_gen1_dep16_batch1024_eplb288_mtp1/concurrency_1024/gen_only.csv"), read(t, logs, "expected-rows.csv"))
}

func TestScoreReadsLogsAndConfigsAsUsersKeepThem(t *testing.T) {
	t.Parallel()
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(stepLog('C', 40, 8, 20)))
	w.Close()
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	for name, files := range map[string][]string{
		"layout D":   {timedSlice, stepLog('D', 40, 8, 20)},
		"layout E":   {timedSlice, stepLog('E', 40, 8, 20)},
		"compressed": {timedSlice + ".gz", packed.String()},
		"Windows":    {timedSlice, windows(stepLog('C', 40, 8, 20)), "case.yaml", windows(scoredConfig)},
		"PowerShell": {timedSlice, "\xff\xfe" + strings.Join(strings.Split(stepLog('C', 40, 8, 20), ""), "\x00") + "\x00"},
		"loose":      {"logs/gen_only.txt", stepLog('C', 40, 8, 20)},
		"leftovers":  {timedSlice, stepLog('C', 40, 8, 20), "logs/concurrency_256/gen_only_line_0.txt", "171\n", "logs/gen_only.txt", "", "logs/start_logs/3_output_GEN_0.log", ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := scoreWith(t, folder(t, append([]string{"case.yaml", scoredConfig}, files...)...), "--json").exits(0).point()
			wantMetrics(t, p, result.Metrics{"mean_step_time_ms": 20, "decode_step_throughput": 12800, "token_equivalent_output_throughput": 12800 * 2.44})
			if wantAbsent(t, p, "output_throughput", "mean_tpot_ms"); p.Steps.Kept != 40 || p.Steps.DecodeSteps != 256 || !p.Steps.Acceptance.Assumed {
				t.Errorf("%+v", p.Steps)
			}
		})
	}
}

func TestScoreNamesTheCauseOfBadInput(t *testing.T) {
	t.Parallel()
	good := stepLog('C', 40, 8, 20)
	for _, c := range []struct {
		status      int
		cause, args string
		files       []string
	}{
		{exitBadInput, "has no decode worker's log", "", []string{"logs/notes.txt", ""}},
		{exitBadInput, "gen_only_0.txt is empty", "", []string{timedSlice, "\n"}},
		{exitBadInput, "unknown format", "", []string{timedSlice, "INFO Avg generation throughput: 12 tokens/s\n"}},
		{exitBadInput, "gen_only_0.txt:1: unknown format", "", []string{timedSlice, strings.ReplaceAll(good, "num_generation_tokens", "decoded"), wholeLog, good}},
		{exitBadInput, "cut in its first", "", []string{timedSlice, good[:200]}},
		{exitInvalid, "gen_only_0.txt:40: the log is cut", "", []string{timedSlice, good[:len(good)-30]}},
		{exitBadInput, "no num_scheduled_requests", "", []string{timedSlice, stepLog('A', 40, 8, 20)}},
		{exitBadInput, "ambiguous", "", []string{timedSlice, good, "logs/concurrency_256/gen_only_1.txt", good}},
		{exitBadInput, "ambiguous: found 2 runs", "", []string{"logs/a/concurrency_256/gen_only_0.txt", good, "logs/b/concurrency_256/gen_only_0.txt", good}},
		{exitBadInput, "has timed slices for 128", "", []string{"logs/concurrency_128/gen_only_0.txt", good}},
		{exitBadInput, "more requests, up to 16", "", []string{timedSlice, good + stepLog('C', 90, 16, 30)}},
		{exitBadInput, "at MTP depth 1", "", []string{timedSlice, good, "case.yaml", strings.Replace(scoredConfig, "len: 3", "len: 1", 1)}},
		{exitBadInput, "contradicts the run", "", []string{timedSlice, good, "logs/gen_config.yaml", "tensor_parallel_size: 8"}},
		{exitBadInput, "case.yaml:1: benchmark.concurrency_list", "", []string{timedSlice, good, "case.yaml", strings.Replace(scoredConfig, "'256'", "many", 1)}},
		{exitBadInput, "has no worker_config.gen", "", []string{timedSlice, good, "case.yaml", "model: m"}},
		{exitInvalid, "never filled", "", []string{timedSlice, stepLog('C', 40, 7, 20)}},
		{exitInvalid, "the fallback to the whole worker log is turned off", "--no-fallback", []string{timedSlice, stepLog('C', 40, 7, 20), wholeLog, good}},
		{exitInvalid, `"invalid": "too_few_rows"`, "--format=inferencex", []string{timedSlice, stepLog('C', 1, 8, 20), wholeLog, good}},
		{exitBadInput, "--decode-steps: must be from 1", "--decode-steps=0", nil},
		{exitBadInput, "wide-ep", "--rule=wideep", nil},
		{exitBadInput, "impossible at MTP depth 3", "--acceptance-length=4.5", []string{timedSlice, good}},
	} {
		t.Run(c.cause, func(t *testing.T) {
			scoreWith(t, folder(t, append([]string{"case.yaml", scoredConfig}, c.files...)...), strings.Fields(c.args)...).exits(c.status, c.cause)
		})
	}
}

func TestScoreTakesAFolderOfManyRuns(t *testing.T) {
	t.Parallel()
	dir := folder(t,
		"tep2/bm_ctx1_gen1_dep4_batch8_eplb0_mtp3/concurrency_32/gen_only.txt", stepLog('B', 100, 8, 10),
		"tep2/bm_dep16_concurrency128_eplb288_mtp3/concurrency_128/gen_only.txt", stepLog('B', 70, 8, 20),
		"tep2/bm_unnamed/concurrency_8/gen_only.txt", stepLog('B', 100, 8, 20),
		"tep2/other_tep4_mtp3/concurrency_8/gen_only.txt", stepLog('B', 100, 8, 20))
	inProcess(t, "score", filepath.Join(dir, "tep2/bm")).exits(exitInvalid, "2 of 3 points are invalid", "bm_unnamed tells the size of a full batch")
	wantSameTable(t, read(t, dir, "tep2/bm_iterlog.csv"), `name,concurrency,throughput_per_user,throughput_per_gpu,output_throughput,elapsed_time_avg,number_iters,invalid
dep_16_eplb288_mtp3,128,67.0,536.0,8576.0,0.04,10,too_few_rows
dep_4_eplb0_mtp3,32,134.0,1072.0,4288.0,0.02,40,`)
	if rows := read(t, dir, "tep2/bm_ctx1_gen1_dep4_batch8_eplb0_mtp3/concurrency_32/gen_only.csv"); !strings.Contains(rows, "\n32,51,0,0,128,256,0.02,2026-07-07 11:40:01,8,0,0,32,1600.0\n") {
		t.Error(rows)
	}

	dir = folder(t, "a_tep8_concurrency8_mtp3/3_output_GEN_0.log", stepLog('C', 40, 8, 10), "b_tep4_mtp3/concurrency_8/gen_only_0.txt", stepLog('E', 40, 8, 20))
	inProcess(t, "score", dir, "--accept-rate", "1:1.5,3:2").exits(0, result.SourceFallback)
	if table := read(t, dir, "inferencex_iterlog.csv"); !strings.HasSuffix(table, "\ntep_4_eplb0_mtp3,8,100.0,200.0,800.0,0.02,40\ntep_8_eplb0_mtp3,8,200.0,200.0,1600.0,0.01,40\n") {
		t.Error(table)
	}
}

func TestScoreNeedsNoConfigForAHarnesssOwnDirectory(t *testing.T) {
	t.Parallel()
	dir := folder(t, "concurrency_4096/gen_only_0.txt", logtest.Log('C', logtest.Repeat(30, logtest.Step{Requests: 256, Tokens: 512, DeviceMs: 40})...))
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(testenv.Corpus(t, "gen-only"), "dry-run/ctx4_gen1_dep16_concurrency4096_mtp1"))); err != nil {
		t.Fatal(err)
	}
	inProcess(t, "score", dir, "--decode-steps", "256", "--format", "inferencex").
		exits(0, `"num_ctx_gpu": 16`, `"num_gen_gpu": 16`, `"moe_routing": "perfect"`, `"timed_max_tokens": 435`, `"output_throughput": 102400.0`)
}

func TestScoreAveragesPerfSanitysWorkers(t *testing.T) {
	t.Parallel()
	dir := folder(t, "gen_server_0.log", stepLog('E', 40, 8, 10), "gen_server_1.log", stepLog('E', 90, 8, 20))
	inProcess(t, "score", dir, "--format", "perf-sanity").exits(0, "Average Per Iter Device Step Time (ms): 15.0\n", "Stdev Per Iter Device Step Time (ms): 0.0\n")
}

func TestOurOwnRunIsScoredAgainFromItsPointsFoldersAlone(t *testing.T) {
	t.Parallel()
	o, dir := runSpec(t, `{name: job, model: m, engine: sim, workers: {prefill: {}, decode: {count: 2, mtp: 2, options: {time_scale: 0.02, noise: 0.05}}},
loads: [{mode: gen_only, isl: 16, decode_steps: 200, concurrency: 8}]}`, "--json")
	ran, moved := o.exits(0).point(), filepath.Join(t.TempDir(), "moved")
	logs, _ := filepath.Glob(filepath.Join(dir, "out/jobs/*/*/*.log"))
	for _, log := range logs {
		os.Remove(log)
	}
	if err := os.Rename(filepath.Join(dir, "out"), moved); err != nil {
		t.Fatal(err)
	}
	if again := inProcess(t, "score", moved, "--json").exits(0); again.stdout != o.stdout {
		t.Errorf("scored again: %s\nat first: %s", again.stdout, o.stdout)
	}
	if s := ran.Steps; len(s.Workers) != 2 || s.TokenBudget != 453 || s.Acceptance.Source != result.AcceptanceMeasured || s.Dropped[result.DropWarmup] != 2*39 || s.Context.Tokens != 8*16 {
		t.Errorf("%+v", s)
	}
	before := filesUnder(t, moved)
	other := inProcess(t, "score", moved, "--rule", "wide-ep", "--acceptance-length", "2", "--json").exits(0).point()
	if other.Steps.Dropped[result.DropWarmup] != 2*50 || !other.Steps.Acceptance.Assumed || slices.Equal(other.Basis, ran.Basis) || !slices.Equal(filesUnder(t, moved), before) {
		t.Errorf("%+v", other)
	}
	inProcess(t, "score", moved, "--format", "inferencex").exits(0, `"simulated": true`, `"num_gen_gpu": 2`)
	inProcess(t, "score", moved, "--format", "csv").exits(0, ",simulated\n")
	inProcess(t, "score", moved, "--decode-steps", "256").exits(exitBadInput, "contradicts the run")
	inProcess(t, "score", moved, "--config", filepath.Join(folder(t, "c.yaml", scoredConfig), "c.yaml")).exits(exitBadInput, "contradicts the run")
}
