package cli

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"plateau/internal/testenv"
	"plateau/internal/tokenizer"
)

func qwen(tb testing.TB) (dir string, count func(string) int) {
	dir = filepath.Join(testenv.Need(tb, "PLATEAU_TEST_TOKENIZERS"), "tokenizer-qwen3", "models")
	loaded, err := tokenizer.Load(tb.Context(), dir)
	if err != nil {
		tb.Fatal(err)
	}
	return dir, loaded.Count
}

// countingMock counts text as the model would.
func countingMock(tb testing.TB, count func(string) int) *testenv.Mock {
	return testenv.Serve(tb, func(c *testenv.Call) {
		tokens := c.PromptTokens()
		if text, ok := c.Prompt().(string); ok {
			tokens = count(text)
		}
		c.Wait(200 * ms)
		c.Tokens(2, 20*ms)
		c.Finish(tokens, c.MaxTokens())
	})
}

func TestEachClientsBodyTableAndResultFile(t *testing.T) {
	t.Parallel()
	tokenizerDir, count := qwen(t)
	const common = "date backend model_id tokenizer_id num_prompts tp request_rate burstiness max_concurrency duration completed " +
		"total_input_tokens total_output_tokens request_throughput output_throughput total_token_throughput plateau"
	figures := func(latencies string, statistics ...string) (keys string) {
		for latency := range strings.FieldsSeq(latencies) {
			for _, statistic := range append(statistics, "mean", "median", "std", "p99") {
				keys += " " + statistic + "_" + latency + "_ms"
			}
		}
		return keys
	}
	for like, want := range map[string]struct {
		flags, body, keys, file string
		rows                    []string
		requests                int
	}{
		"trtllm": {
			flags: "--random-ids", requests: 5, file: `^openai-infqps-concurrency2-m-\d{8}-\d{6}\.json$`,
			body: `{"logprobs":null,"model":"m","repetition_penalty":1,"stream":true,"stream_options":{"include_usage":true},"temperature":0,"prompt":"`,
			keys: "request_goodput: user_throughput avg_decoded_tokens_per_iter" + figures("ttft tpot itl"),
			rows: []string{"Total requests:                          4         \n", "Total Token throughput (tok/s):", "User throughput (tok/s):", "Std Dev TPOT (ms):"},
		},
		"inferencex": {
			requests: 4, file: `^vllm-infqps-concurrency2-m-`,
			body: `{"best_of":1,"logprobs":null,"model":"m","stream":true,"stream_options":{"include_usage":true},"temperature":0,"prompt":"`,
			keys: "request_goodput: best_of benchmark_start_time_unix benchmark_end_time_unix input_lens output_lens" + figures("ttft tpot itl e2el", "p90", "p99.9"),
			rows: []string{"============ Serving Benchmark Result ============\nSuccessful requests:                     4         \nBenchmark duration", "P99.9 E2EL (ms):"},
		},
		"vllm": {
			flags: "--request_rate 50", requests: 4, file: `^openai-50\.0qps-concurrency2-m-`,
			body: `{"ignore_eos":true,"logprobs":null,"model":"m","repetition_penalty":1,"stream":true,"stream_options":{"include_usage":true},"prompt":"`,
			keys: "request_goodput endpoint_type label failed max_output_tokens_per_s max_concurrent_requests rtfx" + figures("ttft tpot itl"),
			rows: []string{"Total token throughput (tok/s):", "Request rate configured (RPS):           50.00", "-----Time per Output Token (excl. 1st token)------\n"},
		},
	} {
		mock, dir := countingMock(t, count), t.TempDir()
		flags := strings.Fields("--dataset-name random --trust-remote-code --save-result --metadata tp=8 --like " + like + " " + want.flags)
		inProcess(t, benchArgs(mock.URL, append(flags, "--tokenizer", tokenizerDir, "--result-dir", dir)...)...).exits(0, want.rows...)
		if calls := mock.Calls(); len(calls) != want.requests || !strings.HasPrefix(string(calls[0].Raw), want.body) {
			t.Errorf("%s sent %d requests like %.200s", like, len(calls), calls[0].Raw)
		}
		name := filesUnder(t, dir)[0]
		saved := decode[map[string]any](t, read(t, dir, name))
		wantKeys := slices.Sorted(strings.FieldsSeq(common + " " + want.keys))
		if diff := cmp.Diff(wantKeys, slices.Sorted(maps.Keys(saved))); diff != "" || saved["total_input_tokens"] != 256.0 || !regexp.MustCompile(want.file).MatchString(name) {
			t.Errorf("%s wrote %s with %v input tokens\n%s", like, name, saved["total_input_tokens"], diff)
		}
	}
}

func TestTheRangeRatioMeansWhatEachClientMeans(t *testing.T) {
	t.Parallel()
	tokenizerDir, count := qwen(t)
	for like, want := range map[string][2]int{"trtllm": {5, 46}, "vllm": {5, 47}, "inferencex": {20, 26}} {
		o := inProcess(t, "dataset", "--like", like, "--tokenizer", tokenizerDir, "--dataset-name=random", "--random-ids", "--format=trtllm_bench",
			"--random-input-len=26", "--random-range-ratio=0.8", "--num-prompts=2000").exits(0)
		var lengths []int
		for line := range strings.Lines(o.stdout) {
			lengths = append(lengths, count(decode[struct{ Prompt string }](t, line).Prompt))
		}
		if got := [2]int{slices.Min(lengths), slices.Max(lengths)}; got != want {
			t.Errorf("%s: lengths span %v, want %v", like, got, want)
		}
	}
}

func TestDetailedAndAppendedResults(t *testing.T) {
	t.Parallel()
	mock := testenv.Serve(t, (*testenv.Call).Answer)
	path := filepath.Join(t.TempDir(), "new", "result.json")
	for range 2 {
		inProcess(t, benchArgs(mock.URL, "--save-detailed", "--append-result", "--result-filename", path, "--lora-modules", "a", "b", "--lora-assignment=round-robin")...).exits(0, "Verdict:")
	}
	lines := strings.Split(read(t, path), "\n")
	saved := decode[struct {
		Completed int
		ITLs      [][]float64 `json:"itls"`
		Texts     []string    `json:"generated_texts"`
		P99       float64     `json:"p99_ttft_ms"`
	}](t, lines[len(lines)-1])
	if len(lines) != 2 || saved.Completed != 4 || len(saved.ITLs[3]) != 7 || saved.Texts[3] != strings.Repeat(" x", 8) || saved.P99 < 200 {
		t.Errorf("%d lines, the last %+v", len(lines), saved)
	}
	if calls := mock.Calls(); calls[0].Body["model"] == calls[1].Body["model"] {
		t.Error("the adapters were not used in turn")
	}
}

func TestADatasetIsWrittenOnceForManyJobsAndReadBack(t *testing.T) {
	t.Parallel()
	tokenizerDir, count := qwen(t)
	for _, format := range []string{"trtllm_custom", "trtllm_bench"} {
		dir := t.TempDir()
		args := []string{"dataset", "--tokenizer", tokenizerDir, "--isl=100", "--osl=7", "--num-prompts=50", "--use-chat-template", "--format", format, "--out", "data.json"}
		var jobs sync.WaitGroup
		for range 4 {
			jobs.Go(func() {
				if o := plateau(t, dir, args...); o.status != 0 {
					t.Errorf("exit status %d: %s", o.status, o.stderr)
				}
			})
		}
		jobs.Wait()
		before := read(t, dir, "data.json")
		plateau(t, dir, append(args, "--seed=1")...).exits(exitBadInput, "other content", "--force")
		if files := filesUnder(t, dir); len(files) != 1 || read(t, dir, "data.json") != before {
			t.Errorf("the file changed, or has company: %v", files)
		}

		load := []string{"--dataset-name", format, "--dataset-path", filepath.Join(dir, "data.json"), "--max-concurrency=50"}
		url := countingMock(t, count).URL
		if m := bench(t, url, append(load, "--num-prompts=50")...).exits(0).point().Metrics; m["total_input_tokens"] != 5000 || m["total_output_tokens"] != 350 {
			t.Errorf("%s: %v tokens in and %v out", format, m["total_input_tokens"], m["total_output_tokens"])
		}
		bench(t, url, append(load, "--num-prompts=51")...).exits(exitBadInput, "has 50 usable rows, but the load needs 51")
	}
}

func TestATraceKeepsItsTimingAndItsSharedBlocks(t *testing.T) {
	t.Parallel()
	dir := folder(t, "trace.jsonl", `{"timestamp":5000,"input_length":1100,"output_length":2,"hash_ids":[7,8,31]}
{"timestamp":6000,"input_length":1030,"output_length":3,"hash_ids":[7,8,32]}
`)
	url := serve(t, plateauBinary(t), "sim", "--prefix-cache", "--step-ms=100")
	p := inProcess(t, "bench", "--base-url", url, "--dataset-name=mooncake", "--dataset-path", filepath.Join(dir, "trace.jsonl"), "--json").exits(0).point()
	wantAtLeast(t, p, "duration", 1)
	if m := p.Metrics; m["cached_tokens"] != 1024 || m["total_input_tokens"] != 2130 || m["total_output_tokens"] != 5 || p.Provenance.Model != "demo" {
		t.Errorf("model %q, metrics %v", p.Provenance.Model, m)
	}
}
