package world

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	watchEvery = 250 * time.Millisecond
	// blameDelay lets a death be seen before the failures that it causes in other members are believed.
	blameDelay = 300 * time.Millisecond
)

// Hub is where the members meet.
type Hub struct {
	Invitation Invitation
	// Hosts has the host of each member, once all have joined.
	Hosts []string

	listener net.Listener
	seats    []seat
	events   chan event
	closed   chan struct{}
}

type seat struct {
	hello
	conn    net.Conn
	waiting *message
	gone    bool
	// silent is counted in ticks, so that a hub that was itself suspended blames nobody.
	silent time.Duration
}

func (s *seat) String() string { return fmt.Sprintf("rank %d (pid %d on %s)", s.Index, s.PID, s.Host) }

type event struct {
	index int
	conn  net.Conn
	*message
}

// NewHub starts listening for a number of members.
func NewHub(members int, acrossNodes bool) (*Hub, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	listener, port, err := listen(acrossNodes)
	if err != nil {
		return nil, err
	}
	h := &Hub{
		Invitation: Invitation{host, port, rand.Text()}, listener: listener,
		seats: make([]seat, members), events: make(chan event), closed: make(chan struct{}),
	}
	go admit(listener, h.Invitation.Token, h.hear)
	return h, nil
}

// hear passes on a connection's messages, and then its end as an event without one.
func (h *Hub) hear(conn net.Conn) {
	go func() {
		<-h.closed
		conn.Close()
	}()
	for incoming, e := json.NewDecoder(conn), (event{-1, conn, nil}); ; {
		if e.message = new(message); incoming.Decode(e.message) != nil {
			e.message = nil
		} else if e.Hello != nil {
			e.index = e.Hello.Index
		}
		select {
		case h.events <- e:
		case <-h.closed:
			return
		}
		if e.message == nil {
			return
		}
	}
}

// Close sends away whatever members are left.
func (h *Hub) Close() {
	h.listener.Close()
	close(h.closed)
}

// Host is what the owner of a hub does.
type Host struct {
	// Orders go to every member.
	Orders any
	// Joined is called when all members are there.
	Joined func()
	// Reports gets one report from each member.
	Reports func([]json.RawMessage) error
	// Patience is the longest wait for the members to join, if not zero, and StepLimit for each of their steps.
	Patience, StepLimit time.Duration
}

// Serve returns when all members have left, or with an error that names the one at fault.
func (h *Hub) Serve(ctx context.Context, host Host) error {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	var (
		waited  time.Duration
		failure error
		believe <-chan time.Time
	)
	for slices.ContainsFunc(h.seats, func(s seat) bool { return !s.gone }) {
		var err error
		select {
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-believe:
			err = failure
		case <-ticker.C:
			waited += watchEvery
			err = h.watch(waited, &host)
		case e := <-h.events:
			if e.message != nil && e.Failure != "" && failure == nil {
				failure, believe = fmt.Errorf("%s failed: %s", &h.seats[e.index], e.Failure), time.After(blameDelay)
			}
			if err = h.take(e); err == nil && len(h.awaited()) == 0 {
				waited, err = 0, h.answer(&host)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (h *Hub) take(e event) error {
	switch {
	case e.message == nil && (e.index < 0 || h.seats[e.index].gone):
		return nil
	case e.message == nil:
		return &Death{e.index, h.seats[e.index].String()}
	case e.Hello != nil && e.Hello.Protocol != protocol:
		return fmt.Errorf("rank %d is another version of plateau: build plateau and plateau-rank from the same source", e.index)
	case e.index < 0 || e.index >= len(h.seats) || e.Hello != nil && h.seats[e.index].conn != nil:
		return fmt.Errorf("a process joined as rank %d, which is not a free one of the %d", e.index, len(h.seats))
	}
	s := &h.seats[e.index]
	if e.Hello != nil {
		s.hello, s.conn = *e.Hello, e.conn
	}
	if e.Hello != nil || e.Share != nil || e.Report != nil {
		s.waiting = e.message
	}
	s.silent, s.gone = 0, s.gone || e.Goodbye
	return nil
}

// Death is the end of a member that had not left.
type Death struct {
	Index int
	who   string
}

func (d *Death) Error() string { return d.who + " died" }

// awaited lists the members that have not finished the present step.
func (h *Hub) awaited() (indices []string) {
	for i := range h.seats {
		if h.seats[i].waiting == nil {
			indices = append(indices, strconv.Itoa(i))
		}
	}
	return indices
}

func (h *Hub) watch(waited time.Duration, host *Host) error {
	for i := range h.seats {
		s := &h.seats[i]
		if s.silent += watchEvery; s.conn != nil && !s.gone && s.silent > silenceLimit {
			return fmt.Errorf("%s has been silent for %s: it is stopped, or its node is lost", s, silenceLimit)
		}
	}
	switch {
	case h.Hosts == nil && host.Patience > 0 && waited > host.Patience:
		return &Absence{strings.Join(h.awaited(), ", "), host.Patience}
	case h.Hosts != nil && waited > host.StepLimit:
		return fmt.Errorf("rank %s did not finish a step within %s: if it only needs longer, raise --timeout", strings.Join(h.awaited(), ", "), host.StepLimit)
	}
	return nil
}

// Absence is the failure of members to join.
type Absence struct {
	who    string
	waited time.Duration
}

func (a *Absence) Error() string {
	return fmt.Sprintf("rank %s did not join within %s", a.who, a.waited)
}

// answer ends a step that all members have reached.
func (h *Hub) answer(host *Host) error {
	var hosts []string
	var shares, reports []json.RawMessage
	for i := range h.seats {
		s := &h.seats[i]
		hosts, shares, reports = append(hosts, s.Host), append(shares, s.waiting.Share), append(reports, s.waiting.Report)
		s.waiting = nil
	}
	var answer any = shares
	if h.Hosts == nil {
		orders, err := json.Marshal(host.Orders)
		if err != nil {
			return err
		}
		h.Hosts, answer = hosts, welcome{hosts, orders}
		host.Joined()
	} else if reports[0] != nil {
		if err := host.Reports(reports); err != nil {
			return err
		}
	}
	text, err := json.Marshal(answer)
	for i := range h.seats {
		go h.seats[i].conn.Write(text) //nolint:errcheck // a member that cannot take it is soon found dead or silent
	}
	return err
}
