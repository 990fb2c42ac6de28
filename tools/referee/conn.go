package main

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// listener yields new connections and also those the pacer has finished with,
// which is how keep-alive survives hijacking.
type listener struct {
	*net.TCPListener
	tls   *tls.Config // nil for plain HTTP
	ready chan *conn
	done  chan struct{} // closed once err is set
	err   error
}

func listen(addr string, secure *tls.Config) (*listener, error) {
	tcpAddr, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return nil, err
	}
	if !tcpAddr.IP.IsLoopback() {
		return nil, fmt.Errorf("%q is not a loopback address", addr)
	}
	tcp, err := net.ListenTCP("tcp", tcpAddr)
	if err != nil {
		return nil, err
	}
	// Accepted sockets inherit the option. Where it is refused, a request
	// counts as having arrived when it was read.
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_TIMESTAMPNS, 1)
		})
	}
	l := &listener{TCPListener: tcp, tls: secure, ready: make(chan *conn), done: make(chan struct{})}
	go l.acceptLoop()
	return l, nil
}

func (l *listener) acceptLoop() {
	defer close(l.done)
	for {
		var tcp *net.TCPConn
		if tcp, l.err = l.AcceptTCP(); l.err != nil {
			return
		}
		c := &conn{TCPConn: tcp}
		if c.raw, l.err = tcp.SyscallConn(); l.err != nil {
			return
		}
		if l.err = c.raw.Control(func(fd uintptr) { c.fd = fd }); l.err != nil {
			return
		}
		if l.tls != nil {
			c.beneath = &beneathTLS{conn: c}
			c.secure = tls.Server(c.beneath, l.tls)
		}
		l.ready <- c
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.ready:
		return c, nil
	case <-l.done:
		// Not wrapped: net/http would retry a "temporary" error for ever, and
		// a yardstick that is out of descriptors should stop and say so.
		return nil, fmt.Errorf("listener stopped: %s", l.err.Error())
	}
}

// reuse gives c back to the HTTP server for its next request.
func (l *listener) reuse(c *conn) {
	select {
	case l.ready <- c:
	case <-l.done:
		c.Close()
	}
}

// conn is a TCP connection that knows when the kernel received the bytes it
// last read.
type conn struct {
	*net.TCPConn
	raw     syscall.RawConn
	fd      uintptr
	control [64]byte
	arrived atomic.Int64 // Unix nanoseconds; 0 if unknown

	secure  *tls.Conn // nil for plain HTTP
	beneath *beneathTLS
}

func (c *conn) Read(p []byte) (int, error) {
	if c.secure != nil {
		return c.secure.Read(p)
	}
	return c.readStamped(p)
}

func (c *conn) Write(p []byte) (int, error) {
	if c.secure != nil {
		return c.secure.Write(p)
	}
	return c.TCPConn.Write(p)
}

func (c *conn) readStamped(p []byte) (n int, err error) {
	var controlLen int
	waitErr := c.raw.Read(func(fd uintptr) bool {
		n, controlLen, _, _, err = syscall.Recvmsg(int(fd), p, c.control[:], 0)
		return !errors.Is(err, syscall.EAGAIN)
	})
	switch {
	case waitErr != nil:
		return 0, waitErr
	case err != nil:
		return 0, err
	case n == 0 && len(p) > 0:
		return 0, io.EOF
	}
	// SCM_TIMESTAMPNS is the only control message asked for.
	var ts syscall.Timespec
	if controlLen > syscall.CmsgLen(0) {
		_, _ = binary.Decode(c.control[syscall.CmsgLen(0):controlLen], binary.NativeEndian, &ts)
	}
	c.arrived.Store(ts.Nano())
	return n, nil
}

// readLag is how long the bytes last read had been waiting at the given time.
func (c *conn) readLag(now time.Time) time.Duration {
	arrived := c.arrived.Load()
	if arrived == 0 {
		return 0
	}
	return max(0, now.Sub(time.Unix(0, arrived)))
}

// tryWrite writes as much of p as the socket takes without blocking. It goes
// around the Go scheduler, so the caller must be the only user of c.
func (c *conn) tryWrite(p []byte) (int, error) {
	if c.secure != nil {
		return c.beneath.trySeal(p)
	}
	return c.writeNow(p)
}

func (c *conn) writeNow(p []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(syscall.SYS_WRITE, c.fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	switch errno {
	case 0:
		return int(n), nil
	case syscall.EAGAIN, syscall.EINTR:
		return 0, nil
	}
	return 0, errno
}
