package measure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"plateau/internal/hub"
	"plateau/internal/load"
	"plateau/internal/plan"
	"plateau/internal/result"
)

const (
	// remotePatience is how long a client may say nothing. It reports many times a second.
	remotePatience = time.Minute
	// skewShare is how much of a load's duration the clients' starts may be apart without a warning.
	skewShare = 0.01
)

// Remote is a running client.
type Remote struct {
	Name    string
	Orders  io.Writer
	Reports io.Reader
	// Stop ends it, and says how it ended.
	Stop func() string
}

// fleet is the clients of one load, seen from the supervisor.
type fleet struct {
	*Meter
	progress *load.Progress
	ready    sync.WaitGroup
	halt     context.CancelCauseFunc

	mu      sync.Mutex
	heardAt time.Time
	// skew bounds how much later than told any client started its clock.
	skew  time.Duration
	trace result.Trace
}

// sendShared splits a load among clients and merges their records. Each record's times are all from
// one client's clock, which counts from the word to start, so no two machines' clocks ever meet.
func (m *Meter) sendShared(ctx context.Context, l *plan.Load, why purpose, cfg *load.Config) (*result.Trace, error) {
	clients := min(m.Client.Clients, cfg.Count, cmp.Or(cfg.Concurrency, cfg.Count))
	f := &fleet{Meter: m, progress: cfg.Progress, trace: result.Trace{Clock: result.KernelClock}}
	halted, halt := context.WithCancelCause(ctx)
	defer halt(nil)
	f.halt = halt
	f.ready.Add(clients)
	var all errgroup.Group
	for i := range clients {
		all.Go(func() error {
			return f.lead(halted, share{
				Client: m.Client, Load: *l, Why: why, URL: m.Server.Base.String(), Count: cfg.Count, AllOrNothing: cfg.AllOrNothing,
				Index: i, Of: clients, Carried: hub.CarriedDir(ctx),
			})
		})
	}
	err := all.Wait()
	trace := &f.trace
	if err != nil && len(trace.Records) == 0 {
		return nil, err
	}
	if finding, ok := errors.AsType[*result.Finding](context.Cause(halted)); ok {
		trace.EndedEarly = finding
	}
	slices.SortFunc(trace.Records, func(a, b result.Record) int { return a.Index - b.Index })
	if took := time.Since(trace.StartedAt); f.skew.Seconds() > skewShare*took.Seconds() && !m.Rehearsal {
		trace.Notes = append(trace.Notes, result.Finding{Code: "clients_apart", Message: fmt.Sprintf(
			"the %d clients may have started up to %s apart, which throughput over %s does not show", clients, f.skew.Round(time.Microsecond), took.Round(time.Millisecond))})
	}
	return trace, nil
}

// lead sees one client through its share. If it fails or ends early, so do the others.
func (f *fleet) lead(ctx context.Context, s share) (err error) {
	arrived := sync.OnceFunc(f.ready.Done)
	defer func() {
		if err != nil {
			f.halt(&result.Finding{Code: "client_failed", Message: err.Error()})
		}
		arrived()
	}()
	remote, err := f.StartClient(s.Index)
	if err != nil {
		return err
	}
	stop := sync.OnceValue(remote.Stop)
	defer stop()
	var telling sync.Mutex
	tell := func(o order) {
		telling.Lock()
		defer telling.Unlock()
		_ = json.NewEncoder(remote.Orders).Encode(o) // a client that is gone is missed by its reports
	}
	silent := time.AfterFunc(time.Duration(f.Client.Timeouts.Start), func() { stop() })
	defer silent.Stop()
	tell(order{Share: &s})
	defer context.AfterFunc(ctx, func() {
		silent.Reset(remotePatience)
		tell(order{Stop: true})
	})()

	var toldAt time.Time
	var counted counts
	for reports := json.NewDecoder(remote.Reports); ; {
		var r report
		if err := reports.Decode(&r); err != nil {
			return fmt.Errorf("%s was lost (%s)", remote.Name, stop())
		}
		silent.Stop()
		switch {
		case r.Failure != "":
			return fmt.Errorf("%s: %s", remote.Name, r.Failure)
		case r.Ready:
			arrived()
			f.ready.Wait()
			toldAt = time.Now()
			tell(order{Start: true})
		case r.Started:
			f.started(toldAt)
		case r.Silent:
			tell(order{QuietFor: new(time.Since(f.lastSign()))})
		case r.Counts != nil:
			f.count(r.Counts, &counted)
		case r.Done:
			return nil
		default:
			f.merge(&r)
		}
		silent.Reset(remotePatience)
	}
}

func (f *fleet) started(toldAt time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.trace.StartedAt.IsZero() || toldAt.Before(f.trace.StartedAt) {
		f.trace.StartedAt = toldAt
	}
	f.skew = max(f.skew, time.Since(f.trace.StartedAt))
}

// lastSign counts another client's tokens too, since one client's requests may all be queueing.
func (f *fleet) lastSign() time.Time {
	f.mu.Lock()
	last := f.heardAt
	f.mu.Unlock()
	if time.Since(last) > 5*reportEvery && f.LastSign != nil {
		if sign := f.LastSign(); sign.After(last) {
			return sign
		}
	}
	return last
}

func (f *fleet) count(now, before *counts) {
	for i, counter := range counters(f.progress) {
		counter.Add(now[i] - before[i])
	}
	if now[heardCount] != before[heardCount] {
		f.mu.Lock()
		f.heardAt = time.Now()
		f.mu.Unlock()
	}
	*before = *now
}

func (f *fleet) merge(r *report) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.trace.Records = append(f.trace.Records, r.Records...)
	if r.Trace == nil {
		return
	}
	if f.trace.Simulated = f.trace.Simulated || r.Trace.Simulated; r.Trace.Clock != result.KernelClock {
		f.trace.Clock = r.Trace.Clock
	}
	if r.Trace.EndedEarly != nil {
		f.halt(r.Trace.EndedEarly)
	}
}
