package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"plateau/internal/result"
	"plateau/internal/score"
	"plateau/internal/store"
)

func (a *app) scoreCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "score DIR",
		Short:   "Score a run again from its raw records",
		Long:    "Compute every metric and verdict of a run again from its raw records. The run is not changed.",
		Example: "  plateau score runs/first --json",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			points, err := rescore(args[0])
			if err != nil {
				return badInput(err)
			}
			if err := a.printPoints(points, asJSON); err != nil {
				return err
			}
			return judge(points, len(points))
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON instead of a table")
	return command
}

func rescore(dir string) (points []result.Point, err error) {
	run, err := store.Open(dir)
	if err != nil {
		return nil, err
	}
	stored, err := run.Points()
	if err != nil {
		return nil, err
	}
	if len(stored) == 0 {
		return nil, fmt.Errorf("%s has no points to score", dir)
	}
	for _, s := range stored {
		trace, err := s.Trace()
		if err != nil {
			return nil, err
		}
		s.Metrics, s.Verdict = score.Serving(trace)
		points = append(points, s.Point)
	}
	return points, nil
}
