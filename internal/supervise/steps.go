package supervise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"plateau/internal/dialect/lmeval"
	"plateau/internal/engine"
	"plateau/internal/plan"
	"plateau/internal/result"
	"plateau/internal/version"
)

const (
	cleanupPatience = time.Minute
	// evaluationStall is the default for lm_eval, which is silent while it loads its data.
	evaluationStall = 10 * time.Minute
)

// complete runs a process to its end. A stall of zero lets it be silent for any time.
func (d *deployment) complete(ctx context.Context, p *engine.Process, limit, stall time.Duration) error {
	defer d.Display.Wait(d.Job.ID + ": " + p.Name)()
	m, err := d.launch(p)
	if err != nil {
		return err
	}
	began, tick := time.Now(), time.Tick(min(cmp.Or(stall, limit), limit)/8+time.Millisecond)
	for waiting := true; waiting && err == nil; {
		select {
		case <-m.running.Exited():
			waiting = false
		case <-ctx.Done():
			err = context.Cause(ctx)
		case now := <-tick:
			if now.Sub(began) > limit {
				err = fmt.Errorf("%s did not finish within %s", m.title(-1), limit)
			} else if spoke := m.spoke.orLater(began); stall > 0 && now.Sub(spoke) > stall/4 && now.Sub(m.spoke.orLater(d.lastSign(ctx))) > stall && now.Sub(spoke) > stall {
				err = fmt.Errorf("%s and the workers were silent for %s", m.title(-1), stall)
			}
		}
	}
	stopErr := m.stop(failedGrace, d.Hurry)
	if <-m.fell; err == nil && !m.running.Succeeded() {
		err = errors.New(m.obituary())
	}
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w\n%s", err, explain(m, []*member{m}))
	}
	return errors.Join(err, stopErr)
}

func (d *deployment) setUp(ctx context.Context) error {
	for i := range d.job.Setup {
		if err := d.complete(ctx, &d.job.Setup[i], time.Duration(d.Job.Client.Timeouts.Start), 0); err != nil {
			return err
		}
	}
	return nil
}

// cleanUp only warns, since the measurement is whole by now.
func (d *deployment) cleanUp(ctx context.Context) {
	for _, p := range d.Launcher.Cleanup(&d.job, d.attempt.Dir) {
		if err := d.complete(context.WithoutCancel(ctx), &p, cleanupPatience, 0); err != nil {
			d.Display.Say("%s: warning: %v", d.Job.ID, err)
		}
	}
}

// evaluate makes a point of an accuracy task. A score below the minimum makes it invalid.
func (d *deployment) evaluate(ctx context.Context, e *plan.Evaluation) (*result.Point, error) {
	point := &result.Point{
		Job: d.Job.ID, Load: e.Name, Kind: result.KindAccuracy, Labels: d.Job.Labels, Deployment: &d.Job.Deployment,
		Provenance: result.Provenance{Plateau: version.String(), Engine: d.Job.Engine, Model: d.Job.Client.Model, StartedAt: time.Now(), Origin: d.meter.Origin},
		Verdict:    result.Verdict{Valid: true, Reasons: []result.Finding{}, Warnings: []result.Finding{}},
	}
	if point.Qualify(result.KindAccuracy); d.Job.Simulated() {
		point.Qualify(result.BasisSimulated)
	}
	if d.Job.Deployment.PerfectRouting {
		point.Qualify(result.BasisPerfectRouting)
	}
	timeouts := &d.Job.Client.Timeouts
	limit := time.Duration(cmp.Or(timeouts.Load, timeouts.Start))
	if err := d.complete(ctx, &e.Process, limit, max(time.Duration(timeouts.Stall), evaluationStall)); err != nil {
		return nil, err
	}
	metrics, judged, err := lmeval.Scores(filepath.Join(d.attempt.Dir, e.Name), e.Task, e.Metric)
	if point.Metrics = metrics; err == nil && metrics[lmeval.Headline] < e.Minimum {
		point.Verdict.Valid = false
		point.Verdict.Reasons = append(point.Verdict.Reasons, result.Finding{
			Code: "accuracy_below_minimum", Message: fmt.Sprintf("%s is %.4g, and the minimum is %g", judged, metrics[lmeval.Headline], e.Minimum),
		})
	}
	return point, err
}
