package genonly

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"plateau/internal/dialect/record"
	"plateau/internal/iterlog"
	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/steps"
	"plateau/internal/version"
)

// Scored is a point with what its tables need.
type Scored struct {
	result.Point
	// Ours is set for a point of a run directory of plateau's.
	Ours bool
	// rows are nil unless iteration logs were read.
	rows *steps.Scored
	// prefillWorkers is known from a run's name even where their size is not.
	prefillWorkers int
}

// HasFigures reports whether the point has step times, valid or not.
func (s *Scored) HasFigures() bool { return s.Metrics[steps.MeanStepTime] > 0 }

// Score scores what was found: with a config the run that it describes, and otherwise all. It also names
// the points that plateau's own runs lack. To have no point at all is an error.
func (f *Found) Score(o *Options) (all []Scored, missing []string, err error) {
	for _, dir := range f.ours {
		points, absent, err := o.scoreOurs(dir)
		if err != nil {
			return nil, nil, err
		}
		all, missing = append(all, points...), append(missing, absent...)
	}
	if len(all) > 0 && o.Config != nil && len(f.runs) > 0 {
		return nil, nil, fmt.Errorf("the logs are ambiguous: the config may describe %s or %s; name one", f.ours[0], f.runs[0].dir)
	} else if len(all) > 0 {
		all, err = o.describeOurs(all)
	}
	if err == nil && len(f.runs) > 0 {
		var theirs []Scored
		theirs, err = f.scoreTheirs(o)
		all = append(all, theirs...)
	}
	switch {
	case err != nil || len(all) > 0:
	case len(f.ours) > 0:
		err = fmt.Errorf("%s has no points to score", f.root)
	default:
		err = fmt.Errorf("%s is not a run directory, and has no decode worker's log: want concurrency_N/gen_only*.txt, 3_output_GEN_N.log or gen_server_N.log", f.root)
	}
	return all, missing, err
}

// scoreTheirs gives an invalid point without figures for a run that cannot be scored.
func (f *Found) scoreTheirs(o *Options) (all []Scored, err error) {
	if o.Config != nil {
		r, err := f.runOf(o.Config)
		if err != nil {
			return nil, err
		}
		return o.scoreRun(r, o.Config, strings.TrimSuffix(filepath.Base(o.Config.File), filepath.Ext(o.Config.File))), nil
	}
	for _, r := range f.runs {
		job, _ := filepath.Rel(f.root, r.dir) // the run lies below the root, or beside it
		if job == "." || strings.HasPrefix(job, "..") {
			job = baseName(r.dir)
		}
		if c, err := caseOfRun(r.dir); err != nil {
			all = append(all, refused(job, anyConcurrency, err))
		} else {
			all = append(all, o.scoreRun(r, c, job)...)
		}
	}
	return all, nil
}

// runOf finds the one run that a config describes.
func (f *Found) runOf(c *Case) (*run, error) {
	var matching, others, unsliced []*run
	for _, r := range f.runs {
		switch {
		case slices.ContainsFunc(r.concurrencies(), func(n int) bool { return n == anyConcurrency || slices.Contains(c.Concurrencies, n) }):
			matching = append(matching, r)
		case len(r.timed) > 0:
			others = append(others, r)
		case len(r.whole) > 0:
			unsliced = append(unsliced, r)
		}
	}
	if len(matching) == 0 && len(others) > 0 {
		return nil, fmt.Errorf("the config contradicts the logs: %s has concurrency %s, but %s has timed slices for %s",
			c.File, listed(c.Concurrencies), others[0].dir, listed(others[0].concurrencies()))
	}
	if len(matching) == 0 {
		matching, unsliced = unsliced, nil
	}
	if len(matching) == 0 {
		return nil, fmt.Errorf("%s has no decode worker's log", f.root)
	} else if len(matching) > 1 {
		return nil, fmt.Errorf("the logs are ambiguous: found %d runs that the config may describe, such as %s and %s; name one, or leave out --config to score them all",
			len(matching), matching[0].dir, matching[1].dir)
	}
	r := matching[0]
	if len(r.whole) == 0 && len(unsliced) == 1 { // the adapter takes a worker's log from anywhere
		r.whole = unsliced[0].whole
	}
	return r, nil
}

func listed(numbers []int) string { return strings.Trim(fmt.Sprint(numbers), "[]") }

func (o *Options) scoreRun(r *run, c *Case, job string) (all []Scored) {
	concurrencies := r.concurrencies()
	switch {
	case len(r.timed)+len(r.whole) == 0: // it has only prefill workers' logs
	case len(concurrencies) == 0 || concurrencies[0] == anyConcurrency:
		concurrencies = append(c.Concurrencies, anyConcurrency)[:1]
	case o.Config != nil:
		concurrencies = slices.DeleteFunc(slices.Clone(c.Concurrencies), func(n int) bool { return r.timed[n] == nil })
	}
	for _, concurrency := range concurrencies {
		scored, err := o.scoreLoad(r, c, job, concurrency)
		if err != nil {
			scored = refused(job, concurrency, err)
		}
		all = append(all, scored)
	}
	return all
}

func newPoint(job string, concurrency int) result.Point {
	p := record.NewPoint()
	p.Job, p.Load, p.Kind = job, "con"+strconv.Itoa(concurrency), result.KindGenOnly
	if concurrency == anyConcurrency {
		p.Load = spec.GenOnly
	}
	p.Workload = result.Workload{Mode: spec.GenOnly, Concurrency: concurrency}
	p.Provenance.Plateau, p.Provenance.Engine = version.String(), "trtllm"
	return p
}

func refused(job string, concurrency int, cause error) Scored {
	p := newPoint(job, concurrency)
	p.Qualify(result.BasisDecodeSteps)
	record.Invalidate(&p, "not_scored", "%v", cause)
	return Scored{Point: p}
}

func (o *Options) scoreLoad(r *run, c *Case, job string, concurrency int) (Scored, error) {
	p := newPoint(job, concurrency)
	terms, err := o.termsOf(r, c, concurrency, &p)
	if err != nil {
		return Scored{}, err
	}
	p.Deployment, p.Provenance.Model = c.deployment(len(terms.Workers)), cmp.Or(o.Model, c.Model)
	if c.ISL > 0 && terms.TokenBudget > 0 {
		p.Workload.ISL, p.Workload.OSL = strconv.Itoa(c.ISL), strconv.Itoa(terms.TokenBudget)
	}
	if c.PerfectRouting {
		p.Qualify(result.BasisPerfectRouting)
	}
	scored := Scored{Point: p, prefillWorkers: c.Prefill.Count}
	if scored.rows = steps.Score(&scored.Point, terms, iterlog.Open); o.Config != nil {
		scored.Steps.Config = filepath.Base(c.File)
	}
	if s := scored.Steps; s.Source == result.SourceTimedSlice && !sliceFile.MatchString(plainName(s.File)) {
		s.Cohort = result.CohortUnknown // no script has cut this log
	}
	return scored, nil
}

func (o *Options) termsOf(r *run, c *Case, concurrency int, p *result.Point) (*result.StepTerms, error) {
	place := concurrency
	if r.timed[place] == nil && r.timed[anyConcurrency] != nil {
		place = anyConcurrency
	}
	workers, err := o.workersOf(r, c, place, p)
	if err != nil {
		return nil, err
	}
	terms := &result.StepTerms{Rule: cmp.Or(o.Rule, defaultRule(workers[0].Timed, c)), Workers: workers, Context: r.context[place]}
	if concurrency == anyConcurrency || c.Decode.GPUs == 0 {
		if terms.Rule != result.RulePerfSanity {
			return nil, fmt.Errorf("nothing in %s tells the size of a full batch: give --config, or name the directory as upstream does, such as ctx1_gen1_dep16_concurrency256_mtp3", r.dir)
		}
		return terms, nil
	}
	decode := c.Decode
	terms.Requests, terms.Ranks, terms.GPUs, terms.MTP, terms.Unpadded = max(concurrency/len(workers), 1), 1, decode.GPUs, decode.MTP, c.Unpadded
	if decode.AttentionDP {
		terms.Ranks = decode.TP
	}
	if c.PerfSanity && decode.MaxBatch > 0 { // its configs may ask for more than a worker holds
		terms.Requests = min(terms.Requests, decode.MaxBatch*terms.Ranks)
	}
	if err := errors.Join(o.checkShape(r, c, p), o.change(terms)); err != nil {
		return nil, err
	}
	switch acceptance := steps.PlannedAcceptance(terms); {
	case o.DecodeSteps > 0 && acceptance > 0:
		terms.DecodeSteps, terms.TokenBudget = o.DecodeSteps, steps.TokenBudget(o.DecodeSteps, acceptance)
	case c.OSL > 0 && acceptance > 0:
		terms.DecodeSteps, terms.TokenBudget = steps.DecodeSteps(c.OSL, acceptance), c.OSL
	default:
		terms.DecodeSteps, terms.TokenBudget = o.DecodeSteps, c.OSL
	}
	return terms, nil
}

// workersOf pairs each decode worker's slice with its whole log. A config says how many there must be.
func (o *Options) workersOf(r *run, c *Case, concurrency int, p *result.Point) ([]result.WorkerLogs, error) {
	timed, err := byWorker(r.timed[concurrency])
	whole, wholeErr := byWorker(r.whole)
	found := timed
	if len(timed) == 0 {
		found, err = whole, cmp.Or(err, wholeErr)
	}
	switch want := c.Decode.Count; {
	case err != nil:
		return nil, err
	case o.Config != nil && len(found) != want:
		return nil, fmt.Errorf("the logs are ambiguous, or the config contradicts them: %s has num_gen_servers: %d, but found %d logs: %s", c.File, want, len(found), strings.Join(found, ", "))
	case want > 0 && len(found) != want:
		warn(p, "worker_count", "the name of %s says %d decode workers, but it is scored as the %d that have a log", r.dir, want, len(found))
	}
	if len(r.whole) > 0 && len(whole) != len(found) {
		warn(p, "fallback_ambiguous", "there can be no fallback: found %d whole worker logs for %d workers: %s", len(r.whole), len(found), strings.Join(r.whole, ", "))
		whole = nil
	}
	workers := make([]result.WorkerLogs, len(found))
	for i := range timed {
		workers[i].Timed = timed[i]
	}
	for i := range whole {
		workers[i].Whole = whole[i]
	}
	return workers, nil
}

// checkShape holds a config against what the run says of itself. The batch alone does not tell the number of GPUs.
func (o *Options) checkShape(r *run, c *Case, p *result.Point) error {
	if o.Config == nil {
		return nil
	}
	own, err := caseOfRun(r.dir)
	switch {
	case err != nil || own.Decode.GPUs == 0 || shapeName(own.Decode) == shapeName(c.Decode):
	case own.File != "":
		return fmt.Errorf("the config contradicts the run: %s has %s, but %s has %s", c.File, shapeName(c.Decode), own.File, shapeName(own.Decode))
	default:
		warn(p, "name_differs", "%s has %s, but the directory's name says %s", c.File, shapeName(c.Decode), shapeName(own.Decode))
	}
	return err
}

func warn(p *result.Point, code, format string, args ...any) {
	p.Verdict.Warnings = append(p.Verdict.Warnings, result.Finding{Code: code, Message: fmt.Sprintf(format, args...)})
}

// defaultRule is InferenceX's, except for the logs that only another script writes.
func defaultRule(timed string, c *Case) string {
	name := plainName(timed)
	if c.PerfSanity || sanityFile.MatchString(name) {
		return result.RulePerfSanity
	}
	if name == "gen_only.txt" && !hasDeviceTime(timed) {
		return result.RuleWideEP
	}
	return result.RuleInferenceX
}

func hasDeviceTime(path string) (has bool) {
	const start = 64 << 10
	log, err := iterlog.Open(path)
	if err != nil {
		return false // scoring says why
	}
	defer log.Close()
	_, _ = iterlog.Read(io.LimitReader(log, start), func(row *iterlog.Row) bool {
		has = has || row.Device.Printed()
		return true
	})
	return has
}
