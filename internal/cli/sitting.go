package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"plateau/internal/launch/exec"
	"plateau/internal/measure"
	"plateau/internal/queue"
	"plateau/internal/queue/local"
	"plateau/internal/queue/slurm"
	"plateau/internal/report"
	"plateau/internal/report/page"
	"plateau/internal/result"
	"plateau/internal/store"
	"plateau/internal/supervise"
)

const onLocal, onSlurm = "local", "slurm"

// venueFlags say where jobs run.
type venueFlags struct {
	on      string
	detach  bool
	maxJobs int
}

func (f *venueFlags) declareDetach(command *cobra.Command) {
	command.Flags().BoolVar(&f.detach, "detach", false, "submit the jobs to Slurm, print the run's directory, and leave")
}

func (f *venueFlags) declareMaxJobs(command *cobra.Command) {
	command.Flags().IntVar(&f.maxJobs, "max-jobs", 0, "the most jobs that may hold a Slurm allocation at once (default: no cap)")
}

func (f *venueFlags) check() error {
	switch {
	case f.on != onLocal && f.on != onSlurm:
		return fmt.Errorf("--on: %q is unknown; the choices are local, slurm", f.on)
	case f.detach && f.on == onLocal:
		return errors.New("--detach needs jobs that run on Slurm")
	case f.maxJobs < 0:
		return fmt.Errorf("--max-jobs: must be at least 1, not %d", f.maxJobs)
	}
	return nil
}

// sitting is one command's turn at a run: it starts some of the jobs, and sees them to their end.
type sitting struct {
	*app
	venueFlags
	supervise.Surroundings
	venue   queue.Venue
	batch   *slurm.Batch // the venue, if it is one
	cluster slurm.Cluster
	run     *store.Run
	unlock  func()
	pace    store.Pace
	// measured are the points of this process, which a full disk may lack.
	measured       []result.Point
	finished, owed int
}

// newSitting is for a run that is yet to be made, or one that is resumed.
func (a *app) newSitting(flags venueFlags, resumed *store.Run) *sitting {
	s := &sitting{app: a, venueFlags: flags, run: resumed, unlock: func() {}}
	s.Surroundings = supervise.Surroundings{Shelf: &measure.Shelf{}, Secrets: &a.secrets, Display: a.display, Hurry: a.hurry, Measured: s.keep}
	here := local.Venue{Launcher: exec.Launcher{}, Surroundings: &s.Surroundings}
	switch {
	case flags.on == onLocal:
		s.venue = &here
	case slurm.InAllocation() && !flags.detach:
		s.venue = &slurm.Inside{Venue: here, Resumed: resumed}
	default:
		s.batch = &slurm.Batch{Cluster: &s.cluster, Surroundings: &s.Surroundings, Resumed: resumed, MaxJobs: flags.maxJobs}
		s.venue = s.batch
	}
	return s
}

func (s *sitting) close() {
	s.unlock()
	s.Shelf.Close()
}

func (s *sitting) lock(ctx context.Context, run *store.Run) error {
	unlock, err := run.Lock(ctx)
	if err == nil {
		s.run, s.unlock = run, unlock
	}
	return beforeStart(err)
}

func (s *sitting) prepare(ctx context.Context, tasks []queue.Task) error {
	for _, task := range tasks {
		s.owed += len(task.Owed)
	}
	if len(tasks) == 0 {
		return nil
	}
	return beforeStart(s.venue.Prepare(ctx, tasks))
}

func (s *sitting) keep(point result.Point) error {
	if _, finishes := point.Planned(); finishes {
		s.finished++
	}
	s.measured = append(s.measured, point)
	if s.owed > 0 {
		s.display.Say("[%d/%d] %s", s.finished, s.owed, report.Summary(&point))
	} else {
		s.display.Say("%s", report.Summary(&point))
	}
	return s.pace.Rewrite(func() error {
		_, err := s.run.Collect()
		return err
	})
}

// start returns no points if the jobs go on without this process.
func (s *sitting) start(ctx context.Context) (points []result.Point, err error) {
	var failure error
	if s.owed > 0 {
		failure = s.venue.Start(s.despiteHangUp(ctx), s.run)
	}
	s.unlock()
	if s.on == onSlurm {
		board, err := queue.Open(context.WithoutCancel(ctx), s.run, &s.cluster, false)
		if err == nil && s.batch != nil {
			if err = s.see(ctx, board); err == nil && board.Active() {
				return nil, cmp.Or(failure, board.Failures())
			}
			err = errors.Join(err, board.Failures())
		}
		failure = errors.Join(failure, err)
	}
	points, err = derive(s.run)
	stored := map[string]bool{}
	for i := range points {
		stored[points[i].Key] = true
	}
	for _, point := range s.measured {
		if !stored[point.Key] {
			points = append(points, point)
		}
	}
	return append([]result.Point{}, points...), cmp.Or(failure, err, judgeRun(s.run, points))
}

// despiteHangUp lets a submission go on to its end when the terminal closes.
func (s *sitting) despiteHangUp(ctx context.Context) context.Context {
	if s.batch == nil {
		return ctx
	}
	lasting, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		if cause := context.Cause(ctx); !errors.Is(cause, errHangUp) {
			cancel(cause)
		}
	})
	return lasting
}

// see follows submitted jobs. It cancels them if it is interrupted, or can no longer tell what they do.
func (s *sitting) see(ctx context.Context, board *queue.Board) (err error) {
	w := s.watch(board)
	defer s.display.Live("")
	if !s.detach {
		err = board.Follow(ctx, w.look)
	}
	if cause := context.Cause(ctx); errors.Is(cause, errHangUp) || cause == nil && err == nil || !board.Active() && ctx.Err() != nil {
		return nil
	} else if cause != nil {
		err = nil
	}
	s.display.Say("Cancelling the jobs. Interrupt again not to wait for them.")
	patient, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	go func() {
		select {
		case <-s.hurry:
			stop()
		case <-patient.Done():
		}
	}()
	return errors.Join(err, board.Cancel(patient, w.look))
}

// derive brings up to date the files that follow from a run's points.
func derive(run *store.Run) ([]result.Point, error) {
	points, err := run.Collect()
	if err != nil {
		return points, err
	}
	return points, page.WriteRun(run)
}

// judgeRun is the error for a run that has ended with points invalid or missing.
func judgeRun(run *store.Run, points []result.Point) error {
	order, err := run.Order()
	if err != nil {
		return err
	}
	planned := 0
	for _, job := range order.Jobs {
		planned += len(job.Loads)
	}
	return judge(points, planned)
}
