// Package local runs jobs from this process, one after another.
package local

import (
	"context"
	"errors"
	"fmt"

	"plateau/internal/store"
	"plateau/internal/supervise"
)

// Run carries out prepared jobs. One that fails does not cost the others.
func Run(ctx context.Context, run *store.Run, jobs []*supervise.Supervisor) error {
	var failures []error
	for _, job := range jobs {
		if ctx.Err() != nil {
			break
		}
		attempt, err := run.NewAttempt(job.Job.ID)
		if err == nil {
			err = job.Run(ctx, attempt)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", job.Job.ID, err))
		}
	}
	return errors.Join(failures...)
}
