package queue

import (
	"slices"

	"plateau/internal/store"
)

// Summary is a job as `plateau status` shows it.
type Summary struct {
	ID       string   `json:"id"`
	State    State    `json:"state"`
	Detail   string   `json:"detail,omitempty"`
	Attempt  int      `json:"attempt"`
	Dir      string   `json:"dir,omitempty"`
	SlurmJob string   `json:"slurm_job_id,omitempty"`
	Hosts    []string `json:"hosts,omitempty"`
	ElapsedS float64  `json:"elapsed_s"`
	// Of the planned loads, Valid are done with, and Owed are those that a resume would measure.
	Planned int      `json:"planned"`
	Valid   int      `json:"valid"`
	Invalid int      `json:"invalid"`
	Owed    []string `json:"owed"`
}

// Summary describes the job.
func (j *Job) Summary() Summary {
	s := Summary{
		ID: j.ID, State: j.State, Detail: j.Detail, SlurmJob: j.SlurmJob(), Hosts: j.Hosts(), ElapsedS: j.Elapsed().Seconds(),
		Planned: len(j.Loads), Owed: j.Owed(j.Points),
	}
	s.Valid = s.Planned - len(s.Owed)
	s.Invalid = len(slices.DeleteFunc(slices.Clone(j.Points), func(p store.Stored) bool { return p.Verdict.Valid }))
	if j.Attempt != nil {
		s.Attempt, s.Dir = j.Attempt.Number, j.Attempt.Dir
	}
	return s
}

// Summaries describes every job.
func (b *Board) Summaries() (all []Summary) {
	for _, j := range b.Jobs {
		all = append(all, j.Summary())
	}
	return all
}
