package world

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Member is one process's place in the world. All members must make the same calls in the same order.
type Member struct {
	Index int
	// Hosts has the host of each member.
	Hosts []string

	token   string
	conn    net.Conn
	sending sync.Mutex
	answers chan []json.RawMessage
	left    atomic.Bool
}

// Join waits until all members are there, and reads the hub's orders. If the hub goes away before Leave,
// lost is called from another goroutine. It must end the process, which may be waiting for a dead peer.
func Join(invitation Invitation, index int, orders any, lost func()) (*Member, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	conn, err := knock("tcp", address(host, invitation.Host, invitation.Port), invitation.Token)
	if err != nil {
		return nil, fmt.Errorf("rank %d on %s cannot reach plateau on %s: %w", index, host, invitation.Host, err)
	}
	m := &Member{Index: index, token: invitation.Token, conn: conn, answers: make(chan []json.RawMessage)}
	m.send(message{Hello: &hello{protocol, index, host, os.Getpid()}})
	go func() {
		for time.Sleep(beatEvery); !m.left.Load(); time.Sleep(beatEvery) {
			m.send(message{})
		}
	}()
	var w welcome
	incoming := json.NewDecoder(conn)
	if incoming.Decode(&w) != nil {
		lost()
	}
	m.Hosts = w.Hosts
	go func() {
		for {
			var answer []json.RawMessage
			if incoming.Decode(&answer) != nil {
				break
			}
			m.answers <- answer
		}
		if !m.left.Load() {
			lost()
		}
	}()
	return m, json.Unmarshal(w.Orders, orders)
}

func (m *Member) send(out message) {
	m.sending.Lock()
	defer m.sending.Unlock()
	_ = json.NewEncoder(m.conn).Encode(out) // the reader learns of a broken connection
}

// Size is the number of members.
func (m *Member) Size() int { return len(m.Hosts) }

// Neighbours is the number of members on this one's host, itself included.
func (m *Member) Neighbours() (count int) {
	for _, host := range m.Hosts {
		if host == m.Hosts[m.Index] {
			count++
		}
	}
	return count
}

// AcrossNodes tells whether the members are on more than one host.
func (m *Member) AcrossNodes() bool { return m.Neighbours() < m.Size() }

// Allot gives each member in turn the first of the things within its reach that no other has, and returns
// the place of this member's in its list. If one goes without, it returns that one's index instead.
func (m *Member) Allot(things []string) (own, without int) {
	taken := map[string]bool{}
	for i, reach := range Share(m, things) {
		free := slices.IndexFunc(reach, func(thing string) bool { return !taken[thing] })
		if free < 0 {
			return -1, i
		}
		if taken[reach[free]] = true; i == m.Index {
			own = free
		}
	}
	return own, -1
}

// Share gives every member the values of all.
func Share[T any](m *Member, value T) []T {
	m.send(message{Share: m.encode(value)})
	values := make([]T, m.Size())
	for i, text := range <-m.answers {
		if err := json.Unmarshal(text, &values[i]); err != nil {
			m.Fail(fmt.Errorf("rank %d is out of step: %w", i, err))
		}
	}
	return values
}

// Barrier returns when all members have called it.
func (m *Member) Barrier() { Share(m, 0) }

// Agree returns the same to all members: the error of the first that has one.
func (m *Member) Agree(err error) error {
	text := ""
	if err != nil {
		text = err.Error()
	}
	texts := Share(m, text)
	first := slices.IndexFunc(texts, func(text string) bool { return text != "" })
	switch {
	case first < 0:
		return nil
	case len(slices.Compact(slices.Clone(texts))) == 1:
		return errors.New(texts[first])
	}
	return fmt.Errorf("rank %d on %s: %s", first, m.Hosts[first], texts[first])
}

// Report gives a value to the hub's owner, and returns when it has dealt with those of all members.
func (m *Member) Report(value any) {
	m.send(message{Report: m.encode(value)})
	<-m.answers
}

func (m *Member) encode(value any) json.RawMessage {
	text, err := json.Marshal(value)
	if err != nil {
		m.Fail(err)
	}
	return text
}

// Fail ends the world, and does not return. The member stays until the hub goes, so that it is not taken for dead.
func (m *Member) Fail(err error) {
	m.send(message{Failure: err.Error()})
	select {}
}

// Leave says that this member is done.
func (m *Member) Leave() {
	m.left.Store(true)
	m.send(message{Goodbye: true})
	m.conn.Close()
}
