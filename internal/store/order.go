package store

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

const orderFile, jobFile = "order.json", "job.json"

// Order is what a run set out to do. It lets any later shell follow, cancel or finish the run.
type Order struct {
	// On is where the jobs run: local or slurm.
	On string `json:"on"`
	// MaxJobs caps the jobs that hold an allocation at once; zero is no cap.
	MaxJobs int `json:"max_jobs,omitempty"`
	// Request is what was planned, kept only to find the run's secrets again in the user's own files.
	Request json.RawMessage `json:"request,omitempty"`
	Jobs    []OrderedJob    `json:"jobs"`
}

// OrderedJob names a job's planned loads.
type OrderedJob struct {
	ID    string   `json:"id"`
	Loads []string `json:"loads"`
}

// WriteOrder is the last step in setting a run up.
func (r *Run) WriteOrder(order *Order) error {
	return WriteJSON(filepath.Join(r.Dir, orderFile), order)
}

// Order has no jobs in a run that was not planned, such as that of a single benchmark.
func (r *Run) Order() (*Order, error) {
	order := &Order{}
	if err := readJSON(filepath.Join(r.Dir, orderFile), order); !errors.Is(err, fs.ErrNotExist) {
		return order, err
	}
	return order, nil
}

// WriteJob stores a job's plan and the spec that it was made from, both without secrets.
func (r *Run) WriteJob(job string, plan, spec []byte) error {
	dir := r.jobDir(job)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return errors.Join(WriteBytes(filepath.Join(dir, "spec.yaml"), spec), WriteBytes(r.JobPath(job), plan))
}

// JobPath is the file of a job's plan.
func (r *Run) JobPath(job string) string { return filepath.Join(r.jobDir(job), jobFile) }

func (r *Run) jobDir(job string) string { return filepath.Join(r.Dir, "jobs", job) }
