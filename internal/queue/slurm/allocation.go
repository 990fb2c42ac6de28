package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/store"
)

const jobVariable, nodesVariable = "SLURM_JOB_ID", "SLURM_JOB_NODELIST"

// lastMargin is enough to store a point and stop the workers. A short allocation keeps a quarter of its time instead.
const lastMargin = 30 * time.Second

// allocation is the one that this process is in.
type allocation struct {
	ID    string
	Hosts []string
}

// InAllocation reports whether there is one.
func InAllocation() bool { return os.Getenv(jobVariable) != "" }

// current asks Slurm for its nodes.
func current(ctx context.Context) (*allocation, error) {
	a, nodes := &allocation{ID: os.Getenv(jobVariable)}, os.Getenv(nodesVariable)
	var err error
	if nodes == "" { // as after ssh to one of its nodes
		nodes, err = a.field(ctx, "%N")
	}
	if err == nil {
		nodes, err = ask(ctx, "scontrol", "show", "hostnames", nodes)
	}
	if a.Hosts = strings.Fields(nodes); err != nil {
		return nil, fmt.Errorf("list the nodes of Slurm job %s: %w", a.ID, err)
	}
	return a, nil
}

func (a *allocation) field(ctx context.Context, format string) (string, error) {
	text, err := ask(ctx, "squeue", "--noheader", "--jobs="+a.ID, "--format="+format)
	return strings.TrimSpace(text), err
}

// architectures are those of its nodes, which need not be that of the shell that salloc started.
func (a *allocation) architectures(ctx context.Context) ([]string, error) {
	return architecturesOf(ctx, strings.Join(a.Hosts, ","))
}

// untilTimeLimit returns a context that ends shortly before the allocation does. It asks again when the
// time is nearly up, since a limit can be raised. If Slurm does not tell, its own signal has to do.
func (a *allocation) untilTimeLimit(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for margin := time.Duration(0); ; {
			var limit spec.TimeLimit
			text, err := a.field(ctx, "%L")
			if errors.Join(err, limit.UnmarshalText([]byte(text))) != nil {
				return
			}
			left := time.Duration(limit)
			if margin = max(margin, min(left/4, lastMargin)); left < margin+2*time.Second {
				cancel(&result.Finding{Code: result.EndTimeLimit, Message: "the job was about to reach its time limit"})
				return
			}
			select {
			case <-time.After(left - margin):
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// attemptOf is the one that a batch script was submitted for or, if Slurm has requeued the job, a new one,
// so that no two starts share a folder. It is nil if the job has been cancelled or replaced meanwhile.
func attemptOf(slurmJob string, run *store.Run, job string, number int) (*store.Attempt, error) {
	attempts, err := run.Attempts(job)
	if err != nil || len(attempts) == 0 || attempts[len(attempts)-1].Number < number {
		return nil, errors.Join(fmt.Errorf("%s has no attempt %d", job, number), err)
	}
	latest := attempts[len(attempts)-1]
	events, err := latest.Events()
	started := events[store.Started]
	switch {
	case err != nil || events[store.Cancelled] != nil || latest.Number > number && (started == nil || started.SlurmJob != slurmJob):
		return nil, err
	case started == nil:
		return latest, nil
	}
	next, err := run.NewAttempt(job)
	if err != nil {
		return nil, err
	}
	return next, errors.Join(
		next.Mark(store.Submitting, *events[store.Submitting]), next.Mark(store.Submitted, store.Event{SlurmJob: slurmJob}),
		latest.Mark(store.Left, store.Event{SlurmJob: slurmJob, SlurmState: "REQUEUED"}))
}
