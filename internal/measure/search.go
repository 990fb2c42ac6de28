package measure

import (
	"context"

	"plateau/internal/plan"
	"plateau/internal/result"
	"plateau/internal/score"
	"plateau/internal/search"
)

// search yields a point for each step. A step that ends early leaves the search unfinished.
func (m *Meter) search(ctx context.Context, l *plan.Load, yield func(*Outcome, error) bool) {
	terms := *l.Search
	if l.UsesUpRows() && terms.Of == search.Concurrency && l.NumPrompts == 0 {
		rows, err := m.Workload(ctx, l)
		if err != nil {
			yield(nil, err)
			return
		}
		terms.Most = max(min(terms.Most, float64(rows.Count/l.LeastRounds())), terms.Least, 1)
	}
	for s := search.New(terms); ; {
		step := l.Step(s.Next())
		outcome, err := m.Measure(ctx, &step)
		if err != nil {
			yield(nil, err)
			return
		}
		if step.UntilStable == nil {
			m.useRows(&step, step.NumPrompts)
		}
		point, cut := &outcome.Point, outcome.Trace.EndedEarly != nil || ctx.Err() != nil
		var progress search.Progress
		if !cut {
			progress = s.Tell(point.Metrics, point.Verdict)
		}
		progress.Load, point.Search = l.Name, &progress.Search
		if !m.Rehearsal {
			note(outcome, progress.Objection, progress.Doubt)
		}
		if !yield(outcome, nil) || cut || progress.Last {
			return
		}
	}
}

// note puts a search's findings in the trace, so that they are there when it is scored again.
func note(outcome *Outcome, objection, doubt *result.Finding) {
	trace := outcome.Trace
	switch {
	case objection != nil:
		trace.Objections = append(trace.Objections, *objection)
	case doubt != nil:
		trace.Notes = append(trace.Notes, *doubt)
	default:
		return
	}
	outcome.Point.Metrics, outcome.Point.Verdict = score.Serving(trace)
}
