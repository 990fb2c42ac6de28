package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v4"

	"plateau/internal/plan"
	"plateau/internal/queue/local"
	"plateau/internal/report"
	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/store"
	"plateau/internal/supervise"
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
		Args:    cobra.MinimumNArgs(1),
		RunE:    func(command *cobra.Command, paths []string) error { return a.run(command.Context(), paths, &flags) },
	}
	flags.declare(command)
	command.Flags().StringVar(&flags.out, "out", "", "the run's directory, new or empty (default: runs/NAME-DATE-TIME)")
	command.Flags().StringVar(&flags.on, "on", "local", "where to run: local")
	return command
}

func (a *app) run(ctx context.Context, paths []string, flags *runFlags) error {
	if flags.on != "local" {
		return badInput(fmt.Errorf("--on: %q is not available; the only choice is local", flags.on))
	}
	p, specs, err := a.makePlan(paths, &flags.planFlags)
	if err != nil {
		return err
	}
	if err := store.CheckVacant(flags.out); err != nil {
		return badInput(err)
	}

	var run *store.Run
	points, planned := []result.Point{}, 0
	measured := func(point result.Point) error {
		points = append(points, point)
		a.display.Say("[%d/%d] %s", len(points), planned, report.Summary(&point))
		return run.WriteResults(points)
	}
	jobs := make([]*supervise.Supervisor, len(p.Jobs))
	for i := range p.Jobs {
		planned += len(p.Jobs[i].Loads)
		jobs[i] = &supervise.Supervisor{Job: &p.Jobs[i], Secrets: &a.secrets, Display: a.display, Hurry: a.hurry, Measured: measured}
		if err := jobs[i].Prepare(ctx); err != nil {
			return beforeStart(err)
		}
	}
	if run, err = a.createRun(flags.out, p.Jobs[0].ID); err != nil {
		return err
	}
	if err := a.storePlan(run, p, specs); err != nil {
		return err
	}

	failure := local.Run(ctx, run, jobs)
	failure = errors.Join(failure, a.printPoints(points, flags.json))
	a.display.Say("The run is in %s", run.Dir)
	if failure != nil {
		return failure
	}
	return judge(points, planned)
}

// storePlan keeps the plan and each job's resolved spec in the run, with secrets masked.
func (a *app) storePlan(run *store.Run, p *plan.Plan, specs map[string]*spec.Spec) error {
	if err := store.Write(filepath.Join(run.Dir, "plan.json"), func(w io.Writer) error { return a.writePlan(w, p) }); err != nil {
		return err
	}
	for job, s := range specs {
		text, err := yaml.Marshal(a.secrets.HideTree(s.File.Root))
		if err == nil {
			err = run.WriteSpec(job, text)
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
