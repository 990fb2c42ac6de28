package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"plateau/internal/history"
	"plateau/internal/input"
	"plateau/internal/report"
	"plateau/internal/store"
	"plateau/internal/suite"
)

// suiteFlags choose tests. The plan's flags apply to each of them.
type suiteFlags struct {
	runFlags
	gateFlags
	backend, gpu string
	gpus         int
	where        map[string]string
	waives       []string
	scopes       []string
	shard        suite.Shard
	durations    string
}

func (a *app) suiteCommand() *cobra.Command {
	return commandGroup(&cobra.Command{
		Use:   "suite",
		Short: "List or run the tests of CI's lists",
		Long: `A list is one of TensorRT-LLM's, with conditions, or a plain file with a test on each line.
A test is a perf-sanity id, bare or as its pytest name, or the path of a spec.`,
		Example: "  plateau suite run l0_gb200.yml --stage post-merge --config-dir perf-sanity --history perf-history",
	}, a.suiteListCommand(), a.suiteRunCommand())
}

// declareSelection comes after the plan's flags.
func (f *suiteFlags) declareSelection(command *cobra.Command) {
	flags := command.Flags()
	flags.Var(&f.stage, "stage", "keep the blocks for pre-merge or post-merge")
	flags.StringVar(&f.backend, "backend", "", "keep the blocks for this backend, such as pytorch")
	flags.StringVar(&f.gpu, "gpu", "", "keep the blocks whose wildcards match this GPU, such as GB200")
	flags.IntVar(&f.gpus, "gpus", 0, "keep the blocks for this total number of GPUs")
	flags.StringToStringVar(&f.where, "where", nil, "any other fact that conditions test, as in cpu=aarch64; repeatable")
	flags.StringArrayVar(&f.waives, "waives", nil, "a file of waives; repeatable")
	flags.StringArrayVar(&f.scopes, "scope", nil, "apply full:SCOPE/ lines with this scope, beside the GPU's own; repeatable")
	flags.Var(&f.shard, "shard", "keep one of N groups, as pytest-split's least_duration makes them")
	flags.StringVar(&f.durations, "durations", "", "pytest-split's file of durations, or a history's folder")
	flags.Lookup("case").Usage = "keep only the test with this id or name; repeatable"
	flags.Lookup("job").Hidden, flags.Lookup("emit").Hidden = true, true
}

func (f *suiteFlags) facts() (suite.Facts, error) {
	facts := suite.Facts{}
	for name, value := range f.where {
		facts[strings.ToLower(name)] = value
	}
	for name, value := range map[string]string{suite.FactStage: string(f.stage), suite.FactBackend: f.backend, suite.FactGPU: f.gpu, suite.FactGPUCount: strconv.Itoa(f.gpus)} {
		if value != "" && value != "0" {
			facts[name] = value
		}
	}
	_ = f.stage.Set(facts[suite.FactStage]) // a list may have stages of its own
	if len(f.Jobs) > 0 || f.emit != "" {
		return nil, errors.New("a suite takes neither --job nor --emit: choose tests with --case")
	}
	return facts, nil
}

// readSuite reads the lists and waives, and reports the stale ones.
func (a *app) readSuite(paths []string, f *suiteFlags) (all []suite.Test, selection *suite.Selection, stale []string, err error) {
	facts, factsErr := f.facts()
	all, listsErr := suite.ReadLists(paths)
	waives, waivesErr := suite.ReadWaives(f.waives)
	if err := errors.Join(factsErr, listsErr, waivesErr); err != nil {
		return nil, nil, nil, badInput(err)
	}
	const shown = 10
	stale = suite.StaleWaives(waives, all)
	for _, line := range stale[:min(len(stale), shown)] {
		a.display.Say("warning: %s", report.Printable(line))
	}
	if len(stale) > shown {
		a.display.Say("warning: `suite list --json` has %d more stale waives", len(stale)-shown)
	}
	selection, f.Cases = &suite.Selection{Facts: facts, Waives: waives, Scopes: f.scopes, Names: f.Cases}, nil
	return all, selection, stale, nil
}

// guessConfigDirs looks beside the lists, and where TensorRT-LLM's checkout has them, unless told where.
func (f *suiteFlags) guessConfigDirs(lists []string) (guessed bool) {
	if len(f.ConfigDirs) > 0 || os.Getenv("AGG_CONFIG_FOLDER")+os.Getenv("DISAGG_CONFIG_FOLDER")+os.Getenv("TRTLLM_CONFIG_FOLDER") != "" {
		return false
	}
	for _, list := range lists {
		if !isFolder(list) {
			list = filepath.Dir(list)
		}
		for _, dir := range []string{list, filepath.Join(list, "../../../scripts/perf-sanity")} {
			if isFolder(dir) && !slices.Contains(f.ConfigDirs, dir) {
				f.ConfigDirs = append(f.ConfigDirs, dir)
			}
		}
	}
	return true
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (a *app) planTest(t *suite.Test, flags *planFlags) (*input.Result, error) {
	if t.Spec != "" {
		return a.makePlan([]string{t.Spec}, flags)
	}
	flags.Cases = []string{t.ID}
	return a.makePlan(nil, flags)
}

// size plans tests. With toRun, it is a fault if one can only be rehearsed.
func (a *app) size(tests []suite.Test, f *suiteFlags, toRun bool) {
	// A test's warnings are shown when it runs.
	display := a.display
	defer func() { a.display = display }()
	a.display = nil
	for i := range tests {
		t, flags := &tests[i], f.planFlags
		if t.ID == "" {
			continue
		}
		p, err := a.planTest(t, &flags)
		if err == nil {
			if t.SetJobs(p.Jobs); toRun {
				err = a.announce(p)
			}
		}
		if err != nil {
			t.Fault = a.secrets.Hide(suite.Unflagged(err).Error())
		}
	}
}

// durationsOf reads --durations, once for all the tests that it is asked about.
func (f *suiteFlags) durationsOf(groups ...[]suite.Test) (err error) {
	var durations suite.Durations
	switch {
	case f.durations == "":
	case isFolder(f.durations):
		var h *history.History
		if h, err = history.Open(f.durations); err == nil {
			durations = suite.DurationsIn(h, f.place, slices.Concat(groups...))
		}
	default:
		durations, err = suite.ReadDurations(f.durations)
	}
	for _, tests := range groups {
		durations.Apply(tests)
	}
	return badInput(err)
}

// faultsOf names the tests that would run and cannot be planned.
func faultsOf(tests []suite.Test) error {
	var faults []string
	for i := range tests {
		if t := &tests[i]; t.Fault != "" && t.Runs() {
			faults = append(faults, t.Where+": "+t.Fault)
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return badInput(errors.New(strings.Join(faults, "\n")))
}

// choose has the planned tests of this shard, and the number in all shards that are plateau's to run.
func (a *app) choose(all []suite.Test, selection *suite.Selection, f *suiteFlags, toRun bool) (tests []suite.Test, selected int, err error) {
	if tests, err = selection.Apply(all); err != nil {
		return nil, 0, badInput(err)
	}
	a.size(tests, f, toRun)
	err = f.durationsOf(tests)
	for i := range tests {
		if tests[i].ID != "" {
			selected++
		}
	}
	return f.shard.Take(tests), selected, err
}

type suiteListFlags struct {
	suiteFlags
	stages        bool
	saveDurations string
}

func (a *app) suiteListCommand() *cobra.Command {
	var flags suiteListFlags
	command := &cobra.Command{
		Use:   "list LIST...",
		Short: "Show the tests that would run, or CI's stages; start nothing",
		Example: `  plateau suite list l0_gb200.yml --stage pre-merge --waives waives.txt --shard 1/2
  plateau suite list test-db --config-dir perf-sanity --stages`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error { return a.listSuite(paths, &flags) },
	}
	flags.planFlags.declare(command)
	flags.declareSelection(command)
	command.Flags().BoolVar(&flags.stages, "stages", false, "print CI's jobs, sized from the configs, as a JSON matrix")
	command.Flags().StringVar(&flags.saveDurations, "save-durations", "", "write the tests' durations to this file, for all shards to share")
	command.MarkFlagsMutuallyExclusive("stages", "shard")
	command.MarkFlagsMutuallyExclusive("save-durations", "shard")
	command.MarkFlagsMutuallyExclusive("save-durations", "stages")
	return command
}

func (a *app) listSuite(paths []string, f *suiteListFlags) error {
	all, selection, stale, err := a.readSuite(paths, &f.suiteFlags)
	if err != nil {
		return err
	}
	guessed := f.guessConfigDirs(paths)
	if f.stages {
		return a.listStages(all, selection, &f.suiteFlags)
	}
	tests, _, err := a.choose(all, selection, &f.suiteFlags, false)
	if err != nil {
		return err
	}
	if f.saveDurations != "" {
		err = store.Deliver(f.saveDurations, false, func(w io.Writer) error { return store.EncodeJSON(w, suite.DurationsOf(tests)) })
	}
	if f.json {
		err = errors.Join(err, store.EncodeJSON(a.stdout, map[string]any{"tests": tests, "stale_waives": stale}))
	} else {
		a.printTests(tests)
	}
	// A list can be read without its configs.
	switch faults := faultsOf(tests); {
	case faults == nil || err != nil:
		return err
	case guessed && !slices.ContainsFunc(tests, func(t suite.Test) bool { return t.Fault != "" && !strings.Contains(t.Fault, "--config-dir") }):
		a.display.Say("Some configs are not beside the list. Name their folder with --config-dir to check and size those tests.")
	case guessed:
		a.display.Say("warning: %s", report.Printable(faults.Error()))
	default:
		return faults
	}
	return nil
}

func (a *app) printTests(tests []suite.Test) {
	if len(tests) == 0 {
		a.display.Say("No test is selected.")
		return
	}
	known := func(n float64) string {
		if n == 0 {
			return "-"
		}
		return strconv.FormatFloat(n, 'g', 5, 64)
	}
	rows := [][]string{{"test", "stage", "nodes", "GPUs", "timeout (min)", "takes (s)"}}
	for _, t := range tests {
		row := []string{t.ID, t.Stage, known(float64(t.Nodes)), known(float64(t.GPUs)), known(t.Minutes), "-", t.Waive()}
		if t.Seconds != nil {
			row[5] = fmt.Sprintf("%.0f", *t.Seconds)
		}
		if t.ID == "" {
			row[0], row[6] = t.Name, "not plateau's"
		}
		rows = append(rows, row)
	}
	report.Table(a.stdout, rows)
}

func (a *app) listStages(all []suite.Test, selection *suite.Selection, f *suiteFlags) error {
	variants, err := selection.Variants(all)
	if err != nil {
		return badInput(err)
	}
	for _, tests := range variants {
		a.size(tests, f, false)
	}
	if err := errors.Join(faultsOf(slices.Concat(variants...)), f.durationsOf(variants...)); err != nil {
		return err
	}
	stages := []suite.Stage{}
	for _, tests := range variants {
		stages = append(stages, suite.Stages(tests)...)
	}
	return store.EncodeJSON(a.stdout, map[string]any{"include": stages})
}
