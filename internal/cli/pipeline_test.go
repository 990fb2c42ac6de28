package cli

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"plateau/internal/testenv"
)

type resultRow = map[string]any

func exportedRows(tb testing.TB, dir string, status int, args ...string) []resultRow {
	tb.Helper()
	return decode[[]resultRow](tb, plateau(tb, dir, append([]string{"export", "--format", "inferencex"}, args...)...).exits(status).stdout)
}

func asLabels(pairs string) (flags []string) {
	for pair := range strings.FieldsSeq(pairs) {
		flags = append(flags, "--label", pair)
	}
	return flags
}

// wantFields compares only the fields that are wanted.
func wantFields(tb testing.TB, row, want resultRow) {
	tb.Helper()
	got := maps.Clone(row)
	maps.DeleteFunc(got, func(name string, _ any) bool { return want[name] == nil })
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-9, 0)); diff != "" {
		tb.Errorf("%v at %v: %s", row["source_config"], row["conc"], diff)
	}
}

func TestTheGB300RowsBecomeResultRows(t *testing.T) {
	corpus, dir := testenv.Corpus(t, "gen-only"), folder(t, "sites/gb300-nv.yaml", "partition: theirs\n")
	master := filepath.Join(testenv.Corpus(t, "inferencex"), "nvidia-master.yaml")
	matrix := plateau(t, dir, "matrix", "test-config", "--config-files", master, "--config-keys", "dsv4-fp4-gb300-trt-offline").exits(0).stdout
	rows := filepath.Join(folder(t, "rows.json", matrix), "rows.json")
	plateau(t, dir, "run", rows, "--config-dir", filepath.Join(corpus, "configs"), "--site", "sites", "--engine", "sim", "--out", "out").exits(0)

	results := exportedRows(t, dir, 0, "out")
	if len(results) != 12 {
		t.Fatalf("got %d rows", len(results))
	}
	shape := decode[resultRow](t, read(t, corpus, "logs/tep/expected-agg.json"))
	shape["simulated"], shape["spec_tokens_per_step_observed"] = true, true // upstream's adapter never measures acceptance
	for _, job := range decode[[]resultRow](t, matrix) {
		prefill, decoder := job["prefill"].(resultRow), job["decode"].(resultRow)
		config := filepath.Base(prefill["additional-settings"].([]any)[0].(string))
		row := results[max(slices.IndexFunc(results, func(row resultRow) bool { return row["source_config"] == config }), 0)]
		if diff := cmp.Diff(slices.Sorted(maps.Keys(shape)), slices.Sorted(maps.Keys(row))); diff != "" {
			t.Fatalf("%s: %s", config, diff)
		}
		conc, mtp, accepted, budget := job["conc"].([]any)[0].(float64), 3.0, 2.44, 623.0
		if strings.Contains(config, "mtp1") {
			mtp, accepted, budget = 1, 1.7, 435
		}
		front, back := prefill["num-worker"].(float64)*prefill["tp"].(float64), decoder["tp"].(float64)
		rate := conc / row["mean_tpot"].(float64)
		wantFields(t, row, resultRow{
			"hw": "simulated-gb300-nv", "simulated": true, "source_config": config, "conc": conc, "image": job["image"], "model": job["model"],
			"infmax_model_prefix": "dsv4", "framework": "trt", "precision": "fp4", "spec_decoding": "mtp", "disagg": true, "isl": 8192.0, "osl": 256.0,
			"decode_steps": 256.0, "mtp": mtp, "timed_max_tokens": budget, "moe_routing": "perfect", "iteration_log_source": "timed_slice",
			"decode_ep": decoder["ep"], "decode_dp_attention": fmt.Sprint(decoder["dp-attn"]), "num_prefill_gpu": front, "num_decode_gpu": back,
			"tput_per_gpu": rate / (front + back), "output_tput_per_gpu": rate / back, "token_equivalent_output_throughput": rate * accepted,
		})
	}
}

func TestUpstreamsLogsAndResultsGiveUpstreamsRows(t *testing.T) {
	t.Parallel()
	corpus := testenv.Corpus(t, "gen-only")
	const identity = "hw=gb300-nv image=example/trtllm:1 model_prefix=dsv4 precision=fp4 "
	for _, name := range []string{"tep", "fallback", "dep-duplicates-outliers"} {
		logs := filepath.Join(corpus, "logs", name)
		want := decode[resultRow](t, read(t, logs, "expected-agg.json"))
		config := want["source_config"].(string)
		scored := inProcess(t, "score", filepath.Join(logs, strings.TrimSuffix(config, ".yaml")), "--config", filepath.Join(corpus, "configs", config),
			"--decode-steps", "256", "--model", want["model"].(string), "--json").exits(0)
		dir, workers := folder(t, "points.json", scored.stdout), "framework=trt isl=8192"
		for field := range strings.FieldsSeq("prefill_num_workers prefill_tp prefill_ep prefill_dp_attention decode_num_workers decode_ep decode_dp_attention") {
			workers += fmt.Sprintf(" %s=%v", field, want[field])
		}
		for path, labels := range map[string]string{"points.json": identity, filepath.Join(logs, "expected-result.json"): identity + workers} {
			if diff := cmp.Diff([]resultRow{want}, exportedRows(t, dir, 0, append(asLabels(labels), path)...), cmpopts.EquateApprox(1e-9, 0)); diff != "" {
				t.Errorf("%s, from %s: %s", name, filepath.Base(path), diff)
			}
		}
	}
}

const (
	rowsSpec = `engine: trtllm
site: {gpus_per_node: 4}
workers:
  prefill: {tp: 2, options: {cache_transceiver_config: &t {backend: UCX}}}
  decode: {tp: 4, mtp: 1, options: {cache_transceiver_config: *t}}
loads: [{mode: %s, isl: 64, osl: 16, concurrency: [2, 4], rounds: 2}]
`
	rowOfSpec = `{"image": "example/trtllm:1", "model": "example/Large", "model-prefix": "large", "precision": "fp4", "framework": "trt", "runner": "gb200-nv",
"isl": 64, "osl": %d, "spec-decoding": %q, "conc": [4], "disagg": true, "decode": {"num-worker": 1, "tp": 4, "ep": 1, "dp-attn": false},
"prefill": {"num-worker": 1, "tp": 2, "ep": 1, "dp-attn": false, "additional-settings": ["CONFIG_FILE=large.yaml"]}}`
)

// runRow rehearses a row whose config is a spec.
func runRow(tb testing.TB, mode, speculation string, osl int) (outcome, string) {
	dir := folder(tb, "large.yaml", fmt.Sprintf(rowsSpec, mode), "row.json", fmt.Sprintf(rowOfSpec, osl, speculation))
	return plateau(tb, dir, "run", "row.json", "--engine", "sim", "--out", "out", "--json"), dir
}

func TestAnOrdinaryRowBecomesAResultRow(t *testing.T) {
	t.Parallel()
	o, dir := runRow(t, "e2e", "mtp", 16)
	m := o.exits(0).point().Metrics
	total, output := m["total_token_throughput"], m["output_throughput"]
	wantFields(t, exportedRows(t, dir, 0, "out")[0], resultRow{
		"hw": "simulated-gb200-nv", "model": "example/Large", "spec_decoding": "mtp", "conc": 4.0, "isl": 64.0, "osl": 16.0, "is_multinode": true,
		"tput_per_gpu": total / 6, "output_tput_per_gpu": output / 4, "input_tput_per_gpu": (total - output) / 2,
		"median_intvty": 1000 / m["median_tpot_ms"], "median_e2el": m["median_e2el_ms"] / 1000, "p99.9_ttft": m["p99.9_ttft_ms"] / 1000,
	})
}

func TestNoFormOfAPointLosesItsMarks(t *testing.T) {
	t.Parallel()
	labels := asLabels("hw=gb200-nv isl=64 prefill_num_workers=1 prefill_tp=2 prefill_ep=1 prefill_dp_attention=false decode_num_workers=1 decode_ep=1 decode_dp_attention=false")
	const enough, tooFew = 64, 8
	for steps, status := range map[int]int{enough: 0, tooFew: exitInvalid} {
		o, dir := runRow(t, "gen_only", "offline", steps)
		forms := folder(t, "points.json", o.exits(status).stdout, "adapter.json", plateau(t, dir, "score", "out", "--format", "inferencex").exits(status).stdout)
		for _, path := range []string{"out", "out/results.json", filepath.Join(forms, "points.json"), filepath.Join(forms, "adapter.json")} {
			exported := plateau(t, dir, append([]string{"export", "--format", "inferencex", path}, labels...)...)
			if status == 0 {
				wantFields(t, decode[[]resultRow](t, exported.exits(0).stdout)[0], resultRow{"hw": "simulated-gb200-nv", "simulated": true, "mtp": 1.0})
			} else if exported.exits(status, "it is invalid").stdout != "" {
				t.Errorf("%s: got %s", path, exported.stdout)
			}
		}
	}
}
