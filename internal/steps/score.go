package steps

import (
	"cmp"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"plateau/internal/result"
)

// Opener opens a log that the terms name.
type Opener func(name string) (io.ReadCloser, error)

// Words that this package adds to a point's basis, beside result's.
const (
	basisRule     = "rule-"
	basisHostTime = "host-time"
)

// Scored has the rows behind a point.
type Scored struct {
	terms   *result.StepTerms
	open    Opener
	point   *result.Point
	samples []*sample
}

// Score gives a point the figures of its decode workers' logs, and adds to its verdict. If they cannot be
// scored, the verdict says why and there are no step times. An acceptance length that the point has is taken as measured.
func Score(p *result.Point, terms *result.StepTerms, open Opener) *Scored {
	s := &Scored{terms: terms, open: open, point: p}
	if p.Kind = result.KindGenOnly; p.Metrics == nil {
		p.Metrics = result.Metrics{}
	}
	p.Verdict.Reasons, p.Verdict.Warnings = append([]result.Finding{}, p.Verdict.Reasons...), append([]result.Finding{}, p.Verdict.Warnings...)
	p.Steps = &result.Steps{
		Rule: terms.Rule, Source: result.SourceTimedSlice, Cohort: result.CohortTimed, Clock: ruleOf(terms).clock, Protocol: terms.Protocol,
		DecodeSteps: terms.DecodeSteps, TokenBudget: terms.TokenBudget, Dropped: map[string]int{},
	}
	p.Steps.Batch, _ = fullBatch(terms)
	s.settleAcceptance()
	if problem := s.readAll(); problem != nil {
		p.Verdict.Reasons = append(p.Verdict.Reasons, *problem)
	} else {
		s.combine()
	}
	s.account()
	s.summarizeContext()
	s.qualify()
	p.Verdict.Valid = len(p.Verdict.Reasons) == 0
	return s
}

func (s *Scored) warn(code, format string, args ...any) {
	s.point.Verdict.Warnings = append(s.point.Verdict.Warnings, *finding(code, format, args...))
}

// combine makes the point's metrics of the workers' figures.
func (s *Scored) combine() {
	p, terms := s.point, s.terms
	var all []figures
	throughput := 0.0
	for _, worker := range s.samples {
		f := worker.measure()
		counts, mean := worker.counts(), f.times[MeanStepTime]
		if counts.Kept == 0 || mean < minStepMs {
			p.Verdict.Reasons = append(p.Verdict.Reasons, *finding(codeTooFew, "too few rows: the rule %s keeps none with a time above zero of the %d in %s (%s)",
				terms.Rule, counts.Rows, worker.file, counts.DropSummary()))
			return
		}
		worker.judge(counts, f, &p.Verdict)
		share, _ := worker.fullness()
		throughput += float64(terms.Requests) * share / (mean / 1000)
		p.Steps.Stalls += f.stalls
		p.Steps.StalledMs += f.stalledMs
		worker.meanMs, all = mean, append(all, f)
	}
	maps.Copy(p.Metrics, average(all))
	s.addRates(throughput)
	if terms.Requests > 0 && terms.Requests%terms.Ranks != 0 {
		s.warn("uneven_batch", "%d requests do not divide evenly among %d attention-DP ranks, so some ranks had one more than others", terms.Requests, terms.Ranks)
	}
}

// minStepMs keeps a rate finite.
const minStepMs = 1e-9

// addRates keeps steps and tokens under different names. The throughput is in request-steps per second.
func (s *Scored) addRates(throughput float64) {
	m, acceptance := s.point.Metrics, s.point.Steps.Acceptance.Length
	if s.terms.Requests == 0 {
		return
	}
	gpus := float64(s.terms.GPUs * len(s.samples))
	m["decode_step_throughput"], m["decode_step_throughput_per_gen_gpu"] = throughput, throughput/gpus
	if acceptance > 0 {
		m["acceptance_length"] = acceptance
		m["token_equivalent_output_throughput"] = throughput * acceptance
		m["token_equivalent_output_throughput_per_gen_gpu"] = throughput * acceptance / gpus
		m["token_equivalent_throughput_per_user"] = acceptance / (m[MeanStepTime] / 1000)
	}
}

// account adds up what became of every line.
func (s *Scored) account() {
	steps := s.point.Steps
	for i, worker := range s.samples {
		c := worker.counts()
		steps.Workers = append(steps.Workers, result.WorkerSteps{File: filepath.Base(worker.file), Boundary: s.terms.Workers[i].Boundary, MeanMs: worker.meanMs, StepCounts: c})
		steps.File, steps.Clock = steps.Workers[0].File, cmp.Or(worker.clock, steps.Clock)
		steps.Lines, steps.Skipped, steps.Rows = steps.Lines+c.Lines, steps.Skipped+c.Skipped, steps.Rows+c.Rows
		steps.FullBatch, steps.Kept = steps.FullBatch+c.FullBatch, steps.Kept+c.Kept
		for why, n := range c.Dropped {
			steps.Dropped[why] += n
		}
	}
}

// qualify replaces the words of the basis that depend on how the point was scored.
func (s *Scored) qualify() {
	p := s.point
	p.Basis = slices.DeleteFunc(slices.Clone(p.Basis), func(word string) bool {
		return word == result.BasisFallback || word == basisHostTime || strings.HasPrefix(word, basisRule)
	})
	p.Qualify(result.BasisDecodeSteps)
	if p.Steps.Source == result.SourceFallback {
		p.Qualify(result.BasisFallback)
	}
	if p.Steps.Rule != result.RuleInferenceX {
		p.Qualify(basisRule + p.Steps.Rule)
	}
	if p.Steps.Clock != ruleOf(s.terms).clock {
		p.Qualify(basisHostTime)
	}
}
