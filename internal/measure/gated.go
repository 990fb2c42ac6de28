package measure

import (
	"context"
	"errors"
	"io"

	"plateau/internal/load"
	"plateau/internal/plan"
	"plateau/internal/result"
	"plateau/internal/server"
	"plateau/internal/steps"
)

// latePatience is how much longer than usual logs are waited for when they cannot be scored as they are.
const latePatience = 3

// measureGated sends a gen-only load and scores it from the decode workers' logs. The parts of the logs
// that it scores are stored beside the point.
func (m *Meter) measureGated(ctx context.Context, l *plan.Load) (*Outcome, error) {
	requests, err := m.requests(ctx, l)
	if err != nil {
		return nil, err
	}
	if l.Traffic.Terms == nil {
		return nil, InputError{errors.New("a gen-only load needs workers that plateau starts, since it is scored from their logs")}
	}
	logs, outcome := m.watchLogs(), &Outcome{}
	var counters *server.Snapshot
	if requests.warmup != nil {
		warm, err := m.send(ctx, l, requests.warmup, warmingUp, func(cfg *load.Config) { cfg.AllOrNothing = true })
		if err != nil {
			return nil, err
		}
		if outcome.Trace = spoiltBy(warm); outcome.Trace == nil {
			logs.settle(ctx, logs.quiet)
		}
	}
	if logs.markBoundary(); outcome.Trace == nil {
		counters = m.Server.Counters(ctx)
		if outcome.Trace, err = m.send(ctx, l, requests.timed, timed); err != nil {
			return nil, err
		}
	}
	if report := new(result.ServerReport); counters != nil && outcome.Trace.EndedEarly == nil && m.Server.Growth(ctx, counters, report) == nil {
		outcome.Trace.Server = report // for the acceptance length
	}
	client := m.finish(outcome, l, requests.timed).Point
	score := func() {
		terms := *l.Traffic.Terms
		cuts := logs.cut(&terms)
		outcome.Point, outcome.Trace.Steps, outcome.Files = client, &terms, cuts.files()
		steps.ScoreLoad(&outcome.Point, outcome.Trace, func(name string) (io.ReadCloser, error) { return cuts[name].open() })
	}
	logs.settle(ctx, logs.quiet)
	score()
	if !outcome.Point.Verdict.Valid && outcome.Trace.EndedEarly == nil && logs.settle(ctx, latePatience*logs.quiet) {
		score()
	}
	return outcome, nil
}

// spoiltBy is the trace of a load that its warm-up cohort ended, or nil if the warm-up went well.
func spoiltBy(warm *result.Trace) *result.Trace {
	ended := warm.EndedEarly
	if ended == nil {
		return nil
	}
	warm.EndedEarly, warm.Records = &result.Finding{Code: ended.Code, Message: "in the warm-up, " + ended.Message}, nil
	return warm
}
