package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"plateau/internal/report"
	"plateau/internal/report/frontier"
	"plateau/internal/report/page"
	"plateau/internal/results"
	"plateau/internal/store"
)

type reportFlags struct {
	gateFlags
	out, title string
	json       bool
}

func (a *app) reportCommand() *cobra.Command {
	var flags reportFlags
	command := &cobra.Command{
		Use:   "report RESULT...",
		Short: "Draw results on one HTML page",
		Long: `Draw runs and other tools' result files on one page, which opens from disk with no network: the
frontier, the best point within a latency limit, and each point's details. Two runs are also compared.
With --history, each case has its trend and the verdict that plateau gate gives.`,
		Example: `  plateau report runs/before runs/after --out report.html
  plateau report runs/nightly --history perf-history --out nightly.html`,
		Args: func(_ *cobra.Command, paths []string) error {
			if len(paths) == 0 && flags.dir == "" {
				return errors.New("name a run or a result file, or a --history")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, paths []string) error { return a.writeReport(paths, &flags) },
	}
	command.Flags().StringVar(&flags.out, "out", page.File, "the page's file")
	command.Flags().StringVar(&flags.title, "title", "", "the page's heading (default: the model's name)")
	flags.declare(command)
	command.Flags().BoolVar(&flags.json, "json", false, "print each series' frontier as JSON instead of a table")
	return command
}

func (a *app) writeReport(paths []string, flags *reportFlags) error {
	set, _, err := a.readToPresent(paths, flags.out)
	if err != nil {
		return badInput(err)
	}
	r := &page.Report{Title: flags.title, Set: set, Paths: paths, Thresholds: flags.thresholds}
	if flags.dir != "" {
		g, err := flags.open()
		if err != nil {
			return err
		}
		r.Gate = *g
	}
	if err := a.deliver(flags.out, r.Write); err != nil || flags.out == "" {
		return err
	}
	if flags.json {
		err = store.EncodeJSON(a.stdout, map[string]any{"page": flags.out, "series": frontier.List(set.Plain(), set.SourceNames())})
	} else {
		report.Points(a.stdout, set.Plain(), set.SourceNames()...)
	}
	a.display.Say("The report is in %s", flags.out)
	return err
}

// readToPresent reads RESULTs, and tells of the planned points that they lack.
func (a *app) readToPresent(paths []string, out string) (set *results.Set, missing []string, err error) {
	if set, err = results.Read(paths...); err == nil {
		err = checkOutput(out, set, paths)
	}
	if err == nil {
		missing, err = report.Missing(set.Runs)
	}
	if len(missing) > 0 {
		a.display.Say("warning: no result for %s that a run planned, such as %s", report.Count(len(missing), "point"), report.Printable(missing[0]))
	}
	return set, missing, err
}

// checkOutput refuses a file that is one of the RESULTs, or one of a run's own.
func checkOutput(out string, set *results.Set, paths []string) error {
	target, absent := os.Stat(out)
	if absent != nil {
		return nil //nolint:nilerr // there is nothing to lose
	} else if target.IsDir() {
		return fmt.Errorf("--out: %s is a folder; name a file", out)
	}
	inputs := slices.Clone(paths)
	for i := range set.Points {
		inputs = append(inputs, set.Points[i].Source)
	}
	absolute, _ := filepath.Abs(out) // fails only without a working directory
	for _, run := range set.Runs {
		for _, own := range []string{"run.json", "plan.json", "order.json", "results.json"} {
			inputs = append(inputs, filepath.Join(run.Dir, own))
		}
		if strings.HasPrefix(absolute, filepath.Join(run.Dir, "jobs")+string(filepath.Separator)) {
			inputs = append(inputs, out)
		}
	}
	for _, input := range slices.Compact(inputs) {
		if info, err := os.Stat(input); err == nil && os.SameFile(info, target) {
			return fmt.Errorf("--out: %s is part of the results, and would be lost; name another file", out)
		}
	}
	return nil
}
