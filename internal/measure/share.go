package measure

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"plateau/internal/hub"
	"plateau/internal/load"
	"plateau/internal/plan"
	"plateau/internal/result"
	"plateau/internal/secret"
	"plateau/internal/spec"
	"plateau/internal/workload"
)

const reportEvery, recordsInReport = 100 * time.Millisecond, 256

// share is one client's part of a load. Every client draws the whole seeded workload, and sends its own requests.
type share struct {
	Client       spec.Client
	Load         plan.Load
	Why          purpose
	URL          string
	Carried      string
	Count        int
	AllOrNothing bool
	Index, Of    int
}

// order is a line from the supervisor to a client.
type order struct {
	Share       *share         `json:",omitempty"`
	Start, Stop bool           `json:",omitempty"`
	QuietFor    *time.Duration `json:",omitempty"`
}

// report is a line from a client to the supervisor.
type report struct {
	Ready, Started, Silent, Done bool            `json:",omitempty"`
	Counts                       *counts         `json:",omitempty"`
	Trace                        *result.Trace   `json:",omitempty"`
	Records                      []result.Record `json:",omitempty"`
	Failure                      string          `json:",omitempty"`
}

// counts are the values of counters.
type counts [5]int64

const heardCount = 0

func counters(p *load.Progress) [5]*atomic.Int64 {
	return [...]*atomic.Int64{&p.Heard, &p.InFlight, &p.Succeeded, &p.Failed, &p.OutputTokens}
}

// narrow keeps a client's slots, and the requests that go with them, so that all clients send as many rounds.
func (s *share) narrow(cfg *load.Config) {
	slots, all := cfg.Concurrency, cfg.Requests
	if slots == 0 {
		slots = s.Of
	}
	cfg.Requests = func(yield func(workload.Request) bool) {
		i := 0
		for request := range all {
			if i++; (i-1)%slots%s.Of == s.Index && !yield(request) {
				return
			}
		}
	}
	cfg.Concurrency, cfg.Count = (cfg.Concurrency+s.Of-1-s.Index)/s.Of, cfg.Count/s.Of+1
}

// sharer is a client at work.
type sharer struct {
	start    chan struct{}
	lastSign atomic.Pointer[time.Time]

	mu      sync.Mutex
	reports *json.Encoder
}

func (c *sharer) report(r report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.reports.Encode(r) // if the supervisor is gone, so are its orders
}

// SendShare is the whole life of a client that a supervisor has started.
func SendShare(ctx context.Context, in io.Reader, out io.Writer) error {
	orders, first := json.NewDecoder(in), order{}
	orders.UseNumber()
	if err := orders.Decode(&first); err != nil || first.Share == nil {
		return errors.Join(errors.New("no load was given"), err)
	}
	c := &sharer{start: make(chan struct{}), reports: json.NewEncoder(out)}
	c.lastSign.Store(&time.Time{})
	ctx, stop := context.WithCancel(hub.Carrying(ctx, &hub.Carried{Dir: first.Share.Carried}))
	defer stop()
	go func() {
		defer stop()
		for o := (order{}); orders.Decode(&o) == nil && !o.Stop; o = (order{}) {
			if o.Start {
				close(c.start)
			} else if o.QuietFor != nil {
				c.lastSign.Store(new(time.Now().Add(-*o.QuietFor)))
			}
		}
	}()
	trace, err := c.send(ctx, first.Share)
	if err != nil {
		c.report(report{Failure: err.Error()})
		return err
	}
	c.report(report{Trace: trace})
	for records := range slices.Chunk(trace.Records, recordsInReport) {
		c.report(report{Records: records})
	}
	c.report(report{Done: true})
	return nil
}

func (c *sharer) send(ctx context.Context, s *share) (*result.Trace, error) {
	base, err := url.Parse(s.URL)
	if err != nil {
		return nil, err
	}
	m := &Meter{Client: s.Client, Secrets: &secret.Set{}, Shelf: &Shelf{}}
	defer m.Shelf.Close()
	m.Connect(base)
	m.LastSign = func() time.Time {
		c.report(report{Silent: true})
		return *c.lastSign.Load()
	}
	drawn, err := m.requests(ctx, &s.Load)
	if err != nil {
		return nil, err
	}
	w := drawn.timed
	if s.Why == warmingUp {
		w = drawn.warmup
	}
	if w == nil || w.Count != s.Count {
		return nil, fmt.Errorf("it drew other requests than the %d of the load: is the dataset the same on every node?", s.Count)
	}
	return m.send(ctx, &s.Load, w, s.Why, s.narrow, func(cfg *load.Config) {
		cfg.AllOrNothing = s.AllOrNothing
		cfg.Ready = func(context.Context) error { return c.ready(ctx, cfg.Progress) }
	})
}

// ready waits for the word to start, and from then on reports the counts.
func (c *sharer) ready(ctx context.Context, progress *load.Progress) error {
	c.report(report{Ready: true})
	select {
	case <-c.start:
	case <-ctx.Done():
		return ctx.Err()
	}
	c.report(report{Started: true})
	go func() {
		for range time.Tick(reportEvery) { // until the process ends
			var now counts
			for i, counter := range counters(progress) {
				now[i] = counter.Load()
			}
			c.report(report{Counts: &now})
		}
	}()
	return nil
}
