package spec

import "slices"

// Gating has the keys of a gen-only load.
type Gating struct {
	// ExactBatch refuses a load whose requests would not make exactly one full batch.
	ExactBatch bool `json:"exact_batch" yaml:"exact_batch"`
}

func defaultGating() Gating { return Gating{ExactBatch: true} }

// checkGated refuses what would use up the fill gate, which opens once, or keep it from opening.
func (l *Load) checkGated(faults Faults) {
	if !l.Gated() {
		return
	}
	switch {
	case len(l.Concurrency) == 0:
		faults.Fault(&l.Concurrency, "is needed: it sizes the fill gate")
	case l.NumPrompts > 0 && l.NumPrompts < slices.Max(l.Concurrency):
		faults.Fault(&l.NumPrompts, "is less than the concurrency, so the fill gate would never open")
	}
	if l.Warmup != nil && *l.Warmup > 0 {
		faults.Fault(l.Warmup, "would use up the fill gate, which opens only once")
	}
}
