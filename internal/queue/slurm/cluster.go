package slurm

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"plateau/internal/queue"
	"plateau/internal/result"
	"plateau/internal/store"
)

// Cluster is the one that this machine's Slurm commands talk to. The zero value is ready for use.
type Cluster struct{ name string }

var clusterName = regexp.MustCompile(`(?m)^ClusterName\s*=\s*(\S+)`)

// identity names the cluster and the user. Clusters may share a file system, and Slurm may hide other
// users' jobs, so only with both the same does a job's absence mean that it has gone.
func (c *Cluster) identity(ctx context.Context) (cluster, user string, err error) {
	if c.name == "" {
		config, err := ask(ctx, "scontrol", "show", "config")
		if err != nil {
			return "", "", err
		}
		if match := clusterName.FindStringSubmatch(config); match != nil {
			c.name = match[1]
		}
	}
	return c.name, strconv.Itoa(os.Getuid()), nil
}

// row is a job as squeue or sacct shows it.
type row struct {
	id, state, reason, script string
	exitCode, signal          int
	submitted                 time.Time
}

// sameSubmission allows for the clocks, at a site whose sbatch hands in a script of its own in the place of ours.
const sameSubmission = 10 * time.Minute

// Update asks once for all of the user's jobs, since asking for an id that Slurm has forgotten is an error.
func (c *Cluster) Update(ctx context.Context, jobs []*queue.Job) error {
	cluster, user, err := c.identity(ctx)
	if err != nil {
		return err
	}
	for _, j := range jobs {
		if by := j.Events[store.Submitting]; by.Cluster != cluster || by.User != user {
			return fmt.Errorf("%s was submitted by user %s on the cluster %s, and this is user %s on %s", j.ID, by.User, by.Cluster, user, cluster)
		}
	}
	listing, err := ask(ctx, "squeue", "--noheader", "--all", "--user="+user, "--states=all", "--Format=JobID:|,State:|,exit_code:|,SubmitTime:|,Reason:|,Command:")
	if err != nil {
		return err
	}
	byID, byScript := map[string]row{}, map[string]row{}
	for _, r := range parseQueue(listing) {
		byID[r.id], byScript[r.script] = r, r
	}
	for _, j := range jobs {
		script := j.Events[store.Submitting].Script
		r, listed := byID[j.SlurmJob()]
		// An id may never have been stored, or have been given to a later job, as when Slurm has lost its state.
		if listed = listed && (r.script == script || r.submitted.Sub(j.Events[store.Submitting].At).Abs() < sameSubmission); !listed {
			r, listed = byScript[script]
		}
		switch id := j.SlurmJob(); {
		case listed && !final(r.state):
			j.InQueue = &queue.Entry{ID: r.id, Reason: r.reason}
		case listed:
			leave(j, r)
		case id != "":
			leave(j, accounted(ctx, id, user))
		}
	}
	return nil
}

func parseQueue(listing string) (rows []row) {
	for line := range strings.Lines(listing) {
		fields := strings.SplitN(strings.TrimRight(line, "\r\n"), "|", 6)
		if len(fields) < 6 {
			continue
		}
		r := row{id: fields[0], state: fields[1], reason: fields[4], script: fields[5]}
		r.exitCode, r.signal = parseExit(fields[2])
		seconds, _ := strconv.ParseInt(fields[3], 10, 64)
		r.submitted = time.Unix(seconds, 0)
		if r.reason == "None" {
			r.reason = ""
		}
		rows = append(rows, r)
	}
	return rows
}

// parseExit reads STATUS:SIGNAL or, as squeue has it in Slurm 22.05, the one number that waitpid gives.
func parseExit(text string) (status, signal int) {
	if n, _ := fmt.Sscanf(text, "%d:%d", &status, &signal); n == 1 {
		return status >> 8 & 0xff, status & 0x7f
	}
	return status, signal
}

func final(state string) bool {
	return slices.Contains([]string{"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"}, state)
}

// accounted looks a forgotten job up in the accounting database or else the completion log, if the cluster keeps either.
func accounted(ctx context.Context, id, user string) row {
	for _, source := range []string{"--allocations", "--completion"} {
		listing, _ := ask(ctx, "sacct", source, "--noheader", "--parsable2", "--user="+user, "--jobs="+id, "--format=jobid,state,exitcode") // nothing, if it keeps none
		for _, line := range slices.Backward(strings.Split(listing, "\n")) {
			if fields := strings.Split(line, "|"); len(fields) == 3 && fields[0] == id {
				r := row{id: id}
				r.state, _, _ = strings.Cut(fields[1], " ") // CANCELLED by 1000
				r.exitCode, r.signal = parseExit(fields[2])
				if final(r.state) {
					return r
				}
			}
		}
	}
	return row{id: id}
}

// leave records Slurm's account of a job, before Slurm forgets it.
func leave(j *queue.Job, r row) {
	left := store.Event{At: time.Now(), SlurmJob: r.id, SlurmState: r.state, ExitCode: r.exitCode}
	switch exited := r.signal == 0 && (r.state == "COMPLETED" || r.state == "FAILED" && r.exitCode != 0); {
	case r.state == "":
	case r.state == "CANCELLED" || exited && r.exitCode == ExitWithdrawn:
		left.Stopped = &result.Finding{Code: string(queue.Cancelled), Message: "Slurm cancelled the job"}
	case r.state == "TIMEOUT" || r.state == "DEADLINE":
		left.Stopped = &result.Finding{Code: result.EndTimeLimit, Message: "Slurm ended the job at its time limit"}
	case r.state == "PREEMPTED":
		left.Stopped = &result.Finding{Code: result.EndInterrupted, Message: "Slurm preempted the job"}
	case r.state == "NODE_FAIL":
		left.Failure = fmt.Sprintf("a node of Slurm job %s failed (NODE_FAIL)", r.id)
		if hosts := j.Hosts(); hosts != nil {
			left.Failure += ": it had " + strings.Join(hosts, ", ")
		}
	case exited && slices.Contains(accountedStatuses, r.exitCode):
		left.Accounted = true
	case exited && exitMeanings[r.exitCode] != "":
		left.Failure = exitMeanings[r.exitCode] + endOfLog(j.Events[store.Submitting].Script)
	default:
		left.Failure = fmt.Sprintf("Slurm job %s ended as %s, with exit status %d and signal %d", r.id, r.state, r.exitCode, r.signal) + endOfLog(j.Events[store.Submitting].Script)
	}
	j.InQueue, j.Events[store.Left] = nil, &left
	_ = j.Attempt.Mark(store.Left, left) // a run that is read-only can still be looked at
}

// endOfLog quotes what the job itself last printed.
func endOfLog(script string) string {
	const shown = 1500
	path := filepath.Join(filepath.Dir(script), jobLog)
	text, _ := os.ReadFile(path) // a job that never started has none
	if len(text) == 0 {
		return ""
	}
	if len(text) > shown {
		text = text[len(text)-shown:]
	}
	return fmt.Sprintf("\nthe end of %s:\n%s", path, strings.ToValidUTF8(strings.TrimSpace(string(text)), ""))
}

// Cancel begins with the last job, so that none starts because the one that it waits for has ended.
func (c *Cluster) Cancel(ctx context.Context, jobs []*queue.Job) error {
	argv := []string{"scancel", "--quiet"}
	for _, j := range slices.Backward(jobs) {
		argv = append(argv, j.InQueue.ID)
	}
	_, err := ask(ctx, argv...)
	return err
}
