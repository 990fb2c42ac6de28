package socket

import (
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Conn is a stamped connection. Only Interrupt may be called while another call is in progress.
// It has no deadlines.
type Conn struct {
	net.Conn // closed, and kept for its addresses

	fd     int
	serial int32 // tells this connection from an earlier one with the same descriptor
	poller *Poller

	ready       chan struct{}
	hungUp      atomic.Bool
	interrupted atomic.Bool
	drained     bool // the last read emptied the socket, so the next one waits first

	arrival   Arrival
	written   uint32        // bytes so far, modulo 2^32 as the kernel counts them
	departure time.Duration // of the last byte written
	departed  bool          // departure is the kernel's stamp
}

// BeforeConnect is a net.Dialer's Control. Linux deals even local ports first, and once they are gone
// searches them all again for each connection, unless the socket names a range (Linux 6.8 and later).
// This one only names the widest, so the system's range still holds.
func BeforeConnect(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) {
		const anyPort = -1<<16 | 1                                                      // 65535 in the upper half, 1 in the lower
		_ = unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_LOCAL_PORT_RANGE, anyPort) // older kernels are just slower
	})
}

// Arrival describes the latest read.
func (c *Conn) Arrival() Arrival { return c.arrival }

// Departure is when the last byte written left this machine. Call it once a reply has begun.
func (c *Conn) Departure() time.Duration {
	c.collectDeparture()
	return c.departure
}

// HungUp reports whether the peer is known to have closed the connection.
func (c *Conn) HungUp() bool { return c.hungUp.Load() }

// WasReset tells, after an end of file, whether the peer closed without reading what was written.
func (c *Conn) WasReset() bool { return awaitReset(c.fd) }

// Interrupt ends the current and all later reads and writes.
func (c *Conn) Interrupt() {
	c.interrupted.Store(true)
	c.wake()
}

func (c *Conn) wake() {
	select {
	case c.ready <- struct{}{}:
	default:
	}
}

func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	for !c.interrupted.Load() {
		if c.drained {
			<-c.ready
		}
		var control controlBuffer
		n, messages, errno := receive(c.fd, p, &control, 0)
		c.drained = errno == unix.EAGAIN || (errno == 0 && n < len(p) && !c.hungUp.Load())
		switch {
		case errno == unix.EAGAIN:
			c.collectDeparture()
		case errno != 0:
			return 0, os.NewSyscallError("read", errno)
		case n == 0:
			return 0, io.EOF
		default:
			wall, _ := parseStamp(messages)
			at, now := fromWallClock(wall, c.arrival.At)
			c.arrival = Arrival{At: at, Lag: now - at, Kernel: wall != 0}
			return n, nil
		}
	}
	return 0, ErrInterrupted
}

func (c *Conn) Write(p []byte) (int, error) {
	c.poller.writes.Add(1)
	for rest := p; len(rest) > 0; {
		if c.interrupted.Load() {
			return len(p) - len(rest), ErrInterrupted
		}
		c.departure, c.departed = Now(), false
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(c.fd), uintptr(unsafe.Pointer(&rest[0])),
			uintptr(len(rest)), unix.MSG_NOSIGNAL|unix.MSG_DONTWAIT, 0, 0)
		switch errno {
		case 0:
			rest = rest[n:]
			c.written += uint32(n)
			c.collectDeparture()
		case unix.EAGAIN:
			<-c.ready
			c.drained = false // the wake-up may have been for a reply
		default:
			return len(p) - len(rest), os.NewSyscallError("write", errno)
		}
	}
	return len(p), nil
}

// collectDeparture reads send stamps until it has the one for the last byte written. Taking the
// first such stamp keeps a retransmission from shortening a latency.
func (c *Conn) collectDeparture() {
	for !c.departed {
		var control controlBuffer
		_, messages, errno := receive(c.fd, nil, &control, unix.MSG_ERRQUEUE)
		if errno != 0 {
			return
		}
		if wall, lastByte := parseStamp(messages); wall != 0 && lastByte == c.written-1 {
			c.departure, _ = fromWallClock(wall, c.departure)
			c.departed = true
		}
	}
}

// Close releases the descriptor.
func (c *Conn) Close() error {
	if !c.poller.forget(c) {
		return net.ErrClosed
	}
	return unix.Close(c.fd)
}

// SleepUntil returns at the given time of Now's clock, or at once with false when done is closed.
func SleepUntil(t time.Duration, done <-chan struct{}) bool {
	// Go's timers wake up to a millisecond late here, so the kernel times the last stretch.
	if !sleep(t-Now()-time.Millisecond, done) {
		return false
	}
	for rest := t - Now(); rest > 0; rest = t - Now() {
		_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(rest))), nil) // a signal only shortens it
	}
	return true
}
