// Package local runs jobs from this process, one after another.
package local

import (
	"context"
	"errors"
	"fmt"
	"time"

	"plateau/internal/queue"
	"plateau/internal/result"
	"plateau/internal/store"
	"plateau/internal/supervise"
)

const lookEvery = 250 * time.Millisecond

// Venue runs each job's processes through a launcher.
type Venue struct {
	Launcher supervise.Launcher
	*supervise.Surroundings

	jobs []*supervise.Supervisor
}

// Prepare readies every job before the first starts.
func (v *Venue) Prepare(ctx context.Context, tasks []queue.Task) error {
	for _, task := range tasks {
		job := &supervise.Supervisor{Job: task.Job, Owed: task.Owed, Launcher: v.Launcher, Surroundings: v.Surroundings}
		if err := job.Prepare(ctx); err != nil {
			return fmt.Errorf("%s: %w", task.Job.ID, err)
		}
		v.jobs = append(v.jobs, job)
	}
	return nil
}

// Start carries out the jobs. One that fails does not cost the others, and cancelling one cancels all.
func (v *Venue) Start(ctx context.Context, run *store.Run) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var failures []error
	for _, job := range v.jobs {
		if ctx.Err() != nil {
			break
		}
		attempt, err := run.NewAttempt(job.Job.ID)
		if err == nil {
			running, done := context.WithCancel(ctx)
			go heed(running, attempt, cancel)
			err = job.Run(ctx, attempt)
			done()
			checkCancelled(attempt, cancel)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", job.Job.ID, err))
		}
	}
	return errors.Join(failures...)
}

// heed looks for the mark that `plateau cancel` leaves, which may be on another machine.
func heed(ctx context.Context, attempt *store.Attempt, cancel context.CancelCauseFunc) {
	for ticks := time.Tick(lookEvery); ctx.Err() == nil; <-ticks {
		checkCancelled(attempt, cancel)
	}
}

func checkCancelled(attempt *store.Attempt, cancel context.CancelCauseFunc) {
	if event, _ := attempt.Event(store.Cancelled); event != nil { // a fault in reading is no reason to stop
		cancel(&result.Finding{Code: result.EndInterrupted, Message: "cancelled"})
	}
}
