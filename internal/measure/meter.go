// Package measure makes a point out of a load: it draws the requests, warms the server up, sends
// them, asks the server for its own account and scores the result. `run` and `bench` share it.
package measure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"slices"

	"plateau/internal/plan"
	"plateau/internal/progress"
	"plateau/internal/result"
	"plateau/internal/secret"
	"plateau/internal/server"
	"plateau/internal/spec"
	"plateau/internal/workload"
)

// Meter measures loads on one server.
type Meter struct {
	Job    string
	Engine string
	GPUs   int
	Client spec.Client
	Setting
	Secrets *secret.Set
	Display *progress.Display
	// Shelf may be shared with the meters of other jobs.
	Shelf *Shelf
	Options
	// Server is set by Connect.
	Server *server.Client

	lexicons [theServerIfAble + 1]*workload.Lexicon
	prepared map[drawing]drawn
	// unplannedRows counts, by file, the rows sent by loads whose count the plan could not know.
	unplannedRows map[string]int
}

// Options are the optional steps around a load.
type Options struct {
	// CacheReset is a route to call before each timed load.
	CacheReset string
	// Timings reads /perf_metrics, which empties it.
	Timings bool
	// Profile, if not nil, is the body that starts the engine's profiler for the timed load.
	Profile         map[string]any
	KeepText        bool
	RequestIDPrefix string
	Insecure        bool
	// Rehearsal is set when time is shortened so far that the client's own delays cannot be small beside it.
	Rehearsal bool
}

// Outcome is a point with what it was made from.
type Outcome struct {
	Point result.Point
	Trace *result.Trace
	// Timings is the server's /perf_metrics list, if it was asked for and there is one.
	Timings []byte
	// Files are stored beside the point, by name.
	Files map[string]func(io.Writer) error
}

// Connect points the meter at a server. It sends nothing.
func (m *Meter) Connect(base *url.URL) {
	header := http.Header{}
	if password, _ := base.User.Password(); base.User != nil {
		m.Secrets.Add(password)
		(&http.Request{Header: header}).SetBasicAuth(base.User.Username(), password)
	} else if m.Client.APIKey != "" {
		header.Set("Authorization", "Bearer "+m.Client.APIKey)
	}
	for name, value := range m.Client.Headers {
		header.Set(name, value)
	}
	for name, values := range header {
		if secret.Named(name) {
			m.Secrets.Add(values[0])
		}
	}
	m.Server = server.New(&url.URL{Scheme: base.Scheme, Host: base.Host, Path: base.Path}, header, m.Insecure)
}

// Each yields the points of a planned load as they are measured. An error is the last thing that it yields.
func (m *Meter) Each(ctx context.Context, l *plan.Load) iter.Seq2[*Outcome, error] {
	return func(yield func(*Outcome, error) bool) {
		switch {
		case l.Traffic.Gated():
			yield(m.measureGated(ctx, l))
		case l.Search != nil:
			m.search(ctx, l, yield)
		default:
			yield(m.Measure(ctx, l))
		}
	}
}

// Measure warms up and measures one load. An error means that the load could not begin; anything that
// goes wrong later makes the point invalid instead.
func (m *Meter) Measure(ctx context.Context, l *plan.Load) (*Outcome, error) {
	l = m.pastUsedRows(l)
	requests, err := m.requests(ctx, l)
	if err != nil {
		return nil, err
	}
	var notes []result.Finding
	note := func(code, what string, err error) {
		if err != nil && ctx.Err() == nil {
			notes = append(notes, result.Finding{Code: code, Message: fmt.Sprintf("%s: %v", what, err)})
		}
	}
	outcome := &Outcome{}
	if requests.warmup != nil {
		warm, err := m.send(ctx, l, requests.warmup, warmingUp)
		if err != nil {
			return nil, err
		}
		if ended := warm.EndedEarly; ended != nil {
			warm.EndedEarly = &result.Finding{Code: ended.Code, Message: "in the warm-up, " + ended.Message}
			if warm.Records, outcome.Trace = nil, warm; l.UntilStable != nil {
				warm.Stop = &result.Stop{Ended: result.EndedFailure}
			}
			return m.finish(outcome, l, requests.timed), nil // the cause is in the verdict
		}
		note("warmup_failed", "a warm-up request failed", firstFailure(warm))
	}
	if m.CacheReset != "" {
		note("cache_reset_failed", "the prefix cache was not reset", m.Server.ResetCache(ctx, m.CacheReset))
	}
	hasTimings := m.Timings && m.Server.DrainTimings(ctx) != nil
	counters := m.Server.Counters(ctx)
	if m.Profile != nil {
		note("profiler_failed", "the profiler did not start", m.Server.Profile(ctx, "/start_profile", m.Profile))
	}

	if outcome.Trace, err = m.sendTimed(ctx, l, requests.timed); err != nil {
		return nil, err
	}

	var report result.ServerReport
	if m.Profile != nil {
		note("profiler_failed", "the profiler did not stop", m.Server.Profile(ctx, "/stop_profile", map[string]any{}))
	}
	if counters != nil && outcome.Trace.EndedEarly == nil {
		note("counters_unread", "the server's counters are left out", m.Server.Growth(ctx, counters, &report))
	}
	if hasTimings && outcome.Trace.EndedEarly == nil {
		outcome.Timings = m.Server.DrainTimings(ctx)
		server.AddPhases(outcome.Timings, &report)
	}
	if outcome.Trace.Notes = notes; len(report.Counters)+len(report.PhasesMs) > 0 {
		outcome.Trace.Server = &report
	}
	return m.finish(outcome, l, requests.timed), nil
}

func firstFailure(trace *result.Trace) error {
	if i := slices.IndexFunc(trace.Records, func(r result.Record) bool { return !r.Succeeded() }); i >= 0 {
		return trace.Records[i].Failure
	}
	if trace.EndedEarly != nil {
		return trace.EndedEarly
	}
	return nil
}

// IsInputError reports whether an error is the user's to mend.
func IsInputError(err error) bool {
	_, is := errors.AsType[InputError](err)
	return is
}
