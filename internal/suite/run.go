package suite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"plateau/internal/gate"
	"plateau/internal/gate/summary"
	"plateau/internal/history"
	"plateau/internal/result"
	"plateau/internal/results"
)

// Measurement is one run of a test, or of some of its jobs.
type Measurement struct {
	// Dir is empty if nothing was started.
	Dir    string
	Points []result.Point
	// Missing names the planned loads that have no point, as JOB/LOAD.
	Missing []string
	// Failure is that of a process or the scheduler, or a timeout.
	Failure error
}

// Runner runs tests in turn, and then repeats those that another run could settle.
type Runner struct {
	// Measure runs the jobs of a test, or all if none are named.
	Measure func(ctx context.Context, t *Test, jobs []string) Measurement
	// Publish gets all the outcomes whenever one has changed, so that a crash loses none.
	Publish func([]summary.Test) error
	Say     func(format string, args ...any)
	// Gate is nil where there is no history.
	Gate                      *gate.Gate
	FailFast, RequireBaseline bool
	// Repeats is the most for one test. No repeat starts once they have taken Budget in all.
	Repeats int
	Budget  time.Duration

	tests    []Test
	outcomes []summary.Test
	points   [][]result.Point
	rounds   []int
}

// Run has an outcome for each test, even if it was stopped.
func (r *Runner) Run(ctx context.Context, tests []Test) ([]summary.Test, error) {
	r.tests, r.outcomes, r.points, r.rounds = tests, make([]summary.Test, len(tests)), make([][]result.Point, len(tests)), make([]int, len(tests))
	for i := range tests {
		t := &tests[i]
		r.outcomes[i] = summary.Test{Name: t.Name, Verdict: summary.NotRun, Fails: true, Cases: []gate.Case{}}
		if !t.Runs() {
			r.outcomes[i].Verdict, r.outcomes[i].Fails = summary.Skipped, false
			r.outcomes[i].Notes = []string{cmp.Or(t.Waive(), "it is neither a perf-sanity test nor a spec")}
		}
	}
	err := r.Publish(r.outcomes)
	for i := 0; i < len(tests) && err == nil && !r.stopped(ctx); i++ {
		if tests[i].Runs() {
			r.Say("Test %d of %d: %s", i+1, len(tests), tests[i].ID)
			err = r.measure(ctx, i, nil)
		}
	}
	for spent := time.Duration(0); err == nil && spent < r.Budget && !r.stopped(ctx); {
		i, jobs := r.nextRepeat()
		if jobs == nil {
			break
		}
		r.Say("Repeat %d of at most %d, to be sure: %s", r.rounds[i], r.Repeats, tests[i].ID)
		start := time.Now()
		err = r.measure(ctx, i, jobs)
		spent += time.Since(start)
	}
	return r.outcomes, err
}

func (r *Runner) stopped(ctx context.Context) bool {
	return ctx.Err() != nil || r.FailFast && slices.ContainsFunc(r.outcomes, func(o summary.Test) bool {
		return o.Fails && o.Verdict != summary.NotRun && o.Verdict != gate.Inconclusive
	})
}

// nextRepeat puts what is inconclusive before a pass that is only weak.
func (r *Runner) nextRepeat() (test int, jobs []string) {
	for _, verdict := range []gate.Verdict{gate.Inconclusive, gate.New, gate.Pass} {
		for i, o := range r.outcomes {
			if o.Verdict != verdict || r.rounds[i] > r.Repeats || r.tests[i].Marker != "" {
				continue
			}
			for _, c := range o.Cases {
				if job, _, _ := strings.Cut(c.Case, "/"); c.WantsRepeat() && !slices.Contains(jobs, job) {
					jobs = append(jobs, job)
				}
			}
			if jobs != nil {
				return i, jobs
			}
		}
	}
	return 0, nil
}

func (r *Runner) measure(ctx context.Context, i int, jobs []string) error {
	t, o, start := &r.tests[i], &r.outcomes[i], time.Now()
	r.rounds[i]++
	m := r.Measure(ctx, t, jobs)
	seconds := time.Since(start).Seconds()
	if o.Seconds = math.Round(1000*(o.Seconds+seconds)) / 1000; m.Dir != "" {
		o.Runs = append(o.Runs, m.Dir)
	}
	r.points[i] = append(r.points[i], m.Points...)
	r.judge(o, r.points[i], &m)
	if o.Fails = summary.Fails(o.Verdict, r.RequireBaseline); t.Marker != "" && ctx.Err() == nil {
		if o.Notes = append(o.Notes, "waived: "+t.Waive()); !o.Fails && t.Marker == ExpectFailure {
			o.Notes = append(o.Notes, "it did not fail, so its waive may be stale")
		}
		o.Fails = false
	}
	return errors.Join(r.upload(t, o, &m, seconds), r.Publish(r.outcomes))
}

func (r *Runner) judge(o *summary.Test, points []result.Point, latest *Measurement) {
	if o.Cases = []gate.Case{}; r.Gate != nil {
		o.Cases = r.Gate.Judge(points)
	} else {
		for i := range points {
			c := gate.Case{Case: points[i].Key, Verdict: summary.Measured, Runs: 1, Metrics: []gate.Metric{}, Notes: []string{}}
			if !points[i].Verdict.Valid {
				c = gate.Absent(c.Key, history.WhyInvalid(&points[i]))
			}
			o.Cases = append(o.Cases, c)
		}
	}
	for _, name := range latest.Missing {
		o.Cases = append(o.Cases, gate.Absent(history.Key{Case: name}, "it was planned, and has no point"))
	}
	o.Verdict = gate.Pass
	for _, c := range o.Cases {
		o.Verdict = gate.Worse(o.Verdict, c.Verdict)
	}
	if latest.Failure != nil {
		o.Verdict, o.Notes = summary.Failed, append(o.Notes, latest.Failure.Error())
	} else if r.Gate == nil && o.Verdict == gate.Pass {
		o.Verdict = summary.Measured
	}
}

// upload keeps a regression too: the baseline does not follow it, and the history then shows where it began.
func (r *Runner) upload(t *Test, o *summary.Test, m *Measurement, seconds float64) error {
	if !t.Upload || r.Gate == nil {
		return nil
	}
	points := make([]results.Point, len(m.Points))
	for i := range points {
		points[i] = results.Point{Point: m.Points[i], Source: m.Dir}
	}
	if _, err := r.Gate.History.Add(points, r.Gate.Place, seconds); err != nil {
		o.Verdict, o.Fails, o.Notes = summary.Failed, true, append(o.Notes, "its points could not be added to the history")
		return fmt.Errorf("add %s to the history: %w", m.Dir, err)
	}
	return nil
}
