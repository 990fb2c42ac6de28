package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"plateau/internal/gate"
	"plateau/internal/gate/summary"
	"plateau/internal/history"
	"plateau/internal/report"
	"plateau/internal/results"
	"plateau/internal/store"
)

const commitHelp = "the commit that was measured, for results that do not record it"

func (a *app) historyCommand() *cobra.Command {
	return commandGroup(&cobra.Command{
		Use:     "history",
		Short:   "Keep results, to judge later ones by",
		Long:    "A history is a folder of files that never change. Many jobs can add to it at once, and it can live in git.",
		Example: "  plateau history add runs/tonight --history perf-history",
	}, a.historyAddCommand(), a.historyListCommand(), a.historyAcceptCommand())
}

// commandGroup refuses a mistyped subcommand, for which cobra would print the help and succeed.
func commandGroup(group *cobra.Command, members ...*cobra.Command) *cobra.Command {
	var names []string
	for _, member := range members {
		names = append(names, member.Name())
	}
	group.AddCommand(members...)
	group.FParseErrWhitelist.UnknownFlags = true
	group.RunE = func(*cobra.Command, []string) error {
		return badInput(fmt.Errorf("%s needs one of: %s", group.Name(), strings.Join(names, ", ")))
	}
	return group
}

func (a *app) historyAddCommand() *cobra.Command {
	var flags historyFlags
	var asJSON bool
	command := &cobra.Command{
		Use:   "add RESULT...",
		Short: "Add results to a history",
		Long: `Add the valid points of runs, and of benchmark_serving's, InferenceX's and perf-sanity's files.
Adding one twice changes nothing. The folder is made if need be.`,
		Example: `  plateau history add nightly/*.json --history perf-history --hardware h200 --commit "$(git rev-parse HEAD)"`,
		Args:    cobra.MinimumNArgs(1),
		RunE:    func(_ *cobra.Command, paths []string) error { return a.addToHistory(paths, &flags, asJSON) },
	}
	flags.declare(command)
	command.Flags().StringVar(&flags.place.Commit, "commit", "", commitHelp)
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON instead of a line")
	return command
}

func (a *app) addToHistory(paths []string, flags *historyFlags, asJSON bool) error {
	h, err := flags.openWith(history.OpenToAdd)
	if err != nil {
		return err
	}
	set, err := results.Read(paths...)
	if err != nil {
		return badInput(err)
	}
	added, err := h.Add(set.Points, flags.place, 0)
	if err != nil {
		return err
	}
	for _, line := range slices.Concat(added.Notes, added.Invalid) {
		a.display.Say("%s", report.Printable(line))
	}
	if n := len(added.Unmerged); n > 0 {
		a.display.Say("left out %s measured before a merge; --branch files them under a branch", report.Count(n, "point"))
	}
	if asJSON {
		err = store.EncodeJSON(a.stdout, added)
	} else {
		_, err = fmt.Fprintf(a.stdout, "Added %s to %s, which had %d of them already\n", report.Count(added.Added, "point"), h.Dir, added.Known)
	}
	switch {
	case err == nil && len(added.Invalid) > 0:
		return exitError{fmt.Errorf("left out %s", report.Count(len(added.Invalid), "invalid point")), exitInvalid}
	case err == nil && len(set.Points) == 0:
		return exitError{errors.New("these results have no points"), exitInvalid}
	}
	return err
}

func (a *app) historyListCommand() *cobra.Command {
	var flags historyFlags
	var thresholds gate.Thresholds
	var asJSON bool
	command := &cobra.Command{
		Use:     "list [CASE...]",
		Short:   "Show each series, its noise and where its level changed",
		Example: "  plateau history list 'deepseek-*' --history perf-history",
		RunE: func(_ *cobra.Command, patterns []string) error {
			h, err := flags.openWith(history.Open)
			if err != nil {
				return err
			}
			keys, err := h.Select(patterns, flags.place)
			if err != nil {
				return badInput(err)
			}
			trends := gate.TrendsOf(h, keys, thresholds)
			if asJSON {
				return store.EncodeJSON(a.stdout, map[string]any{"series": trends})
			}
			summary.Trends(a.stdout, trends)
			return nil
		},
	}
	flags.declare(command)
	command.Flags().Var(&thresholds, "threshold", thresholdHelp)
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON, with every metric's values and levels")
	return command
}

type acceptFlags struct {
	historyFlags
	thresholds gate.Thresholds
	cases      []string
	reason     string
	json       bool
}

func (a *app) historyAcceptCommand() *cobra.Command {
	var flags acceptFlags
	command := &cobra.Command{
		Use:   "accept [RESULT...]",
		Short: "Make a worse level the baseline, with a reason",
		Long: `Record a new level for the cases that do not pass: that of the RESULTs, or else the latest in the history.
--case chooses cases, whether or not they pass. Nothing is removed from the history.`,
		Example: `  plateau history accept --history perf-history --reason "fp32 router, for accuracy"
  plateau history accept runs/pr-812 --case 'deepseek-*' --history perf-history --reason "longer draft"`,
		RunE: func(_ *cobra.Command, paths []string) error { return a.accept(paths, &flags) },
	}
	flags.declare(command)
	command.Flags().StringVar(&flags.place.Commit, "commit", "", commitHelp)
	command.Flags().Var(&flags.thresholds, "threshold", thresholdHelp)
	command.Flags().StringArrayVar(&flags.cases, "case", nil, "a case or job, with wildcards; repeatable")
	command.Flags().StringVar(&flags.reason, "reason", "", "why the new level is acceptable (needed)")
	command.Flags().BoolVar(&flags.json, "json", false, "print JSON instead of lines")
	return command
}

func (a *app) accept(paths []string, flags *acceptFlags) error {
	if strings.TrimSpace(flags.reason) == "" {
		return badInput(errors.New("say with --reason why the new level is acceptable"))
	}
	h, err := flags.openWith(history.Open)
	if err != nil {
		return err
	}
	set, err := results.Read(paths...)
	if err != nil {
		return badInput(fmt.Errorf("%w\nName a case with --case", err))
	}
	g := &gate.Gate{History: h, Place: flags.place, Thresholds: flags.thresholds}
	var levels []history.Level
	if len(paths) > 0 {
		levels, err = g.LevelsOf(set.Points, flags.cases)
	} else {
		levels, err = g.LatestLevels(flags.cases)
	}
	if err != nil {
		return badInput(err)
	}
	if err := h.Accept(levels, flags.place, flags.reason); err != nil {
		return err
	}
	if flags.json {
		return store.EncodeJSON(a.stdout, map[string]any{"accepted": append([]history.Level{}, levels...)})
	}
	for _, l := range levels {
		fmt.Fprintf(a.stdout, "%s: the baseline now starts from %s\n", report.Printable(l.String()), report.Count(len(l.Runs), "run"))
	}
	if len(levels) == 0 {
		a.display.Say("There is nothing to accept, since no case that was looked at fails. A new level that is not yet in the history is accepted by naming its RESULT.")
	}
	return nil
}
