package slurm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"plateau/internal/plan"
	"plateau/internal/store"
)

// secretsVariable carries a job's secrets to it, so that they are in no file and no command line.
const secretsVariable = "PLATEAU_SECRETS"

// A wrapper around sbatch may print more than the id.
var jobID = regexp.MustCompile(`(?m)^(?:Submitted batch job )?(\d+)(;\S+)?\s*$`)

// submit makes a new attempt at a job. If sbatch refuses it, that is the attempt's failure and no error.
func (b *Batch) submit(ctx context.Context, run *store.Run, job *plan.Job) error {
	cluster, user, err := b.identity(ctx)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	_, secrets, err := b.Secrets.Seal(job)
	if err != nil {
		return err
	}
	attempt, err := run.NewAttempt(job.ID)
	if err != nil {
		return err
	}
	after := ""
	if b.MaxJobs > 0 && len(b.Before) >= b.MaxJobs {
		after = b.Before[len(b.Before)-b.MaxJobs]
	}
	options, script := submission(job, after, len(secrets) > 0), filepath.Join(attempt.Dir, scriptFile)
	text := batchScript(run, job.ID, attempt, slices.Sorted(maps.Keys(b.programs)), b.Secrets.Hide(strings.Join(options, " ")))
	if err := store.WriteBytes(script, []byte(text)); err != nil {
		return err
	}
	if err := attempt.Mark(store.Submitting, store.Event{Cluster: cluster, User: user, Script: script}); err != nil {
		return err
	}
	carried, _ := json.Marshal(secrets) // strings
	sbatch := call{argv: slices.Concat([]string{"sbatch", "--parsable"}, options, []string{script}), env: []string{secretsVariable + "=" + string(carried)}}
	stdout, stderr, err := sbatch.run(context.WithoutCancel(ctx)) // it may already have made a job
	match := jobID.FindStringSubmatch(stdout)
	switch {
	case match != nil:
		b.Before = append(b.Before, match[1])
		b.Display.Say("%s: submitted as Slurm job %s", job.ID, match[1])
		return attempt.Mark(store.Submitted, store.Event{SlurmJob: match[1]})
	case err == nil:
		return fmt.Errorf("sbatch printed no job id: %.200q", stdout)
	case unreachable.MatchString(stderr): // the job may be there all the same, and is then found by its script
		return err
	}
	return attempt.Mark(store.Left, store.Event{Failure: b.Secrets.Hide(err.Error())})
}

// carriedSecrets finds those that were submitted with this job, and keeps them from the processes that it starts.
func carriedSecrets() func(name string) (string, bool) {
	var secrets map[string]string
	_ = json.Unmarshal([]byte(os.Getenv(secretsVariable)), &secrets) // any that are missing will be named
	os.Unsetenv(secretsVariable)
	return func(name string) (string, bool) {
		value, found := secrets[name]
		return value, found
	}
}
