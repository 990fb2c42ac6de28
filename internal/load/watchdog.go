package load

import (
	"fmt"
	"time"

	"plateau/internal/result"
	"plateau/internal/socket"
)

const (
	maxTick = 250 * time.Millisecond
	// loneStalls is how many stall times one stream may pause while others go on. A server that is
	// short of KV cache does set requests aside for a while.
	loneStalls = 5
)

// watch ends the requests and the load that have waited too long, until finished is closed.
func (r *run) watch(finished <-chan struct{}) {
	tick := max(min(r.Stall/4, maxTick), time.Millisecond)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	aborted := r.aborted.Done()
	for previous := socket.Now(); ; {
		select {
		case <-finished:
			return
		case <-aborted:
			aborted = nil
		case <-ticker.C:
		}
		r.mu.Lock()
		slots := r.slots
		r.mu.Unlock()
		now := socket.Now()
		// After this process was itself held up, unread tokens may be waiting.
		if now-previous < r.Stall/2 {
			r.checkSilence(slots, r.sinceStart(now), tick)
		}
		previous = now
		if r.Limit > 0 && now-r.start > r.Limit {
			r.abort(&result.Finding{Code: result.EndTimeLimit, Message: fmt.Sprintf("the load reached its time limit of %s", r.Limit)})
		}
		if why := cause(r.aborted); why != nil {
			failure := &result.Finding{Code: result.FailCancelled, Message: why.Message}
			if why.Code == result.EndStalled {
				failure.Code = result.FailStalled
			}
			for _, s := range slots {
				s.interrupt(failure)
			}
		}
	}
}

// checkSilence looks for a server that sends nothing at all, and for single streams that have stopped.
// A request that waits for its first token while others are served is only queueing.
func (r *run) checkSilence(slots []*slot, now int64, tick time.Duration) {
	var lastHeard int64
	var longest time.Duration
	for _, s := range slots {
		since, heard := s.waitingSince.Load(), s.heardAt.Load()
		lastHeard = max(lastHeard, heard)
		if since == 0 {
			continue
		}
		waited := time.Duration(now - since)
		longest = max(longest, waited)
		if s.trailing.Load() && waited > tick || since == heard && waited > loneStalls*r.Stall {
			s.interrupt(&result.Finding{Code: result.FailStalled, Message: fmt.Sprintf("its stream was silent for %s while others went on", loneStalls*r.Stall)})
		}
	}
	if longest > r.Stall && time.Duration(now-lastHeard) > r.Stall {
		r.abort(&result.Finding{Code: result.EndStalled, Message: fmt.Sprintf("the server fell silent: no token for %s", r.Stall)})
	}
}
