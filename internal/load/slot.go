package load

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"

	"plateau/internal/openai"
	"plateau/internal/result"
	"plateau/internal/socket"
	"plateau/internal/workload"
)

// maxTrailing is how much may follow the end of a reply on a connection that is to be used again.
const maxTrailing = 64 << 10

// longRequest is a size that takes long enough to render for replies to pile up meanwhile.
const longRequest = 64 << 10

// slot carries one request at a time over its own connection.
type slot struct {
	*run
	record  result.Record
	body    io.Reader
	replies openai.Reader
	freeAt  int64
	hungUp  bool

	// For the watchdog, on the records' clock.
	waitingSince atomic.Int64 // the send or the last token; zero when idle
	heardAt      atomic.Int64 // the last token of this or an earlier request
	trailing     atomic.Bool  // the reply is complete but its body has not ended

	connMu      sync.Mutex // held to replace conn, and by the watchdog to use it
	conn        *connection
	interrupted *result.Finding
}

// stackBallast makes a slot's stack reach its full size at once, before the clock starts, and keeps
// the collector from shrinking it. Thousands of stacks that grow at their first tokens hold up reading.
type stackBallast [2 << 10]byte

//go:noinline
func (b *stackBallast) grow() {
	var rest [2]stackBallast
	rest[len(b)%2] = *b
	*b = rest[1]
}

func (s *slot) serve(started func()) {
	var ballast stackBallast
	ballast.grow()
	started()
	defer s.setConn(nil)
	for next := range s.work {
		r := &s.record
		*r = result.Record{
			Index: next.Index, DueNs: int64(next.Due), ReadyNs: int64(next.Due),
			WantPromptTokens: next.PromptTokens, WantOutputTokens: next.OutputTokens, SharedTokens: next.SharedTokens,
		}
		if next.queued {
			r.ReadyNs = max(r.ReadyNs, s.freeAt)
		}
		if !s.OpenLoop {
			r.DueNs = r.ReadyNs
		}
		if s.perform(next.Request) {
			s.freeAt = r.EndNs
			s.keep(r)
		}
	}
}

// perform fills the record, or reports that the load stopped before the request could be sent.
func (s *slot) perform(request workload.Request) bool {
	for retry := false; ; retry = true {
		if !s.connect() {
			return retry && !s.sated.Load() && s.fail(&result.Finding{Code: result.FailConnect, Message: cause(s.halted).Message})
		}
		m, err := s.encoder.encode(request)
		if err != nil {
			s.halt(&result.Finding{Code: result.EndBadPrompt, Message: err.Error()})
			return false
		}
		if len(m.bytes) > longRequest {
			s.dialer.poller.Yield()
		}
		if !socket.SleepUntil(s.start+request.Due, s.halted.Done()) || !s.connect() {
			return false
		}
		s.Progress.InFlight.Add(1)
		unread, err := s.exchange(m)
		s.Progress.InFlight.Add(-1)
		s.waitingSince.Store(0)
		if why := s.takeInterruption(); why != nil {
			s.setConn(nil)
			if failure := s.record.Failure; err != nil || failure != nil && failure.Code == result.FailCut {
				return s.fail(why)
			}
		}
		if err == nil {
			return true
		}
		s.setConn(nil)
		if retry || !unread {
			return s.fail(replyFailure(err))
		}
	}
}

// connect makes sure of a connection that the server has not closed, or halts the load.
func (s *slot) connect() bool {
	if s.halted.Err() != nil {
		return false
	}
	if s.conn != nil && !s.conn.socket.HungUp() {
		return true
	}
	s.setConn(nil)
	dialled := make(chan error)
	go func() { // dialling would leave this long-lived goroutine with a large stack
		conn, err := s.dialer.dial(s.halted)
		s.setConn(conn)
		dialled <- err
	}()
	if err := <-dialled; err != nil {
		s.halt(&result.Finding{Code: result.EndUnreachable, Message: err.Error()})
		return false
	}
	return true
}

// exchange sends a request and reads its reply into the record. An error means that no reply began;
// unread then tells whether the server had closed the connection without taking the request.
func (s *slot) exchange(m *message) (unread bool, err error) {
	c, r := s.conn, &s.record
	r.WriteNs = s.sinceStart(socket.Now())
	s.waitingSince.Store(r.WriteNs)
	_, writeErr := c.stream.Write(m.bytes)
	s.encoder.release(m)

	// Even after a failed write there may be a reply that says why, such as 413.
	c.headerRoom = maxHeaderBytes
	_, err = c.reader.Peek(1)
	r.SentNs = s.sinceStart(c.socket.Departure())
	if err != nil {
		return writeErr != nil || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.EOF) && c.socket.WasReset(), err
	}
	response, err := readHeader(c) //nolint:bodyclose // closing would wait for the rest; the connection is closed instead
	if err != nil {
		return false, err
	}
	if response.Header.Get(openai.SimulatedHeader) != "" {
		s.simulated.Store(true)
	}
	status, reusable := response.StatusCode, !response.Close && writeErr == nil
	s.body = response.Body
	s.replies.Read(s, status, s.Format.Stream, r)
	r.EndNs = s.Stamp().AtNs
	if c.socket.Arrival().Kernel {
		s.kernelReads.Add(1)
	} else {
		s.kernelReads.Add(-1)
	}
	if s.hungUp {
		r.Failure, reusable = new(*surplus), false
	}
	if !reusable || !s.drain() {
		s.setConn(nil)
	}
	return false, nil
}

// readHeader skips informational replies such as 100 Continue.
func readHeader(c *connection) (*http.Response, error) {
	for {
		response, err := http.ReadResponse(c.reader, nil)
		if err != nil || response.StatusCode >= http.StatusOK {
			c.headerRoom = -1
			return response, err
		}
	}
}

// drain reads to the end of the body, and reports whether the connection is clean for another request.
func (s *slot) drain() bool {
	s.trailing.Store(true)
	defer s.trailing.Store(false)
	_, err := io.CopyN(io.Discard, s.body, maxTrailing)
	s.body = nil
	return errors.Is(err, io.EOF) && s.conn.reader.Buffered() == 0
}

// Read, Stamp and Alive make the slot the source of its current reply.
func (s *slot) Read(p []byte) (int, error) {
	// Only a request that is decoding is dropped: servers notice that at their next write, and no KV transfer is cut.
	if s.hungUp = s.sated.Load() && s.record.FirstTokenNs != 0; s.hungUp {
		return 0, surplus
	}
	return s.body.Read(p)
}

func (s *slot) Stamp() openai.Stamp {
	arrival := s.conn.socket.Arrival()
	return openai.Stamp{AtNs: max(s.sinceStart(arrival.At), s.record.SentNs), LagNs: int64(arrival.Lag)}
}

func (s *slot) Alive(atNs int64) {
	s.waitingSince.Store(atNs)
	s.heardAt.Store(atNs)
}

// fail gives the record its failure. It always reports that there is a record to keep.
func (s *slot) fail(why *result.Finding) bool {
	s.record.Failure, s.record.EndNs = why, s.sinceStart(socket.Now())
	return true
}

func replyFailure(err error) *result.Finding {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
		return &result.Finding{Code: result.FailCut, Message: "the server closed the connection without a reply"}
	}
	return &result.Finding{Code: result.FailMalformed, Message: fmt.Sprintf("no HTTP reply: %.300s", err)}
}

// setConn replaces the connection and closes the old one.
func (s *slot) setConn(conn *connection) {
	s.connMu.Lock()
	defer s.connMu.Unlock()
	if s.conn != nil {
		s.conn.socket.Close()
	}
	s.conn = conn
}

// interrupt ends the request in flight, if there is one, with the given failure.
func (s *slot) interrupt(why *result.Finding) {
	s.connMu.Lock()
	defer s.connMu.Unlock()
	if s.conn != nil && s.interrupted == nil && s.waitingSince.Load() != 0 {
		s.interrupted = why
		s.conn.socket.Interrupt()
	}
}

func (s *slot) takeInterruption() (why *result.Finding) {
	s.connMu.Lock()
	defer s.connMu.Unlock()
	why, s.interrupted = s.interrupted, nil
	return why
}
