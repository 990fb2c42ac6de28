package sim

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"plateau/internal/spec"
)

// A router reaches each worker over one connection, whatever the load, so that a rehearsal of 16,384
// streams needs no more descriptors in the router than in the client.
const (
	linkRoute    = "/sim/link"
	linkProtocol = "plateau-sim"
)

// note is a message on a link. To a worker it is a request, or with no tokens its cancellation. From
// a worker it is the tokens so far, and the steps that verified drafts for them.
type note struct{ ID, Prompt, LeastInterval, Tokens, Verified uint64 }

// link sends notes in batches, without ever blocking their sender.
type link struct {
	conn    io.ReadWriteCloser
	mu      sync.Mutex
	outbox  []note
	pending chan struct{}
	// sequences are those in flight, by id.
	sequences sync.Map
}

func newLink(conn io.ReadWriteCloser) *link {
	return &link{conn: conn, pending: make(chan struct{}, 1)}
}

func (l *link) send(n note) {
	l.mu.Lock()
	l.outbox = append(l.outbox, n)
	l.mu.Unlock()
	signal(l.pending)
}

// run carries notes both ways until the connection ends.
func (l *link) run(receive func(note)) error {
	done := make(chan struct{})
	defer close(done)
	defer l.conn.Close()
	go func() {
		for {
			select {
			case <-l.pending:
			case <-done:
				return
			}
			l.mu.Lock()
			batch := l.outbox
			l.outbox = nil
			l.mu.Unlock()
			_ = binary.Write(l.conn, binary.LittleEndian, batch) // reading fails too
		}
	}()
	for reader := bufio.NewReader(l.conn); ; {
		var n note
		if err := binary.Read(reader, binary.LittleEndian, &n); err != nil {
			return err
		}
		receive(n)
	}
}

// serveLink is a worker's end.
func (s *Server) serveLink(w http.ResponseWriter, _ *http.Request) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", linkProtocol)
	l := newLink(conn)
	_ = l.run(func(n note) { // the router's going is not the worker's fault
		if known, inFlight := l.sequences.LoadAndDelete(n.ID); inFlight {
			known.(*sequence).abandoned.Store(true)
		} else if n.Tokens > 0 && n.Tokens <= MaxSize && n.Prompt > 0 && n.Prompt <= MaxSize {
			q := &sequence{promptTokens: int(n.Prompt), maxTokens: int(n.Tokens), leastInterval: int(n.LeastInterval), transferred: s.Role == spec.Decode}
			q.deliver = func(tokens int) {
				if l.send(note{ID: n.ID, Tokens: uint64(tokens), Verified: uint64(q.verified)}); tokens == q.maxTokens {
					l.sequences.Delete(n.ID)
				}
			}
			l.sequences.Store(n.ID, q)
			s.engine.submit(q)
		}
	})
}

// pool is the router's links to the workers of one role, which take requests in turn.
type pool struct {
	links []*link
	next  atomic.Uint64
}

// forwarded is a request at one worker.
type forwarded struct {
	*sequence
	tokens  int
	deliver func(tokens int)
}

func (p *pool) forward(f *forwarded) {
	id := p.next.Add(1)
	l := p.links[id%uint64(len(p.links))]
	l.sequences.Store(id, f)
	l.send(note{ID: id, Prompt: uint64(f.promptTokens), LeastInterval: uint64(f.leastInterval), Tokens: uint64(f.tokens)})
}

// route is the router's work: each request goes to a prefill worker, if there are any, and then to a
// decode worker. It ends when a worker does.
func (s *Server) route(ctx context.Context) error {
	var prefill, decode pool
	lost := make(chan error, len(s.Prefill)+len(s.Decode))
	for workers, addresses := range map[*pool][]string{&prefill: s.Prefill, &decode: s.Decode} {
		for _, address := range addresses {
			l := dialLink(ctx, address)
			if l == nil {
				return nil
			}
			workers.links = append(workers.links, l)
			go func() { lost <- fmt.Errorf("lost the worker at %s: %w", address, l.run(l.relay)) }()
		}
	}
	s.submit = func(q *sequence) {
		decoding := &forwarded{q, q.maxTokens, q.deliver}
		if len(prefill.links) == 0 {
			decode.forward(decoding)
		} else {
			prefill.forward(&forwarded{q, 1, func(int) { decode.forward(decoding) }})
		}
	}
	s.routing.Store(true)
	select {
	case <-ctx.Done():
		return nil
	case err := <-lost:
		time.Sleep(lingerAfterLoss)
		return err
	}
}

// lingerAfterLoss lets whoever watches both see the worker's end before the router's.
const lingerAfterLoss = 200 * time.Millisecond

// relay is the router's end of a link.
func (l *link) relay(n note) {
	known, inFlight := l.sequences.Load(n.ID)
	if !inFlight {
		return
	}
	f := known.(*forwarded)
	f.verified = int(n.Verified)
	if finished := int(n.Tokens) == f.tokens; finished || f.abandoned.Load() {
		if l.sequences.Delete(n.ID); !finished {
			l.send(note{ID: n.ID})
		}
	}
	f.deliver(int(n.Tokens))
}

// dialLink waits for a worker to come up, and returns nil only if ctx ends first.
func dialLink(ctx context.Context, address string) *link {
	for transport := new(http.Transport); ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+linkRoute, nil)
		if err != nil {
			continue
		}
		request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {linkProtocol}}
		if response, err := transport.RoundTrip(request); err == nil {
			if conn, upgraded := response.Body.(io.ReadWriteCloser); upgraded {
				return newLink(conn)
			}
			response.Body.Close()
		}
	}
	return nil
}
