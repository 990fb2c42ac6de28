package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v4"

	"plateau/internal/engine/catalog"
	"plateau/internal/input"
	"plateau/internal/plan"
	"plateau/internal/queue/slurm"
	"plateau/internal/report"
	"plateau/internal/socket"
	"plateau/internal/store"
	"plateau/internal/suggest"
	"plateau/internal/yamlfile"
)

// planFlags are the flags of plan, which run takes too.
type planFlags struct {
	input.Request
	// set has the flags that decide what is planned.
	set     *pflag.FlagSet
	emit    string
	sbatch  []string
	clients int
	json    bool
}

// siteFlags each give the fact of the site that has their name.
var siteFlags = [][2]string{
	{"partition", "Slurm partition"}, {"account", "Slurm account"}, {"time", "time limit of each job"},
	{"image", "container image"}, {"mounts", "container mounts, as SRC:DST,SRC:DST"},
	{"models", "the folder of models"}, {"datasets", "the folder of datasets"}, {"repo", "the checkout in which a config names files"},
	{"gpus-per-node", "GPUs in a node"}, {"nvlink-domain", "nodes in an NVLink domain"},
}

func (f *planFlags) declare(command *cobra.Command) {
	f.set = pflag.NewFlagSet("", pflag.ContinueOnError)
	f.set.StringArrayVar(&f.Cases, "case", nil, "a perf-sanity test id, bare or as its pytest name; repeatable")
	f.set.StringArrayVar(&f.ConfigDirs, "config-dir", nil, "a folder in which to find the config of a case or of a matrix row; repeatable")
	f.set.StringVar(&f.Engine, "engine", "", "use this engine instead of the file's; sim rehearses any file")
	f.set.StringArrayVar(&f.Overrides, "set", nil, "override a key, as in loads.0.concurrency=64 or loads.rounds=2; repeatable")
	f.set.BoolVar(&f.UntilStable, "until-stable", false, "measure each load until it is stable, even if the file names a count")
	f.set.StringVar(&f.Packing, "packing", "", "whole-node gives each worker its own nodes (the default); compact lets them share")
	f.set.StringVar(&f.SiteFile, "site", "", "a file of facts about the cluster, or for matrix rows a folder with one for each runner (default: $PLATEAU_SITE)")
	f.set.StringVar(&f.Model, "model", "", "the model's name or path")
	for _, flag := range siteFlags {
		f.set.String(flag[0], "", flag[1]+"; beats the site file")
	}
	f.set.StringArrayVar(&f.sbatch, "sbatch", nil, "a further argument for sbatch, as in --sbatch=--qos=short; repeatable")
	f.set.IntVar(&f.clients, "clients", 1, "send each load from this many processes, on as many of the job's nodes")
	flags := command.Flags()
	flags.AddFlagSet(f.set)
	flags.StringArrayVar(&f.Jobs, "job", nil, "keep only the job with this id; repeatable")
	flags.StringVar(&f.emit, "emit", "", "write each job's option files, router config and batch script into this new folder")
	flags.BoolVar(&f.json, "json", false, "print JSON instead of a table")
}

func (f *planFlags) needFiles(_ *cobra.Command, paths []string) error {
	if len(paths)+len(f.Cases) == 0 {
		return errors.New("name a file, or a --case with its --config-dir")
	}
	return nil
}

func (a *app) planCommand() *cobra.Command {
	var flags planFlags
	var printSpec bool
	command := &cobra.Command{
		Use:   "plan FILE...",
		Short: "Check and size jobs; start nothing",
		Long: `Check and size jobs, and start nothing. A file is a spec, a perf-sanity config, a config of the
disaggregated Slurm harness or of InferenceX's fork of it, or InferenceX matrix rows.`,
		Example: `  plateau init wide-ep > wide-ep.yaml && plateau plan wide-ep.yaml
  plateau plan --config-dir tests/scripts/perf-sanity --case disagg-gen_only-NAME --emit jobs`,
		Args: flags.needFiles,
		RunE: func(_ *cobra.Command, paths []string) error {
			p, err := a.makePlan(paths, &flags)
			if err == nil {
				err = a.emit(p, paths, &flags)
			}
			if err != nil {
				return err
			}
			out := bufio.NewWriter(a.stdout)
			switch {
			case printSpec:
				err = a.printSpecs(out, p.Documents)
			case flags.json:
				err = store.EncodeJSON(out, a.shown(p))
			default:
				report.Plan(out, a.shown(p))
			}
			return errors.Join(err, out.Flush())
		},
	}
	flags.declare(command)
	command.Flags().BoolVar(&printSpec, "print-spec", false, "print the files as plateau's own specs")
	return command
}

func (a *app) makePlan(paths []string, flags *planFlags) (*input.Result, error) {
	if flags.Engine != "" && catalog.Find(flags.Engine) == nil {
		return nil, badInput(fmt.Errorf("--engine: %q is unknown; %s", flags.Engine, suggest.Hint(flags.Engine, catalog.Names)))
	}
	if err := store.CheckVacant(flags.emit); err != nil {
		return nil, badInput(err)
	}
	for _, path := range paths {
		if info, err := os.Stat(path); flags.emit != "" && (path == "-" || path == "/dev/stdin" || err == nil && info.Mode()&os.ModeNamedPipe != 0) {
			return nil, badInput(fmt.Errorf("--emit: a batch script reads its files again, which it cannot do with %s: save that to a file", path))
		}
	}
	flags.Files, flags.MaxStreams, flags.SiteFlags = paths, socket.MaxConnections(), map[string]input.SiteFlag{}
	for _, described := range siteFlags {
		if flag := flags.set.Lookup(described[0]); flag.Changed {
			flags.SiteFlags[strings.ReplaceAll(flag.Name, "-", "_")] = input.SiteFlag{Name: "--" + flag.Name, Value: flag.Value.String()}
		}
	}
	if override := fmt.Sprint("clients=", flags.clients); flags.set.Changed("clients") && !slices.Contains(flags.Overrides, override) {
		flags.Overrides = append(flags.Overrides, override)
	}
	p, err := input.Plan(&flags.Request, &a.secrets)
	if err = errors.Join(err, checkSbatch(flags.sbatch)); err != nil {
		return nil, badInput(err)
	}
	for i := range p.Jobs {
		p.Jobs[i].Site.Sbatch = slices.Concat(p.Jobs[i].Site.Sbatch, flags.sbatch)
	}
	for i, warning := range p.Warnings {
		p.Warnings[i] = a.secrets.Hide(warning)
		a.display.Say("warning: %s", p.Warnings[i])
	}
	return p, nil
}

func checkSbatch(arguments []string) error {
	if i := slices.IndexFunc(arguments, func(argument string) bool { return strings.ContainsFunc(argument, unicode.IsControl) }); i >= 0 {
		return fmt.Errorf("--sbatch: %q has a line break or another control character", arguments[i])
	}
	return nil
}

// shown is the plan as it may be printed or stored.
func (a *app) shown(p *input.Result) *plan.Plan {
	shown := &plan.Plan{Warnings: p.Warnings, Jobs: make([]plan.Job, len(p.Jobs))}
	for i, job := range p.Jobs {
		shown.Jobs[i] = job.Shown(&a.secrets)
	}
	return shown
}

func (a *app) printSpecs(w io.Writer, documents []*yaml.Node) error {
	for i, document := range documents {
		documents[i] = a.secrets.HideTree(document)
	}
	text, err := yamlfile.Text(documents...)
	if err == nil {
		_, err = io.WriteString(w, text)
	}
	return err
}

// emit writes a folder for each job. Its batch script repeats this command line for that job alone.
func (a *app) emit(p *input.Result, paths []string, flags *planFlags) error {
	if flags.emit == "" {
		return nil
	}
	cwd, cwdErr := os.Getwd()
	root, rootErr := filepath.Abs(flags.emit)
	if err := errors.Join(cwdErr, rootErr); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	program := filepath.Join(root, ".plateau") // no job's name starts with a dot
	if err := store.Copy(self, program, 0o777); err != nil {
		return err
	}
	argv := append([]string{program, "run"}, paths...)
	flags.set.VisitAll(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			values = list.GetSlice()
		}
		for i := 0; i < len(values) && flag.Changed; i++ {
			if flag.NoOptDefVal != "" { // a switch takes its value only after an equals sign
				argv = append(argv, "--"+flag.Name+"="+values[i])
			} else {
				argv = append(argv, "--"+flag.Name, values[i])
			}
		}
	})
	for _, job := range p.Jobs {
		dir := filepath.Join(root, job.ID)
		files := map[string]string{"job.sbatch": slurm.Script(&job, cwd, argv, dir)}
		maps.Copy(files, job.Bound(plan.Binding{}).Files)
		if err := store.WriteFiles(dir, files, a.secrets.In); err != nil {
			return err
		}
	}
	return nil
}
