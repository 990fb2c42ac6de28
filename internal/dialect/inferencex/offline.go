package inferencex

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"plateau/internal/dialect/record"
	"plateau/internal/result"
	"plateau/internal/spec"
)

// RecognizesOfflineResult tells the raw result of a benchmark of decode steps, of which process_result.py makes a row.
func RecognizesOfflineResult(raw gjson.Result) bool {
	return strings.EqualFold(raw.Get("engine_mode").Str, offline) && raw.Get("max_concurrency").Exists()
}

// offlineLabels has, by a raw result's names, what it tells of its row. That is too little for a whole
// topology, so it goes into labels, to which the user adds the rest.
var offlineLabels = map[string]string{
	"mtp": labelMTP, "moe_routing": labelRouting, "source_config": labelSourceConfig, "benchmark_input_len": labelISL,
	"gen_tp": "decode_tp", "num_ctx_gpu": "num_prefill_gpu", "num_gen_gpu": "num_decode_gpu", "num_chips": "tp", "ep": "ep", "dp_attn": "dp_attention",
}

// ReadOfflineResult makes a point of such a result.
func ReadOfflineResult(raw []byte) ([]result.Point, error) {
	r := newRowReader(raw)
	r.fields[labelRouting] = gjson.Result{Type: gjson.String, Str: cmp.Or(r.text(labelRouting), unknown)}
	for name, label := range offlineLabels {
		if r.has(name) {
			r.Labels[label] = r.text(name)
		}
	}
	r.Kind, r.Provenance.Model, r.Provenance.Engine = result.KindGenOnly, r.text("model_id"), r.text("engine")
	r.Workload = result.Workload{Mode: spec.GenOnly, ISL: r.Labels[labelISL], Concurrency: r.count("max_concurrency")}
	config := r.text(labelSourceConfig)
	r.Job = spec.SafeName(cmp.Or(strings.TrimSuffix(config, path.Ext(config)), record.ModelName(cmp.Or(r.Provenance.Model, "model"))))
	r.Load = "con" + strconv.Itoa(r.Workload.Concurrency)
	r.times("_ms", 1)
	rate := 0.0
	if mean := r.Metrics["mean_step_time_ms"]; mean > 1/largest {
		rate = float64(r.Workload.Concurrency) / (mean / 1000)
	}
	r.steps(rate, cmp.Or(r.count("num_gen_gpu"), r.count("num_chips")))
	if r.qualify(); rate == 0 {
		record.Invalidate(&r.Point, "empty_output", "it has no decode steps")
	}
	if r.err != nil {
		return nil, fmt.Errorf("the offline result's %w", r.err)
	}
	return []result.Point{r.Point}, nil
}
