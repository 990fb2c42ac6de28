package inferencex

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"plateau/internal/dialect/pyjson"
	"plateau/internal/result"
	"plateau/internal/testenv"
)

func difference(want string, row pyjson.Object) string {
	var wanted, got map[string]any
	if err := json.Unmarshal([]byte(want), &wanted); err != nil {
		return err.Error()
	}
	if err := json.Unmarshal(pyjson.Append(nil, row), &got); err != nil {
		return err.Error()
	}
	return cmp.Diff(wanted, got, cmpopts.EquateApprox(1e-9, 1e-9))
}

func served(groups ...result.Group) result.Point {
	p := result.Point{
		Job: "job", Load: "load", Kind: result.KindServing, Deployment: &result.Deployment{Nodes: 1, Groups: groups}, Verdict: result.Verdict{Valid: true},
		Labels:     map[string]string{"hw": "h200", "precision": "fp8", "model_prefix": "small", "image": "i"},
		Workload:   result.Workload{ISL: "819-1024", OSL: "128", Concurrency: 8},
		Provenance: result.Provenance{Engine: "trtllm", Model: "m"},
		Metrics:    result.Metrics{"total_token_throughput": 9600, "output_throughput": 1600, "median_ttft_ms": 250, "min_ttft_ms": 1, "median_tpot_ms": 20, "std_tpot_ms": 2},
	}
	p.Qualify()
	return p
}

var (
	server  = result.Group{Role: "server", Count: 1, GPUs: 8, TP: 8, PP: 1, CP: 1, EP: 8, AttentionDP: true, MTP: 2}
	prefill = result.Group{Role: "prefill", Count: 2, GPUs: 2, TP: 2, PP: 1, CP: 1, EP: 1}
	decode  = result.Group{Role: "decode", Count: 1, GPUs: 16, TP: 16, PP: 1, CP: 1, EP: 16, AttentionDP: true}
)

func TestOrdinaryRows(t *testing.T) {
	const common = `"hw": "h200", "conc": 8, "image": "i", "model": "m", "infmax_model_prefix": "small", "framework": "trt", "precision": "fp8",
		"isl": 1024, "osl": 128, "median_ttft": 0.25, "median_tpot": 0.02, "median_intvty": 50, "std_tpot": 0.002`
	wide, piped := served(server), served(result.Group{Role: "server", Count: 1, GPUs: 4, TP: 2, PP: 2, CP: 1, EP: 1})
	wide.Deployment.Nodes, wide.Deployment.PerfectRouting = 2, true
	for want, point := range map[string]result.Point{
		`"spec_decoding": "mtp", "disagg": false, "is_multinode": false, "tp": 8, "ep": 8, "dp_attention": "true",
		"tput_per_gpu": 1200, "output_tput_per_gpu": 200, "input_tput_per_gpu": 1000`: served(server),
		`"spec_decoding": "none", "disagg": true, "is_multinode": true, "prefill_tp": 2, "prefill_ep": 1, "prefill_dp_attention": "false", "prefill_num_workers": 2,
		"decode_tp": 16, "decode_ep": 16, "decode_dp_attention": "true", "decode_num_workers": 1, "num_prefill_gpu": 4, "num_decode_gpu": 16,
		"tput_per_gpu": 480, "output_tput_per_gpu": 100, "input_tput_per_gpu": 2000`: served(prefill, decode),
		`"spec_decoding": "mtp", "disagg": false, "is_multinode": true, "prefill_tp": 8, "prefill_ep": 8, "prefill_dp_attention": "true", "prefill_num_workers": 1,
		"decode_tp": 0, "decode_ep": 0, "decode_dp_attention": "false", "decode_num_workers": 0, "num_prefill_gpu": 8, "num_decode_gpu": 0, "moe_routing": "perfect",
		"tput_per_gpu": 1200, "output_tput_per_gpu": 200, "input_tput_per_gpu": 1000`: wide,
		`"spec_decoding": "none", "disagg": false, "is_multinode": false, "tp": 2, "pp": 2, "dcp_size": 1, "pcp_size": 1, "ep": 1, "dp_attention": "false", "recipe_fingerprint": "", "std_intvty": 500,
		"tput_per_gpu": 2400, "output_tput_per_gpu": 400, "input_tput_per_gpu": 2000`: piped,
	} {
		export := Rows([]result.Point{point})
		if len(export.Rows) != 1 || len(export.Notes) > 0 {
			t.Fatalf("got %+v", export)
		}
		if diff := difference("{"+common+","+want+"}", export.Rows[0]); diff != "" {
			t.Error(diff)
		}
	}
}

func TestWhatARowCannotSayGetsNoRow(t *testing.T) {
	for note, change := range map[string]func(*result.Point){
		"it is invalid: 3 failed":                  func(p *result.Point) { p.Verdict = result.Verdict{Reasons: []result.Finding{{Message: "3 failed"}}} },
		"its kind is a2a":                          func(p *result.Point) { p.Kind = result.KindA2A },
		"prefill alone":                            func(p *result.Point) { p.Workload.Mode = "ctx_only" },
		"no request rate":                          func(p *result.Point) { p.Workload.Rate = 2 },
		"one prefill GPU":                          func(p *result.Point) { p.Deployment.Groups = []result.Group{decode} },
		"--label tp=GPUS":                          func(p *result.Point) { p.Deployment = nil },
		"throughput is not known":                  func(p *result.Point) { delete(p.Metrics, "total_token_throughput") },
		"--label isl=TOKENS":                       func(p *result.Point) { p.Workload.ISL = "" },
		`its label osl is "many"`:                  func(p *result.Point) { p.Labels["osl"] = "many" },
		"--label hw=h100":                          func(p *result.Point) { p.Provenance.GPU = "NVIDIA H100 80GB HBM3" },
		"disagg: want true or":                     func(p *result.Point) { p.Labels["disagg"] = "maybe" },
		"each of prefill_num_workers, prefill_ep,": func(p *result.Point) { p.Deployment, p.Labels["prefill_tp"] = nil, "4" },
		`tp: want a number from 0`:                 func(p *result.Point) { p.Deployment, p.Labels["tp"] = nil, "all" },
	} {
		p := served(server)
		change(&p)
		export := Rows([]result.Point{p, served(server)})
		if len(export.Rows) != 1 || len(export.Notes) != 1 || !strings.Contains(export.Notes[0], note) || (export.Invalid == 0) != p.Verdict.Valid {
			t.Errorf("want %q, got %+v", note, export)
		}
	}
}

func TestARunWithNoMatrixRowIsNotGuessedAt(t *testing.T) {
	p := served()
	p.Labels, p.Deployment, p.Metrics["output_throughput_per_gpu"] = map[string]string{"precision": "fp8"}, nil, 400
	export := Rows([]result.Point{p})
	if row := export.Rows[0]; row.Get("hw") != "unknown" || row.Get("precision") != "fp8" || row.Get("tp") != 4 || !strings.Contains(export.Notes[0], "hw, image, model_prefix, spec_decoding,") {
		t.Errorf("got %+v", export)
	}
}

func TestLabelsDescribeAServerOnSeveralNodes(t *testing.T) {
	p := served()
	p.Deployment = nil
	maps.Copy(p.Labels, map[string]string{
		"prefill_num_workers": "2", "prefill_tp": "16", "prefill_ep": "1", "prefill_dp_attention": "false", "decode_num_workers": "0", "decode_tp": "16",
	})
	if row := Rows([]result.Point{p}).Rows[0]; row.Get("decode_tp") != 0 || row.Get("disagg") != false || row.Get("tput_per_gpu") != 300.0 {
		t.Errorf("got %v", row)
	}
}

func TestTheDriverHasASayInTheHardware(t *testing.T) {
	for _, c := range [][3]string{
		{"", "NVIDIA GB300", "gb300"}, {"", "NVIDIA Graphics Device", "unknown"}, {"gb200-nv_1", "NVIDIA B200", "gb200-nv_1"},
		{"mi355x-amds", "AMD Instinct MI355X", "mi355x-amds"}, {"lab", "NVIDIA H200", "lab"},
	} {
		p := served(server)
		p.Labels["hw"], p.Provenance.GPU = c[0], c[1]
		if export := Rows([]result.Point{p}); len(export.Rows) != 1 || export.Rows[0].Get("hw") != c[2] {
			t.Errorf("%v: got %+v", c, export)
		}
	}
}

const offlineResult = `{"engine_mode": "offline", "model_id": "m", "engine": "sglang", "max_concurrency": 16, "num_chips": 8, "ep": 8, "dp_attn": true,
"mtp": 2, "benchmark_input_len": 8192, "decode_steps_target": 256, "mean_tpot_ms": 20, "mean_ttft_ms": 500, "spec_tokens_per_step_observed": 2.5%s}`

func TestASingleNodesOfflineResult(t *testing.T) {
	exported := func(more string) Export {
		points, err := ReadOfflineResult(fmt.Appendf(nil, offlineResult, more))
		if err != nil {
			t.Fatal(err)
		}
		maps.Copy(points[0].Labels, map[string]string{"hw": "b200", "image": "i", "precision": "fp4", "infmax_model_prefix": "small"})
		return Rows(points)
	}
	const want = `{"hw": "b200", "conc": 16, "image": "i", "model": "m", "infmax_model_prefix": "small", "framework": "sglang", "precision": "fp4",
		"spec_decoding": "mtp", "disagg": false, "isl": 8192, "osl": 256, "engine_mode": "offline", "moe_routing": "unknown", "tpot_unit": "decode_step",
		"decode_steps": 256, "spec_tokens_per_step_observed": 2.5, "mtp": 2, "is_multinode": false, "tp": 8, "ep": 8, "dp_attention": "true",
		"tput_per_gpu": 100, "output_tput_per_gpu": 100, "input_tput_per_gpu": 0, "mean_ttft": 0.5, "mean_tpot": 0.02, "mean_intvty": 50}`
	if diff := difference(want, exported("").Rows[0]); diff != "" {
		t.Error(diff)
	}
	if row := exported(`, "simulated": true`).Rows[0]; row.Get("hw") != "simulated-b200" {
		t.Errorf("got %v", row)
	}
	for _, more := range []string{`, "invalid": "too few rows"`, `, "tpot_unit": "wall_clock_fallback"`} {
		if export := exported(more); len(export.Rows) > 0 || export.Invalid != 1 {
			t.Errorf("%s: got %+v", more, export)
		}
	}
}

func TestASimulatedRowStaysMarked(t *testing.T) {
	p := served(server)
	p.Qualify(result.BasisSimulated)
	p.Labels["hw"] = "b200"
	row := Rows([]result.Point{p}).Rows[0]
	if row.Get("hw") != "simulated-b200" || row.Get("simulated") != true {
		t.Errorf("got %v", row)
	}
	row.Set("simulated", nil)
	if back, err := ReadRow(pyjson.Append(nil, row)); err != nil || !back[0].Simulated || back[0].Labels["hw"] != "b200" {
		t.Errorf("got %+v, %v", back, err)
	}
}

func TestUpstreamsOfflineRowsAreStepsAndReadBack(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(testenv.Corpus(t, "gen-only"), "logs/*/expected-agg.json"))
	if len(paths) == 0 {
		t.Fatal("no rows")
	}
	for _, path := range paths {
		points, err := ReadRow([]byte(sample(t, path)))
		if err != nil {
			t.Fatal(err)
		}
		p, basis := points[0], []string{result.BasisDecodeSteps, result.BasisPerfectRouting}
		if strings.Contains(path, "fallback") {
			basis = slices.Insert(basis, 1, result.BasisFallback)
		}
		tokenNames := slices.ContainsFunc(slices.Collect(maps.Keys(p.Metrics)), func(name string) bool { return strings.Contains(name, "tpot") || name == "output_throughput" })
		if p.Kind != result.KindGenOnly || !slices.Equal(p.Basis, basis) || tokenNames || !p.Steps.Acceptance.Assumed || !p.Verdict.Valid {
			t.Errorf("%s: got %+v", path, p)
		}
		if diff := difference(sample(t, path), Rows(points).Rows[0]); diff != "" {
			t.Errorf("%s: %s", path, diff)
		}
	}
}

func TestARowSurvivesBeingRead(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		var groups []result.Group
		for _, role := range rapid.SampledFrom([][]string{{"server"}, {"prefill", "decode"}}).Draw(t, "roles") {
			size := func(name string, most int) int { return rapid.IntRange(1, most).Draw(t, role+name) }
			g := result.Group{Role: role, Count: 1, TP: size("tp", 32), PP: size("pp", 2), CP: size("cp", 2), EP: size("ep", 32), AttentionDP: size("dp", 2) == 1}
			if g.GPUs = g.TP * g.PP * g.CP; role != "server" {
				g.Count = size("count", 9)
			}
			groups = append(groups, g)
		}
		p := served(groups...)
		p.Deployment.Nodes, p.Labels["hw"] = rapid.IntRange(1, 2).Draw(t, "nodes"), "x"+rapid.String().Draw(t, "hw")
		output := rapid.Float64Range(1, 1e6).Draw(t, "output")
		p.Metrics["output_throughput"], p.Metrics["total_token_throughput"] = output, 3*output
		text := pyjson.Append(nil, Rows([]result.Point{p}).Rows[0])
		back, err := ReadRow(text)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(groups, back[0].Deployment.Groups) + difference(string(text), Rows(back).Rows[0]); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestBadRows(t *testing.T) {
	const row = `{"hw": "h200", "model": "m", %s}`
	for fields, want := range map[string]string{
		`"tput_per_gpu": 1`:                 "it has no conc",
		`"conc": 1.5`:                       "conc: want a whole number",
		`"conc": 1, "tput_per_gpu": "fast"`: "tput_per_gpu: want a number",
		`"conc": 1, "median_ttft": -1`:      "median_ttft: want a number",
		`"conc": 1, "prefill_tp": 4, "prefill_num_workers": 3, "num_prefill_gpu": 4`: "GPUs each",
	} {
		if _, err := ReadRow(fmt.Appendf(nil, row, fields)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
	for _, fields := range []string{`"conc": 1`, `"conc": 1, "tput_per_gpu": 5, "num_requests_total": 4, "num_requests_successful": 3`} {
		if points, err := ReadRow(fmt.Appendf(nil, row, fields)); err != nil || points[0].Verdict.Valid {
			t.Errorf("%s: got %+v, %v", fields, points, err)
		}
	}
}

func FuzzRow(f *testing.F) {
	text := string(pyjson.Append(nil, Rows([]result.Point{served(prefill, decode)}).Rows[0]))
	f.Add(text)
	f.Add(`{"engine_mode": "offline", "iteration_log_source": "timed_slice", "assumed_tokens_per_step": 2, "mtp": 1, ` + text[1:])
	f.Add(fmt.Sprintf(offlineResult, ""))
	f.Fuzz(func(t *testing.T, text string) {
		if !gjson.Parse(text).IsObject() {
			return // nothing else is recognized
		}
		points, _ := ReadRow([]byte(text))
		raw, _ := ReadOfflineResult([]byte(text))
		points = append(points, raw...)
		if _, err := json.Marshal([]any{points, Rows(points).Rows}); err != nil {
			t.Error(err)
		}
	})
}
