// Package cli is plateau's command line: a file for each command, flags in and text out. Results go to
// stdout, and progress and messages to stderr.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"plateau/internal/measure"
	"plateau/internal/progress"
	"plateau/internal/queue/slurm"
	"plateau/internal/result"
	"plateau/internal/secret"
	"plateau/internal/store"
)

// Exit statuses.
const (
	exitFailed       = 1
	exitBadInput     = 2
	exitInvalid      = 3
	exitRegression   = 4
	exitInconclusive = 5
)

// exitError is an error with a status other than exitFailed.
type exitError struct {
	error
	status int
}

func (e exitError) Unwrap() error { return e.error }

// badInput marks an error as the user's to mend, found before anything was started or changed.
func badInput(err error) error {
	if err == nil {
		return nil
	}
	return exitError{err, exitBadInput}
}

// beforeStart marks the errors of preparation that are the user's to mend.
func beforeStart(err error) error {
	_, unfit := errors.AsType[slurm.UnfitError](err)
	_, lacksSecret := errors.AsType[secret.MissingError](err)
	if unfit || lacksSecret || measure.IsInputError(err) || errors.Is(err, store.ErrOccupied) || errors.Is(err, store.ErrDiffers) || errors.Is(err, store.ErrBusy) {
		return badInput(err)
	}
	return err
}

// judge is the error for points of which some are invalid, or missing from the number planned.
func judge(points []result.Point, planned int) error {
	invalid, missing := 0, planned
	for _, p := range points {
		if _, finishes := p.Planned(); finishes {
			missing--
		}
		if !p.Verdict.Valid {
			invalid++
		}
	}
	switch {
	case missing > 0:
		return exitError{fmt.Errorf("%d of %d points are missing, and %d invalid", missing, planned, invalid), exitInvalid}
	case invalid > 0 && len(points) == 1:
		return exitError{errors.New("the point is invalid"), exitInvalid}
	case invalid > 0:
		return exitError{fmt.Errorf("%d of %d points are invalid", invalid, len(points)), exitInvalid}
	}
	return nil
}

// app is what all commands share.
type app struct {
	args           []string
	stdout, stderr io.Writer
	display        *progress.Display
	secrets        secret.Set
	// hurry is closed at a second signal.
	hurry chan struct{}
	// unfolders rewrite the arguments of the commands that take them as argparse does.
	unfolders map[string]func([]string) ([]string, error)
}

// Main runs a command line and returns its exit status.
func Main(args []string, stdout, stderr io.Writer) int {
	a := &app{args: args, stdout: stdout, stderr: stderr, display: progress.New(stderr), hurry: make(chan struct{})}
	a.secrets.AddWords(args)
	ctx, stop := a.catchSignals()
	defer stop()
	err := a.execute(ctx)
	if err == nil {
		return 0
	}
	status := exitFailed
	if known, ok := errors.AsType[exitError](err); ok {
		status = known.status
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err, status = context.Cause(ctx), exitInvalid
	}
	a.display.Say("plateau: %s", a.secrets.Hide(err.Error()))
	return status
}

func (a *app) execute(ctx context.Context) error {
	root := a.rootCommand()
	args := a.args
	if len(args) > 0 && a.unfolders[args[0]] != nil {
		var err error
		if args, err = a.unfolders[args[0]](args); err != nil {
			return badInput(err)
		}
	}
	root.SetArgs(append([]string{}, args...))
	// Whatever cobra refuses before a command runs is a fault in the command line.
	running := false
	root.PersistentPreRun = func(*cobra.Command, []string) { running = true }
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !running {
		return badInput(fmt.Errorf("%s\nSee '%s --help'", strings.TrimSpace(err.Error()), command.CommandPath()))
	}
	return err
}

// errHangUp stops what runs in this process, but not the jobs that Slurm has.
var errHangUp = &result.Finding{Code: result.EndInterrupted, Message: "the terminal was closed"}

// sameSignal is how far apart the copies of one request to stop may come. Slurm sends two.
const sameSignal = 100 * time.Millisecond

// catchSignals turns the first signal into an orderly stop, and the second into a hurried one.
func (a *app) catchSignals() (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals, closedPipes, done := make(chan os.Signal, 2), make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	signal.Notify(closedPipes, syscall.SIGPIPE) // losing the reader of our output must not orphan a server
	go func() {
		for first := (time.Time{}); ; {
			select {
			case got := <-signals:
				switch {
				case got == syscall.SIGHUP: // it often comes twice
					cancel(errHangUp)
				case ctx.Err() == nil:
					cancel(&result.Finding{Code: result.EndInterrupted, Message: "interrupted"})
				case time.Since(first) > sameSignal:
					close(a.hurry)
					signal.Stop(signals)
					return
				}
				first = cmp.Or(first, time.Now())
			case <-done:
				return
			}
		}
	}()
	return ctx, func() {
		close(done)
		signal.Stop(signals)
		signal.Stop(closedPipes)
	}
}

// createRun makes a run directory: the one named, or else a new one under runs.
func (a *app) createRun(dir, name string) (*store.Run, error) {
	command := []string{"plateau"}
	for _, arg := range a.args {
		command = append(command, a.secrets.Hide(arg))
	}
	if dir == "" {
		return store.CreateUnder("runs", name, command)
	}
	run, err := store.Create(dir, command)
	return run, beforeStart(err)
}
