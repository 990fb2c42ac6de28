// Package perfsanity reads the records that TensorRT-LLM's perf-sanity runner uploads, one for each
// pair of a server and a client.
package perfsanity

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"plateau/internal/dialect/record"
	"plateau/internal/result"
)

// Recognizes tells a record by its keys.
func Recognizes(r gjson.Result) bool { return r.Get("s_test_case_name").Exists() }

var (
	figures = map[string]string{
		"d_seq_throughput": "request_throughput", "d_token_throughput": "output_throughput", "d_total_token_throughput": "total_token_throughput",
		"d_user_throughput": "user_throughput", "d_al": "acceptance_length",
	}
	latencyKey = regexp.MustCompile(`^d_((?:mean|median|std|p\d+)_)(?:(ttft|tpot|itl|e2el)|gen_worker_per_iter_device_(step_time))$`)
	settingKey = regexp.MustCompile(`^[slbd]_(.+)`)
	// bookkeeping is about the CI job or the verdict, and not the config.
	bookkeeping = regexp.MustCompile(`^._(is_|trigger_|baseline_|threshold_|regression|stage|test_|branch$|commit$|gpu_type$|runtime$|(mean|median|std|p\d+|tb)_)`)
)

// fixings are the values that someone may have set by hand, and that each record copies from the last.
var fixings = []struct {
	theirs, ours string
	usual        float64
}{
	{"d_baseline_", result.SetBaseline, -1},
	{"d_threshold_post_merge_", result.SetThreshold + result.PostMerge + "_", 0.05},
	{"d_threshold_pre_merge_", result.SetThreshold + result.PreMerge + "_", 0.1},
}

// Read makes a point of a record. One that only holds a baseline gives none.
func Read(data []byte) ([]result.Point, error) {
	p, r := record.NewPoint(), gjson.Parse(string(data)).Map()
	if r["b_is_baseline"].Bool() {
		return nil, nil
	}
	for key, value := range r {
		if err := readKey(&p, key, value); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
	}
	for _, key := range []string{"@timestamp", "ts_created"} {
		var err error
		if r[key].Type != gjson.Null {
			if p.Provenance.StartedAt, err = record.ParseTime(r[key]); err != nil {
				return nil, fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	describe(&p, r)
	if valid, given := r["b_is_valid"]; given && !valid.Bool() {
		record.Invalidate(&p, "marked_invalid", "b_is_valid is false")
	} else if len(p.Metrics) == 0 || r["d_token_throughput"].Exists() && p.Metrics["output_throughput"] == 0 {
		record.Invalidate(&p, "empty_output", "the record has no throughput")
	}
	return []result.Point{p}, nil
}

// metricName is empty for a key that is no figure.
func metricName(key string) string {
	if found := latencyKey.FindStringSubmatch(key); found != nil {
		return found[1] + found[2] + found[3] + "_ms"
	}
	return figures[key]
}

func readKey(p *result.Point, key string, value gjson.Result) error {
	if name := metricName(key); name != "" {
		return record.SetMetric(p, name, value)
	}
	for _, f := range fixings {
		if figure, is := strings.CutPrefix(key, f.theirs); is && metricName("d_"+figure) != "" && value.Num != f.usual {
			return record.SetMetric(p, f.ours+metricName("d_"+figure), value)
		}
	}
	if found := settingKey.FindStringSubmatch(key); found != nil && !bookkeeping.MatchString(key) {
		record.SetSetting(p, found[1], value)
	}
	return nil
}

func describe(p *result.Point, r map[string]gjson.Result) {
	p.Job, p.Load = r["s_test_case_name"].String(), cmp.Or(r["s_runtime"].Str, "aggr_server")
	p.Provenance.Engine, p.Provenance.Model, p.Provenance.GPU = "trtllm", r["s_model_name"].Str, r["s_gpu_type"].Str
	for label, key := range map[string]string{result.LabelBranch: "s_branch", result.LabelCommit: "s_commit"} {
		if r[key].Str != "" {
			p.Labels[label] = r[key].Str
		}
	}
	if r["b_is_post_merge"].Type == gjson.False {
		p.Labels[result.LabelStage] = result.PreMerge
	}
	concurrency := int(r["l_concurrency"].Int())
	p.Workload = result.Workload{
		ISL: r["l_isl"].String(), OSL: r["l_osl"].String(), Streaming: r["b_streaming"].Bool(),
		Concurrency: concurrency, Requests: concurrency * int(r["l_iterations"].Int()),
	}
	if p.Metrics["mean_step_time_ms"] > 0 && (strings.Contains(p.Job, "gen_only") || strings.HasPrefix(r["s_benchmark_mode"].Str, "gen_only")) {
		p.Kind = result.KindGenOnly
	}
	if tpot := p.Metrics["mean_tpot_ms"]; tpot > 0 {
		p.Metrics["output_throughput_per_user"] = 1000 / tpot
	}
	if gpus := r["l_gpus"].Float(); gpus > 0 && p.Metrics["output_throughput"] > 0 {
		p.Metrics["output_throughput_per_gpu"] = p.Metrics["output_throughput"] / gpus
	}
	p.Qualify()
}
