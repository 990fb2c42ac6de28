package plan

import (
	"cmp"

	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/steps"
	"plateau/internal/workload"
)

// A single cohort's first fifth is its warm-up, up to the 50 steps that upstream's scripts drop.
const warmupShare, longestWarmup = 5, 50

// shapeLoads fits a job's loads to a rehearsal and to the fill gate.
func (p *planner) shapeLoads(job *Job) {
	first := &job.Loads[0]
	if first.Traffic.Gated() && first.Traffic.DecodeSteps > 0 {
		first.OSL = first.Traffic.OSL.Max
	}
	if p.rehearsing {
		p.shorten(job)
	}
	if !first.Traffic.Gated() {
		return
	}
	job.Gate = min(first.Concurrency/p.Workers.Decode.Count, p.capacity())
	terms := p.stepTerms(&first.Traffic.Gating, first.OSL)
	terms.Requests, first.Traffic.Terms = job.Gate, terms
	if terms.Protocol == result.TwoCohorts {
		first.Warmup = first.Concurrency
	}
}

// stepTerms settles how a gated load is scored. Its output length is zero where a file decides.
func (p *planner) stepTerms(g *spec.Gating, osl int) *result.StepTerms {
	sh := p.shapes[p.Workers.Decode]
	terms := &result.StepTerms{
		Rule: g.Rule, Protocol: cmp.Or(g.Protocol, result.OneCohort), Ranks: max(sh.DataRanks, 1), GPUs: sh.GPUs, MTP: sh.Draft,
		DecodeSteps: g.DecodeSteps, TokenBudget: osl, Acceptance: g.AcceptanceLength, NoFallback: g.NoFallback,
	}
	if g.Rule == "" && g.ExactBatch {
		terms.Rule = result.RuleInferenceX
	} else if g.Rule == "" { // the one rule that needs no exact batch
		terms.Rule = result.RulePerfSanity
	}
	if acceptance := steps.PlannedAcceptance(terms); g.DecodeSteps == 0 && osl > 0 && acceptance > 0 {
		terms.DecodeSteps = steps.DecodeSteps(osl, acceptance)
	}
	if g.WarmupSteps != nil {
		terms.WarmupSteps = *g.WarmupSteps
	} else if terms.Protocol == result.OneCohort {
		terms.WarmupSteps = min(cmp.Or(expectedSteps(terms), warmupShare*longestWarmup)/warmupShare, longestWarmup)
	}
	return terms
}

// expectedSteps takes every draft to be accepted where nothing says how many are.
func expectedSteps(terms *result.StepTerms) int {
	return cmp.Or(terms.DecodeSteps, terms.TokenBudget/(terms.MTP+1))
}

// settleSteps makes an output length of a load's decode steps, and doubts a load too short to be scored.
func (p *planner) settleSteps(l *spec.Load) {
	terms, at := p.stepTerms(&l.Gating, cmp.Or(l.Nominal.OSL, l.OSL.Max)), any(&l.OSL)
	if err := steps.CheckAcceptance(terms); err != nil {
		p.File.Fault(&l.AcceptanceLength, "%v", err)
	}
	if l.WarmupSteps != nil && steps.HasOwnWarmup(terms) {
		p.File.Fault(l.WarmupSteps, "does not go with the rule %s, which drops its own leading steps", terms.Rule)
	}
	if l.DecodeSteps > 0 {
		at = &l.DecodeSteps
		acceptance := steps.PlannedAcceptance(terms)
		if budget := steps.TokenBudget(l.DecodeSteps, acceptance); acceptance == 0 {
			p.File.Fault(at, "needs an acceptance_length to make tokens of it: the rule %s has none for MTP depth %d", terms.Rule, terms.MTP)
		} else if budget > workload.MaxTokens {
			p.File.Fault(at, "makes outputs of more than the limit of %d tokens", workload.MaxTokens)
		} else {
			l.OSL = spec.Fixed(budget)
		}
	} else if l.Nominal.OSL > 0 {
		at = &l.Nominal.OSL
	}
	if have, need := expectedSteps(terms), steps.FewestSteps(terms); terms.TokenBudget > 0 && have < need {
		p.File.Warn(at, "about %d decode steps leave too few rows for a valid point: the rule %s needs %d", have, terms.Rule, need)
	}
}
