package load

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"plateau/internal/socket"
)

const (
	// dialWindow paces dialling: a burst that overflows a server's accept queue leaves connections
	// that only the client believes in.
	dialWindow = 32
	// minPatience is the least wait for an answer before dialling afresh. The kernel would wait a
	// second to repeat a SYN that a full accept queue dropped.
	minPatience = 50 * time.Millisecond
	dialTimeout = 30 * time.Second

	readBuffer     = 1 << 10
	maxHeaderBytes = 256 << 10
)

var errLongHeader = fmt.Errorf("the reply's header is longer than %d KiB", maxHeaderBytes>>10)

// connection is an HTTP/1.1 connection, with or without TLS above its stamped socket.
type connection struct {
	socket *socket.Conn
	stream io.ReadWriter
	reader *bufio.Reader
	// headerRoom is what a header that is being read may still take; negative in a body.
	headerRoom int
}

func (c *connection) Read(p []byte) (int, error) {
	if c.headerRoom == 0 {
		return 0, errLongHeader
	}
	if c.headerRoom < 0 {
		return c.stream.Read(p)
	}
	n, err := c.stream.Read(p[:min(len(p), c.headerRoom)])
	c.headerRoom -= n
	return n, err
}

// dialer opens the connections of one load, all to the address that answered first.
type dialer struct {
	host   string
	tls    *tls.Config
	poller *socket.Poller
	window chan struct{}

	mu       sync.Mutex
	address  string
	patience time.Duration
}

func newDialer(target Target, connections int) (*dialer, error) {
	d := &dialer{window: make(chan struct{}, dialWindow), patience: dialTimeout}
	port := "80"
	if target.URL.Scheme == "https" {
		port = "443"
		d.tls = &tls.Config{
			ServerName: target.URL.Hostname(), InsecureSkipVerify: target.Insecure, NextProtos: []string{"http/1.1"},
			DynamicRecordSizingDisabled: true,
			// A post-quantum key exchange would double the cost of thousands of handshakes.
			CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384},
		}
	}
	d.host = net.JoinHostPort(target.URL.Hostname(), cmp.Or(target.URL.Port(), port))
	d.address = d.host
	var err error
	d.poller, err = socket.NewPoller(connections)
	return d, err
}

func (d *dialer) close() { d.poller.Close() }

// dialAll opens n connections, or none.
func (d *dialer) dialAll(ctx context.Context, n int) (conns []*connection, err error) {
	conns = make([]*connection, max(n, 1))
	if conns[0], err = d.dial(ctx); err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	var dialled atomic.Int64
	for range min(dialWindow, n-1) {
		group.Go(func() (err error) {
			for i := dialled.Add(1); i < int64(n); i = dialled.Add(1) {
				if conns[i], err = d.dial(ctx); err != nil {
					return fmt.Errorf("connection %d of %d: %w", i+1, n, err)
				}
			}
			return nil
		})
	}
	if err = group.Wait(); err == nil {
		return conns, nil
	}
	for _, conn := range conns {
		if conn != nil {
			conn.socket.Close()
		}
	}
	return nil, err
}

func (d *dialer) dial(ctx context.Context) (*connection, error) {
	select {
	case d.window <- struct{}{}:
		defer func() { <-d.window }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	tcp, err := d.connect(ctx)
	if err != nil {
		return nil, d.explain(ctx, err)
	}
	c := &connection{}
	if c.socket, err = d.poller.Adopt(tcp); err != nil {
		return nil, d.explain(ctx, err)
	}
	c.stream, c.reader = c.socket, bufio.NewReaderSize(c, readBuffer)
	if d.tls == nil {
		return c, nil
	}
	secure := tls.Client(c.socket, d.tls)
	defer context.AfterFunc(ctx, c.socket.Interrupt)()
	if err := secure.Handshake(); err != nil {
		c.socket.Close()
		return nil, d.explain(ctx, err)
	}
	c.stream = secure
	return c, nil
}

func (d *dialer) connect(ctx context.Context) (*net.TCPConn, error) {
	d.mu.Lock()
	address, patience := d.address, d.patience
	d.mu.Unlock()
	for {
		began := time.Now()
		conn, err := (&net.Dialer{Timeout: patience, KeepAlive: -1, Control: socket.BeforeConnect}).DialContext(ctx, "tcp", address)
		if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() && ctx.Err() == nil {
			patience += patience / 2
			continue
		}
		if err != nil {
			return nil, err
		}
		d.mu.Lock()
		if d.patience == dialTimeout {
			d.address, d.patience = conn.RemoteAddr().String(), minPatience+4*time.Since(began)
		}
		d.mu.Unlock()
		return conn.(*net.TCPConn), nil
	}
}

// explain adds the likely cause to a failure to connect.
func (d *dialer) explain(ctx context.Context, err error) error {
	hint := ""
	switch _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); {
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("connection refused by %s: no server is listening there", d.host)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("%s accepted no connection for %s: it is unreachable, hung, or at its own descriptor limit (ulimit -n)", d.host, dialTimeout)
	case errors.Is(err, syscall.EMFILE):
		hint = " (the descriptor limit is too low for the requests in flight: raise ulimit -n)"
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		hint = " (this machine is out of local ports: see net.ipv4.ip_local_port_range)"
	case untrusted:
		hint = " (name the authority's certificate in SSL_CERT_FILE, or skip the check with --insecure)"
	}
	return fmt.Errorf("connect to %s: %w%s", d.host, err, hint)
}
