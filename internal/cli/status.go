package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"plateau/internal/queue"
	"plateau/internal/queue/slurm"
	"plateau/internal/report"
	"plateau/internal/result"
	"plateau/internal/store"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON, follow bool
	command := &cobra.Command{
		Use:   "status RUN",
		Short: "Show where a run's jobs stand",
		Long: `Show where each of a run's jobs stands, and why any has failed. The exit status is the run's own once
it has ended, and 0 until then. Interrupting this command leaves the jobs running.`,
		Example: "  plateau status runs/first --follow",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			board, err := openBoard(ctx, args[0])
			if err == nil && follow {
				err = board.Follow(ctx, a.watch(board).look)
				a.display.Live("")
			}
			if err != nil && (board == nil || ctx.Err() == nil) {
				return err
			}
			if err := a.printStatus(board, asJSON); err != nil || board.Active() {
				return err
			}
			return outcomeOf(board)
		},
	}
	command.Flags().BoolVarP(&follow, "follow", "f", false, "wait until every job has ended")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON instead of a table")
	return command
}

func openBoard(ctx context.Context, dir string) (*queue.Board, error) {
	run, err := store.Open(dir)
	if err != nil {
		return nil, badInput(err)
	}
	board, err := queue.Open(ctx, run, &slurm.Cluster{}, false)
	if err == nil && len(board.Jobs) == 0 {
		return nil, badInput(fmt.Errorf("%s has no jobs: only `plateau run` makes a run that has", dir))
	}
	return board, err
}

// outcomeOf is the error of a run that has ended. Its jobs may not have lived to derive its last files.
func outcomeOf(board *queue.Board) error {
	points, _ := derive(board.Run) // a run that is read-only can still be looked at
	if points == nil {
		points = []result.Point{}
	}
	return cmp.Or(board.Failures(), judgeRun(board.Run, points))
}

func (a *app) printStatus(board *queue.Board, asJSON bool) error {
	if board.Trouble != nil {
		a.display.Say("warning: this is only what the run's files say, since Slurm could not be asked: %v", board.Trouble)
	}
	if asJSON {
		return store.EncodeJSON(a.stdout, map[string]any{"run": board.Run.Dir, "active": board.Active(), "jobs": board.Summaries()})
	}
	report.Jobs(a.stdout, board.Summaries())
	return nil
}

// watcher tells of a board's changes.
type watcher struct {
	*app
	board   *queue.Board
	states  map[string]queue.State
	points  map[string]bool // by folder
	trouble error
}

func (a *app) watch(board *queue.Board) *watcher {
	w := &watcher{app: a, board: board, states: map[string]queue.State{}, points: map[string]bool{}}
	for _, j := range board.Jobs {
		if w.states[j.ID] = j.State; j.State.Active() {
			w.states[j.ID] = queue.Queued
		}
		for _, point := range j.Points { // only those of an attempt that is under way are news
			w.points[point.Dir] = !j.State.Active() || !strings.HasPrefix(point.Dir, j.Attempt.Dir+"/")
		}
	}
	return w
}

func (w *watcher) look() error {
	if trouble := w.board.Trouble; trouble != nil && w.trouble == nil {
		w.display.Say("warning: Slurm cannot be asked just now: %v", trouble)
	}
	w.trouble = w.board.Trouble
	var active []queue.Summary
	for _, j := range w.board.Jobs {
		for _, point := range j.Points {
			if !w.points[point.Dir] {
				w.points[point.Dir] = true
				w.display.Say("%s: %s", j.ID, report.Summary(&point.Point))
			}
		}
		if summary := j.Summary(); j.State.Active() {
			active = append(active, summary)
		}
		if j.State != w.states[j.ID] && j.State != queue.Finishing {
			w.display.Say("%s: %s", j.ID, strings.TrimSuffix(string(j.State)+": "+report.FirstLine(j.Detail), ": "))
		}
		w.states[j.ID] = j.State
	}
	var table strings.Builder
	if len(active) > 0 {
		report.Jobs(&table, active)
	}
	w.display.Live(table.String())
	return nil
}

func (a *app) cancelCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "cancel RUN",
		Short:   "Stop a run's jobs, and wait until they have gone",
		Long:    "Stop a run's jobs, here or on Slurm, and wait until they have gone. Finished points stay, and `resume` measures the rest.",
		Example: "  plateau cancel runs/first",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			board, err := openBoard(command.Context(), args[0])
			if err != nil {
				return err
			}
			err = board.Cancel(command.Context(), a.watch(board).look)
			a.display.Live("")
			if err != nil {
				return err
			}
			_, err = derive(board.Run)
			return errors.Join(a.printStatus(board, asJSON), err)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON instead of a table")
	return command
}
