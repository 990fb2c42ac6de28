package genonly

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"plateau/internal/rescore"
	"plateau/internal/spec"
	"plateau/internal/steps"
	"plateau/internal/store"
)

// scoreOurs scores a run directory of plateau's again, and names the planned loads that it has no point for.
func (o *Options) scoreOurs(dir string) (all []Scored, missing []string, err error) {
	run, err := store.Open(dir)
	if err != nil {
		return nil, nil, err
	}
	stored, err := run.Points()
	if err != nil {
		return nil, nil, err
	}
	for _, s := range stored {
		rows, err := rescore.Point(&s, o.change)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", s.Job, err)
		}
		all = append(all, Scored{Point: s.Point, Ours: true, rows: rows})
	}
	missing, err = run.Missing()
	return all, missing, err
}

// describeOurs completes points that know their deployment and load. A config selects those that it describes.
func (o *Options) describeOurs(all []Scored) ([]Scored, error) {
	if o.choosesSteps() && !slices.ContainsFunc(all, func(s Scored) bool { return s.rows != nil }) {
		return nil, fmt.Errorf("%s is not gen-only, so no config, rule, fallback, decode steps or acceptance length applies to it", all[0].Job)
	}
	if c := o.Config; c != nil {
		first := all[slices.IndexFunc(all, func(s Scored) bool { return s.rows != nil })]
		if all = slices.DeleteFunc(all, func(s Scored) bool { return s.rows == nil || !c.describes(&s) }); len(all) == 0 {
			return nil, fmt.Errorf("the config contradicts the run: %s has %s at concurrency %s, but %s ran %s at %d",
				c.File, shapeName(c.Decode), listed(c.Concurrencies), first.Job, shapeName(first.Deployment.Group(spec.Decode)), first.Workload.Concurrency)
		}
	}
	for i := range all {
		s := &all[i]
		if o.Model != "" && s.Labels[labelModel] != "" {
			s.Labels[labelModel] = o.Model
		}
		if s.Provenance.Model = cmp.Or(o.Model, s.Provenance.Model); s.rows == nil {
			continue
		}
		ran := s.Steps.DecodeSteps
		if ran > 0 && o.DecodeSteps > 0 && ran != o.DecodeSteps && steps.TokenBudget(o.DecodeSteps, s.Steps.Acceptance.Planned) != s.Steps.TokenBudget {
			return nil, fmt.Errorf("--decode-steps %d contradicts the run: %s asked for %d tokens, which are %d steps", o.DecodeSteps, s.Job, s.Steps.TokenBudget, ran)
		}
		if s.Steps.DecodeSteps = cmp.Or(o.DecodeSteps, ran); o.Config != nil {
			s.Steps.Config = filepath.Base(o.Config.File)
		}
	}
	return all, nil
}

func (c *Case) describes(s *Scored) bool {
	return shapeName(c.Decode) == shapeName(s.Deployment.Group(spec.Decode)) && slices.Contains(c.Concurrencies, s.Workload.Concurrency)
}
