package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"plateau/internal/input"
	"plateau/internal/plan"
	"plateau/internal/queue"
	"plateau/internal/report"
	"plateau/internal/result"
	"plateau/internal/store"
	"plateau/internal/yamlfile"
)

type runFlags struct {
	planFlags
	venueFlags
	out string
}

func (a *app) runCommand() *cobra.Command {
	var flags runFlags
	command := &cobra.Command{
		Use:   "run FILE...",
		Short: "Start a server, load it and score it",
		Long: `Start each spec's server, wait until it generates, measure each load, and stop it.
Every point is stored as it ends. Ctrl-C cancels, and keeps what was measured.

With --on slurm each job is submitted and followed, and closing the terminal leaves the jobs running.
Inside an allocation the jobs take turns in it instead, unless --detach is given.`,
		Example: `  plateau run quickstart.yaml --out runs/first
  plateau run wide-ep.yaml --on slurm --site site.yaml --max-jobs 4 --detach`,
		Args: flags.needFiles,
		RunE: func(command *cobra.Command, paths []string) error { return a.run(command.Context(), paths, &flags) },
	}
	flags.declare(command)
	flags.declareDetach(command)
	return command
}

func (f *runFlags) declare(command *cobra.Command) {
	f.planFlags.declare(command)
	f.declareMaxJobs(command)
	command.Flags().StringVar(&f.out, "out", "", "the run's directory, new or empty (default: runs/NAME-DATE-TIME)")
	command.Flags().StringVar(&f.on, "on", onLocal, "where to run: local or slurm")
}

func (a *app) run(ctx context.Context, paths []string, flags *runFlags) error {
	p, err := a.makePlan(paths, &flags.planFlags)
	if err != nil {
		return err
	}
	run, points, failure := a.carryOut(ctx, p, flags)
	return a.conclude(run, points, failure, flags.json)
}

// conclude prints what came of a run, which is nil if nothing was started.
func (a *app) conclude(run *store.Run, points []result.Point, failure error, asJSON bool) (err error) {
	switch {
	case run == nil:
		return failure
	case points == nil: // its jobs go on
		a.display.Say("The jobs go on by themselves. To follow them: plateau status --follow %s", shellquote.Join(run.Dir))
		if asJSON {
			err = store.EncodeJSON(a.stdout, map[string]string{"run": run.Dir})
		} else {
			_, err = fmt.Fprintln(a.stdout, run.Dir)
		}
	default:
		err = a.printPoints(points, asJSON)
		a.display.Say("The run is in %s", run.Dir)
	}
	return cmp.Or(err, failure)
}

// carryOut runs a plan to its end. The error carries the exit status. The run is nil if nothing was started,
// and the points are if its jobs go on without this process.
func (a *app) carryOut(ctx context.Context, p *input.Result, flags *runFlags) (*store.Run, []result.Point, error) {
	if err := errors.Join(flags.check(), a.announce(p), store.CheckVacant(flags.out)); err != nil {
		return nil, nil, badInput(err)
	}
	s := a.newSitting(flags.venueFlags, nil)
	defer s.close()
	tasks := make([]queue.Task, len(p.Jobs))
	for i := range p.Jobs {
		job := &p.Jobs[i]
		job.Settings = a.secrets.HideMap(plan.ServerSettings(p.Specs[job.ID]))
		tasks[i] = queue.Task{Job: new(*job), Owed: job.Planned()}
	}
	if err := s.prepare(ctx, tasks); err != nil {
		return nil, nil, err
	}
	run, err := a.createRun(flags.out, p.Jobs[0].ID)
	if err == nil {
		err = s.lock(ctx, run)
	}
	if err == nil {
		err = errors.Join(a.storePlan(run, p, flags), a.emit(p, flags.Files, &flags.planFlags))
	}
	if err != nil {
		return nil, nil, err
	}
	points, err := s.start(ctx)
	return run, points, err
}

// announce says what a rehearsal changes, and refuses what a real run lacks.
func (a *app) announce(p *input.Result) error {
	var lacks []string
	for _, job := range p.Jobs {
		for _, change := range job.Rehearsal {
			a.display.Say("%s: rehearsal: %s", job.ID, change)
		}
		lacks = append(lacks, job.CannotRun...)
	}
	if slices.Sort(lacks); len(lacks) > 0 {
		return fmt.Errorf("this can be rehearsed with --engine sim, but not run:\n%s", strings.Join(slices.Compact(lacks), "\n"))
	}
	return nil
}

// storePlan keeps in the run all that a job, or a later resume, needs but the secrets.
func (a *app) storePlan(run *store.Run, p *input.Result, flags *runFlags) error {
	if err := store.WriteJSON(filepath.Join(run.Dir, "plan.json"), a.shown(p)); err != nil {
		return err
	}
	order := &store.Order{On: flags.on, MaxJobs: flags.maxJobs}
	for i := range p.Jobs {
		job := &p.Jobs[i]
		text, textErr := yamlfile.Text(a.secrets.HideTree(p.Specs[job.ID]))
		sealed, secrets, err := a.secrets.Seal(job)
		if err = errors.Join(textErr, err); err == nil {
			err = run.WriteJob(job.ID, sealed, []byte(text))
		}
		if err != nil {
			return err
		}
		if order.Jobs = append(order.Jobs, store.OrderedJob{ID: job.ID, Loads: job.Planned()}); len(secrets) > 0 && order.Request == nil {
			request, _ := json.Marshal(anchored(flags.Request)) // plain data
			order.Request = []byte(a.secrets.Hide(string(request)))
		}
	}
	return run.WriteOrder(order)
}

func (a *app) printPoints(points []result.Point, asJSON bool) error {
	if asJSON {
		return store.EncodeJSON(a.stdout, result.Results{Format: result.Format, Points: points})
	}
	report.Points(a.stdout, points)
	return nil
}
