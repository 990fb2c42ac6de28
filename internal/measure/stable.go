package measure

import (
	"context"
	"time"

	"plateau/internal/load"
	"plateau/internal/plan"
	"plateau/internal/result"
	"plateau/internal/score"
	"plateau/internal/steady"
	"plateau/internal/workload"
)

// deadlineShare of a load's timeout is when it stops by itself, and so keeps what it knows.
const deadlineShare = 0.9

// stopTerms are nil for a load of a fixed count.
func (m *Meter) stopTerms(l *plan.Load) *result.StopTerms {
	if l.UntilStable == nil {
		return nil
	}
	terms := *l.UntilStable
	terms.Rate, terms.DeadlineS = l.Rate, deadlineShare*time.Duration(m.Client.Timeouts.Load).Seconds()
	return &terms
}

// sendTimed sends the requests that are scored: all of them, or as many as the stop rule asks for.
func (m *Meter) sendTimed(ctx context.Context, l *plan.Load, w *workload.Workload) (*result.Trace, error) {
	if l.UntilStable == nil {
		return m.send(ctx, l, w, timed)
	}
	rule := steady.NewRule(m.intent(l, w))
	trace, err := m.send(ctx, l, w, timed, func(cfg *load.Config) {
		if cfg.Enough = rule.Enough; l.Warmup == 0 {
			cfg.ColdStall = coldStalls * cfg.Stall
		}
	})
	if err == nil {
		trace.Stop = rule.Stop()
		m.useRows(l, len(trace.Records))
	}
	return trace, err
}

func addStability(p *result.Point, trace *result.Trace) {
	p.Stability = score.Stability(trace)
	p.Workload.Requests = int(p.Metrics["completed"] + p.Metrics["failed"] + p.Metrics["unfinished"])
	p.Qualify(result.BasisUntilStable)
}

func (m *Meter) useRows(l *plan.Load, rows int) {
	if m.unplannedRows == nil {
		m.unplannedRows = map[string]int{}
	}
	if l.UsesUpRows() {
		m.unplannedRows[l.Traffic.DatasetPath] += rows
	}
}

// pastUsedRows moves a load on in its file, so that it repeats no prompt that the server may have cached.
func (m *Meter) pastUsedRows(l *plan.Load) *plan.Load {
	moved := *l
	if l.UsesUpRows() {
		moved.SkipRows += m.unplannedRows[l.Traffic.DatasetPath]
	}
	return &moved
}
