package suite

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"plateau/internal/gate"
	"plateau/internal/gate/summary"
	"plateau/internal/history"
	"plateau/internal/plan"
	"plateau/internal/result"
	"plateau/internal/results"
)

// script runs tests whose throughputs are given in advance. Zero is a crash.
type script struct {
	Runner
	throughputs map[string][]float64
	log         []string
	day         int
}

func (s *script) point(job string, throughput float64) result.Point {
	s.day++
	p := result.Point{Job: job, Load: "c8", Kind: result.KindServing, Metrics: result.Metrics{"output_throughput": throughput}, Verdict: result.Verdict{Valid: true}}
	p.Provenance.StartedAt = time.Date(2026, 1, s.day, 0, 0, 0, 0, time.UTC)
	p.Qualify()
	return p
}

// newScript gives the jobs a, b and c a history around 100, with a noise of 4%, at a minute a run.
func newScript(t *testing.T, throughputs map[string][]float64) *script {
	h, _ := history.Open(t.TempDir())
	s := &script{throughputs: throughputs}
	var past []results.Point
	for i := range 90 {
		past = append(past, results.Point{Point: s.point(string("abc"[i%3]), 100+[]float64{0, 5.7, -3, 3, -5.7}[i/3%5])})
	}
	if _, err := h.Add(past, history.Place{}, 90*60); err != nil {
		t.Fatal(err)
	}
	s.Runner = Runner{Gate: &gate.Gate{History: h}, Repeats: 3, Budget: time.Hour, Say: t.Logf, Publish: func([]summary.Test) error { return nil }}
	s.Measure = func(_ context.Context, test *Test, _ []string) Measurement {
		job := test.ID[len(test.ID)-1:]
		value := s.throughputs[job][0]
		if s.log = append(s.log, job); value == 0 {
			return Measurement{Failure: errors.New("it crashed")}
		}
		s.throughputs[job] = append(s.throughputs[job][1:], value)
		return Measurement{Dir: job, Points: []result.Point{s.point(job, value)}}
	}
	return s
}

// want checks the order of the runs, and each verdict, with ! on those that fail.
func (s *script) want(t *testing.T, list, want string) []summary.Test {
	t.Helper()
	tests, _ := new(Selection).Apply(listOf(t, "l.txt", list))
	outcomes, err := s.Run(t.Context(), tests)
	got := strings.Join(s.log, "") + ":"
	for _, o := range outcomes {
		got += fmt.Sprint(" ", o.Verdict, map[bool]string{true: "!"}[o.Fails])
	}
	if got != want || err != nil {
		t.Errorf("%q, %v; want %q", got, err, want)
	}
	return outcomes
}

const three = "aggr-f-a\naggr-f-b\naggr_upload-f-c"

func TestDoubtsAreRepeatedAfterTheRestAndTheGravestFirst(t *testing.T) {
	s := newScript(t, map[string][]float64{"a": {97, 103}, "b": {89}, "c": {89, 102, 103}})
	s.want(t, three, "abcbbcac: pass regression! pass")
	for job, want := range map[string]int{"b": 30, "c": 33} {
		if got := len(s.Gate.History.Find(history.Key{Case: job + "/c8", Branch: history.DefaultBranch}).Entries); got != want {
			t.Errorf("%s has %d entries, want %d", job, got, want)
		}
	}
}

func TestRepeatsKeepToTheirBudget(t *testing.T) {
	s := newScript(t, map[string][]float64{"a": {90.5}, "b": {90.5}})
	s.Budget = time.Nanosecond
	s.want(t, "aggr-f-a\naggr-f-b", "aba: inconclusive! inconclusive!")
	s.log, s.Budget, s.Repeats = nil, time.Hour, 0
	s.want(t, "aggr-f-a", "a: inconclusive!")
}

func TestAFailureStopsTheSuiteOnlyIfAsked(t *testing.T) {
	s := newScript(t, map[string][]float64{"a": {0}, "b": {50}, "c": {104}})
	s.want(t, three, "abc: failed! regression! pass")
	s.log, s.FailFast = nil, true
	s.want(t, three, "a: failed! not run! not run!")
}

func TestWaivedTestsFailNothing(t *testing.T) {
	s := newScript(t, map[string][]float64{"a": {0}, "b": {50}, "c": {104}})
	outcomes := s.want(t, "aggr-f-a UNSTABLE\naggr-f-b XFAIL\naggr-f-c XFAIL\naggr-f-d SKIP", "abc: failed regression pass skipped")
	if notes := strings.Join(outcomes[2].Notes, " "); !strings.Contains(notes, "stale") {
		t.Error(notes)
	}
}

func TestDurationsComeFromTheHistory(t *testing.T) {
	tests := listOf(t, "l.txt", three)
	tests[0].SetJobs([]plan.Job{{ID: "a", Loads: []plan.Load{{Name: "c8"}}}, {ID: "b", Loads: []plan.Load{{Name: "c8"}}}})
	tests[1].SetJobs([]plan.Job{{ID: "b", Engine: "sim", Loads: []plan.Load{{Name: "c8"}}}})
	if d := DurationsIn(newScript(t, nil).Gate.History, history.Place{}, tests); len(d) != 1 || d[tests[0].Name] != 120 {
		t.Error(d)
	}
}
