package inferencex

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"plateau/internal/dialect/record"
	"plateau/internal/result"
	"plateau/internal/spec"
)

const hostTimeBasis = "host-time"

func (w *rowWriter) steps() *result.Steps { return cmp.Or(w.Steps, &result.Steps{}) }

// outputLength is in decode steps for a gen-only point.
func (w *rowWriter) outputLength() (int, error) {
	if w.Kind != result.KindGenOnly {
		return w.length(labelOSL, w.Workload.OSL, "total_output_tokens")
	}
	s := w.steps()
	count := s.DecodeSteps
	if perStep := cmp.Or(s.Acceptance.Planned, s.Acceptance.Length); count == 0 && s.TokenBudget > 0 && perStep > 0 {
		count = 1 + int(math.Round(float64(s.TokenBudget-1)/perStep))
	}
	return w.length(labelOSL, strconv.Itoa(count), "")
}

// stepFields are those of an offline row. Its token figures rest on the assumed length beside them,
// even where another was measured.
func (w *rowWriter) stepFields(osl int) {
	s := w.steps()
	w.row.Set("engine_mode", offline, "moe_routing", w.routing(), "tpot_unit", decodeStep, "decode_steps", cmp.Or(s.DecodeSteps, osl))
	w.setKnown("spec_tokens_per_step_observed", s.Acceptance.Measured)
	w.row.Set("mtp", w.draftTokens())
	if s.Source == "" { // it was not scored from a log
		w.setKnown("timed_max_tokens", s.TokenBudget)
		return
	}
	rate, gpus := w.Metrics["decode_step_throughput"], float64(gpusOf(cmp.Or(w.decode, w.front)))
	tokens := rate * s.Acceptance.Planned
	w.setKnown(
		"measurement_boundary", "gen_iteration", "assumed_tokens_per_step", s.Acceptance.Planned, "timed_max_tokens", s.TokenBudget,
		"raw_exact_batch_iteration_count", s.FullBatch, "retained_iteration_count", s.Kept, "decode_step_throughput_per_gen_gpu", rate/gpus,
		"token_equivalent_output_throughput", tokens, "token_equivalent_output_throughput_per_gen_gpu", tokens/gpus,
		labelSourceConfig, cmp.Or(w.Labels[labelSourceConfig], s.Config, w.Job+".yaml"), "iteration_log_source", s.Source, "iteration_log_file", s.File,
	)
	if s.Rule != result.RuleInferenceX {
		w.setKnown("scoring_rule", s.Rule)
	}
	if slices.Contains(w.Basis, hostTimeBasis) {
		w.row.Set("step_clock", result.HostTime)
	}
}

// setKnown takes keys and values in turn, and leaves out those that are zero.
func (w *rowWriter) setKnown(pairs ...any) {
	for pair := range slices.Chunk(pairs, 2) {
		if value := pair[1]; value != 0 && value != 0.0 && value != "" {
			w.row.Set(pair...)
		}
	}
}

// steps reads an offline row, whose fields for tokens hold decode steps.
func (r *rowReader) steps(rate float64, decodeGPUs int) {
	if unit := cmp.Or(r.text("tpot_unit"), decodeStep); unit != decodeStep {
		record.Invalidate(&r.Point, "not_decode_steps", "its tpot_unit is %.60s, so its times are not those of decode steps", unit)
	}
	s := &result.Steps{
		Rule: cmp.Or(r.text("scoring_rule"), result.RuleInferenceX), Source: r.text("iteration_log_source"), Cohort: result.CohortUnknown,
		File: r.text("iteration_log_file"), Config: r.text(labelSourceConfig), Clock: cmp.Or(r.text("step_clock"), result.DeviceTime),
		DecodeSteps: cmp.Or(r.count("decode_steps"), r.count("decode_steps_target")), TokenBudget: r.count("timed_max_tokens"), Acceptance: r.acceptance(),
		FullBatch: r.count("raw_exact_batch_iteration_count"), Kept: r.count("retained_iteration_count"),
	}
	s.Rows, s.Dropped = s.FullBatch, map[string]int{result.DropOutlier: max(s.FullBatch-s.Kept, 0)}
	tokens := rate * s.Acceptance.Length
	for name, value := range map[string]float64{
		"decode_step_throughput": rate, "decode_step_throughput_per_gen_gpu": rate / float64(decodeGPUs), "acceptance_length": s.Acceptance.Length,
		"token_equivalent_output_throughput": tokens, "token_equivalent_output_throughput_per_gen_gpu": tokens / float64(decodeGPUs),
		"token_equivalent_throughput_per_user": tokens / float64(max(r.Workload.Concurrency, 1)),
	} {
		if value > 0 && !math.IsInf(value, 0) { // a raw result may not tell its GPUs
			r.Metrics[name] = value
		}
	}
	if r.Steps = s; s.Source == result.SourceTimedSlice {
		s.Cohort = result.CohortTimed
	}
	for word, holds := range map[string]bool{
		result.BasisDecodeSteps: true, result.BasisFallback: strings.Contains(s.Source, "fallback"),
		"rule-" + spec.SafeName(s.Rule): s.Rule != result.RuleInferenceX, hostTimeBasis: s.Clock == result.HostTime,
	} {
		if holds {
			r.Qualify(word)
		}
	}
}

func (r *rowReader) acceptance() result.Acceptance {
	a := result.Acceptance{Source: result.AcceptanceUnknown, Planned: r.number("assumed_tokens_per_step"), Measured: r.number("spec_tokens_per_step_observed")}
	switch {
	case r.text("spec_decoding") == noSpeculation || r.text(labelMTP) == "0":
		a.Length, a.Source = 1, result.AcceptanceExact
	case a.Measured > 0:
		a.Length, a.Source = a.Measured, result.AcceptanceMeasured
	case a.Planned > 0:
		a.Length, a.Source, a.Assumed = a.Planned, result.AcceptanceAssumed, true
	}
	return a
}
