package load

import (
	"cmp"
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
	// looksPerStall is how often in a stall time a silent server is looked at for other signs of work.
	looksPerStall = 8
)

// signs follows the server's other signs of work. They are asked for only while no token comes.
type signs struct {
	began, asked, last time.Time
}

// watch ends the requests and the load that have waited too long, until finished is closed.
func (r *run) watch(finished <-chan struct{}) {
	tick := max(min(r.Stall/4, maxTick), time.Millisecond)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	aborted, seen := r.aborted.Done(), &signs{began: time.Now()}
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
			r.checkStall(r.checkStreams(slots, r.sinceStart(now), tick), len(slots), seen)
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

// checkStreams ends single streams that have stopped, and returns how long all have been silent. A
// request that waits for its first token while others are served is only queueing.
func (r *run) checkStreams(slots []*slot, now int64, tick time.Duration) (silence time.Duration) {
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
	r.Progress.Heard.Store(lastHeard)
	return min(longest, time.Duration(now-lastHeard))
}

// checkStall ends the load if there has been no token, and no other sign of work, for the stall time.
func (r *run) checkStall(silence time.Duration, slots int, seen *signs) {
	stall, what := r.Stall, "no token"
	if r.ColdStall > 0 && r.Progress.Succeeded.Load() < int64(max(min(r.Concurrency, slots), 1)) {
		stall = r.ColdStall
	}
	if r.LastSign != nil {
		every := min(stall, cmp.Or(r.SignedStall, stall)) / looksPerStall
		if r.SignedStall > 0 && seen.last.After(seen.began) {
			stall = min(stall, r.SignedStall)
		}
		if nearly := min(silence, time.Since(seen.last)) > stall-every; nearly || silence > every && time.Since(seen.asked) > every {
			seen.last, seen.asked = r.LastSign(), time.Now()
		}
		silence, what = min(silence, time.Since(seen.last)), "no token, and no advance in any worker's log or counters,"
	}
	if silence > stall {
		r.abort(&result.Finding{Code: result.EndStalled, Message: fmt.Sprintf("the server fell silent: %s for %s", what, stall)})
	}
}
