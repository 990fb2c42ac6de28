//go:build !linux

package socket

import (
	"net"
	"runtime"
	"syscall"
	"time"
)

// Poller has nothing to do where the kernel gives TCP no stamps.
type Poller struct{}

// NewPoller returns a poller.
func NewPoller(int) (*Poller, error) { return &Poller{}, nil }

// Adopt takes over a connection.
func (*Poller) Adopt(tcp *net.TCPConn) (*Conn, error) { return &Conn{TCPConn: tcp}, nil }

// Yield lets other goroutines run.
func (*Poller) Yield() { runtime.Gosched() }

// Close does nothing.
func (*Poller) Close() {}

// BeforeConnect is a net.Dialer's Control.
func BeforeConnect(_, _ string, _ syscall.RawConn) error { return nil }

// Conn is a connection stamped by this process's own clock.
type Conn struct {
	*net.TCPConn
	arrival   Arrival
	departure time.Duration
}

// Arrival describes the latest read.
func (c *Conn) Arrival() Arrival { return c.arrival }

// Departure is when the last write began.
func (c *Conn) Departure() time.Duration { return c.departure }

// HungUp is never known ahead of a write here.
func (*Conn) HungUp() bool { return false }

// WasReset tells, after an end of file, whether the peer closed without reading what was written.
func (c *Conn) WasReset() (reset bool) {
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { reset = awaitReset(int(fd)) }) // a closed socket was not reset
	}
	return reset
}

// Interrupt ends the current and all later reads and writes.
func (c *Conn) Interrupt() { _ = c.SetDeadline(epoch) }

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if n > 0 {
		c.arrival = Arrival{At: Now()}
	}
	return n, err
}

func (c *Conn) Write(p []byte) (int, error) {
	c.departure = Now()
	return c.TCPConn.Write(p)
}

// SleepUntil returns at the given time of Now's clock, or at once with false when done is closed.
func SleepUntil(t time.Duration, done <-chan struct{}) bool { return sleep(t-Now(), done) }
