package sim

import (
	"context"
	"errors"
	"sync"
	"time"

	"plateau/internal/socket"
)

// ErrCrash is the injected crash.
var ErrCrash = errors.New("injected crash (crash_after)")

// engine runs a scheduler against the clock.
type engine struct {
	mu        sync.Mutex
	scheduler *scheduler
	arrived   chan struct{}
	onStep    func(Step)
}

func (e *engine) submit(q *sequence) {
	e.mu.Lock()
	e.scheduler.waiting = append(e.scheduler.waiting, q)
	e.mu.Unlock()
	signal(e.arrived)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// maxCatchUp bounds how far a late simulator hurries its next steps to keep its pace.
const maxCatchUp = time.Millisecond

// run steps until ctx ends or a crash is due. Faults strike when there is work, so that the requests
// before them get their whole replies.
func (e *engine) run(ctx context.Context) error {
	s := e.scheduler
	var due []*sequence
	var clock time.Duration
	for ctx.Err() == nil {
		e.mu.Lock()
		idle := !s.ready()
		if !idle && s.CrashAfter != never && s.finished >= s.CrashAfter {
			e.mu.Unlock()
			return ErrCrash
		}
		if idle || s.StallAfter != never && s.finished >= s.StallAfter {
			e.mu.Unlock()
			select {
			case <-e.arrived:
			case <-ctx.Done():
			}
			clock = socket.Now()
			continue
		}
		var step Step
		step, due = s.step(due[:0])
		e.mu.Unlock()

		clock = max(clock, socket.Now()-maxCatchUp) + s.scaled(step.Took)
		socket.SleepUntil(clock, ctx.Done())
		if e.onStep != nil {
			e.onStep(step)
		}
		for _, q := range due {
			q.deliver(q.generated)
		}
	}
	return nil
}
