// Package supervise carries out one job: it starts the server, waits until it is ready, measures each
// load, stores each point as it ends, and stops the server whatever happens.
package supervise

import (
	"context"
	"errors"
	"fmt"
	"time"

	"plateau/internal/launch/exec"
	"plateau/internal/measure"
	"plateau/internal/plan"
	"plateau/internal/progress"
	"plateau/internal/result"
	"plateau/internal/secret"
	"plateau/internal/socket"
	"plateau/internal/store"
)

// exitPatience is how long a server that has stopped answering gets to exit and so explain itself.
const exitPatience = time.Second

// Supervisor runs one job.
type Supervisor struct {
	Job     *plan.Job
	Secrets *secret.Set
	Display *progress.Display
	// Hurry is closed when the user will not wait for the server to stop by itself.
	Hurry <-chan struct{}
	// Measured is called with each point, even one that could not be stored.
	Measured func(result.Point) error

	meter *measure.Meter
}

// Prepare checks all that can be checked before the server starts, and readies the prompts.
func (s *Supervisor) Prepare(ctx context.Context) error {
	job, process := s.Job, &s.Job.Processes[0]
	s.meter = &measure.Meter{
		Job: job.ID, Engine: job.Engine, GPUs: job.GPUsUsed, Client: job.Client, Secrets: s.Secrets, Display: s.Display,
		Options: measure.Options{CacheReset: process.CacheReset, Timings: true},
	}
	for i := range job.Loads {
		if err := socket.ReserveDescriptors(job.Loads[i].Streams()); err != nil {
			return fmt.Errorf("%s: %w", job.Loads[i].Name, err)
		}
	}
	if err := checkStartable(process, job.Client.Model); err != nil {
		return err
	}
	return s.meter.Prepare(ctx, job.Loads)
}

// Run carries out a prepared job. Being interrupted is no error: the missing points tell of it.
func (s *Supervisor) Run(ctx context.Context, attempt *store.Attempt) error {
	defer s.meter.Close()
	planned := &s.Job.Processes[0]
	command, address, err := bind(planned, s.Job.Client.Model, attempt.Dir)
	if err != nil {
		return err
	}
	for name, content := range planned.Files {
		if err := attempt.WriteFile(name, []byte(content)); err != nil {
			return err
		}
	}
	file, err := attempt.CreateLog(planned.Name)
	if err != nil {
		return err
	}
	defer file.Close()
	log := &serverLog{file: file, secrets: s.Secrets}
	command.Output = log
	process, err := exec.Start(command)
	if err != nil {
		return fmt.Errorf("start the server: %w", err)
	}
	s.meter.Connect(address)

	alive, died := context.WithCancelCause(ctx)
	go func() {
		<-process.Exited()
		died(&result.Finding{Code: result.EndServerDied, Message: "the server exited (" + process.Status() + ")"})
	}()
	err = s.serve(alive, attempt)
	process.Stop(time.Duration(s.Job.Client.Timeouts.Stop), s.Hurry)
	tail := log.finish()
	if _, isServers := errors.AsType[serverError](err); isServers {
		err = fmt.Errorf("%w\nthe end of %s:\n%s", err, file.Name(), tail)
		if ctx.Err() != nil {
			err = nil
		}
	}
	return errors.Join(err, log.err)
}

// serverError is a failure that the server's log may explain.
type serverError struct{ error }

// serve waits for the server and measures the loads. ctx ends when the server exits.
func (s *Supervisor) serve(ctx context.Context, attempt *store.Attempt) error {
	job := s.Job
	var probe *plan.Load
	if job.Probe {
		probe = &job.Loads[0]
	}
	began := time.Now()
	if err := s.meter.AwaitReady(ctx, job.Processes[0].Health, probe); err != nil {
		return blame(ctx, "before it was ready", err)
	}
	s.Display.Say("%s: the server is ready after %s", job.ID, time.Since(began).Round(10*time.Millisecond))

	for i := range job.Loads {
		l := &job.Loads[i]
		outcome, err := s.meter.Measure(ctx, l)
		if measure.IsInputError(err) {
			return err
		} else if err != nil {
			return blame(ctx, "before "+l.Name, err)
		}
		if err := errors.Join(attempt.SavePoint(i, &outcome.Point, outcome.Trace), s.Measured(outcome.Point)); err != nil {
			return err
		}
		// One bad load does not cost the others, if the server still generates.
		if metrics := outcome.Point.Metrics; metrics["failed"]+metrics["unfinished"] > 0 {
			if err := s.checkAlive(ctx, l, outcome.Trace); err != nil {
				return blame(ctx, "during "+l.Name, err)
			}
		}
	}
	return nil
}

func (s *Supervisor) checkAlive(ctx context.Context, l *plan.Load, trace *result.Trace) error {
	if ctx.Err() != nil || !s.Job.Probe {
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
