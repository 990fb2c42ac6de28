package genonly

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"plateau/internal/dialect/pyjson"
	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/steps"
	"plateau/internal/store"
)

// labelModel has the model's id on a point of a matrix row, whose own model is a path on the cluster.
const labelModel = "model"

// adapterResult is a gen-only point as InferenceX's adapter reports it, which books decode steps under names
// that mean tokens. Its token figures rest on the assumed acceptance length, and a measured one goes beside them.
func adapterResult(p *result.Point) (map[string]any, error) {
	s, m := p.Steps, p.Metrics
	prefill, decode := p.Deployment.Group(spec.Prefill), p.Deployment.Group(spec.Decode)
	acceptance, throughput := cmp.Or(s.Acceptance.Planned, s.Acceptance.Length), m["decode_step_throughput"]
	switch {
	case decode.GPUs == 0 || prefill.GPUs == 0 && p.Workload.Mode != spec.GenOnlyNoContext:
		return nil, fmt.Errorf("%s: InferenceX's result needs the size of all workers: give --config", p.Job)
	case acceptance == 0:
		return nil, fmt.Errorf("%s: InferenceX's result needs an acceptance length for MTP depth %d: give --acceptance-length", p.Job, decode.MTP)
	case s.DecodeSteps == 0 && s.TokenBudget == 0:
		return nil, fmt.Errorf("%s: InferenceX's result needs the number of decode steps: give --decode-steps", p.Job)
	}
	routing, gpus := "real", decode.Count*decode.GPUs
	if p.Deployment.PerfectRouting {
		routing = "perfect"
	}
	adapted := map[string]any{
		"engine_mode": "offline", "measurement_boundary": "gen_iteration", "tpot_unit": "decode_step", "moe_routing": routing,
		"model_id": cmp.Or(p.Labels[labelModel], p.Provenance.Model), "source_config": cmp.Or(s.Config, p.Labels["source_config"], p.Job+".yaml"),
		"max_concurrency": p.Workload.Concurrency, "mtp": decode.MTP, "gen_tp": decode.TP,
		"num_ctx_gpu": prefill.Count * prefill.GPUs, "num_gen_gpu": gpus,
		"decode_steps_target": cmp.Or(s.DecodeSteps, steps.DecodeSteps(s.TokenBudget, acceptance)),
		"timed_max_tokens":    s.TokenBudget, "assumed_tokens_per_step": acceptance,
		"raw_exact_batch_iteration_count": s.FullBatch, "retained_iteration_count": s.Kept,
		"output_throughput": throughput, "total_token_throughput": throughput,
		"decode_step_throughput_per_gen_gpu":             throughput / float64(gpus),
		"token_equivalent_output_throughput":             throughput * acceptance,
		"token_equivalent_output_throughput_per_gen_gpu": throughput * acceptance / float64(gpus),
		"iteration_log_source":                           s.Source, "iteration_log_file": s.File,
	}
	for _, statistic := range []string{"mean", "median", "p90", "p99"} {
		adapted[statistic+"_tpot_ms"] = m[statistic+"_step_time_ms"]
	}
	if s.Rule != result.RuleInferenceX {
		adapted["scoring_rule"] = s.Rule
	}
	if s.Clock != result.DeviceTime {
		adapted["step_clock"] = s.Clock
	}
	if s.Acceptance.Measured > 0 {
		adapted["spec_tokens_per_step_observed"] = s.Acceptance.Measured
	}
	return adapted, nil
}

// WriteAdapterResults writes one point's result as the adapter saves it, or those of several as a list.
// A simulated or invalid point is marked, which the adapter's never are.
func WriteAdapterResults(w io.Writer, all []Scored) error {
	var objects []pyjson.Object
	for _, s := range measured(all) {
		adapted, err := adapterResult(&s.Point)
		if err != nil {
			return err
		}
		if s.Simulated {
			adapted["simulated"] = true
		}
		if !s.Verdict.Valid {
			adapted["invalid"] = s.flaw()
		}
		var object pyjson.Object
		for _, key := range slices.Sorted(maps.Keys(adapted)) {
			object.Set(key, adapted[key])
		}
		objects = append(objects, object)
	}
	if len(objects) == 0 {
		return errNoSteps
	} else if len(all) == 1 {
		return store.EncodeJSON(w, objects[0])
	}
	return store.EncodeJSON(w, objects)
}

// WritePerfSanity writes the lines that perf-sanity adds to its client's log, and then reads its metrics from.
func WritePerfSanity(w io.Writer, all []Scored) error {
	if all = measured(all); len(all) == 0 {
		return errNoSteps
	}
	for _, s := range all {
		for _, line := range [][2]string{{"Average", "mean"}, {"Median", "median"}, {"Stdev", "std"}, {"P75", "p75"}, {"P99", "p99"}} {
			if _, err := fmt.Fprintf(w, "%s Per Iter Device Step Time (ms): %s\n", line[0], python(s.Metrics[line[1]+"_step_time_ms"])); err != nil {
				return err
			}
		}
	}
	return nil
}
