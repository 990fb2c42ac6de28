package inferencex

import (
	"strings"

	"plateau/internal/result"
)

// stepRates have the same name in a point and in a row.
var stepRates = []string{"decode_step_throughput_per_gen_gpu", "token_equivalent_output_throughput", "token_equivalent_output_throughput_per_gen_gpu"}

func (w *rowWriter) nominalOSL() string { return w.Workload.OSL }

// stepFields are those of an offline row.
func (w *rowWriter) stepFields() {
	w.row.Set("engine_mode", offline, "moe_routing", w.routing(), "tpot_unit", "decode_step", "mtp", w.draftTokens())
	for _, name := range stepRates {
		if rate, known := w.Metrics[name]; known {
			w.row.Set(name, rate)
		}
	}
	w.copyLabels(labelSourceConfig)
}

// steps reads an offline row, whose fields for tokens hold decode steps.
func (r *rowReader) steps(rate, decodeGPUs float64) {
	m := r.Metrics
	m["decode_step_throughput"], m["decode_step_throughput_per_gen_gpu"] = rate, rate/decodeGPUs
	if r.Qualify(result.BasisDecodeSteps); strings.Contains(r.text("iteration_log_source"), "fallback") {
		r.Qualify(result.BasisFallback)
	}
}
