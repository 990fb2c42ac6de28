package supervise

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"plateau/internal/engine"
	"plateau/internal/launch/exec"
	"plateau/internal/plan"
	"plateau/internal/result"
	"plateau/internal/server"
	"plateau/internal/store"
)

// deployment is a job's processes while they run.
type deployment struct {
	job     plan.Job // bound
	hosts   []string
	members []*member
	private []string // files with a secret in them

	mu    sync.Mutex
	first *member // to exit before it was asked to
	ended bool
}

type member struct {
	*engine.Process
	running *exec.Process
	log     *serverLog
}

// start starts every process, and calls died when any of them exits. Stop must follow, even after an error.
func (s *Supervisor) start(attempt *store.Attempt, died context.CancelCauseFunc) (*deployment, error) {
	d := &deployment{}
	binding, err := s.Launcher.Bind(s.Job)
	if err != nil {
		return d, err
	}
	if binding.Plateau, err = os.Executable(); err != nil {
		return d, err
	}
	binding.Dir = attempt.Dir
	d.job, d.hosts = s.Job.Bound(binding), binding.Hosts
	for name, content := range d.job.Files {
		if s.Secrets.In(content) {
			d.private = append(d.private, filepath.Join(attempt.Dir, name))
		}
	}
	if err := store.WriteFiles(attempt.Dir, d.job.Files, s.Secrets.In); err != nil {
		return d, err
	}
	for i := range d.job.Processes {
		m := &member{Process: &d.job.Processes[i], log: &serverLog{secrets: s.Secrets}}
		command, err := s.Launcher.Command(&d.job, m.Process, attempt.Dir)
		if err != nil {
			return d, err
		}
		if m.log.file, err = attempt.CreateLog(m.Name); err != nil {
			return d, err
		}
		command.Output = m.log
		if m.running, err = exec.Start(command); err != nil {
			m.log.file.Close()
			return d, fmt.Errorf("start %s: %w", m.title(), err)
		}
		d.members = append(d.members, m)
		go d.watch(m, died)
	}
	return d, nil
}

func (m *member) title() string {
	if m.Name == m.Role {
		return "the " + m.Name
	}
	return "worker " + m.Name
}

func (d *deployment) watch(m *member, died context.CancelCauseFunc) {
	<-m.running.Exited()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.first == nil && !d.ended {
		d.first = m
		where := ""
		if host := d.hosts[m.Placement[0].Node]; net.ParseIP(host) == nil {
			where = " on " + host
		}
		died(&result.Finding{Code: result.EndServerDied, Message: fmt.Sprintf("%s%s exited (%s)", m.title(), where, m.running.Status())})
	}
}

func (d *deployment) address(p *engine.Process) *url.URL {
	return &url.URL{Scheme: "http", Host: net.JoinHostPort(d.hosts[p.Placement[0].Node], strconv.Itoa(p.Port))}
}

// healthy returns a check that passes once every process that serves has been healthy. A router's
// own word is not enough, since some are healthy with no workers.
func (d *deployment) healthy(header http.Header) func(context.Context) error {
	waiting := d.members
	return func(ctx context.Context) error {
		for ; len(waiting) > 0; waiting = waiting[1:] {
			if m := waiting[0]; m.Port != 0 {
				client := server.New(d.address(m.Process), header, false)
				err := client.Health(ctx, m.Health)
				if client.Release(); err != nil {
					return fmt.Errorf("%s: %w", m.Name, err)
				}
			}
		}
		return nil
	}
}

// stop ends every process, and returns the end of the log that best explains a failure.
func (d *deployment) stop(grace time.Duration, hurry <-chan struct{}) (explanation string, err error) {
	d.mu.Lock()
	d.ended = true
	d.mu.Unlock()
	var stopping sync.WaitGroup
	for _, m := range d.members {
		stopping.Go(func() { m.running.Stop(grace, hurry) })
	}
	stopping.Wait()
	for _, m := range d.members {
		tail := m.log.finish()
		if m == d.first || d.first == nil && m.Process == d.job.Front() {
			explanation = fmt.Sprintf("the end of %s:\n%s", m.log.file.Name(), tail)
		}
		err = errors.Join(err, m.log.err, m.log.file.Close())
	}
	for _, path := range d.private {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return explanation, err
}
