package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"plateau/internal/engine/catalog"
	"plateau/internal/plan"
	"plateau/internal/report"
	"plateau/internal/spec"
	"plateau/internal/store"
	"plateau/internal/suggest"
)

// planFlags are the flags of plan, which run takes too.
type planFlags struct {
	engine    string
	overrides []string
	json      bool
}

func (f *planFlags) declare(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.engine, "engine", "", "use this engine instead of the file's; sim rehearses any file")
	flags.StringArrayVar(&f.overrides, "set", nil, "override a key, as in loads.0.concurrency=64 or loads.rounds=2; repeatable")
	flags.BoolVar(&f.json, "json", false, "print JSON instead of a table")
}

func (a *app) planCommand() *cobra.Command {
	var flags planFlags
	command := &cobra.Command{
		Use:     "plan FILE...",
		Short:   "Check specs and show what would run",
		Example: "  plateau plan quickstart.yaml --set 'loads.concurrency=[8, 32]'",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error {
			p, _, err := a.makePlan(paths, &flags)
			if err != nil {
				return err
			}
			if flags.json {
				return a.writePlan(a.stdout, p)
			}
			var table strings.Builder
			report.Plan(&table, p)
			_, err = io.WriteString(a.stdout, a.secrets.Hide(table.String()))
			return err
		},
	}
	flags.declare(command)
	return command
}

// makePlan plans all files, and reports the faults of all at once. It returns each job's spec too.
func (a *app) makePlan(paths []string, flags *planFlags) (*plan.Plan, map[string]*spec.Spec, error) {
	if flags.engine != "" && catalog.Find(flags.engine) == nil {
		return nil, nil, badInput(fmt.Errorf("--engine: %q is unknown; %s", flags.engine, suggest.Hint(flags.engine, catalog.Names())))
	}
	p, specs := &plan.Plan{}, map[string]*spec.Spec{}
	var faults []error
	for _, path := range paths {
		s, err := spec.Read(path, flags.overrides)
		if err != nil {
			faults = append(faults, err)
			continue
		}
		a.secrets.AddTree(s.File.Root)
		jobs, err := plan.Make(s, flags.engine)
		faults = append(faults, err)
		for _, job := range jobs {
			if other := specs[job.ID]; other != nil {
				faults = append(faults, fmt.Errorf("%s: %s also has a job named %q: give one another name", path, other.File.Path, job.ID))
			}
			specs[job.ID], p.Jobs = s, append(p.Jobs, job)
		}
	}
	return p, specs, badInput(errors.Join(faults...))
}

func (a *app) writePlan(w io.Writer, p *plan.Plan) error {
	var text bytes.Buffer
	if err := store.EncodeJSON(&text, p); err != nil {
		return err
	}
	_, err := w.Write(a.secrets.HideJSON(text.Bytes()))
	return err
}
