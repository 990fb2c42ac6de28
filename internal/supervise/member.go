package supervise

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"plateau/internal/engine"
	"plateau/internal/launch/exec"
	"plateau/internal/spec"
)

// member is one running process of a job.
type member struct {
	*engine.Process
	host    string
	relay   exec.Relay
	running *exec.Process
	log     *processLog
	evidence
	// spoke and worked are when it last printed anything, and a sign of work.
	spoke, worked moment

	// fell is closed when the process or any one of its ranks has ended, which is sooner than a relay ends.
	fell     chan struct{}
	falling  sync.Once
	fellRank int
	exit     string
}

// launch starts a process of the bound job.
func (d *deployment) launch(p *engine.Process) (*member, error) {
	command, err := d.Launcher.Command(&d.job, p, d.attempt.Dir)
	if err != nil {
		return nil, err
	}
	m := &member{Process: p, host: d.hosts[p.Placement[0].Node], relay: command.Relay, fell: make(chan struct{})}
	m.log = &processLog{secrets: d.Secrets, observe: m.observe}
	if m.log.file, err = d.attempt.CreateLog(p.Name); err != nil {
		return nil, err
	}
	command.Output = m.log
	if m.running, err = exec.Start(command); err != nil {
		m.log.file.Close()
		return nil, fmt.Errorf("start %s: %w", m.title(0), err)
	}
	go func() {
		<-m.running.Exited()
		if m.relay != nil {
			time.Sleep(lastWords)
		}
		m.fall(-1, m.running.Status())
	}()
	return m, nil
}

// lastWords is enough for the end of a relay's output to be read, which names the rank at fault.
const lastWords = 100 * time.Millisecond

func (m *member) observe(text string) {
	now := time.Now()
	if m.spoke.set(now); engine.ShowsWork(text) {
		m.worked.set(now)
	}
	for raw := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == '\r' || c == '\n' }) {
		line := exec.Line{Text: raw}
		if m.relay != nil {
			line = m.relay.Parse(raw)
		}
		if m.add(raw, line, now); line.Exit != "" {
			m.fall(line.Rank, line.Exit)
		}
	}
}

func (m *member) fall(rank int, exit string) {
	m.falling.Do(func() {
		m.fellRank, m.exit = rank, exit
		close(m.fell)
	})
}

// title names the process, or one of its ranks, and where that runs.
func (m *member) title(rank int) string {
	title, host := "the "+m.Name, m.host
	if m.Role == spec.Prefill || m.Role == spec.Decode || m.Name != m.Role {
		title = "worker " + m.Name
	}
	if m.relay != nil && m.Ranks > 1 && rank >= 0 {
		title, host = fmt.Sprintf("rank %d of %s", rank, title), m.relay.Host(rank)
	}
	if net.ParseIP(host) != nil {
		return title
	}
	return title + " on " + host
}

// obituary says how a member that has fallen ended.
func (m *member) obituary() string { return fmt.Sprintf("%s exited (%s)", m.title(m.fellRank), m.exit) }

func (m *member) stop(grace time.Duration, hurry <-chan struct{}) error {
	m.running.Stop(grace, hurry)
	return m.log.close()
}

// explain quotes the earliest error of any rank of stopped members, since the first to exit is often
// only a victim of it, and the end of the suspect's log.
func explain(suspect *member, all []*member) (text string) {
	var culprit *member
	var first *trouble
	for _, m := range all {
		if t := m.earliest(); t != nil && (first == nil || t.began.Before(first.began)) {
			culprit, first = m, t
		}
	}
	tail := quoted(suspect.tail)
	if first != nil && (culprit != suspect || culprit.relay != nil && culprit.Ranks > 1 || !strings.Contains(tail, first.lines[0])) {
		text = fmt.Sprintf("the earliest error is from %s:\n%s\n", culprit.title(first.rank), quoted(first.lines))
	}
	return fmt.Sprintf("%sthe end of %s:\n%s", text, suspect.log.file.Name(), tail)
}
