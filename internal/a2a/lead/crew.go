package lead

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"plateau/internal/a2a/world"
	"plateau/internal/launch/exec"
)

const (
	success = "exit status 0"
	// exitNotice is how long a connection's end and its process's end may lie apart.
	exitNotice = 500 * time.Millisecond
	// launcherGrace lets mpirun and srun clear up.
	launcherGrace = 3 * time.Second
)

// crew is the processes that were started for the ranks: the ranks themselves, or one launcher.
type crew struct {
	processes []*exec.Process
	names     []string
	grace     time.Duration
	// scaffold is the files that are needed only until the ranks have opened their backends, and litter
	// those that are needed to the end.
	scaffold, litter []string
	output           io.Writer
	printing         sync.Mutex
}

func (c *crew) Write(p []byte) (int, error) {
	c.printing.Lock()
	defer c.printing.Unlock()
	return c.output.Write(p)
}

func (c *crew) start(name string, argv []string, env ...string) error {
	process, err := exec.Start(exec.Command{Argv: argv, Env: env, Output: c})
	if err != nil {
		return fmt.Errorf("start %s: %w", name, err)
	}
	c.processes, c.names = append(c.processes, process), append(c.names, name)
	return nil
}

func remove(paths []string) {
	for _, path := range paths {
		_ = os.RemoveAll(path) // no reason to fail a benchmark
	}
}

// stop gives processes that are ending by themselves the time to do so.
func (c *crew) stop(ending bool) {
	var stopped sync.WaitGroup
	for _, process := range c.processes {
		stopped.Go(func() {
			if ending {
				exitsWithin(process, launcherGrace)
			}
			process.Stop(c.grace, nil)
		})
	}
	stopped.Wait()
	remove(append(c.scaffold, c.litter...))
}

func exitsWithin(process *exec.Process, limit time.Duration) bool {
	select {
	case <-process.Exited():
		return true
	case <-time.After(limit):
		return false
	}
}

// watch cancels when a process fails, or ends before its rank has joined, unless the hub tells of it first.
func (c *crew) watch(ctx context.Context, cancel context.CancelCauseFunc, joined *atomic.Bool) {
	for i, process := range c.processes {
		go func() {
			select {
			case <-ctx.Done():
			case <-process.Exited():
				if time.Sleep(exitNotice); process.Status() != success || !joined.Load() {
					cancel(fmt.Errorf("%s ended early (%s)", c.names[i], process.Status()))
				}
			}
		}()
	}
}

func rankName(index int) string { return "rank " + strconv.Itoa(index) }

// explain adds how a rank died, if its process is one of these.
func (c *crew) explain(err error) error {
	if death, died := errors.AsType[*world.Death](err); died {
		if i := slices.Index(c.names, rankName(death.Index)); i >= 0 && exitsWithin(c.processes[i], exitNotice) {
			return fmt.Errorf("%w (%s)", err, c.processes[i].Status())
		}
	}
	return err
}
