package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"plateau/internal/dialect/genonly"
	"plateau/internal/report"
	"plateau/internal/result"
	"plateau/internal/steps"
	"plateau/internal/suggest"
	"plateau/internal/workload"
)

type scoreFlags struct {
	genonly.Options
	config, format, out string
	json                bool
}

var scoreFormats = []string{"table", "json", "inferencex", "csv", "perf-sanity"}

// upstreamScoreFlags are the names that upstream's scripts have for ours.
var upstreamScoreFlags = map[string]string{"model-id": "model", "accept-rate": "acceptance-length"}

func (a *app) scoreCommand() *cobra.Command {
	var f scoreFlags
	command := &cobra.Command{
		Use:   "score DIR",
		Short: "Score again, from raw records or worker logs",
		Long: `Compute every metric and verdict of a run again from what its directory holds. The run is not changed.

DIR may also be a gen-only run of InferenceX's or TensorRT-LLM's scripts, one iteration log, or a folder of
many runs. The rules wide-ep and inferencex-csv write their scripts' CSV files beside those logs.`,
		Example: `  plateau score runs/first --json
  plateau score logs/case --config case.yaml --decode-steps 256 --model deepseek-ai/DeepSeek-V4-Pro --format inferencex
  plateau score bm_20250703 --rule wide-ep --out tables`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := f.settle(command.Flags()); err != nil {
				return badInput(err)
			}
			return a.score(args[0], &f)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(upstreamScoreFlags[name], name))
	})
	flags.StringVar(&f.config, "config", "", "the config that upstream's harness ran (default: what the directory's files and name tell)")
	flags.StringVar(&f.Rule, "rule", "", strings.Join(result.Rules, ", ")+" (default: the run's own, or else inferencex)")
	flags.IntVar(&f.DecodeSteps, "decode-steps", 0, "the steps that each request was to decode (default: from the output length)")
	flags.StringVar(&f.Model, "model", "", "the model's id, for the result")
	flags.Var(&f.Acceptance, "acceptance-length", "tokens a step, such as 2.44, or by MTP depth, such as 1:1.7,3:2.44 (default: measured, or the rule's)")
	flags.BoolVar(&f.NoFallback, "no-fallback", false, "refuse a timed slice without a full batch, instead of scoring the whole worker log")
	flags.StringVar(&f.format, "format", "table", strings.Join(scoreFormats, ", "))
	flags.StringVar(&f.out, "out", "", "the folder for CSV files (default: where upstream's scripts put them)")
	flags.BoolVar(&f.json, "json", false, "the same as --format json")
	command.MarkFlagsMutuallyExclusive("json", "format")
	return command
}

func (f *scoreFlags) settle(flags *pflag.FlagSet) (err error) {
	if f.Rule, f.format = strings.ToLower(f.Rule), strings.ToLower(f.format); f.json {
		f.format = "json"
	}
	switch {
	case f.Rule != "" && !slices.Contains(result.Rules, f.Rule):
		return fmt.Errorf("--rule: %q is unknown; %s", f.Rule, suggest.Hint(f.Rule, result.Rules))
	case !slices.Contains(scoreFormats, f.format):
		return fmt.Errorf("--format: %q is unknown; %s", f.format, suggest.Hint(f.format, scoreFormats))
	case flags.Changed("decode-steps") && (f.DecodeSteps < 1 || f.DecodeSteps > workload.MaxTokens):
		return fmt.Errorf("--decode-steps: must be from 1 to %d, not %d", workload.MaxTokens, f.DecodeSteps)
	case flags.Changed("config"):
		f.Config, err = genonly.ReadCase(f.config)
	}
	return err
}

func (a *app) score(path string, f *scoreFlags) error {
	found, err := genonly.Find(path)
	if err != nil {
		return badInput(err)
	}
	all, missing, err := found.Score(&f.Options)
	if err != nil {
		return badInput(err)
	}
	points := make([]result.Point, len(all))
	for i := range all {
		points[i] = all[i].Point
	}
	if !slices.ContainsFunc(all, func(s genonly.Scored) bool { return s.Ours || s.HasFigures() }) {
		return a.scoredNothing(points, f.format == "json")
	}
	if err := a.printScores(all, points, f.format); err != nil {
		return err
	}
	written, err := found.WriteTables(all, f.out)
	for _, path := range written {
		a.display.Say("Wrote %s", path)
	}
	if f.out == "" && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)) {
		a.display.Say("warning: the CSV files cannot go beside the logs, so give --out: %v", err)
	} else if err != nil {
		return err
	}
	if len(missing) > 0 {
		return exitError{fmt.Errorf("%s missing, such as %s", report.Count(len(missing), "point"), missing[0]), exitInvalid}
	}
	return judge(points, 0)
}

func (a *app) printScores(all []genonly.Scored, points []result.Point, format string) error {
	write := map[string]func(io.Writer, []genonly.Scored) error{
		"inferencex": genonly.WriteAdapterResults, "csv": genonly.WriteSummary, "perf-sanity": genonly.WritePerfSanity,
	}[format]
	if write == nil {
		return a.printPoints(points, format == "json")
	}
	report.Points(a.stderr, points) // another tool's format has no place for what was dropped, or for a verdict
	return badInput(write(a.stdout, all))
}

// scoredNothing tells a run that went badly from files that cannot be used.
func (a *app) scoredNothing(points []result.Point, asJSON bool) error {
	status, causes := exitInvalid, []error{}
	for _, p := range points {
		for _, reason := range p.Verdict.Reasons {
			if causes = append(causes, errors.New(report.Printable(reason.Message))); !steps.BlamesRun(reason) {
				status = exitBadInput
			}
		}
	}
	if asJSON {
		causes = append(causes, a.printPoints(points, true))
	}
	return exitError{fmt.Errorf("nothing was scored: %w", errors.Join(causes...)), status}
}
