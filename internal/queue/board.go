package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"plateau/internal/store"
)

const (
	// The files are read at most this often, and for at most a tenth of the time.
	filesEvery = 200 * time.Millisecond
	// The scheduler serves a whole cluster, and is asked more often only just after a job has said that it is ending.
	schedulerEvery = 5 * time.Second
)

// Scheduler holds the attempts that were submitted.
type Scheduler interface {
	// Update sets each job's InQueue or, if it has left, its event of that stage.
	Update(ctx context.Context, jobs []*Job) error
	// Cancel takes jobs that are in the queue.
	Cancel(ctx context.Context, jobs []*Job) error
}

// Board has the jobs of a run.
type Board struct {
	Run       *store.Run
	Order     *store.Order
	Scheduler Scheduler
	// Locked is set while this process holds the run's lock.
	Locked bool
	Jobs   []*Job
	// Trouble is why the scheduler did not answer when it was last asked.
	Trouble error

	tended       bool
	asked, moved time.Time
}

// Open reads a run, and asks the scheduler about what has been submitted.
func Open(ctx context.Context, run *store.Run, scheduler Scheduler, locked bool) (*Board, error) {
	order, err := run.Order()
	if err != nil {
		return nil, err
	}
	b := &Board{Run: run, Order: order, Scheduler: scheduler, Locked: locked}
	for _, job := range order.Jobs {
		b.Jobs = append(b.Jobs, &Job{OrderedJob: job})
	}
	return b, b.refresh(ctx, b.Jobs)
}

// Active reports whether anything more will happen by itself.
func (b *Board) Active() bool { return b.tended || len(b.active()) > 0 }

func (b *Board) active() []*Job { return only(b.Jobs, func(j *Job) bool { return j.State.Active() }) }

func only(jobs []*Job, keep func(*Job) bool) []*Job {
	return slices.DeleteFunc(slices.Clone(jobs), func(j *Job) bool { return !keep(j) })
}

// refresh looks at the lock first: if that is free, the files that are read after it are final.
func (b *Board) refresh(ctx context.Context, jobs []*Job) error {
	b.tended = !b.Locked && b.Run.Busy()
	if err := b.read(jobs); err != nil {
		return err
	}
	submitted := only(jobs, (*Job).Submitted)
	for _, j := range submitted {
		if j.State != Finishing && (j.Events[store.Ended] != nil || j.Events[store.Cancelled] != nil) {
			b.moved = time.Now()
		}
	}
	unknown := slices.ContainsFunc(submitted, func(j *Job) bool { return j.InQueue == nil }) && b.Trouble == nil
	if len(submitted) > 0 && (unknown && !b.tended || time.Since(b.asked) >= min(time.Since(b.moved)/4, schedulerEvery)) {
		if b.Trouble, b.asked = b.Scheduler.Update(ctx, submitted), time.Now(); ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := b.read(only(submitted, func(j *Job) bool { return !j.Submitted() })); err != nil {
			return err
		}
	}
	for _, j := range jobs {
		j.State, j.Detail = j.judge(b.tended, b.Trouble == nil)
	}
	return nil
}

func (b *Board) read(jobs []*Job) error {
	for _, j := range jobs {
		if err := j.read(b.Run); err != nil {
			return err
		}
	}
	return nil
}

// Follow calls look after each refresh, until nothing is active.
func (b *Board) Follow(ctx context.Context, look func() error) error {
	for pause := time.Duration(0); ; {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		began, jobs := time.Now(), b.active()
		if len(jobs) == 0 || b.tended { // any may have been resumed
			jobs = b.Jobs
		}
		if err := b.refresh(ctx, jobs); err != nil {
			return err
		}
		if err := look(); err != nil || !b.Active() && len(jobs) == len(b.Jobs) {
			return err
		}
		if pause = min(max(filesEvery, 9*time.Since(began)), schedulerEvery); !b.Active() {
			pause = 0
		}
	}
}

// Cancel ends every job, those too that are submitted meanwhile, and waits until they have gone.
func (b *Board) Cancel(ctx context.Context, look func() error) error {
	told := map[string]bool{}
	return b.Follow(ctx, func() error {
		var errs []error
		var submitted []*Job
		for _, j := range b.active() {
			if j.Attempt == nil || j.Events[store.Left] != nil {
				continue
			}
			if j.Events[store.Cancelled] == nil && j.Events[store.Ended] == nil {
				if err := j.Attempt.Mark(store.Cancelled, store.Event{}); !j.Submitted() { // else the scheduler will do
					errs = append(errs, err)
				}
			}
			if j.InQueue != nil && !told[j.InQueue.ID] {
				told[j.InQueue.ID], submitted = true, append(submitted, j)
			}
		}
		if len(submitted) > 0 {
			errs, b.moved = append(errs, b.Scheduler.Cancel(ctx, submitted)), time.Now()
		}
		return errors.Join(append(errs, b.Trouble, look())...)
	})
}

// Failures joins those of the jobs that have failed.
func (b *Board) Failures() error {
	var errs []error
	for _, j := range only(b.Jobs, func(j *Job) bool { return j.State == Failed }) {
		errs = append(errs, fmt.Errorf("%s: %s", j.ID, j.Detail))
	}
	return errors.Join(errs...)
}
