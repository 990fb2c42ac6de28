package socket

import (
	"errors"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Being woken is the dearest part of reading an event, and a kernel stamp does not depend on when it
// is read. So under heavy load the poller looks once a pause and is never woken. It does so only
// while a pause is too short to merge a stream's events or to delay the next request noticeably.
const (
	pause            = time.Millisecond
	minEventsInPause = 30
	minPausesInGap   = 10
	minPausesInReply = 1000
	reviewEvery      = 100 * time.Millisecond
)

// Poller wakes the connections that it has adopted. It stands in for the Go runtime's poller, which
// takes a send stamp for an error and spends a second system call on every event.
type Poller struct {
	epoll   int
	closing atomic.Bool
	stopped chan struct{}
	writes  atomic.Int64
	stamped atomic.Bool

	mu     sync.Mutex
	conns  map[int32]*Conn
	serial int32
	waiter *os.File

	polling  sync.Mutex // guards the fields below
	events   [512]unix.EpollEvent
	seen     int
	reviewed time.Duration
	pausing  bool
}

// NewPoller starts a poller that expects about the given number of connections.
func NewPoller(connections int) (*Poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	// Each doubling of a threaded process's descriptor table takes milliseconds: grow it once.
	if high, err := unix.FcntlInt(uintptr(epoll), unix.F_DUPFD_CLOEXEC, connections+64); err == nil {
		unix.Close(high)
	}
	_ = unix.SetNonblock(epoll, true) // cannot fail on a descriptor that was just made
	p := &Poller{epoll: epoll, stopped: make(chan struct{}), conns: make(map[int32]*Conn, connections)}
	go p.run()
	return p, nil
}

// Adopt takes over a connection on which nothing has been written.
func (p *Poller) Adopt(tcp *net.TCPConn) (*Conn, error) {
	defer tcp.Close()
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil, err
	}
	c := &Conn{Conn: tcp, poller: p, ready: make(chan struct{}, 1), drained: true, departed: true}
	var dupErr error
	err = raw.Control(func(fd uintptr) { c.fd, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err = errors.Join(err, dupErr); err != nil {
		return nil, err
	}
	// Where the option is refused, reads are stamped by our own clock and say so.
	p.stamped.Store(unix.SetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPING, stampOptions) == nil)

	p.mu.Lock()
	p.serial++
	c.serial = p.serial
	p.conns[c.serial] = c
	p.mu.Unlock()
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET, Fd: c.serial}
	if err := unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, c.fd, &event); err != nil {
		c.Close()
		return nil, os.NewSyscallError("epoll_ctl", err)
	}
	return c, nil
}

func (p *Poller) forget(c *Conn) (known bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, known = p.conns[c.serial]
	delete(p.conns, c.serial)
	return known
}

// Close stops the poller. Its connections must have been closed.
func (p *Poller) Close() {
	p.closing.Store(true)
	p.mu.Lock()
	if p.waiter != nil {
		_ = p.waiter.SetReadDeadline(epoch) // fails only when it is no longer waiting
	}
	p.mu.Unlock()
	<-p.stopped
	unix.Close(p.epoll)
}

func (p *Poller) run() {
	defer close(p.stopped)
	for !p.closing.Load() {
		if pausing := p.poll(); !pausing {
			p.pollWhenWoken()
		}
		time.Sleep(pause)
	}
}

// pollWhenWoken lets the runtime watch our epoll descriptor until it is time to pause instead. If no
// descriptor is to be had for that, the caller's loop polls by pauses.
func (p *Poller) pollWhenWoken() {
	fd, err := unix.FcntlInt(uintptr(p.epoll), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return
	}
	waiter := os.NewFile(uintptr(fd), "epoll")
	defer waiter.Close()
	p.mu.Lock()
	p.waiter = waiter
	p.mu.Unlock()
	if raw, err := waiter.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) bool { // ends with an error only at Close
			return p.poll() || p.closing.Load()
		})
	}
}

// Yield lets every connection that has news be read before the caller goes on. The runtime looks for
// news only when it has nothing else to run, which in a burst of sending is too seldom.
func (p *Poller) Yield() {
	p.poll()
	runtime.Gosched()
}

// poll wakes every connection that has news, and reports whether to pause before the next look.
func (p *Poller) poll() (pausing bool) {
	p.polling.Lock()
	defer p.polling.Unlock()
	for {
		n, err := unix.EpollWait(p.epoll, p.events[:], 0)
		if err != nil {
			continue // a signal
		}
		p.mu.Lock()
		for _, event := range p.events[:n] {
			if c := p.conns[event.Fd]; c != nil {
				if event.Events&(unix.EPOLLRDHUP|unix.EPOLLHUP) != 0 {
					c.hungUp.Store(true)
				}
				c.wake()
			}
		}
		open := len(p.conns)
		p.mu.Unlock()
		p.seen += n
		p.review(open)
		if n < len(p.events) {
			return p.pausing
		}
		runtime.Gosched()
	}
}

// review decides whether to pause, from the rates of events and requests since the last review.
func (p *Poller) review(open int) {
	now := Now()
	if now-p.reviewed < reviewEvery {
		return
	}
	pauses := float64(now-p.reviewed) / float64(pause)
	events, writes := float64(p.seen)/pauses, float64(p.writes.Swap(0))/pauses
	p.pausing = p.stamped.Load() && events >= minEventsInPause &&
		float64(open) >= events*minPausesInGap && float64(open) >= writes*minPausesInReply
	p.seen, p.reviewed = 0, now
}
