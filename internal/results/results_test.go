package results

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"plateau/internal/result"
)

func client(outputTokens int, more string) string {
	return fmt.Sprintf(`{"date": "20260301-031500", "backend": "vllm", "model_id": "/models/m", "tokenizer_id": "/models/m", "num_prompts": 100,
"request_rate": Infinity, "max_concurrency": 8, "completed": 100, "total_input_tokens": 102300, "total_output_tokens": %d,
"output_throughput": 900.5, "request_goodput:": null, "mean_tpot_ms": 10, "std_itl_ms": NaN, "generated_texts": ["NaN"]%s}`, outputTokens, more)
}

const perfSanity = `{"s_test_case_name": "srv-con8", "s_runtime": "aggr_server", "s_gpu_type": "gb200", "s_branch": "main", "s_commit": "abc",
"ts_created": 1772334900000, "b_is_valid": true, "b_is_post_merge": true, "l_tp": 4, "s_job_url": "u", "d_token_throughput": 500, "d_mean_ttft": 20,
"d_baseline_token_throughput": 550, "d_threshold_pre_merge_token_throughput": 0.1}`

func parsed(t *testing.T, text string) []result.Point {
	t.Helper()
	path := filepath.Join(t.TempDir(), "result")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	set, err := Read(path, path)
	if err != nil {
		t.Fatal(err)
	}
	return set.Plain()
}

var measuredAt = time.Date(2026, 3, 1, 3, 15, 0, 0, time.UTC)

func TestAClientsResultHoweverItWasSaved(t *testing.T) {
	text := client(12800, "")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, saved := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"), utf16, "[" + text + "]"} {
		points := parsed(t, saved)
		if p := points[0]; len(points) != 1 || p.Key != "m-vllm/isl1024_osl128_con8" || !p.Verdict.Valid || !p.Provenance.StartedAt.Equal(measuredAt) ||
			p.Metrics["output_throughput"] != 900.5 || len(p.Provenance.Settings) != 1 || len(p.NearKeys) > 0 {
			t.Errorf("%+v", points)
		}
	}
	if points := parsed(t, text+"\n"+client(12800, `, "failed": 3`)); len(points) != 2 || points[1].Verdict.Valid {
		t.Errorf("%+v", points)
	}
}

func TestAWaveringLengthKnowsItsOtherNames(t *testing.T) {
	below, above := parsed(t, client(22150, ""))[0], parsed(t, client(22390, ""))[0]
	if below.Key == above.Key || !slices.Contains(below.NearKeys, above.Key) || !slices.Contains(above.NearKeys, below.Key) {
		t.Error(below.Key, below.NearKeys, above.Key, above.NearKeys)
	}
	if p := parsed(t, client(100000, ""))[0]; p.Workload.OSL != "1000" {
		t.Error(p.Key)
	}
}

func TestPerfSanityRecords(t *testing.T) {
	asYAML := "- new_data:\n    s_test_case_name: srv-con8\n    ts_created: 1772334900\n    s_gpu_type: gb200\n    d_token_throughput: 500\n"
	for _, text := range []string{perfSanity, `{"hits": {"hits": [{"_source": ` + perfSanity + `}]}}`, asYAML} {
		if p := parsed(t, text)[0]; p.Key != "srv-con8/aggr_server" || p.Provenance.GPU != "gb200" || p.Metrics["output_throughput"] != 500 || !p.Provenance.StartedAt.Equal(measuredAt) {
			t.Errorf("%+v", p)
		}
	}
	p := parsed(t, perfSanity)[0]
	if p.Metrics["mean_ttft_ms"] != 20 || p.Metrics[result.SetBaseline+"output_throughput"] != 550 || len(p.Metrics) != 3 || fmt.Sprint(p.Provenance.Settings) != "map[tp:4]" {
		t.Errorf("%+v", p)
	}
	if p := parsed(t, strings.ReplaceAll(perfSanity, "true", "false"))[0]; p.Verdict.Valid || p.Labels[result.LabelStage] != result.PreMerge {
		t.Errorf("%+v", p)
	}
}

func TestAScriptsPointIsCompleted(t *testing.T) {
	p := parsed(t, `{"job": "j", "load": "l", "simulated": true, "metrics": {"mean_tpot_ms": 20}, "verdict": {"valid": true}}`)[0]
	if p.Key != "j/l/simulated" || p.Kind != result.KindServing || p.Metrics["output_throughput_per_user"] != 50 {
		t.Errorf("%+v", p)
	}
}

func TestBadFilesNameTheirLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		" ": "f:1: the file is empty", "a,b\n1,2": "f:1: this is no result", `{"a": 1}`: "f:1: this is no result", client(1, "")[:200]: "f:2: broken JSON",
		"\n" + client(1, `, "p99_ttft_ms": "7"`): "f:2: p99_ttft_ms: want a number", `{"format": 2, "points": []}`: "has format 2",
		`{"output_throughput": 1, "date": "01/02/2026"}`: "is no date",
	} {
		if _, err := parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(client(22150, ""))
	f.Add(perfSanity)
	f.Add(`{"format": 1, "points": [{"job": "j", "load": "l", "metrics": {"output_throughput": 1}, "verdict": {"valid": true}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		points, err := parse("no-such-file", []byte(text))
		if err != nil && !strings.Contains(err.Error(), "no-such-file") || slices.ContainsFunc(points, func(p result.Point) bool { return p.Key == "" }) {
			t.Error(points, err)
		}
	})
}
