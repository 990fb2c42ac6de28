// Package load sends a workload to a server and keeps one flat record of each request. It opens its
// connections before the clock starts, and takes its times from the kernel, so that none of its own
// delay lands in a latency.
package load

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"plateau/internal/openai"
	"plateau/internal/result"
	"plateau/internal/socket"
	"plateau/internal/workload"
)

// lead is how long before it is due a request gets its connection and its body.
const lead = 250 * time.Millisecond

// The collector's usual headroom is as much again as all connections and records, though little of
// that ever becomes garbage. With many streams it gets less.
const manyStreams, frugalGCPercent = 2048, 40

// surplus is why a load that has measured enough sends no more, and closes the streams that it has.
var surplus = &result.Finding{Code: result.FailSurplus, Message: "the load had measured enough"}

// Target is where requests go.
type Target struct {
	URL    *url.URL
	Header http.Header
	// RequestIDPrefix, when set, numbers each request in an X-Request-Id header.
	RequestIDPrefix string
	// Insecure skips the check of the server's certificate.
	Insecure bool
}

// Config describes one load.
type Config struct {
	Target Target
	Format openai.Format
	// Requests must yield the same sequence each time, in order of due time.
	Requests iter.Seq[workload.Request]
	Count    int
	Prompts  workload.Prompts
	// Concurrency caps the requests in flight; zero is no cap.
	Concurrency int
	// OpenLoop is set when due times are a schedule, not all zero.
	OpenLoop bool
	// Stall is how long the server may stay silent.
	Stall time.Duration
	// ColdStall, if set, replaces Stall until the first round has been answered, for a load that is its own warm-up.
	ColdStall time.Duration
	// LastSign, if set, is when the server last showed by other means that it is at work.
	LastSign func() time.Time
	// SignedStall, if set, replaces a longer Stall once LastSign has shown work during this load.
	SignedStall time.Duration
	// Ready, if set, is called when the connections are open. The clock starts when it returns.
	Ready func(context.Context) error
	// Limit bounds the whole load; zero is no bound.
	Limit time.Duration
	// Enough, if set, sees each record as its request ends, one at a time, and ends the load by returning
	// true. Streams in flight are then closed at their next token, and whole replies are waited for.
	Enough func(*result.Record) bool
	// AllOrNothing ends the load at its first failure, for a server that waits for every request.
	AllOrNothing bool
	KeepText     bool
	// Progress, if set, is kept up to date while the load runs.
	Progress *Progress
}

// Progress holds live counts.
type Progress struct {
	InFlight, Succeeded, Failed, OutputTokens atomic.Int64
	// Heard changes whenever a token has arrived.
	Heard atomic.Int64
}

// run is the state that a load's dispatcher, slots and watchdog share.
type run struct {
	Config
	dialer         *dialer
	encoder        *requestEncoder
	start          time.Duration // on the socket clock
	work           chan assignment
	starting, busy sync.WaitGroup

	// aborted ends requests in flight; halted, which follows from it, only stops new ones.
	aborted, halted context.Context
	abort, halt     context.CancelCauseFunc

	sated       atomic.Bool // Enough has returned true
	simulated   atomic.Bool
	kernelReads atomic.Int64 // replies stamped by the kernel, less those that were not

	mu      sync.Mutex
	slots   []*slot
	records []result.Record
}

// assignment is a request on its way to a slot.
type assignment struct {
	workload.Request
	queued bool // every slot was in use, so the request could not have left before one came free
}

// Run sends the load. An error means that nothing was sent; whatever goes wrong later is in the
// trace, beside what was measured. Cancelling ctx with a *result.Finding records that cause.
func Run(ctx context.Context, cfg Config) (*result.Trace, error) {
	opening := openingConnections(cfg)
	if err := socket.ReserveDescriptors(opening); err != nil {
		return nil, err
	}
	r := &run{Config: cfg, work: make(chan assignment)}
	r.Progress = cmp.Or(r.Progress, &Progress{})
	var err error
	if r.encoder, err = newRequestEncoder(cfg); err != nil {
		return nil, err
	}
	if r.dialer, err = newDialer(cfg.Target, opening); err != nil {
		return nil, err
	}
	defer r.dialer.close()
	r.aborted, r.abort = context.WithCancelCause(ctx)
	defer r.abort(nil)
	r.halted, r.halt = context.WithCancelCause(r.aborted)
	defer r.halt(nil)

	conns, err := r.dialer.dialAll(ctx, opening)
	if err != nil {
		return nil, err
	}
	for _, conn := range conns {
		r.addSlot(conn)
	}
	if cfg.Enough == nil {
		r.records = make([]result.Record, 0, cfg.Count)
	}
	r.starting.Wait()
	if opening >= manyStreams {
		defer debug.SetGCPercent(debug.SetGCPercent(frugalGCPercent))
	}
	runtime.GC() // now, instead of amid the first tokens
	if cfg.Ready != nil {
		if err := cfg.Ready(ctx); err != nil {
			r.abort(err)
		}
	}
	trace := &result.Trace{StartedAt: time.Now(), Clock: result.UserClock}
	r.start = socket.Now()
	finished := make(chan struct{})
	go r.watch(finished)
	r.dispatch()
	close(r.work)
	r.busy.Wait()
	close(finished)

	slices.SortFunc(r.records, func(a, b result.Record) int { return a.Index - b.Index })
	trace.Records, trace.Simulated, trace.EndedEarly = r.records, r.simulated.Load(), cause(r.halted)
	if trace.EndedEarly == surplus {
		trace.EndedEarly = nil
	}
	if r.kernelReads.Load() > 0 {
		trace.Clock = result.KernelClock
	}
	return trace, nil
}

// openingConnections counts the requests that leave too soon after the start to dial for.
func openingConnections(cfg Config) (n int) {
	for request := range cfg.Requests {
		if n > 0 && (request.Due > lead || n == cfg.Concurrency) {
			break
		}
		n++
	}
	return n
}

// dispatch hands each request, in order, to a free slot, and adds slots while the cap allows.
func (r *run) dispatch() {
	opening, slots := len(r.slots), len(r.slots)
	for request := range r.Requests {
		if wait := r.start + request.Due - lead - socket.Now(); wait > 0 {
			select {
			case <-time.After(wait):
			case <-r.halted.Done():
			}
		}
		if r.halted.Err() != nil {
			return
		}
		if opening--; opening < 0 && slots != r.Concurrency {
			select {
			case r.work <- assignment{Request: request}:
				continue
			default:
				r.addSlot(nil)
				slots++
			}
		}
		select {
		case r.work <- assignment{Request: request, queued: slots == r.Concurrency}:
		case <-r.halted.Done():
			return
		}
		r.dialer.poller.Yield()
	}
}

func (r *run) addSlot(conn *connection) {
	s := &slot{run: r, conn: conn}
	s.replies.KeepText = r.KeepText
	r.mu.Lock()
	r.slots = append(r.slots, s)
	r.mu.Unlock()
	r.starting.Add(1)
	r.busy.Go(func() { s.serve(r.starting.Done) })
}

func (r *run) keep(record *result.Record) {
	if record.Succeeded() {
		r.Progress.Succeeded.Add(1)
		r.Progress.OutputTokens.Add(int64(record.OutputTokens))
	} else if record.Failure.Code != result.FailSurplus {
		if r.Progress.Failed.Add(1); r.AllOrNothing {
			r.abort(&result.Finding{Code: result.EndGateUnfillable, Message: "a request failed, so the batch cannot fill"})
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.records = append(r.records, *record)
	if r.Enough != nil && r.halted.Err() == nil && r.Enough(record) {
		r.sated.Store(true)
		r.halt(surplus)
	}
}

// sinceStart moves a time from the socket clock to the records', on which zero means never.
func (r *run) sinceStart(t time.Duration) int64 { return max(int64(t-r.start), 1) }

// cause tells why a context ended, or is nil if it has not.
func cause(ctx context.Context) *result.Finding {
	if ctx.Err() == nil {
		return nil
	}
	if finding, ok := errors.AsType[*result.Finding](context.Cause(ctx)); ok {
		return finding
	}
	return &result.Finding{Code: result.EndInterrupted, Message: "interrupted"}
}
