package store

import (
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"plateau/internal/result"
)

// Stage is a step in the life of an attempt. Each is marked by a file of its name.
type Stage string

// The stages, in their usual order. The job itself marks Started, Ready and Ended.
const (
	Submitting Stage = "submitting"
	Submitted  Stage = "submitted"
	Started    Stage = "started"
	Ready      Stage = "ready"
	Cancelled  Stage = "cancelled"
	Ended      Stage = "ended"
	// Left is marked by whoever sees that the job has left Slurm's queue, which soon forgets it.
	Left Stage = "left"
)

// Event is what was known at a stage.
type Event struct {
	At time.Time `json:"at"`
	// Cluster, User and Script find a job in the queue even if its id was never stored.
	Cluster  string   `json:"cluster,omitempty"`
	Script   string   `json:"script,omitempty"`
	User     string   `json:"user,omitempty"`
	SlurmJob string   `json:"slurm_job_id,omitempty"`
	Hosts    []string `json:"hosts,omitempty"`
	// Failure says what went wrong, and Stopped what cut short a job that had not failed.
	Failure string          `json:"failure,omitempty"`
	Stopped *result.Finding `json:"stopped,omitempty"`
	// Points is the number that the attempt stored. On a shared file system they may show later than this.
	Points     int    `json:"points,omitempty"`
	SlurmState string `json:"slurm_state,omitempty"`
	ExitCode   int    `json:"exit_code,omitempty"`
	// Accounted says that, to go by its exit status, a job that has left has marked how it ended.
	Accounted bool `json:"accounted,omitempty"`
}

func (a *Attempt) eventPath(stage Stage) string { return filepath.Join(a.Dir, string(stage)+".json") }

// Mark records that a stage has been reached, now.
func (a *Attempt) Mark(stage Stage, event Event) error {
	event.At = time.Now()
	return WriteJSON(a.eventPath(stage), event)
}

// Event reads a stage's, and is nil if the stage has not been reached.
func (a *Attempt) Event(stage Stage) (*Event, error) {
	event := &Event{}
	if err := readJSON(a.eventPath(stage), event); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return event, nil
}

// Events reads those of all stages. The later ones are read first, so that none is seen without those before it.
func (a *Attempt) Events() (map[Stage]*Event, error) {
	events := map[Stage]*Event{}
	for _, stage := range []Stage{Left, Ended, Cancelled, Ready, Started, Submitted, Submitting} {
		event, err := a.Event(stage)
		if err != nil {
			return nil, err
		}
		events[stage] = event
	}
	return events, nil
}
