package inferencex

import (
	"crypto/sha256"
	"slices"
	"strings"

	"plateau/internal/dialect/pyjson"
)

// leastEvalConc is the lowest concurrency at which accuracy is tested by default.
const leastEvalConc = 16

// evaluation says whether a job tests accuracy, and how.
type evaluation struct {
	// judged is set once the job was considered, from when it has run-eval even if that is false.
	judged, runEval, evalOnly, evalAll bool
	evalConc                           int
	// namedConc is the concurrency in the name of a job that others were merged into.
	namedConc int
}

func (e *evaluation) appendEvaluation(o pyjson.Object) pyjson.Object {
	if e.judged {
		o.Set("run-eval", e.runEval)
	}
	if e.evalAll {
		o.Set("eval-all-concs", true)
	} else if e.evalConc > 0 {
		o.Set("eval-conc", e.evalConc)
	}
	if e.evalOnly {
		o.Set("eval-only", true)
	}
	return o
}

// withEvals marks the jobs that test accuracy, and keeps only those if the flags say so.
func (g *generator) withEvals() []*job {
	if g.NoEvals {
		return g.jobs
	}
	only := g.EvalsOnly || g.AllEvals
	groups := map[any][]*job{}
	for _, j := range g.jobs {
		j.judged = j.fixed != nil || g.revision == mainRevision
		if j.fixed == nil && j.judged && only || j.fixed != nil && (shape{j.fixed.ISL, j.fixed.OSL}) == shapes["8k1k"] {
			key := j.evalGroup()
			groups[key] = append(groups[key], j)
		}
	}
	for _, group := range groups {
		if g.AllEvals {
			markAll(group)
		} else {
			markSome(group)
		}
	}
	if !only {
		return g.jobs
	}
	for _, j := range g.jobs {
		j.evalOnly = true
	}
	return slices.DeleteFunc(g.jobs, func(j *job) bool { return !j.runEval })
}

// evalGroup is equal for jobs that one test of accuracy stands for.
func (j *job) evalGroup() any {
	type served struct {
		model, runner, framework, precision, speculation string
		attentionDP                                      bool
	}
	if e := j.entry; !e.Multinode && j.fixed == nil {
		return served{model: e.Model, runner: j.runner, framework: e.Framework, precision: e.Precision}
	} else if !e.Multinode {
		return served{e.Model, j.runner, e.Framework, e.Precision, j.row.Speculation, j.row.AttentionDP}
	}
	members := j.appendMembers(make(pyjson.Object, 0, 24))
	members.Set("conc", nil, "exp-name", nil)
	for i, m := range members {
		if block, isBlock := m.Value.(pyjson.Object); isBlock {
			members[i].Value = pyjson.Object(slices.SortedFunc(slices.Values(block), func(a, b pyjson.Member) int { return strings.Compare(a.Key, b.Key) }))
		}
	}
	return sha256.Sum256(pyjson.Append(make([]byte, 0, 1024), members))
}

func (j *job) highest() int { return slices.Max(j.concurrencies) }

// markSome marks a group's highest concurrency and, for fixed lengths on a single node, its median too.
func markSome(group []*job) {
	top := slices.MaxFunc(group, func(a, b *job) int { return a.highest() - b.highest() })
	switch {
	case !top.entry.Multinode && top.fixed == nil:
		top.runEval = true
	case top.highest() < leastEvalConc:
	case top.entry.Multinode:
		top.runEval, top.evalConc = true, top.highest()
	default:
		all := slices.DeleteFunc(distinctConcurrencies(group), func(conc int) bool { return conc < leastEvalConc })
		for _, j := range group {
			j.runEval = j.highest() == top.highest() || j.highest() == all[len(all)/2]
		}
	}
}

// markAll marks every job on a single node, and merges those on several into the first.
func markAll(group []*job) {
	first := group[0]
	if !first.entry.Multinode {
		for _, j := range group {
			j.runEval = true
		}
		return
	}
	for _, j := range group {
		first.flaws |= j.flaws
	}
	first.namedConc, first.concurrencies = first.concurrencies[0], distinctConcurrencies(group)
	first.runEval, first.evalAll, first.evalConc = true, first.fixed != nil, first.highest()
}

func distinctConcurrencies(group []*job) (all []int) {
	for _, j := range group {
		all = append(all, j.concurrencies...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}
