package measure

import (
	"context"

	"plateau/internal/plan"
	"plateau/internal/result"
)

func (m *Meter) measureGated(ctx context.Context, l *plan.Load) (*Outcome, error) {
	outcome, err := m.Measure(ctx, l)
	if err == nil {
		outcome.Point.Verdict.Warnings = append(outcome.Point.Verdict.Warnings, result.Finding{Code: "behind_fill_gate", Message: "these are the client's figures, and include the wait for the batch to fill; step times are in the decode workers' logs"})
	}
	return outcome, err
}
