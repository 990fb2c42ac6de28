package spec

import (
	"slices"

	"plateau/internal/result"
	"plateau/internal/workload"
)

// MaxAcceptance bounds an acceptance length where the MTP depth is not yet known.
const MaxAcceptance = 1024.0

// Gating has the keys of a gen-only load.
type Gating struct {
	// ExactBatch refuses a load whose requests would not make exactly one full batch.
	ExactBatch bool `json:"exact_batch" yaml:"exact_batch"`
	// DecodeSteps stands in place of an output length, which then follows from the acceptance length.
	DecodeSteps      int     `json:"decode_steps,omitempty" yaml:"decode_steps"`
	AcceptanceLength float64 `json:"acceptance_length,omitempty" yaml:"acceptance_length"`
	Protocol         string  `json:"protocol,omitempty" yaml:"protocol" choices:"one_cohort,two_cohorts"`
	Rule             string  `json:"rule,omitempty" yaml:"rule" choices:"inferencex,inferencex-csv,wide-ep,perf-sanity"`
	// WarmupSteps is the number of leading steps to drop; nil leaves it to the protocol.
	WarmupSteps *int `json:"warmup_steps,omitempty" yaml:"warmup_steps"`
	NoFallback  bool `json:"no_fallback,omitempty" yaml:"no_fallback"`
	// Terms are the planner's conclusions from these keys and the workers.
	Terms *result.StepTerms `json:"step_terms,omitempty"`
}

func defaultGating() Gating { return Gating{ExactBatch: true} }

// checkGated refuses what would use up the fill gate, which opens once, or keep it from opening.
func (l *Load) checkGated(faults Faults) {
	if !l.Gated() {
		l.refuseGating(faults)
		return
	}
	switch {
	case len(l.Concurrency) == 0:
		faults.Fault(&l.Concurrency, "is needed: it sizes the fill gate")
	case l.NumPrompts > 0 && l.NumPrompts < slices.Max(l.Concurrency):
		faults.Fault(&l.NumPrompts, "is less than the concurrency, so the fill gate would never open")
	}
	if l.Warmup != nil && *l.Warmup > 0 {
		faults.Fault(l.Warmup, "would use up the fill gate, which opens only once: see warmup_steps, or protocol: %s", result.TwoCohorts)
	}
	OneOf(faults, &l.Protocol, result.OneCohort, result.TwoCohorts)
	OneOf(faults, &l.Rule, result.Rules...)
	if l.AcceptanceLength != 0 {
		Within(faults, &l.AcceptanceLength, 1, MaxAcceptance)
	}
	if l.WarmupSteps != nil {
		Within(faults, l.WarmupSteps, 0, workload.MaxTokens)
	}
	if l.DecodeSteps != 0 {
		if Within(faults, &l.DecodeSteps, 1, workload.MaxTokens); l.OSL != (Length{}) {
			faults.Fault(&l.DecodeSteps, "and osl both set the output length: keep one")
		}
		l.OSL = Fixed(min(max(l.DecodeSteps, 1), workload.MaxTokens)) // until the planner, which knows the MTP depth, makes tokens of it
	}
}

func (g *Gating) refuseGating(faults Faults) {
	for field, given := range map[any]bool{
		&g.DecodeSteps: g.DecodeSteps != 0, &g.AcceptanceLength: g.AcceptanceLength != 0, &g.Protocol: g.Protocol != "",
		&g.Rule: g.Rule != "", &g.WarmupSteps: g.WarmupSteps != nil, &g.NoFallback: g.NoFallback,
	} {
		if given {
			faults.Fault(field, "applies only to the modes %s and %s", GenOnly, GenOnlyNoContext)
		}
	}
}
