package supervise

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"plateau/internal/measure"
	"plateau/internal/plan"
	"plateau/internal/result"
	"plateau/internal/store"
	"plateau/internal/version"
)

// exitPatience is how long a server that has stopped answering gets to exit and so explain itself.
const exitPatience = time.Second

// linkWarmupTokens is enough for a request to need its decode worker.
const linkWarmupTokens = 4

// serverError is a failure that the logs may explain. The suspect is nil where none is known.
type serverError struct {
	error
	suspect *member
}

// serve waits for the server and measures what is owed. ctx ends when any process exits. One bad load
// does not cost the others, if the server still generates.
func (d *deployment) serve(ctx context.Context) (failures []error) {
	if err := d.awaitReady(ctx); err != nil {
		return []error{err}
	}
	for i := range d.Job.Loads {
		// Nothing is answered behind a fill gate until its load has opened it.
		if l := &d.Job.Loads[i]; d.owes(l.Name) || d.Job.Gate > 0 {
			failure, fatal := d.measure(ctx, l)
			if failures = append(failures, failure); fatal {
				return failures
			}
		}
	}
	for i := range d.job.Evaluations {
		e := &d.job.Evaluations[i]
		if !d.owes(e.Name) {
			continue
		}
		point, err := d.evaluate(ctx, e)
		if err != nil && exits(ctx) {
			return append(failures, blame(ctx, "during "+e.Name, err))
		} else if err == nil {
			err = d.save(&measure.Outcome{Point: *point}, nil)
		}
		failures = append(failures, err)
	}
	return failures
}

func (d *deployment) owes(load string) bool { return slices.Contains(d.Owed, load) }

func (d *deployment) awaitReady(ctx context.Context) error {
	job, meter := d.Job, d.meter
	meter.Connect(d.address(d.job.Front()))
	meter.LastSign, meter.StartClient = func() time.Time { return d.lastSign(ctx) }, d.startClient
	for _, m := range d.workers() {
		meter.Logs = append(meter.Logs, measure.WorkerLog{Name: m.Name, Role: m.Role, Path: m.log.file.Name()})
	}
	probe := &job.Loads[0]
	if job.Gate > 0 { // a probe would wait behind the gate for ever, or use it up
		probe = nil
	}
	began := time.Now()
	var suspect *member
	err := meter.AwaitReady(ctx, d.healthy(&suspect), probe)
	if err == nil && job.LinkWarmup > 0 {
		if err = meter.Prime(ctx, probe, job.LinkWarmup, linkWarmupTokens); err != nil {
			err = fmt.Errorf("a first KV transfer failed: %w", err)
		}
	}
	if err != nil {
		failure := blame(ctx, "before it was ready", err)
		failure.suspect = suspect
		return failure
	}
	d.survived()
	client := d.client(d.workers()[0])
	defer client.Release()
	if meter.Origin.EngineVersion = version.String(); !job.Simulated() {
		meter.Origin.EngineVersion = client.Version(ctx)
	}
	d.Display.Say("%s: ready after %s", job.ID, time.Since(began).Round(10*time.Millisecond))
	return d.attempt.Mark(store.Ready, store.Event{})
}

// measure stores the points of a planned load. After a fatal failure the job cannot go on.
func (d *deployment) measure(ctx context.Context, l *plan.Load) (failure error, fatal bool) { //nolint:revive // the flag qualifies the error
	for outcome, err := range d.meter.Each(ctx, l) {
		if err != nil {
			if ctx.Err() == nil && (measure.IsInputError(err) || d.Job.Gate == 0 && d.meter.Probe(ctx, l) == nil) {
				return fmt.Errorf("%s: %w", l.Name, err), false
			}
			return blame(ctx, "before "+l.Name, err), true
		}
		if d.owes(l.Name) {
			if err := d.save(outcome, l); err != nil {
				return err, true
			}
		}
		if metrics := outcome.Point.Metrics; metrics["failed"]+metrics["unfinished"] == 0 && outcome.Trace.EndedEarly == nil {
			d.survived()
		} else if err := d.checkAlive(ctx, l, outcome.Trace); err != nil {
			return blame(ctx, "during "+l.Name, err), true
		}
	}
	return nil, false
}

func (d *deployment) save(outcome *measure.Outcome, l *plan.Load) error {
	d.addSettings(&outcome.Point, l)
	err := d.attempt.SavePoint(d.saved, &outcome.Point, outcome.Trace, outcome.Files)
	if err == nil {
		d.saved++
	}
	return errors.Join(err, d.Measured(outcome.Point))
}

func (d *deployment) checkAlive(ctx context.Context, l *plan.Load, trace *result.Trace) error {
	if ctx.Err() != nil || d.Job.Gate > 0 {
		if exits(ctx) {
			return ctx.Err()
		} else if ended := trace.EndedEarly; ended != nil && (ended.Code == result.EndStalled || len(d.Job.Evaluations) > 0) {
			return ended
		}
		return nil
	}
	err := d.meter.Recheck(ctx, l)
	if failure, answered := errors.AsType[*result.Finding](err); err == nil || answered && failure.Code != result.FailStalled && trace.EndedEarly == nil && !exits(ctx) {
		return nil
	}
	return fmt.Errorf("the server no longer generates: %w", err)
}

// blame names the server's exit as the cause of an error, if it has exited or is about to.
func blame(ctx context.Context, when string, err error) serverError {
	if exits(ctx) {
		return serverError{error: fmt.Errorf("%w %s", context.Cause(ctx), when)}
	}
	return serverError{error: err}
}

func exits(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return true
	case <-time.After(exitPatience):
		return false
	}
}
