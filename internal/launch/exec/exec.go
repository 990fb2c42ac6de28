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

// Command is a process to start. Env is added to plateau's own environment.
type Command struct {
	Argv, Env []string
	Dir       string
	// Output gets stdout and stderr together.
	Output io.Writer
}

// Process is a running command. It leads its own process group, so that a terminal's Ctrl-C reaches
// only plateau, and so that a signal to the group reaches nothing else.
type Process struct {
	pid    int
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

	p := &Process{exited: make(chan struct{}), quiet: make(chan struct{}), output: output}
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

// Stop asks the group to end, and kills whatever is left of it after the grace period, or as soon as
// hurry is closed. It returns when the output is complete.
func (p *Process) Stop(grace time.Duration, hurry <-chan struct{}) {
	_ = syscall.Kill(-p.pid, syscall.SIGTERM) // fails only if all are gone
	deadline := time.After(grace)
wait:
	for _, done := range []chan struct{}{p.exited, p.quiet} {
		select {
		case <-done:
		case <-deadline:
			break wait
		case <-hurry:
			break wait
		}
	}
	_ = syscall.Kill(-p.pid, syscall.SIGKILL)
	<-p.exited
	// A process that left the group may hold the pipe open for ever.
	_ = p.output.SetReadDeadline(time.Now().Add(time.Second))
	<-p.quiet
	p.output.Close()
}
