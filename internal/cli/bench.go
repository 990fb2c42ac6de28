package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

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
      --num-prompts 640 --random-input-len 1024 --random-output-len 128 --ignore-eos
  plateau bench --base-url http://127.0.0.1:8000 --max-concurrency 64 --ignore-eos --until-stable
  plateau bench --base-url http://127.0.0.1:8000 --ignore-eos --slo p99_ttft_ms:500 mean_tpot_ms:20`,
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
			err = store.CheckVacant(own.out)
		}
		if err == nil && b.SaveResult {
			err = checkWritablePath(b.ResultPath(time.Now()))
		}
		if err != nil {
			return badInput(err)
		}
		return a.bench(command.Context(), b, &own)
	}
	return command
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
	kept := &benchRun{}
	if own.out != "" {
		var err error
		if kept.run, err = a.createRun(own.out, benchJob); err != nil {
			return err
		}
	}
	if b.Load.Search != nil {
		return a.benchSearch(ctx, meter, b, kept, own.json)
	}
	outcome, err := meter.Measure(ctx, &b.Load)
	if err != nil {
		return beforeStart(err)
	}

	failure := errors.Join(saveResult(b, outcome), kept.add(outcome), kept.writePage())
	if own.json {
		failure = errors.Join(failure, a.printPoints(kept.points, true))
	} else {
		b.WriteTable(a.stdout, &outcome.Point)
	}
	if s := outcome.Point.Stability; s != nil && s.Stable { // any other end is among the findings
		a.display.Say("%s: %s", outcome.Point.Load, s.Summary)
	}
	if report.Findings(a.stderr, &outcome.Point); outcome.Point.Simulated {
		a.display.Say(report.SimulatedNote)
	}
	if b.SaveTimings && outcome.Timings == nil {
		a.display.Say("The server has no /perf_metrics to save: start it with return_perf_metrics and perf_metrics_max_requests.")
	}
	return cmp.Or(failure, judge(kept.points, 1))
}

func (a *app) benchSearch(ctx context.Context, meter *measure.Meter, b *benchserving.Bench, kept *benchRun, asJSON bool) (failure error) {
	for outcome, err := range meter.Each(ctx, &b.Load) {
		if failure = beforeStart(err); failure == nil {
			meter.Display.Say("%s", report.Summary(&outcome.Point))
			failure = kept.add(outcome)
		}
		if failure != nil {
			break
		}
	}
	if len(kept.points) == 0 {
		return failure
	}
	return cmp.Or(errors.Join(failure, kept.writePage(), a.printPoints(kept.points, asJSON)), judge(kept.points, 1))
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

// benchRun collects the points, and stores each as it comes if there is a run to store it in.
type benchRun struct {
	run     *store.Run
	attempt *store.Attempt
	points  []result.Point
}

func (r *benchRun) add(outcome *measure.Outcome) (err error) {
	if r.points = append(r.points, outcome.Point); r.run == nil {
		return nil
	}
	if r.attempt == nil {
		if r.attempt, err = r.run.NewAttempt(benchJob); err != nil {
			return err
		}
	}
	return errors.Join(r.attempt.SavePoint(len(r.points)-1, &outcome.Point, outcome.Trace, outcome.Files), r.run.WriteResults(r.points))
}

func (r *benchRun) writePage() error {
	if r.attempt == nil {
		return nil
	}
	return page.WriteRun(r.run)
}
