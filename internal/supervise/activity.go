package supervise

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// moment is a time that goroutines share.
type moment struct{ at atomic.Pointer[time.Time] }

func (m *moment) set(t time.Time) { m.at.Store(&t) }

// orLater returns the later of the moment and t.
func (m *moment) orLater(t time.Time) time.Time {
	if at := m.at.Load(); at != nil && at.After(t) {
		return *at
	}
	return t
}

// activity follows the workers' counters.
type activity struct {
	asking sync.Mutex
	counts sync.Map // by worker
	grew   moment
}

// lastSign is when a worker last showed work in its log or its counters. The watchdog asks only while
// no tokens arrive, so a load that flows is never disturbed. Fresh counters count from its next call on.
func (d *deployment) lastSign(ctx context.Context) time.Time {
	if d.asking.TryLock() {
		go func() {
			defer d.asking.Unlock()
			d.readCounters(ctx)
		}()
	}
	last := d.grew.orLater(time.Time{})
	for _, m := range d.members {
		last = m.worked.orLater(last)
	}
	return last
}

func (d *deployment) readCounters(ctx context.Context) {
	var all sync.WaitGroup
	for _, m := range d.workers() {
		all.Go(func() {
			client := d.client(m)
			defer client.Release()
			if snapshot := client.Counters(ctx); snapshot != nil {
				if before, known := d.counts.Swap(m, snapshot.Work()); known && before != snapshot.Work() {
					d.grew.set(time.Now())
				}
			}
		})
	}
	all.Wait()
}
