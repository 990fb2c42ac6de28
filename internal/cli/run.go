package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"plateau/internal/input"
	"plateau/internal/launch/exec"
	"plateau/internal/launch/srun"
	"plateau/internal/measure"
	"plateau/internal/queue/local"
	"plateau/internal/report"
	"plateau/internal/result"
	"plateau/internal/store"
	"plateau/internal/supervise"
	"plateau/internal/yamlfile"
)

type runFlags struct {
	planFlags
	out, on string
}

func (a *app) runCommand() *cobra.Command {
	var flags runFlags
	command := &cobra.Command{
		Use:   "run FILE...",
		Short: "Start a server, load it and score it",
		Long: `Start each spec's server, wait until it generates, measure each load, and stop it.
Every point is stored as it ends. Ctrl-C keeps what was measured.`,
		Example: "  plateau run quickstart.yaml --out runs/first",
		Args:    flags.needFiles,
		RunE:    func(command *cobra.Command, paths []string) error { return a.run(command.Context(), paths, &flags) },
	}
	flags.declare(command)
	return command
}

func (f *runFlags) declare(command *cobra.Command) {
	f.planFlags.declare(command)
	command.Flags().StringVar(&f.out, "out", "", "the run's directory, new or empty (default: runs/NAME-DATE-TIME)")
	command.Flags().StringVar(&f.on, "on", "local", "where to run: local, or slurm inside an allocation")
}

func (a *app) run(ctx context.Context, paths []string, flags *runFlags) error {
	p, err := a.makePlan(paths, &flags.planFlags)
	if err != nil {
		return err
	}
	run, points, failure := a.carryOut(ctx, p, flags)
	if run == nil {
		return failure
	}
	err = a.printPoints(points, flags.json)
	a.display.Say("The run is in %s", run.Dir)
	return cmp.Or(err, failure)
}

// carryOut runs a plan to its end. The error carries the exit status, and the run is nil if nothing was started.
func (a *app) carryOut(ctx context.Context, p *input.Result, flags *runFlags) (run *store.Run, points []result.Point, err error) {
	launcher, err := chooseLauncher(flags.on)
	if err != nil {
		return nil, nil, err
	}
	if err := errors.Join(a.announce(p), store.CheckVacant(flags.out)); err != nil {
		return nil, nil, badInput(err)
	}
	shelf := &measure.Shelf{}
	defer shelf.Close()
	points, planned := []result.Point{}, 0
	measured := func(point result.Point) error {
		points = append(points, point)
		a.display.Say("[%d/%d] %s", len(points), planned, report.Summary(&point))
		return run.WriteResults(points)
	}
	jobs := make([]*supervise.Supervisor, len(p.Jobs))
	for i := range p.Jobs {
		planned += len(p.Jobs[i].Loads)
		jobs[i] = &supervise.Supervisor{Job: &p.Jobs[i], Launcher: launcher, Shelf: shelf, Secrets: &a.secrets, Display: a.display, Hurry: a.hurry, Measured: measured}
		if err := jobs[i].Prepare(ctx); err != nil {
			return nil, nil, beforeStart(fmt.Errorf("%s: %w", p.Jobs[i].ID, err))
		}
	}
	if run, err = a.createRun(flags.out, p.Jobs[0].ID); err != nil {
		return nil, nil, err
	}
	if err := errors.Join(a.storePlan(run, p), a.emit(p, flags.Files, &flags.planFlags)); err != nil {
		return nil, nil, err
	}
	err = local.Run(ctx, run, jobs)
	return run, points, cmp.Or(err, judge(points, planned))
}

func chooseLauncher(on string) (supervise.Launcher, error) {
	switch on {
	case "local":
		return exec.Launcher{}, nil
	case "slurm":
		launcher, err := srun.New()
		if errors.Is(err, srun.ErrNoAllocation) {
			return nil, badInput(err)
		}
		return launcher, err
	}
	return nil, badInput(fmt.Errorf("--on: %q is unknown; the choices are local, slurm", on))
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

// storePlan keeps the plan and each job's resolved spec in the run, with secrets masked.
func (a *app) storePlan(run *store.Run, p *input.Result) error {
	if err := store.WriteJSON(filepath.Join(run.Dir, "plan.json"), a.shown(p)); err != nil {
		return err
	}
	for _, job := range p.Jobs {
		text, err := yamlfile.Text(a.secrets.HideTree(p.Specs[job.ID]))
		if err == nil {
			err = run.WriteJob(job.ID, nil, []byte(text))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *app) printPoints(points []result.Point, asJSON bool) error {
	if asJSON {
		return store.EncodeJSON(a.stdout, result.Results{Format: result.Format, Points: points})
	}
	report.Points(a.stdout, points)
	return nil
}
