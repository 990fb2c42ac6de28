// Package queue sees a run's jobs from outside: where each one stands, and how to wait for them or cancel
// them. It knows only what is in the run and what a scheduler says, so any later shell can do the same.
package queue

import (
	"cmp"
	"fmt"
	"time"

	"plateau/internal/store"
)

// State is where a job stands.
type State string

// The states. A job is active in the first five.
const (
	Waiting   State = "waiting" // for its turn in a plateau that runs one job after another
	Queued    State = "queued"
	Starting  State = "starting"
	Measuring State = "measuring"
	Finishing State = "finishing"

	Done       State = "done"
	Failed     State = "failed"
	Cancelled  State = "cancelled"
	Stopped    State = "stopped" // by its time limit or a signal
	NotStarted State = "not started"
)

// Active reports whether the state will change by itself.
func (s State) Active() bool {
	return s == Waiting || s == Queued || s == Starting || s == Measuring || s == Finishing
}

// LateFiles is how long a shared file system may take to show one node's files to another.
const LateFiles = 6 * time.Minute

// Job is one of a run's, as it was last seen.
type Job struct {
	store.OrderedJob
	State State
	// Detail is why the job waits, or why it ended as it did.
	Detail string
	// Attempt is the latest, or nil, and Events are its own.
	Attempt *store.Attempt
	Events  map[store.Stage]*store.Event
	// Points are those of all attempts that count.
	Points []store.Stored
	// InQueue is the scheduler's last word on the attempt, while it had not left.
	InQueue *Entry

	stored int // points that the attempt is seen to have
}

// Entry is a job in a scheduler's queue.
type Entry struct {
	ID string
	// Reason says why it has not started.
	Reason string
}

// read brings the job up to date with its files.
func (j *Job) read(run *store.Run) error {
	attempts, err := run.Attempts(j.ID)
	if err != nil || len(attempts) == 0 {
		return err
	}
	latest := attempts[len(attempts)-1]
	if j.Attempt != nil && j.Attempt.Number != latest.Number {
		j.InQueue, j.Events = nil, nil
	}
	left := j.Events[store.Left]
	if j.Events, err = latest.Events(); err != nil {
		return err
	}
	j.Attempt, j.Events[store.Left] = latest, cmp.Or(j.Events[store.Left], left) // it is not stored in a run that is read-only
	own, err := latest.Points()
	if j.stored = len(own); err == nil {
		j.Points, err = run.PointsOf(j.OrderedJob)
	}
	return err
}

// Submitted reports whether the attempt was handed to a scheduler, which has not yet been seen to be done with it.
func (j *Job) Submitted() bool {
	return j.Events[store.Submitting] != nil && j.Events[store.Left] == nil
}

// SlurmJob is the id of the attempt's allocation, if it has one.
func (j *Job) SlurmJob() string {
	for _, stage := range []store.Stage{store.Submitted, store.Started, store.Left} {
		if event := j.Events[stage]; event != nil && event.SlurmJob != "" {
			return event.SlurmJob
		}
	}
	if j.InQueue != nil {
		return j.InQueue.ID
	}
	return ""
}

// Hosts are those that the attempt ran on.
func (j *Job) Hosts() []string { return cmp.Or(j.Events[store.Started], &store.Event{}).Hosts }

// Elapsed is how long the attempt has run.
func (j *Job) Elapsed() time.Duration {
	started, end := j.Events[store.Started], cmp.Or(j.Events[store.Ended], j.Events[store.Left])
	switch {
	case started != nil && end != nil:
		return max(end.At.Sub(started.At), 0)
	case started != nil && j.State.Active():
		return max(time.Since(started.At), 0)
	}
	return 0
}

// judge settles the state. Tended says that a plateau is starting the run's attempts, and heard that
// the scheduler has answered for this one.
func (j *Job) judge(tended, heard bool) (State, string) {
	events := j.Events
	ended, left := events[store.Ended], events[store.Left]
	switch {
	case j.Attempt == nil && tended:
		return Waiting, ""
	case left != nil:
		return j.afterLeaving(ended, left)
	case j.Submitted() && j.InQueue == nil && j.SlurmJob() == "" && heard && !tended:
		return NotStarted, "plateau ended while it was submitting this job"
	case ended != nil && (!j.Submitted() || !heard):
		return byOwnAccount(ended, events[store.Cancelled] != nil)
	case !j.Submitted() && !tended && events[store.Started] != nil:
		return Failed, "plateau itself was killed"
	case !j.Submitted() && !tended:
		return NotStarted, ""
	case ended != nil || events[store.Cancelled] != nil:
		return Finishing, ""
	case events[store.Ready] != nil:
		return Measuring, ""
	case events[store.Started] != nil:
		return Starting, ""
	}
	return Queued, cmp.Or(j.InQueue, &Entry{}).Reason
}

func byOwnAccount(ended *store.Event, cancelled bool) (State, string) {
	switch {
	case ended.Failure != "":
		return Failed, ended.Failure
	case ended.Stopped != nil && cancelled:
		return Cancelled, ""
	case ended.Stopped != nil:
		return Stopped, ended.Stopped.Message
	}
	return Done, ""
}

// afterLeaving weighs the job's own account against the scheduler's. A job that is ended from outside
// sees its workers die, and may blame them.
func (j *Job) afterLeaving(ended, left *store.Event) (State, string) {
	unseen := ended == nil && left.Accounted || ended != nil && j.stored < ended.Points
	whole := ended != nil && ended.Failure == "" && ended.Stopped == nil
	switch {
	case unseen && time.Since(left.At) < LateFiles:
		return Finishing, "its last files have not appeared here yet"
	case unseen:
		return Failed, fmt.Sprintf("its last files did not appear here within %s: is the run on a file system that all nodes share?", LateFiles)
	case whole:
		return Done, ""
	case left.Failure != "":
		return Failed, left.Failure
	case left.Stopped != nil && (left.Stopped.Code == string(Cancelled) || j.Events[store.Cancelled] != nil):
		return Cancelled, ""
	case left.Stopped != nil:
		return Stopped, left.Stopped.Message
	case ended != nil:
		return byOwnAccount(ended, j.Events[store.Cancelled] != nil)
	case j.Events[store.Cancelled] != nil:
		return Cancelled, ""
	}
	return Failed, "it left the queue with no word of why, and Slurm has forgotten it"
}
