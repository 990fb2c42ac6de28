package supervise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"plateau/internal/engine"
	"plateau/internal/node"
	"plateau/internal/plan"
	"plateau/internal/result"
	"plateau/internal/server"
	"plateau/internal/spec"
	"plateau/internal/store"
)

// failedGrace is all the time that the others get to stop when one process has died.
const failedGrace = 2 * time.Second

// deployment is one attempt at a job.
type deployment struct {
	*Supervisor
	attempt *store.Attempt
	job     plan.Job // bound
	hosts   []string
	program string
	members []*member
	private []string // files with a secret in them
	saved   int      // points
	activity

	mu    sync.Mutex
	first *member // to exit before it was asked to
	ended bool
}

// bind checks the nodes, settles hosts and ports, and writes the job's files.
func (d *deployment) bind(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(d.Job.Client.Timeouts.Start), errors.New("the nodes did not answer in time"))
	defer cancel()
	binding, answers, err := d.Launcher.Bind(ctx, d.Job, d.attempt.Dir)
	if err != nil {
		return err
	}
	binding.Dir = d.attempt.Dir
	d.job, d.hosts, d.program = d.Job.Bound(binding), binding.Hosts, binding.Plateau
	d.describe(node.Hardware(answers...))
	for name, content := range d.job.Files {
		if d.Secrets.In(content) {
			d.private = append(d.private, filepath.Join(d.attempt.Dir, name))
		}
	}
	return store.WriteFiles(d.attempt.Dir, d.job.Files, d.Secrets.In)
}

// start starts every process, and calls died when any of them exits.
func (d *deployment) start(died context.CancelCauseFunc) error {
	for i := range d.job.Processes {
		m, err := d.launch(&d.job.Processes[i])
		if err != nil {
			return err
		}
		d.mu.Lock()
		d.members = append(d.members, m)
		d.mu.Unlock()
		go d.watch(m, died)
	}
	return nil
}

func (d *deployment) watch(m *member, died context.CancelCauseFunc) {
	<-m.fell
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.first == nil && !d.ended {
		d.first = m
		for _, other := range d.members {
			other.seal()
		}
		died(&result.Finding{Code: result.EndServerDied, Message: m.obituary()})
	}
}

// workers are the members that serve, less the router.
func (d *deployment) workers() []*member {
	return slices.DeleteFunc(slices.Clone(d.members), func(m *member) bool { return m.Port == 0 || m.Role == spec.Router })
}

func (d *deployment) address(p *engine.Process) *url.URL {
	return &url.URL{Scheme: "http", Host: net.JoinHostPort(d.hosts[p.Placement[0].Node], strconv.Itoa(p.Port))}
}

func (d *deployment) client(m *member) *server.Client {
	return server.New(d.address(m.Process), d.meter.Server.Header, false)
}

// healthy returns a check that passes once every process that serves has been healthy. A router's
// own word is not enough, since some are healthy with no workers. It keeps suspect at the one it waits for.
func (d *deployment) healthy(suspect **member) func(context.Context) error {
	waiting := d.members
	return func(ctx context.Context) error {
		for ; len(waiting) > 0; waiting = waiting[1:] {
			if m := waiting[0]; m.Port != 0 {
				client := d.client(m)
				err := client.Health(ctx, m.Health)
				if client.Release(); err != nil {
					*suspect = m
					return fmt.Errorf("%s: %w", m.title(-1), err)
				}
			}
		}
		*suspect = nil
		return nil
	}
}

// survived tells the evidence that the errors so far did no harm.
func (d *deployment) survived() {
	for _, m := range d.members {
		m.forget()
	}
}

// stop ends every process, and removes what must not outlive the job.
func (d *deployment) stop(ctx context.Context) error {
	grace := time.Duration(d.Job.Client.Timeouts.Stop)
	d.mu.Lock()
	if d.ended = true; d.first != nil {
		grace = min(grace, failedGrace)
	}
	d.mu.Unlock()
	errs := make([]error, len(d.members))
	var stopping sync.WaitGroup
	for i, m := range d.members {
		m.seal()
		stopping.Go(func() { errs[i] = m.stop(grace, d.Hurry) })
	}
	stopping.Wait()
	for _, path := range d.private {
		errs = append(errs, os.RemoveAll(path))
	}
	d.cleanUp(ctx)
	return errors.Join(errs...)
}

// explain quotes the logs that best explain a failure, once all have stopped.
func (d *deployment) explain(suspect *member) string {
	front := slices.IndexFunc(d.members, func(m *member) bool { return m.Process == d.job.Front() })
	return explain(cmp.Or(d.first, suspect, d.members[front]), d.members)
}

// eviction is the scheduler's reason for ending the job, if it gave one.
func (d *deployment) eviction() (why string) {
	for _, m := range d.members {
		why = cmp.Or(why, m.evicted)
	}
	return why
}
