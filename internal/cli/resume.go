package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"plateau/internal/input"
	"plateau/internal/queue"
	"plateau/internal/secret"
	"plateau/internal/spec"
	"plateau/internal/store"
)

type resumeFlags struct {
	venueFlags
	// site has what is asked of sbatch differently this time.
	site spec.Site
	time string
	json bool
}

func (a *app) resumeCommand() *cobra.Command {
	var flags resumeFlags
	command := &cobra.Command{
		Use:   "resume RUN",
		Short: "Measure the points that a run lacks",
		Long: `Measure the points of a run that are missing or invalid, as they were planned and where they were to
run. Valid points and the logs of earlier attempts stay, and jobs that are still in the queue go on.`,
		Example: "  plateau resume runs/first --time 4h --sbatch=--exclude=node07",
		Args:    cobra.ExactArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return a.resume(command.Context(), args[0], &flags) },
	}
	flags.declareDetach(command)
	flags.declareMaxJobs(command)
	set := command.Flags()
	set.Lookup("max-jobs").Usage = "the most jobs that may hold a Slurm allocation at once (default: the run's own cap)"
	set.StringVar(&flags.site.Partition, "partition", "", "another Slurm partition")
	set.StringVar(&flags.site.Account, "account", "", "another Slurm account")
	set.StringVar(&flags.time, "time", "", "another time limit for each job")
	set.StringArrayVar(&flags.site.Sbatch, "sbatch", nil, "a further argument for sbatch; repeatable")
	set.BoolVar(&flags.json, "json", false, "print JSON instead of a table")
	return command
}

func (a *app) resume(ctx context.Context, dir string, flags *resumeFlags) error {
	if flags.time != "" {
		if err := flags.site.Time.UnmarshalText([]byte(flags.time)); err != nil {
			return badInput(fmt.Errorf("--time: %w", err))
		}
	}
	board, err := openBoard(ctx, dir)
	if err != nil {
		return err
	}
	flags.on, flags.maxJobs = board.Order.On, cmp.Or(flags.maxJobs, board.Order.MaxJobs)
	if err := errors.Join(flags.check(), checkSbatch(flags.site.Sbatch)); err != nil {
		return badInput(err)
	}
	s := a.newSitting(flags.venueFlags, board.Run)
	defer s.close()
	if err := s.lock(ctx, board.Run); err != nil {
		return err
	}
	if board, err = queue.Open(ctx, s.run, &s.cluster, true); err != nil || board.Trouble != nil {
		return cmp.Or(err, fmt.Errorf("some jobs may still be in the queue, and Slurm could not be asked: %w", board.Trouble))
	}
	tasks, err := a.owedTasks(board, &flags.site)
	if err == nil {
		err = s.prepare(ctx, tasks)
	}
	if err == nil {
		err = s.takeOver(board)
	}
	if err != nil {
		return beforeStart(err)
	}
	if len(tasks) == 0 && !board.Active() {
		a.display.Say("Every point is there and valid.")
	}
	points, failure := s.start(ctx)
	return a.conclude(s.run, points, failure, flags.json)
}

func (a *app) owedTasks(board *queue.Board, site *spec.Site) (tasks []queue.Task, err error) {
	find := secretsOf(board)
	for _, j := range board.Jobs {
		owed := j.Owed(j.Points)
		if len(owed) == 0 || j.State.Active() {
			continue
		}
		job, err := queue.LoadJob(board.Run, j.ID, &a.secrets, find)
		if err != nil {
			return nil, err
		}
		own := &job.Site
		own.Partition, own.Account, own.Time = cmp.Or(site.Partition, own.Partition), cmp.Or(site.Account, own.Account), cmp.Or(site.Time, own.Time)
		own.Sbatch = append(own.Sbatch, site.Sbatch...)
		tasks = append(tasks, queue.Task{Job: job, Owed: owed})
	}
	return tasks, nil
}

// takeOver counts the jobs that are still in the queue against the cap, and withdraws those whose
// submission was cut short, should Slurm start one after all.
func (s *sitting) takeOver(board *queue.Board) (err error) {
	for _, j := range board.Jobs {
		if j.InQueue != nil && s.batch != nil {
			s.batch.Before = append(s.batch.Before, j.InQueue.ID)
		} else if j.Submitted() && !j.State.Active() {
			err = errors.Join(err, j.Attempt.Mark(store.Cancelled, store.Event{}))
		}
	}
	return err
}

// secretsOf finds a run's secrets again: in variables of their names, or else in the files that it was planned from.
func secretsOf(board *queue.Board) func(name string) (string, bool) {
	fromFiles := sync.OnceValue(func() *secret.Set {
		var secrets secret.Set
		var request input.Request
		if secrets.AddWords(board.Run.Command); json.Unmarshal(board.Order.Request, &request) == nil {
			_, _ = input.Plan(&request, &secrets) // any that are not found will be named
		}
		return &secrets
	})
	return func(name string) (string, bool) {
		if value := os.Getenv(name); value != "" {
			return value, true
		}
		value, found := fromFiles().Lookup(name)
		return value, found && value != secret.Mask
	}
}

// anchored is a request that holds in any folder and any shell. Pipes are left out.
func anchored(request input.Request) input.Request {
	absolute := func(paths ...string) (kept []string) {
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && (info.IsDir() || info.Mode().IsRegular()) {
				path, _ = filepath.Abs(path) // fails only without a working directory
				kept = append(kept, path)
			}
		}
		return kept
	}
	request.Files, request.ConfigDirs = absolute(request.Files...), absolute(request.ConfigDirs...)
	request.SiteFile = cmp.Or(slices.Concat(absolute(request.SiteFile), absolute(os.Getenv("PLATEAU_SITE")))...)
	return request
}
