package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"plateau/internal/gate"
	"plateau/internal/gate/summary"
	"plateau/internal/results"
	"plateau/internal/store"
)

func (a *app) compareCommand() *cobra.Command {
	var thresholds gate.Thresholds
	var asJSON bool
	command := &cobra.Command{
		Use:   "compare A B",
		Short: "Say how B differs from A, and how surely",
		Long: `Compare two results, with no history. A side may be a folder of repeats; an interval needs two on each.
The exit status is 4 if B is surely worse by more than the threshold, and 5 if it may be.`,
		Example: "  plateau compare runs/before runs/after",
		Args:    cobra.ExactArgs(2),
		RunE:    func(_ *cobra.Command, paths []string) error { return a.compare(paths[0], paths[1], thresholds, asJSON) },
	}
	command.Flags().Var(&thresholds, "threshold", thresholdHelp)
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON instead of a table")
	return command
}

func (a *app) compare(pathA, pathB string, thresholds gate.Thresholds, asJSON bool) error {
	before, errA := results.Read(pathA)
	after, errB := results.Read(pathB)
	err := errors.Join(errA, errB)
	if err != nil {
		return badInput(err)
	}
	c := gate.Compare(before.Plain(), after.Plain(), thresholds)
	if len(c.Cases) == 0 {
		return badInput(fmt.Errorf("%s and %s have nothing that can be compared\n%s", pathA, pathB, strings.Join(c.Unpaired, "\n")))
	}
	if asJSON {
		err = store.EncodeJSON(a.stdout, c)
	} else {
		summary.Comparison(a.stdout, &c)
	}
	tests := make([]summary.Test, len(c.Cases))
	for i, pair := range c.Cases {
		tests[i] = summary.Test{Verdict: pair.Verdict, Fails: summary.Fails(pair.Verdict, false)}
	}
	return cmp.Or(err, failureOf(tests))
}
