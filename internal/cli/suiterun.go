package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"plateau/internal/gate"
	"plateau/internal/gate/summary"
	"plateau/internal/input"
	"plateau/internal/queue/slurm"
	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/store"
	"plateau/internal/suite"
	"plateau/internal/yamlfile"
)

type suiteRunFlags struct {
	suiteFlags
	verdicts                 verdictFlags
	failFast, upload, merged bool
	// mergeKnown is set where --merged was given, either way.
	mergeKnown      bool
	repeats         int
	budget, timeout yamlfile.Duration
}

func (a *app) suiteRunCommand() *cobra.Command {
	flags := suiteRunFlags{budget: yamlfile.Duration(2 * time.Hour)}
	command := &cobra.Command{
		Use:   "run LIST...",
		Short: "Run the tests of some lists, and judge them",
		Long: `Check all the tests, run them in turn, and judge each against the history. Then repeat those that
another run could settle. An _upload id adds its points to the history, except with --stage pre-merge
and no --merged.
The folder of --out gets a run for each test, with junit.xml, summary.md and suite.json.`,
		Example: `  plateau suite run l0_gb200.yml --config-dir perf-sanity --engine sim
  plateau suite run l0_gb200.yml --stage post-merge --shard 1/3 --on slurm --site site.yaml --history perf-history`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, paths []string) error {
			flags.mergeKnown = command.Flags().Changed("merged")
			return a.runSuite(command.Context(), paths, &flags)
		},
	}
	flags.runFlags.declare(command)
	flags.gateFlags.declare(command)
	flags.verdicts.declare(command)
	flags.declareSelection(command)
	set := command.Flags()
	set.Lookup("out").Usage = "the suite's directory, new or empty (default: runs/suite-DATE-TIME)"
	set.StringVar(&flags.place.Commit, "commit", "", "the commit that is measured")
	set.BoolVar(&flags.failFast, "fail-fast", false, "stop at the first test that fails")
	set.BoolVar(&flags.upload, "upload", false, "add every test's points to the history, as an _upload id does")
	set.BoolVar(&flags.merged, "merged", false, "whether the code is merged, and so may enter the history (default: yes, but for --stage pre-merge)")
	set.IntVar(&flags.repeats, "repeats", 3, "the most repeats of one test")
	set.Var(&flags.budget, "repeat-budget", "start no more repeats once they have taken this long in all")
	set.Var(&flags.timeout, "timeout", "the time limit of a test that has no TIMEOUT")
	return command
}

func (a *app) runSuite(ctx context.Context, paths []string, f *suiteRunFlags) error {
	tests, g, err := a.prepareSuite(paths, f)
	if err != nil {
		return err
	}
	if f.out, err = makeSuiteFolder(f.out); err != nil {
		return err
	}
	taken := map[string]bool{}
	runner := &suite.Runner{
		Gate: g, FailFast: f.failFast, RequireBaseline: f.verdicts.requireBaseline, Repeats: f.repeats, Budget: time.Duration(f.budget), Say: a.display.Say,
		Measure: func(ctx context.Context, t *suite.Test, jobs []string) suite.Measurement {
			flags, name := f.runFlags, spec.SafeName(t.ID)
			for n := 2; taken[name]; n++ {
				name = fmt.Sprintf("%s.%d", spec.SafeName(t.ID), n)
			}
			taken[name], flags.out, flags.Jobs = true, filepath.Join(f.out, name), jobs
			return a.measureTest(ctx, t, &flags, f)
		},
		Publish: func(outcomes []summary.Test) error {
			own := verdictFlags{junit: filepath.Join(f.out, "junit.xml"), markdown: filepath.Join(f.out, "summary.md")}
			return errors.Join(own.write(outcomes), f.verdicts.write(outcomes), store.WriteJSON(filepath.Join(f.out, "suite.json"), map[string]any{"tests": outcomes}))
		},
	}
	outcomes, err := runner.Run(ctx, tests)
	if f.json {
		err = errors.Join(err, store.EncodeJSON(a.stdout, map[string]any{"tests": outcomes}))
	} else {
		summary.Text(a.stdout, outcomes...)
	}
	a.display.Say("The suite is in %s", f.out)
	return cmp.Or(err, ctx.Err(), failureOf(outcomes))
}

// prepareSuite makes every check that needs nothing to be started.
func (a *app) prepareSuite(paths []string, f *suiteRunFlags) (tests []suite.Test, g *gate.Gate, err error) {
	all, selection, _, err := a.readSuite(paths, &f.suiteFlags)
	if err = cmp.Or(err, badInput(errors.Join(f.check(), store.CheckVacant(f.out)))); err != nil {
		return nil, nil, err
	}
	// The tests are chosen, and from here on the stage is that of the code.
	if f.mergeKnown && f.merged {
		f.stage = result.PostMerge
	} else if f.mergeKnown {
		f.stage = result.PreMerge
	}
	if f.dir != "" || f.verdicts.requireBaseline || f.upload {
		if g, err = f.open(); err != nil {
			return nil, nil, err
		}
	}
	f.guessConfigDirs(paths)
	tests, selected, err := a.choose(all, selection, &f.suiteFlags, true)
	if err = cmp.Or(err, faultsOf(tests)); err != nil {
		return nil, nil, err
	}
	if selected == 0 {
		return nil, nil, exitError{fmt.Errorf("no cases at all: of the %d tests in these lists, none is selected", len(all)), exitInvalid}
	}
	uploads := false
	for i := range tests {
		tests[i].Upload = (tests[i].Upload || f.upload) && !f.stage.preMerge()
		tests[i].Minutes, uploads = cmp.Or(tests[i].Minutes, time.Duration(f.timeout).Minutes()), uploads || tests[i].Upload
	}
	switch {
	case g == nil:
		a.display.Say("There is no --history, so nothing is judged or added to one.")
	case f.stage.preMerge():
		a.display.Say("This is before a merge, so nothing is added to the history. After one, give --merged.")
	case uploads && f.shard.Of > 1 && sameFile(f.durations, f.dir):
		return nil, nil, badInput(errors.New("--durations: each shard would change the history from which the others are split, " +
			"and tests could be lost: give them all one file from `suite list --durations HISTORY --save-durations FILE`"))
	}
	return tests, g, nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func makeSuiteFolder(dir string) (string, error) {
	if dir != "" {
		return dir, os.MkdirAll(dir, 0o777)
	}
	if err := os.MkdirAll("runs", 0o777); err != nil {
		return "", err
	}
	base := filepath.Join("runs", time.Now().Format("suite-20060102-150405"))
	for dir, n := base, 2; ; dir, n = fmt.Sprintf("%s-%d", base, n), n+1 {
		if err := os.Mkdir(dir, 0o777); !errors.Is(err, os.ErrExist) {
			return dir, err
		}
	}
}

func (a *app) measureTest(ctx context.Context, t *suite.Test, flags *runFlags, f *suiteRunFlags) (m suite.Measurement) {
	p, err := a.planTest(t, &flags.planFlags)
	if err != nil {
		return suite.Measurement{Failure: errors.New(a.secrets.Hide(err.Error()))}
	}
	f.stamp(p, t)
	// Time in Slurm's queue does not count, so there the limit is the allocation's.
	timedOut := &result.Finding{Code: result.EndInterrupted, Message: fmt.Sprintf("timed out after %v", t.Timeout())}
	if t.Timeout() > 0 && (flags.on != onSlurm || slurm.InAllocation()) {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, t.Timeout(), timedOut)
		defer cancel()
	}
	run, points, err := a.carryOut(ctx, p, flags)
	if m.Points = points; run != nil {
		m.Dir = flags.out
		m.Missing, m.Failure = run.Missing()
	}
	if known, is := errors.AsType[exitError](err); err != nil && errors.Is(context.Cause(ctx), timedOut) {
		m.Failure = timedOut
	} else if err != nil && (!is || known.status != exitInvalid) {
		m.Failure = errors.New(a.secrets.Hide(err.Error()))
	}
	return m
}

// stamp puts on a test's jobs its time limit, and the labels that place their points in a history.
func (f *suiteRunFlags) stamp(p *input.Result, t *suite.Test) {
	for i := range p.Jobs {
		job, labels := &p.Jobs[i], map[string]string{}
		maps.Copy(labels, job.Labels)
		for name, value := range map[string]string{result.LabelStage: string(f.stage), result.LabelCommit: f.place.Commit, result.LabelBranch: f.place.Branch} {
			if value != "" {
				labels[name] = value
			}
		}
		if job.Labels = labels; t.Timeout() > 0 && !f.set.Changed("time") {
			job.Site.Time = spec.TimeLimit(t.Timeout())
		}
	}
}
