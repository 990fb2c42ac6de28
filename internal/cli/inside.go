package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"plateau/internal/measure"
	"plateau/internal/node"
	"plateau/internal/queue/slurm"
	"plateau/internal/store"
)

// insideCommand has what plateau starts on a job's nodes.
func (a *app) insideCommand() *cobra.Command {
	command := &cobra.Command{Use: "inside", Hidden: true}
	command.AddCommand(
		&cobra.Command{Use: "job RUN JOB ATTEMPT", Short: "Carry out a job that was submitted", Args: cobra.ExactArgs(3), RunE: a.insideJob},
		&cobra.Command{
			Use: "node QUESTION", Short: "Look at this node", Args: cobra.ExactArgs(1),
			RunE: func(command *cobra.Command, args []string) error {
				var question node.Question
				if err := json.Unmarshal([]byte(args[0]), &question); err != nil {
					return err
				}
				return json.NewEncoder(a.stdout).Encode(node.Ask(command.Context(), question))
			},
		},
		&cobra.Command{
			Use: "client", Short: "Send a share of a load", Args: cobra.NoArgs,
			RunE: func(command *cobra.Command, _ []string) error {
				return measure.SendShare(command.Context(), os.Stdin, a.stdout)
			},
		},
	)
	return command
}

func (a *app) insideJob(command *cobra.Command, args []string) error {
	run, openErr := store.Open(args[0])
	number, err := strconv.Atoi(args[2])
	if err = errors.Join(openErr, err); err != nil {
		return exitError{err, slurm.ExitUnrecorded}
	}
	s := a.newSitting(venueFlags{on: onLocal}, run)
	defer s.close()
	switch err = slurm.RunSubmitted(command.Context(), run, args[1], number, &s.Surroundings); {
	case errors.Is(err, slurm.ErrWithdrawn):
		return exitError{err, slurm.ExitWithdrawn}
	case errors.Is(err, slurm.ErrUnrecorded):
		return exitError{err, slurm.ExitUnrecorded}
	}
	_, deriveErr := derive(run)
	return cmp.Or(err, deriveErr, judge(s.measured, 0))
}
