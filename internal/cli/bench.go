package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"plateau/internal/dialect/benchserving"
	"plateau/internal/measure"
	"plateau/internal/plan"
	"plateau/internal/report"
	"plateau/internal/report/page"
	"plateau/internal/result"
	"plateau/internal/socket"
	"plateau/internal/store"
	"plateau/internal/yamlfile"
)

// benchJob is the job's name for a server that plateau did not start.
const benchJob = "bench"

type benchFlags struct {
	out  string
	gpus int
	json bool
}

func (a *app) benchCommand() *cobra.Command {
	var own benchFlags
	command := &cobra.Command{
		Use:   "bench",
		Short: "Load a server that is already up",
		Long: `Load a server that is already up. The flags are benchmark_serving's; with --like, so are the
defaults, the request body, the table and the result file.`,
		Example: `  plateau bench --base-url http://127.0.0.1:8000 --model demo --max-concurrency 64 \
      --num-prompts 640 --random-input-len 1024 --random-output-len 128 --ignore-eos`,
		Args: cobra.NoArgs,
	}
	flags := benchserving.NewFlags(command.Flags())
	command.Flags().StringVar(&own.out, "out", "", "also store the point and its raw records as a run, in this new directory")
	command.Flags().IntVar(&own.gpus, "gpus", 0, "the server's GPUs, for figures per GPU")
	command.Flags().BoolVar(&own.json, "json", false, "print the point as JSON instead of a table")
	a.unfolders[command.Name()] = flags.Unfold
	command.RunE = func(command *cobra.Command, _ []string) error {
		b, err := flags.Bench()
		if err == nil {
			err = errors.Join(store.CheckVacant(own.out), checkWritable(b))
		}
		if err != nil {
			return badInput(err)
		}
		return a.bench(command.Context(), b, &own)
	}
	return command
}

// checkWritable finds out before the load, not after, that its result has nowhere to go.
func checkWritable(b *benchserving.Bench) error {
	if !b.SaveResult {
		return nil
	}
	path := b.ResultPath(time.Now())
	for existing := path; ; existing = filepath.Dir(existing) {
		info, err := os.Stat(existing)
		switch {
		case errors.Is(err, os.ErrNotExist):
			continue
		case err == nil && existing == path && info.IsDir():
			err = unix.EISDIR
		case err == nil:
			err = unix.Access(existing, unix.W_OK)
		}
		if err != nil {
			return fmt.Errorf("the result cannot be written to %s: %w", path, err)
		}
		return nil
	}
}

func (a *app) bench(ctx context.Context, b *benchserving.Bench, own *benchFlags) error {
	if err := socket.ReserveDescriptors(b.Load.Streams()); err != nil {
		return err
	}
	meter := &measure.Meter{Job: benchJob, GPUs: own.gpus, Client: b.Client, Secrets: &a.secrets, Options: b.Options, Shelf: &measure.Shelf{}}
	defer meter.Shelf.Close()
	if !b.Quiet {
		meter.Display = a.display
	}
	meter.Connect(b.URL)
	if err := prepareBench(ctx, meter, b); err != nil {
		return beforeStart(err)
	}
	var run *store.Run
	if own.out != "" {
		var err error
		if run, err = a.createRun(own.out, benchJob); err != nil {
			return err
		}
	}
	outcome, err := meter.Measure(ctx, &b.Load)
	if err != nil {
		return beforeStart(err)
	}

	points := []result.Point{outcome.Point}
	failure := errors.Join(saveResult(b, outcome), savePoint(run, outcome))
	if own.json {
		failure = errors.Join(failure, a.printPoints(points, true))
	} else {
		b.WriteTable(a.stdout, &outcome.Point)
	}
	if report.Findings(a.stderr, &outcome.Point); outcome.Point.Simulated {
		a.display.Say(report.SimulatedNote)
	}
	if b.SaveTimings && outcome.Timings == nil {
		a.display.Say("The server has no /perf_metrics to save: start it with return_perf_metrics and perf_metrics_max_requests.")
	}
	return cmp.Or(failure, judge(points, 1))
}

// prepareBench waits for the server if asked to, learns the model's name if it must, and readies the prompts.
func prepareBench(ctx context.Context, meter *measure.Meter, b *benchserving.Bench) error {
	c := &meter.Client
	c.Timeouts.Start = yamlfile.Duration(time.Duration(b.ReadySeconds) * time.Second)
	if c.Model == "" {
		if b.ReadySeconds > 0 {
			if err := meter.AwaitReady(ctx, meter.Healthy("/health"), nil); err != nil {
				return err
			}
		}
		name, root, err := meter.Server.FirstModel(ctx)
		if err != nil {
			return fmt.Errorf("ask the server for its model, since --model is not given: %w", err)
		}
		c.Model, c.ServedModelName = cmp.Or(root, name), cmp.Or(c.ServedModelName, name)
		b.Client.Model = c.Model
	}
	if b.ModelTokenizer {
		c.Tokenizer = c.Model
	}
	if err := meter.Prepare(ctx, []plan.Load{b.Load}); err != nil || b.ReadySeconds == 0 {
		return err
	}
	return meter.AwaitReady(ctx, meter.Healthy("/health"), &b.Load)
}

func saveResult(b *benchserving.Bench, outcome *measure.Outcome) error {
	now := time.Now()
	var failures []error
	if b.SaveResult {
		failures = append(failures, store.Deliver(b.ResultPath(now), b.AppendResult, func(w io.Writer) error {
			return b.WriteResult(w, &outcome.Point, outcome.Trace, now)
		}))
	}
	if b.SaveTimings && outcome.Timings != nil {
		failures = append(failures, store.Deliver(b.TimingsPath(now), false, func(w io.Writer) error {
			_, err := w.Write(outcome.Timings)
			return err
		}))
	}
	return errors.Join(failures...)
}

func savePoint(run *store.Run, outcome *measure.Outcome) error {
	if run == nil {
		return nil
	}
	attempt, err := run.NewAttempt(benchJob)
	if err != nil {
		return err
	}
	if err := errors.Join(attempt.SavePoint(0, &outcome.Point, outcome.Trace, outcome.Files), run.WriteResults([]result.Point{outcome.Point})); err != nil {
		return err
	}
	return page.WriteRun(run)
}
