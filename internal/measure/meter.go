// Package measure makes a point out of a load: it draws the requests, warms the server up, sends
// them, asks the server for its own account and scores the result. `run` and `bench` share it.
package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"plateau/internal/load"
	"plateau/internal/openai"
	"plateau/internal/plan"
	"plateau/internal/progress"
	"plateau/internal/result"
	"plateau/internal/secret"
	"plateau/internal/server"
	"plateau/internal/spec"
	"plateau/internal/workload"
)

const (
	defaultStall = 2 * time.Minute
	// stallPerToken is added to the default for a reply that is not streamed, and so is silent throughout.
	stallPerToken = 250 * time.Millisecond
	// gatedStall is the default behind a fill gate, where no token comes until every prompt is prefilled.
	gatedStall = time.Hour
	// coldStalls is how many stall times a probe or warm-up may take, since engines compile on first use.
	coldStalls = 5
)

// Meter measures loads on one server.
type Meter struct {
	Job     string
	Engine  string
	GPUs    int
	Client  spec.Client
	Secrets *secret.Set
	Display *progress.Display
	// Shelf may be shared with the meters of other jobs.
	Shelf *Shelf
	Options
	// Server is set by Connect.
	Server *server.Client

	lexicons [theServerIfAble + 1]*workload.Lexicon
	prepared map[string]drawn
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

// Measure warms up and measures one load. An error means that the load could not begin; anything that
// goes wrong later makes the point invalid instead.
func (m *Meter) Measure(ctx context.Context, l *plan.Load) (*Outcome, error) {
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
			warm.Records, outcome.Trace = nil, warm
			return m.finish(outcome, l, requests.timed), nil //nolint:nilerr // the cause is in the verdict
		}
		note("warmup_failed", "a warm-up request failed", firstFailure(warm))
	}
	if l.Traffic.Gated() {
		notes = append(notes, result.Finding{Code: "behind_fill_gate", Message: "these are the client's figures, and include the wait for the batch to fill; step times are in the decode workers' logs"})
	}
	if m.CacheReset != "" {
		note("cache_reset_failed", "the prefix cache was not reset", m.Server.ResetCache(ctx, m.CacheReset))
	}
	hasTimings := m.Timings && m.Server.DrainTimings(ctx) != nil
	counters := m.Server.Counters(ctx)
	if m.Profile != nil {
		note("profiler_failed", "the profiler did not start", m.Server.Profile(ctx, "/start_profile", m.Profile))
	}

	if outcome.Trace, err = m.send(ctx, l, requests.timed, timed); err != nil {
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

// purpose is why requests are sent.
type purpose int

const (
	timed purpose = iota
	warmingUp
	probing
)

func (m *Meter) send(ctx context.Context, l *plan.Load, w *workload.Workload, why purpose) (*result.Trace, error) {
	t := &l.Traffic
	route := openai.CompletionsPath
	if t.API == spec.Chat {
		route = openai.ChatPath
	}
	target, err := m.Server.URL(cmp.Or(t.Endpoint, route))
	if err != nil {
		return nil, InputError{err}
	}
	cfg := load.Config{
		Target:   load.Target{URL: target, Header: m.Server.Header, RequestIDPrefix: m.RequestIDPrefix, Insecure: m.Insecure},
		Format:   m.format(t),
		Requests: w.Requests, Count: w.Count, Prompts: w.Prompts, Concurrency: l.Concurrency,
		Stall: m.stall(t, w), Limit: time.Duration(m.Client.Timeouts.Load), Progress: &load.Progress{},
	}
	if why == timed {
		cfg.OpenLoop, cfg.KeepText, cfg.AllOrNothing = t.Schedule(l.Rate).OpenLoop(), m.KeepText, t.Gated()
		defer m.Display.Follow(l.Name, w.Count, cfg.Progress)()
	} else {
		cfg.Stall, cfg.Target.RequestIDPrefix = coldStalls*cfg.Stall, ""
	}
	if why == warmingUp {
		defer m.Display.Follow(l.Name+" (warm-up)", w.Count, cfg.Progress)()
	}
	m.Server.Release()
	return load.Run(ctx, cfg)
}

func (m *Meter) servedName() string { return cmp.Or(m.Client.ServedModelName, m.Client.Model) }

func (m *Meter) format(t *spec.Traffic) openai.Format {
	f := openai.Format{
		Models: t.Adapters, Chat: t.API == spec.Chat, ContentParts: t.ContentParts,
		Stream: t.Stream, IgnoreEOS: t.IgnoreEOS, Extra: map[string]any{},
	}
	if len(f.Models) == 0 {
		f.Models = []string{m.servedName()}
	}
	if t.Temperature != nil {
		f.Extra["temperature"] = *t.Temperature
	}
	maps.Copy(f.Extra, t.ExtraBody)
	return f
}

func (m *Meter) stall(t *spec.Traffic, w *workload.Workload) time.Duration {
	if given := time.Duration(m.Client.Timeouts.Stall); t.Gated() {
		return cmp.Or(given, gatedStall)
	} else if given > 0 || t.Stream {
		return cmp.Or(given, defaultStall)
	}
	longest := 0
	for request := range w.Requests {
		longest = max(longest, request.OutputTokens)
	}
	return defaultStall + time.Duration(longest)*stallPerToken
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
