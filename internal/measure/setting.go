package measure

import (
	"time"

	"plateau/internal/plan"
	"plateau/internal/progress"
	"plateau/internal/result"
	"plateau/internal/secret"
)

// Setting is what the supervisor knows of a server that it started. It is empty for any other.
type Setting struct {
	Labels     map[string]string
	Deployment *result.Deployment
	Origin     result.Origin
	// Logs has one entry for each worker.
	Logs []WorkerLog
	// LastSign is when a worker last showed that it is at work.
	LastSign func() time.Time
	// StartClient starts the i-th of the processes that share a load.
	StartClient func(i int) (*Remote, error)
}

// WorkerLog is the file that a worker's output is appended to, in whole lines, as it arrives.
type WorkerLog struct{ Name, Role, Path string }

// ForJob makes the meter of a planned job.
func ForJob(job *plan.Job, shelf *Shelf, secrets *secret.Set, display *progress.Display) *Meter {
	return &Meter{
		Job: job.ID, Engine: job.Engine, GPUs: job.GPUsUsed, Client: job.Client, Secrets: secrets, Display: display, Shelf: shelf,
		Labels: job.Labels, Deployment: &job.Deployment,
		CacheReset: job.Front().CacheReset, Timings: true, Rehearsal: job.Rehearsal != nil,
	}
}
