package slurm

import (
	"context"
	"errors"
	"os"
	"strings"

	"plateau/internal/hub"
	"plateau/internal/launch/srun"
	"plateau/internal/queue"
	"plateau/internal/queue/local"
	"plateau/internal/store"
	"plateau/internal/supervise"
)

// Inside is the venue in which jobs take turns in the allocation that this process is in.
type Inside struct {
	local.Venue
	// Resumed is the run, if it exists already.
	Resumed *store.Run

	allocation *allocation
	launcher   srun.Launcher
	programs   builds
}

// Prepare looks at the allocation too.
func (v *Inside) Prepare(ctx context.Context, tasks []queue.Task) (err error) {
	if v.allocation, err = current(ctx); err != nil {
		return err
	}
	architectures, err := v.allocation.architectures(ctx)
	if err != nil {
		return err
	} else if len(architectures) > 1 {
		return unfit("the nodes of Slurm job %s are of more than one architecture: %s", v.allocation.ID, strings.Join(architectures, ", "))
	}
	if v.programs, err = findPrograms(architectures, tasks[0].Job.Site.Binaries, v.Resumed); err != nil {
		return err
	}
	v.launcher, v.Launcher = srun.Launcher{JobID: v.allocation.ID, Hosts: v.allocation.Hosts}, &v.launcher
	steps := askSrun(ctx)
	for i, task := range tasks {
		if err := steps.check(task.Job); err != nil {
			return err
		} else if err := v.launcher.Check(task.Job); err != nil {
			return unfit("%s: %w", task.Job.ID, err)
		}
		tasks[i].Job = new(task.Job.SeenFromNode())
	}
	return v.Venue.Prepare(ctx, tasks)
}

// Start runs the jobs, until the allocation's time is nearly up.
func (v *Inside) Start(ctx context.Context, run *store.Run) error {
	if err := v.programs.stage(run); err != nil {
		return err
	}
	for machine := range v.programs {
		v.launcher.Program = programIn(run, machine)
	}
	ctx, release := v.allocation.untilTimeLimit(ctx)
	defer release()
	return v.Venue.Start(ctx, run)
}

// ErrWithdrawn and ErrUnrecorded end a submitted job that leaves no account of itself.
var (
	ErrWithdrawn  = errors.New("this attempt has been cancelled or replaced")
	ErrUnrecorded = errors.New("the job could not record how it ended")
)

// RunSubmitted is the whole life of a job that a batch script has started.
func RunSubmitted(ctx context.Context, run *store.Run, id string, number int, surroundings *supervise.Surroundings) error {
	attempt, err := attemptOf(os.Getenv(jobVariable), run, id, number)
	if err != nil {
		return errors.Join(err, ErrUnrecorded)
	} else if attempt == nil {
		return ErrWithdrawn
	}
	s := &supervise.Supervisor{Surroundings: surroundings}
	allocation, err := current(ctx)
	if err == nil {
		err = loadTask(s, run, id, allocation)
	}
	if err == nil {
		limited, release := allocation.untilTimeLimit(hub.Carrying(ctx, &hub.Carried{Dir: carriedIn(run)}))
		defer release()
		err = s.Run(limited, attempt)
	} else {
		err = errors.Join(err, attempt.Mark(store.Ended, store.Event{Failure: s.Secrets.Hide(err.Error())}))
	}
	if ended, _ := attempt.Event(store.Ended); ended == nil {
		return errors.Join(err, ErrUnrecorded)
	}
	return err
}

func loadTask(s *supervise.Supervisor, run *store.Run, id string, a *allocation) error {
	job, err := queue.LoadJob(run, id, s.Secrets, carriedSecrets())
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ordered := store.OrderedJob{ID: id, Loads: job.Planned()}
	points, err := run.PointsOf(ordered)
	s.Job, s.Owed, s.Launcher = new(job.SeenFromNode()), ordered.Owed(points), &srun.Launcher{JobID: a.ID, Hosts: a.Hosts, Program: self}
	return err
}
