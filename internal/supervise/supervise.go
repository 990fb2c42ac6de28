// Package supervise carries out one job: it starts the processes, waits until they are ready, measures
// each load, stores each point as it ends, and stops the processes whatever happens.
package supervise

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"plateau/internal/engine"
	"plateau/internal/launch/exec"
	"plateau/internal/measure"
	"plateau/internal/node"
	"plateau/internal/plan"
	"plateau/internal/progress"
	"plateau/internal/result"
	"plateau/internal/secret"
	"plateau/internal/socket"
	"plateau/internal/store"
)

// Launcher is where a job's processes run.
type Launcher interface {
	// Check finds out, without starting anything, whether a job could be started.
	Check(job *plan.Job) error
	// Allocation names the machines, and the Slurm job that holds them if there is one.
	Allocation(job *plan.Job) (slurmJob string, hosts []string)
	// Bind looks at the job's nodes, and chooses its ports. Like the methods below, it may put files in the attempt's folder.
	Bind(ctx context.Context, job *plan.Job, dir string) (plan.Binding, []node.Answer, error)
	// Command starts a process of a bound job.
	Command(job *plan.Job, process *engine.Process, dir string) (exec.Command, error)
	// Cleanup lists what must run when all else has stopped.
	Cleanup(job *plan.Job, dir string) []engine.Process
}

// Surroundings are what the jobs of one process share.
type Surroundings struct {
	Shelf   *measure.Shelf
	Secrets *secret.Set
	Display *progress.Display
	// Hurry is closed when the user will not wait for the server to stop by itself.
	Hurry <-chan struct{}
	// Measured is called with each point, even one that could not be stored.
	Measured func(result.Point) error
}

// Supervisor runs one job.
type Supervisor struct {
	Job *plan.Job
	// Owed names the loads and evaluations to measure.
	Owed     []string
	Launcher Launcher
	*Surroundings

	meter *measure.Meter
}

// Prepare checks all that can be checked before the server starts, and readies the prompts. Run does
// so itself if need be.
func (s *Supervisor) Prepare(ctx context.Context) error {
	job := s.Job
	for i := range job.Loads {
		if err := socket.ReserveDescriptors(job.Loads[i].Streams() / max(job.Client.Clients, 1)); err != nil {
			return fmt.Errorf("%s: %w", job.Loads[i].Name, err)
		}
	}
	if err := s.Launcher.Check(job); err != nil {
		return err
	}
	s.meter = measure.ForJob(job, s.Shelf, s.Secrets, s.Display)
	return s.meter.Prepare(ctx, job.Loads)
}

// Run carries out a job, and marks in the attempt how it went. Being interrupted is no error: the
// missing points tell of it.
func (s *Supervisor) Run(ctx context.Context, attempt *store.Attempt) error {
	var start store.Event
	start.SlurmJob, start.Hosts = s.Launcher.Allocation(s.Job)
	if err := attempt.Mark(store.Started, start); err != nil {
		return err
	}
	d := &deployment{Supervisor: s, attempt: attempt}
	failures := d.carryOut(ctx)
	stopErr := d.stop(ctx)
	for i, failure := range failures {
		servers, isServers := errors.AsType[serverError](failure)
		switch {
		case ctx.Err() != nil && (isServers || errors.Is(failure, ctx.Err()) || errors.Is(failure, context.Cause(ctx))):
			failures[i] = nil
		case isServers:
			failures[i] = fmt.Errorf("%w\n%s", failure, d.explain(servers.suspect))
		}
	}
	end := store.Event{Points: d.saved}
	end.Stopped, _ = errors.AsType[*result.Finding](context.Cause(ctx))
	if why := d.eviction(); strings.Contains(why, "failure") {
		failures = append(failures, errors.New("Slurm ended the job "+why))
	} else if why != "" {
		end.Stopped = &result.Finding{Code: result.EndInterrupted, Message: "Slurm ended the job " + why}
	}
	err := errors.Join(append(failures, stopErr)...)
	if err != nil {
		end.Failure = s.Secrets.Hide(err.Error())
	}
	return errors.Join(err, attempt.Mark(store.Ended, end))
}

// carryOut does all but stop the processes.
func (d *deployment) carryOut(ctx context.Context) []error {
	alive, died := context.WithCancelCause(ctx)
	defer died(nil)
	prepare := func(ctx context.Context) error {
		if d.meter != nil {
			return nil
		}
		return d.Prepare(ctx)
	}
	start := func(context.Context) error { return d.start(died) }
	for _, step := range []func(context.Context) error{prepare, d.bind, d.setUp, start} {
		if err := step(ctx); err != nil {
			return []error{err}
		}
	}
	return d.serve(alive)
}
