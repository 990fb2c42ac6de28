package cli

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"

	"plateau/examples"
	"plateau/internal/result"
	"plateau/internal/testenv"
)

const gatedSpec = `
name: job
model: m
engine: trtllm
site: {gpus_per_node: 4}
workers:
  prefill: {count: 2, tp: 4, options: {max_batch_size: 1, cache_transceiver_config: &t {backend: UCX}}}
  decode: {tp: 8, attention_dp: true, mtp: 1, options: {max_batch_size: 4, cache_transceiver_config: *t, internal_request_auth_key: s3cr3t-key}}
loads:
  - {mode: gen_only, isl: 1024, osl: 200, concurrency: [16, 32]}
  - {mode: gen_only_no_context, name: bare, isl: 1024, osl: 200, concurrency: 8}
  - {mode: ctx_only, name: ctx, isl: 1024, concurrency: 4, rounds: 2}
  - {name: whole, dataset: trtllm_custom, dataset_path: absent.json, concurrency: 64, rounds: 2}
`

func TestARehearsalPlaysEveryMode(t *testing.T) {
	o, dir := runSpec(t, gatedSpec, "--engine", "sim", "--json")
	points := o.exits(0, "rehearsal: the simulator stands in for trtllm").points()
	for i, requests := range []float64{16, 32, 8, 8, 128} {
		if wantMetrics(t, points[i], result.Metrics{"completed": requests}); !points[i].Simulated {
			t.Errorf("%s is not marked as simulated", points[i].Load)
		}
	}
	for _, p := range points[:3] {
		if wantAbsent(t, p, "mean_ttft_ms", "output_throughput"); p.Kind != result.KindGenOnly || p.Steps.Source != result.SourceTimedSlice || p.Steps.Protocol != result.OneCohort {
			t.Errorf("%s: %+v", p.Load, p.Steps)
		}
	}
	// Each gated load had a server of its own, whose first step was a full batch of only that load's requests.
	for concurrency, batch := range map[int]int{16: 2, 32: 4} {
		log := strings.Split(read(t, dir, fmt.Sprintf("out/jobs/job-isl1024_osl200_con%d/attempt-1/decode-0.log", concurrency)), "\n")
		full := fmt.Sprintf("num_scheduled_requests: %d, states = {'num_ctx_requests': 0, 'num_ctx_tokens': 0, 'num_generation_tokens': %d}", batch, 2*batch)
		if !strings.Contains(log[1], "iter = 1,") || !strings.HasSuffix(log[1], full) || !strings.HasSuffix(log[100], full) ||
			!strings.Contains(log[len(log)-2], fmt.Sprintf("currank_total_requests = %d/%d,", batch, concurrency)) {
			t.Errorf("the log starts with %q and ends with %q", log[1], log[len(log)-2])
		}
	}
	for _, file := range filesUnder(t, filepath.Join(dir, "out")) {
		if strings.Contains(read(t, dir, "out", file), "s3cr3t") {
			t.Errorf("%s has a secret", file)
		}
	}
	plateau(t, dir, "run", "spec.yaml").exits(exitFailed, "it needs 4 nodes")
}

// Prefill takes longer for a request than decoding does, so only the gate can fill the batch.
const starvedSpec = `{name: job, model: m, engine: sim,
workers: {prefill: {options: {step_ms: 300, max_batch_size: 1}}, decode: {options: {time_scale: 0.02}}},
loads: [{mode: gen_only, isl: 16, decode_steps: 40, concurrency: 4}]}`

func TestOneCohortNeedsNoFallbackWhereTwoDo(t *testing.T) {
	t.Parallel()
	o, _ := runSpec(t, starvedSpec, "--json")
	if s := o.exits(0).point().Steps; s.Source != result.SourceTimedSlice || s.Kept != 39-8 || s.Context.Rows != 4 {
		t.Errorf("%+v", s)
	}
	o, dir := runSpec(t, starvedSpec, "--json", "--set", "loads.protocol=two_cohorts")
	p := o.exits(0).point()
	if s := p.Steps; s.Source != result.SourceFallback || s.Cohort != result.CohortWarmup || s.Kept != 38 || s.Workers[0].Boundary != 1+39 || s.Context.Rows != 4 {
		t.Errorf("%+v", s)
	}
	wantFinding(t, p.Verdict.Warnings, "fallback", "the warm-up cohort")
	plateau(t, dir, "score", "out", "--no-fallback").exits(exitInvalid, "never filled", "turned off")
}

func TestGenOnlyKeysAreCheckedBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	path := filepath.Join(folder(t, "spec.yaml", starvedSpec), "spec.yaml")
	for settings, phrase := range map[string]string{
		"loads.osl=9":                             "both set the output length",
		"loads.acceptance_length=2":               "impossible at MTP depth 0",
		"workers.decode.mtp=12":                   "needs an acceptance_length",
		"loads.rule=wide-ep loads.warmup_steps=3": "drops its own leading steps",
		"loads.warmup=4":                          "would use up the fill gate",
		"loads.mode=e2e":                          "applies only to",
	} {
		inProcess(t, append([]string{"plan", path}, strings.Fields("--set "+strings.ReplaceAll(settings, " ", " --set "))...)...).exits(exitBadInput, phrase)
	}
	inProcess(t, "plan", path, "--set", "loads.decode_steps=12").exits(0, "too few rows")
	inProcess(t, "plan", path, "--json", "--set", "workers.decode.mtp=3", "--set", "loads.decode_steps=256").exits(0, `"osl": 623`)
}

func TestTheFillGateCountsEveryRequestAndOpensOnce(t *testing.T) {
	t.Parallel()
	url := serve(t, plateauBinary(t), "sim", "--fill-gate=3", "--step-ms=60")
	short := "--random-output-len=2"
	bench(t, url, short, "--num-prompts=2", "--stall-timeout=500ms").exits(exitInvalid, "fell silent")

	url = serve(t, plateauBinary(t), "sim", "--fill-gate=3", "--step-ms=60")
	probe := start(t, "", append([]string{plateauBinary(t)}, benchArgs(url, "--num-prompts=1", "--random-output-len=1")...)...)
	bench(t, url, short, "--num-prompts=2").exits(0) // the stray request is one of the three
	probe.wait().exits(0)
	bench(t, url, short, "--num-prompts=1", "--stall-timeout=20s").exits(0)
}

func TestAWorkerThatCrashesEndsTheJobByName(t *testing.T) {
	t.Parallel()
	o, _ := runSpec(t, "{model: m, engine: sim, workers: {prefill: {count: 2}, decode: {options: {crash_after: 2}}}, loads: "+twoLoads+"}")
	o.exits(exitFailed, "worker decode-0 exited (exit status 1)", "decode-0.log", "injected crash")
}

func TestOtherEnginesAreRehearsedToo(t *testing.T) {
	for _, name := range []string{"sglang", "vllm"} {
		o, _ := runSpec(t, inProcess(t, "init", name).stdout, "--engine", "sim", "--set", "loads.concurrency=4", "--set", "loads.num_prompts=8")
		o.exits(0, "stands in for "+name, "8/8")
	}
}

func TestCorpusConfigsAreRehearsed(t *testing.T) {
	gated := filepath.Join(testenv.Corpus(t, "gen-only"), "configs/ctx4_gen1_dep16_concurrency4096_mtp1.yaml")
	if p := plateau(t, t.TempDir(), "run", gated, "--engine", "sim", "--json").exits(0).point(); p.Metrics["total_output_tokens"] != 4096*435 || p.Steps.DecodeSteps != 256 {
		t.Errorf("%v, %+v", p.Metrics, p.Steps)
	}
	uneven := "disagg-gen_only-gb300_deepseek-v4-pro-fp4_8k1k_con666_ctx6_dep4_gen1_dep16_eplb384_mtp3_ccb-NIXL"
	plateau(t, t.TempDir(), "run", "--config-dir", testenv.Corpus(t, "perf-sanity"), "--case", uneven, "--engine", "sim").exits(0, "rule perf-sanity")
	id := "disagg-e2e-gb300_deepseek-v4-pro-fp4_8k1k_con666_ctx6_dep4_gen1_dep16_eplb384_mtp3_ccb-NIXL"
	plateau(t, t.TempDir(), "run", "--config-dir", testenv.Corpus(t, "perf-sanity"), "--case", id, "--engine", "sim").exits(0, "6660/6660")
	plateau(t, t.TempDir(), "run", "--config-dir", testenv.Corpus(t, "perf-sanity"), "--case", id).exits(exitBadInput, "rehearsed with --engine sim, but not run")
}

func TestEmitWritesFilesAndNeverReplacesAny(t *testing.T) {
	t.Parallel()
	dir := folder(t, "a b/$(spec).yaml", gatedSpec)
	args := []string{"plan", "a b/$(spec).yaml", "--job", "job-e2e", "--partition", "two words", "--emit", "jobs"}
	plateau(t, dir, args...).exits(0, "GPU-hours", "partition:     two words  (--partition)")
	script := read(t, dir, "jobs/job-e2e/job.sbatch")
	for _, line := range []string{"\n#SBATCH \"--partition=two words\"\n", "\n#SBATCH --nodes=4\n", ` run 'a b/$(spec).yaml' --partition 'two words' --job job-e2e --on slurm `} {
		if !strings.Contains(script, line) {
			t.Errorf("the script lacks %q:\n%s", line, script)
		}
	}
	if info, err := os.Stat(filepath.Join(dir, "jobs/job-e2e/decode.yaml")); err != nil || info.Mode().Perm() != 0o600 || len(filesUnder(t, filepath.Join(dir, "jobs/job-e2e"))) != 4 {
		t.Errorf("a file with a secret must be private: %v, %v", info, err)
	}
	plateau(t, dir, args...).exits(exitBadInput, "is not empty")
	plateau(t, dir, "plan", "-", "--emit", "other").exits(exitBadInput, "save that to a file")
}

func TestAMissingDatasetIsGeneratedInDeepSeekV4sForm(t *testing.T) {
	t.Parallel()
	models := filepath.Join(testenv.Need(t, "PLATEAU_TEST_TOKENIZERS"), "tokenizer-deepseek_v3/models")
	dir := folder(t, "m/tokenizer.json", read(t, models, "tokenizer.json"), "m/tokenizer_config.json", "{}",
		"m/encoding/encoding_dsv4.py", "REASONING_EFFORT_MAX = (\n    \"Think (hard).\\n\"\n    \"Go on.\\n\\n\"\n)\n",
		"spec.yaml", `{model: m, engine: sim, tokenizer: model, workers: {server: {options: {step_ms: 60}}}, loads: [{dataset: trtllm_custom,
dataset_path: sets/d.json, nominal: {isl: 100, osl: 3}, generate: {rows: 9, chat_template: deepseek-v4-max}, concurrency: 4, rounds: 1}]}`)
	wantMetrics(t, plateau(t, dir, "run", "spec.yaml", "--json").exits(0, "generating").point(), result.Metrics{"total_input_tokens": 400, "total_output_tokens": 12})
	rows := read(t, dir, "sets/d.json")
	if strings.Count(rows, `"<｜begin▁of▁sentence｜>Think (hard).\nGo on.\n\n<｜User｜>`) != 9 || strings.Count(rows, `<｜Assistant｜><think>"`) != 9 {
		t.Errorf("%.400s", rows)
	}
}

func TestTheSchemaAcceptsTheExamplesAndRefusesASlip(t *testing.T) {
	t.Parallel()
	schema, err := new(decode[jsonschema.Schema](t, inProcess(t, "schema").exits(0).stdout)).Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	validate := func(text string) error {
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		plain, _ := json.Marshal(value)
		return schema.Validate(decode[any](t, string(plain)))
	}
	names, _ := fs.Glob(examples.Files, "*.yaml")
	for _, name := range names {
		text := inProcess(t, "init", name).stdout
		if err := validate(text); err != nil || validate(strings.Replace(text, "concurrency:", "concurency:", 1)) == nil {
			t.Errorf("%s: %v, or a slip passes", name, err)
		}
	}
}
