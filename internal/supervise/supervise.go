// Package supervise carries out one job: it starts the processes, waits until they are ready, measures
// each load, stores each point as it ends, and stops the processes whatever happens.
package supervise

import (
	"context"
	"errors"
	"fmt"
	"time"

	"plateau/internal/engine"
	"plateau/internal/launch/exec"
	"plateau/internal/measure"
	"plateau/internal/plan"
	"plateau/internal/progress"
	"plateau/internal/result"
	"plateau/internal/secret"
	"plateau/internal/socket"
	"plateau/internal/spec"
	"plateau/internal/store"
)

// exitPatience is how long a server that has stopped answering gets to exit and so explain itself.
const exitPatience = time.Second

// linkWarmupTokens is enough for a request to need its decode worker.
const linkWarmupTokens = 4

// Launcher is where a job's processes run.
type Launcher interface {
	// Check finds out, without starting anything, whether a job could be started.
	Check(job *plan.Job) error
	// Bind chooses the job's hosts and ports.
	Bind(job *plan.Job) (plan.Binding, error)
	// Command starts a process of a bound job. It may put files in the job's folder.
	Command(job *plan.Job, process *engine.Process, dir string) (exec.Command, error)
}

// Supervisor runs one job.
type Supervisor struct {
	Job      *plan.Job
	Launcher Launcher
	Shelf    *measure.Shelf
	Secrets  *secret.Set
	Display  *progress.Display
	// Hurry is closed when the user will not wait for the server to stop by itself.
	Hurry <-chan struct{}
	// Measured is called with each point, even one that could not be stored.
	Measured func(result.Point) error

	meter *measure.Meter
}

// Prepare checks all that can be checked before the server starts, and readies the prompts.
func (s *Supervisor) Prepare(ctx context.Context) error {
	job := s.Job
	s.meter = &measure.Meter{
		Job: job.ID, Engine: job.Engine, GPUs: job.GPUsUsed, Client: job.Client, Secrets: s.Secrets, Display: s.Display,
		Setting: measure.Setting{Labels: job.Labels, Deployment: &job.Deployment},
		Shelf:   s.Shelf, Options: measure.Options{CacheReset: job.Front().CacheReset, Timings: true, Rehearsal: job.Rehearsal != nil},
	}
	for i := range job.Loads {
		if err := socket.ReserveDescriptors(job.Loads[i].Streams()); err != nil {
			return fmt.Errorf("%s: %w", job.Loads[i].Name, err)
		}
	}
	if err := s.Launcher.Check(job); err != nil {
		return err
	}
	return s.meter.Prepare(ctx, job.Loads)
}

// Run carries out a prepared job. Being interrupted is no error: the missing points tell of it.
func (s *Supervisor) Run(ctx context.Context, attempt *store.Attempt) error {
	alive, died := context.WithCancelCause(ctx)
	defer died(nil)
	d, err := s.start(attempt, died)
	if err == nil {
		for _, m := range d.members {
			if m.Port != 0 && m.Role != spec.Router {
				s.meter.Logs = append(s.meter.Logs, measure.WorkerLog{Name: m.Name, Role: m.Role, Path: m.log.file.Name()})
			}
		}
		s.meter.Connect(d.address(d.job.Front()))
		err = s.serve(alive, d, attempt)
	}
	explanation, stopErr := d.stop(time.Duration(s.Job.Client.Timeouts.Stop), s.Hurry)
	if _, isServers := errors.AsType[serverError](err); isServers && ctx.Err() != nil {
		err = nil
	} else if isServers {
		err = fmt.Errorf("%w\n%s", err, explanation)
	}
	return errors.Join(err, stopErr)
}

// serverError is a failure that the server's log may explain.
type serverError struct{ error }

// serve waits for the server and measures the loads. ctx ends when the server exits.
func (s *Supervisor) serve(ctx context.Context, d *deployment, attempt *store.Attempt) error {
	job := s.Job
	probe := &job.Loads[0]
	if job.Gate > 0 { // a probe would wait behind the gate for ever, or use it up
		probe = nil
	}
	began := time.Now()
	if err := s.meter.AwaitReady(ctx, d.healthy(s.meter.Server.Header), probe); err != nil {
		return blame(ctx, "before it was ready", err)
	}
	if job.LinkWarmup > 0 {
		if err := s.meter.Prime(ctx, probe, job.LinkWarmup, linkWarmupTokens); err != nil {
			return blame(ctx, "before it was ready", fmt.Errorf("a first KV transfer failed: %w", err))
		}
	}
	s.Display.Say("%s: ready after %s", job.ID, time.Since(began).Round(10*time.Millisecond))

	saved := 0
	for i := range job.Loads {
		l := &job.Loads[i]
		for outcome, err := range s.meter.Each(ctx, l) {
			if measure.IsInputError(err) {
				return err
			} else if err != nil {
				return blame(ctx, "before "+l.Name, err)
			}
			if err := errors.Join(attempt.SavePoint(saved, &outcome.Point, outcome.Trace, outcome.Files), s.Measured(outcome.Point)); err != nil {
				return err
			}
			saved++
			// One bad load does not cost the others, if the server still generates.
			if metrics := outcome.Point.Metrics; metrics["failed"]+metrics["unfinished"] > 0 {
				if err := s.checkAlive(ctx, l, outcome.Trace); err != nil {
					return blame(ctx, "during "+l.Name, err)
				}
			}
		}
	}
	return nil
}

func (s *Supervisor) checkAlive(ctx context.Context, l *plan.Load, trace *result.Trace) error {
	if ctx.Err() != nil || s.Job.Gate > 0 {
		exits(ctx)
		return ctx.Err()
	}
	err := s.meter.Probe(ctx, l)
	if failure, answered := errors.AsType[*result.Finding](err); err == nil || answered && failure.Code != result.FailStalled && trace.EndedEarly == nil && !exits(ctx) {
		return nil
	}
	return fmt.Errorf("the server no longer generates: %w", err)
}

// blame names the server's exit as the cause of an error, if it has exited or is about to.
func blame(ctx context.Context, when string, err error) error {
	if exits(ctx) {
		return serverError{fmt.Errorf("%w %s", context.Cause(ctx), when)}
	}
	return serverError{err}
}

func exits(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return true
	case <-time.After(exitPatience):
		return false
	}
}
