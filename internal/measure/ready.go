package measure

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"plateau/internal/load"
	"plateau/internal/plan"
	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/workload"
)

const (
	firstPoll, slowestPoll = 5 * time.Millisecond, 250 * time.Millisecond
	probeTokens            = 8
	maxPriming             = 64
	recheckPatience        = 30 * time.Second
)

// Healthy returns a check of one of the server's routes.
func (m *Meter) Healthy(route string) func(context.Context) error {
	return func(ctx context.Context) error { return m.Server.Health(ctx, route) }
}

// AwaitReady waits until a check of health passes and then, if a load is given, for one real token by
// that load's route.
func (m *Meter) AwaitReady(ctx context.Context, healthy func(context.Context) error, probe *plan.Load) error {
	limit := time.Duration(m.Client.Timeouts.Start)
	waiting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer m.Display.Wait(m.Job + ": waiting for the server")()
	last := errors.New("it did not answer")
	var refusingSince time.Time
	for pause := firstPoll; ; pause = min(pause+pause/4, slowestPoll) {
		err := healthy(waiting)
		if err == nil && probe != nil {
			if err = m.Probe(waiting, probe); err != nil && refusingSince.IsZero() {
				refusingSince = time.Now()
			}
			if err != nil && waiting.Err() == nil && !worthRetrying(err, time.Since(refusingSince)) {
				return fmt.Errorf("the server is healthy but does not generate: %w", err)
			}
		}
		if err == nil {
			return nil
		}
		if waiting.Err() == nil {
			last = err
		}
		select {
		case <-time.After(pause):
		case <-waiting.Done():
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return fmt.Errorf("the server was not ready within %s: %w", limit, last)
		}
	}
}

// worthRetrying judges a healthy server's failure to generate. A router is healthy before its workers
// are, and answers 503 or 404 until they have joined; any other failure will not mend by waiting.
func worthRetrying(err error, refusingFor time.Duration) bool {
	failure, ok := errors.AsType[*result.Finding](err)
	if !ok || failure.Code != result.FailHTTPStatus {
		return false
	}
	return strings.HasPrefix(failure.Message, "HTTP 503") || strings.HasPrefix(failure.Message, "HTTP 404") && refusingFor < 10*time.Second
}

// Probe asks for one token.
func (m *Meter) Probe(ctx context.Context, like *plan.Load) error { return m.Prime(ctx, like, 1, 1) }

// Recheck asks for one token of a server that has failed requests. It is warm by now, and gets little patience.
func (m *Meter) Recheck(ctx context.Context, like *plan.Load) error {
	return m.Prime(ctx, like, 1, 1, func(cfg *load.Config) { cfg.Stall = min(cfg.Stall/coldStalls, recheckPatience) })
}

// Prime sends a few tiny requests at once, by a load's route.
func (m *Meter) Prime(ctx context.Context, like *plan.Load, requests, tokens int, adjust ...func(*load.Config)) error {
	cfg := workload.Config{Dataset: workload.Random, ISL: workload.Exactly(probeTokens), OSL: workload.Exactly(tokens), Text: like.Traffic.Prompts == spec.AsText}
	source, err := m.Shelf.Open(ctx, cfg, workload.AssumedLexicon(m.Client.VocabSize))
	if err != nil {
		return err
	}
	tiny, err := source.Draw(workload.Draw{Count: requests, Salt: "probe"})
	if err != nil {
		return err
	}
	uncapped := *like
	uncapped.Concurrency = maxPriming
	trace, err := m.send(ctx, &uncapped, tiny, probing, adjust...)
	if err != nil {
		return err
	}
	return firstFailure(trace)
}
