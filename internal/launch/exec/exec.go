// Package exec starts a process on this machine, and stops it with all that it started.
package exec

import (
	"io"
	"os"
	osexec "os/exec"
	"runtime"
	"syscall"
	"time"
)

// relayPatience is how long a relay gets to kill what it stands for.
const relayPatience = 5 * time.Second

// Command is a process to start. Env is added to plateau's own environment.
type Command struct {
	Argv, Env []string
	Dir       string
	// Output gets stderr, and stdout too unless that is given.
	Output        io.Writer
	Stdin, Stdout *os.File
	// Relay is set for a process that only stands for ranks elsewhere, as srun does. It passes SIGINT on
	// to them, and kills them at SIGTERM.
	Relay Relay
}

// Relay reads what a relay prints.
type Relay interface {
	Parse(text string) Line
	// Host is where a rank runs.
	Host(rank int) string
}

// Line is one line of a process's output.
type Line struct {
	// Rank printed it or, if Exit is set, is the one that it tells of. It is -1 for the relay's other remarks.
	Rank int
	Text string
	// Exit says how the rank ended.
	Exit string
	// Evicted says why the scheduler ended the whole step, if it gave a reason.
	Evicted string
}

// Process is a running command. It leads its own process group, so that a terminal's Ctrl-C reaches
// only plateau, and so that a signal to the group reaches nothing else.
type Process struct {
	pid    int
	relays bool
	exited chan struct{}
	quiet  chan struct{} // closed once no process holds the output any more
	output *os.File
	state  *os.ProcessState
}

// Start starts a command.
func Start(c Command) (*Process, error) {
	output, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	cmd := osexec.Command(c.Argv[0], c.Argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = c.Dir, input, input, attributes()
	cmd.Env = append(cmd.Environ(), c.Env...)
	if c.Stdin != nil {
		cmd.Stdin = c.Stdin
	}
	if c.Stdout != nil {
		cmd.Stdout = c.Stdout
	}

	p := &Process{relays: c.Relay != nil, exited: make(chan struct{}), quiet: make(chan struct{}), output: output}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the parent whose death ends the child is the thread that started it
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // the state tells the same
			p.state = cmd.ProcessState
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		output.Close()
		return nil, err
	}
	p.pid = cmd.Process.Pid
	go func() {
		defer close(p.quiet)
		_, _ = io.Copy(c.Output, output) // ends with an error only when Stop closes the pipe
	}()
	return p, nil
}

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Status says how the process ended, such as "exit status 1" or "signal: killed". Call it after Exited.
func (p *Process) Status() string { return p.state.String() }

// Succeeded reports whether the process ended with status 0. Call it after Exited.
func (p *Process) Succeeded() bool { return p.state.Success() }

// Stop asks the group to end, and kills whatever is left of it after the grace period, or as soon as
// hurry is closed. It returns when the output is complete.
func (p *Process) Stop(grace time.Duration, hurry <-chan struct{}) {
	if p.relays {
		p.signalRelay(syscall.SIGINT)
		p.await(grace, hurry)
		p.signalRelay(syscall.SIGTERM)
		p.await(relayPatience, nil)
	} else {
		_ = syscall.Kill(-p.pid, syscall.SIGTERM) // fails only if all are gone
		p.await(grace, hurry)
	}
	_ = syscall.Kill(-p.pid, syscall.SIGKILL)
	<-p.exited
	// A process that left the group may hold the pipe open for ever.
	_ = p.output.SetReadDeadline(time.Now().Add(time.Second))
	<-p.quiet
	p.output.Close()
}

func (p *Process) signalRelay(signal syscall.Signal) {
	select {
	case <-p.exited:
	default:
		_ = syscall.Kill(p.pid, signal)
	}
}

func (p *Process) await(limit time.Duration, hurry <-chan struct{}) {
	deadline := time.After(limit)
	for _, done := range []chan struct{}{p.exited, p.quiet} {
		select {
		case <-done:
		case <-deadline:
			return
		case <-hurry:
			return
		}
	}
}
