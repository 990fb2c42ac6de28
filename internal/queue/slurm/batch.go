package slurm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"plateau/internal/hub"
	"plateau/internal/measure"
	"plateau/internal/plan"
	"plateau/internal/queue"
	"plateau/internal/store"
	"plateau/internal/supervise"
)

// Batch is the venue in which each job gets an allocation of its own.
type Batch struct {
	*Cluster
	*supervise.Surroundings
	// Resumed is the run, if it exists already.
	Resumed *store.Run
	// MaxJobs caps the jobs that hold an allocation at once. Slurm itself keeps to it, so that no plateau
	// has to stay alive: each job waits for the one that was submitted so many places before it.
	MaxJobs int
	// Before has the ids of the run's jobs that are in the queue, in order.
	Before []string

	jobs     []*plan.Job
	programs builds
	carried  hub.Carried
	warned   map[string]bool
}

// Prepare finds out all that a login node can.
func (b *Batch) Prepare(ctx context.Context, tasks []queue.Task) error {
	for _, task := range tasks {
		b.jobs = append(b.jobs, task.Job)
	}
	architectures, err := preflight(ctx, b.jobs, b.warn)
	if err != nil {
		return err
	}
	if b.programs, err = findPrograms(architectures, b.jobs[0].Site.Binaries, b.Resumed); err != nil {
		return err
	}
	for _, job := range b.jobs {
		if err := errors.Join(b.checkPaths(job), b.preparePrompts(hub.Carrying(ctx, &b.carried), job.SeenFromNode())); err != nil {
			return fmt.Errorf("%s: %w", job.ID, err)
		}
	}
	return nil
}

func (b *Batch) warn(text string) {
	if b.warned == nil {
		b.warned = map[string]bool{}
	}
	if !b.warned[text] {
		b.warned[text] = true
		b.Display.Say("warning: %s", b.Secrets.Hide(text))
	}
}

// onlyOnNodes reports whether a path that is missing here is left for the job to check. A name that is
// missing from a folder that is here is a slip, unless the site says that the nodes have their own.
func (b *Batch) onlyOnNodes(job *plan.Job, path string) bool {
	if _, err := os.Stat(path); !filepath.IsAbs(path) || !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	if slices.ContainsFunc(job.Site.NodePaths, func(folder string) bool {
		rest, err := filepath.Rel(folder, path)
		return err == nil && filepath.IsLocal(rest)
	}) {
		return true
	}
	if _, err := os.Stat(filepath.Dir(path)); err == nil {
		return false
	}
	b.warn(path + " is not on this machine, so each job checks it when it starts")
	return true
}

func (b *Batch) checkPaths(job *plan.Job) error {
	for _, path := range job.NodePaths() {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && !b.onlyOnNodes(job, path) {
			return unfit("%s does not exist; if only compute nodes have it, list its folder in the site's node_paths", path)
		}
	}
	return nil
}

// preparePrompts makes what is missing and fetches what the nodes cannot, by drawing each load once.
func (b *Batch) preparePrompts(ctx context.Context, job plan.Job) error {
	meter := measure.ForJob(&job, b.Shelf, b.Secrets, b.Display)
	for i := range job.Loads {
		t := &job.Loads[i].Traffic
		elsewhere := b.onlyOnNodes(&job, job.Client.Model) || b.onlyOnNodes(&job, job.Client.Tokenizer)
		if t.Generate == nil || elsewhere {
			t.Generate, elsewhere = nil, b.onlyOnNodes(&job, t.DatasetPath) || elsewhere
		}
		if err := meter.Prepare(ctx, job.Loads[i:i+1]); err != nil && (!elsewhere || ctx.Err() != nil) {
			return err
		}
	}
	return nil
}

// Start puts into the run all that the nodes need, and submits the jobs. One that Slurm refuses does not cost the others.
func (b *Batch) Start(ctx context.Context, run *store.Run) error {
	errs := []error{b.programs.stage(run)}
	for name, source := range b.carried.Paths() {
		errs = append(errs, store.Copy(source, filepath.Join(carriedIn(run), name), 0o666))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, job := range b.jobs {
		if err := b.submit(ctx, run, job); err != nil && ctx.Err() == nil {
			return fmt.Errorf("%s: %w", job.ID, err)
		}
	}
	return nil
}

// carriedIn is the run's folder of files from the Hub.
func carriedIn(run *store.Run) string { return filepath.Join(run.Dir, "hub") }
