package queue

import (
	"context"
	"fmt"
	"os"

	"plateau/internal/plan"
	"plateau/internal/secret"
	"plateau/internal/store"
)

// Task is a job with what it has yet to measure.
type Task struct {
	Job  *plan.Job
	Owed []string
}

// Venue is where tasks run.
type Venue interface {
	// Prepare checks all that can be checked, and starts nothing.
	Prepare(ctx context.Context, tasks []Task) error
	// Start carries the prepared tasks out, or submits them.
	Start(ctx context.Context, run *store.Run) error
}

// LoadJob reads a job's plan from a run, with the secrets that were kept out of it.
func LoadJob(run *store.Run, id string, secrets *secret.Set, find func(name string) (string, bool)) (*plan.Job, error) {
	sealed, err := os.ReadFile(run.JobPath(id))
	if err != nil {
		return nil, err
	}
	job := &plan.Job{}
	if err := secrets.Unseal(sealed, find, job); err != nil {
		return nil, fmt.Errorf("%s: %w", run.JobPath(id), err)
	}
	return job, nil
}
