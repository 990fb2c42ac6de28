package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"plateau/internal/gate"
	"plateau/internal/gate/summary"
	"plateau/internal/history"
	"plateau/internal/results"
	"plateau/internal/store"
)

const thresholdHelp = "the loss to tolerate, as [[CASE:]METRIC=]PERCENT or off, with wildcards; repeatable (default 5%)"

// historyFlags name a history and a place in it.
type historyFlags struct {
	dir   string
	place history.Place
}

func (f *historyFlags) declare(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.dir, "history", os.Getenv("PLATEAU_HISTORY"), "the history's folder; $PLATEAU_HISTORY gives the default")
	flags.StringVar(&f.place.Hardware, "hardware", "", "the hardware of results that do not record their GPU")
	flags.StringVar(&f.place.Branch, "branch", "", "the branch whose series to use (default: the result's own, or main)")
}

func (f *historyFlags) openWith(open func(dir string) (*history.History, error)) (*history.History, error) {
	if f.dir == "" {
		return nil, badInput(errors.New("name the history's folder with --history"))
	}
	h, err := open(f.dir)
	return h, badInput(err)
}

// gateFlags choose a history and the rule to judge by.
type gateFlags struct {
	historyFlags
	thresholds gate.Thresholds
	rule       string
	// stage is empty, or as a result's label spells it.
	stage stageFlag
}

func (f *gateFlags) declare(command *cobra.Command) {
	f.historyFlags.declare(command)
	command.Flags().Var(&f.thresholds, "threshold", thresholdHelp)
	command.Flags().StringVar(&f.rule, "rule", "plateau", "plateau, or perf-sanity for the verdict of TensorRT-LLM's CI")
}

func (f *gateFlags) open() (*gate.Gate, error) {
	if f.rule != "plateau" && f.rule != "perf-sanity" {
		return nil, badInput(fmt.Errorf("--rule: %q is unknown; the choices are plateau, perf-sanity", f.rule))
	}
	h, err := f.openWith(history.Open)
	return &gate.Gate{History: h, Place: f.place, Thresholds: f.thresholds, Upstream: f.rule == "perf-sanity", PreMerge: f.stage.preMerge()}, err
}

// verdictFlags say what fails, and where else verdicts go.
type verdictFlags struct {
	requireBaseline bool
	junit, markdown string
}

func (f *verdictFlags) declare(command *cobra.Command) {
	command.Flags().BoolVar(&f.requireBaseline, "require-baseline", false, "fail a case that the history does not have")
	command.Flags().StringVar(&f.junit, "junit", "", "write JUnit XML to this file")
	command.Flags().StringVar(&f.markdown, "markdown", "", "write Markdown for a pull request to this file")
}

func (f *verdictFlags) write(tests []summary.Test) error {
	deliver := func(path string, format func(io.Writer, []summary.Test) error) error {
		if path == "" {
			return nil
		}
		return store.Deliver(path, false, func(w io.Writer) error { return format(w, tests) })
	}
	return errors.Join(deliver(f.junit, summary.JUnit), deliver(f.markdown, summary.Markdown))
}

func (a *app) gateCommand() *cobra.Command {
	var (
		flags    gateFlags
		verdicts verdictFlags
		expected []string
		asJSON   bool
	)
	command := &cobra.Command{
		Use:   "gate RESULT...",
		Short: "Judge results against a history",
		Long: `Judge each case against its history and that history's noise: pass, regression (exit 4),
inconclusive (exit 5), invalid (exit 3) or new. Several results of one case count as repeats.
The history is not changed.`,
		Example: `  plateau gate runs/tonight --history perf-history
  plateau gate result.json --history perf-history --threshold 3% --threshold 'p99_*=15%'`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error {
			g, err := flags.open()
			if err != nil {
				return err
			}
			cases, err := a.judgeResults(g, paths, expected)
			if err != nil {
				return err
			}
			tests := summary.OfCases(cases, verdicts.requireBaseline)
			if asJSON {
				err = store.EncodeJSON(a.stdout, map[string]any{"cases": cases})
			} else {
				summary.Text(a.stdout, tests...)
			}
			return cmp.Or(err, verdicts.write(tests), failureOf(tests))
		},
	}
	flags.declare(command)
	verdicts.declare(command)
	command.Flags().Var(&flags.stage, "stage", "pre-merge gives --rule perf-sanity its wider threshold")
	command.Flags().StringArrayVar(&expected, "expect", nil, "fail unless the results have each case of the history that matches; repeatable")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON instead of a table")
	return command
}

// judgeResults also has a case for each that is absent: planned by a run, or expected.
func (a *app) judgeResults(g *gate.Gate, paths, expected []string) ([]gate.Case, error) {
	set, err := results.Read(paths...)
	if err != nil {
		return nil, badInput(err)
	}
	points := set.Plain()
	for _, rule := range g.Thresholds.Unused(points) {
		a.display.Say("warning: the threshold for %s applies to none of these results", rule)
	}
	cases := g.Judge(points)
	for _, run := range set.Runs {
		missing, err := run.Missing()
		if err != nil {
			return nil, badInput(err)
		}
		for _, name := range missing {
			cases = append(cases, gate.Absent(history.Key{Case: name}, "it was planned in "+run.Dir+", and has no point"))
		}
	}
	if cases = append(cases, g.Expect(expected, cases)...); len(cases) == 0 {
		cases = append(cases, gate.Absent(history.Key{Case: strings.Join(paths, " ")}, "there are no cases at all"))
	}
	return cases, nil
}

// failureOf has the exit status of the gravest verdict that fails.
func failureOf(tests []summary.Test) error {
	for _, kind := range []struct {
		status   int
		verdicts []gate.Verdict
	}{
		{exitFailed, []gate.Verdict{summary.Failed}},
		{exitRegression, []gate.Verdict{gate.Regression}},
		{exitInvalid, []gate.Verdict{gate.Invalid, gate.New, summary.NotRun}},
		{exitInconclusive, []gate.Verdict{gate.Inconclusive}},
	} {
		if slices.ContainsFunc(tests, func(t summary.Test) bool { return t.Fails && slices.Contains(kind.verdicts, t.Verdict) }) {
			return exitError{errors.New(summary.Tally(tests)), kind.status}
		}
	}
	return nil
}
