package world

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// meet has each member play its part and leave, and returns how the hub ended.
func meet(t *testing.T, members int, stepLimit time.Duration, part func(*Member)) error {
	hub, err := NewHub(members, false)
	if err != nil {
		t.Fatal(err)
	}
	defer hub.Close()
	for index := range members {
		go func() {
			if m, err := Join(hub.Invitation, index, new(int), func() {}); err == nil {
				part(m)
				m.Leave()
			}
		}()
	}
	return hub.Serve(t.Context(), Host{Orders: 0, Joined: func() {}, StepLimit: stepLimit})
}

func TestAllMembersLearnTheSame(t *testing.T) {
	var mu sync.Mutex
	var learnt []string
	err := meet(t, 3, time.Minute, func(m *Member) {
		var failure error
		if m.Index > 0 {
			failure = errors.New("no")
		}
		own, _ := m.Allot([][]string{{"a", "b"}, {"a", "b"}, {"a", "b", "c"}}[m.Index])
		_, without := m.Allot([]string{"a", "b"})
		line := fmt.Sprint(Share(m, own), without, m.Agree(nil), m.Agree(io.EOF), m.Agree(failure))
		mu.Lock()
		defer mu.Unlock()
		learnt = append(learnt, strings.Replace(line, m.Hosts[0]+":", "HOST:", 1))
	})
	mu.Lock()
	defer mu.Unlock()
	if want := slices.Repeat([]string{"[0 1 2] 2 <nil> EOF rank 1 on HOST: no"}, 3); err != nil || !slices.Equal(learnt, want) {
		t.Errorf("%v: %q", err, learnt)
	}
}

func TestTheMemberAtFaultIsNamed(t *testing.T) {
	for want, misbehave := range map[string]func(*Member){
		") died":                func(m *Member) { m.conn.Close() },
		") failed: EOF":         func(m *Member) { m.Fail(io.EOF) },
		") has been silent for": func(m *Member) { m.left.Store(true) },
		"did not finish a step": func(*Member) {},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			limit := time.Minute
			if strings.Contains(want, "step") {
				limit = 2 * time.Second
			}
			err := meet(t, 3, limit, func(m *Member) {
				if m.Index == 1 {
					misbehave(m)
					<-t.Context().Done()
				}
				m.Barrier()
			})
			if text := fmt.Sprint(err); !strings.HasPrefix(text, "rank 1 ") || !strings.Contains(text, want) {
				t.Error(err)
			}
		})
	}
}

func TestOnlyInvitedMembersOfThisVersionJoin(t *testing.T) {
	for want, c := range map[string]struct {
		rightToken bool
		hello      hello
	}{
		"rank 0 did not join":        {false, hello{Protocol: protocol}},
		"another version of plateau": {true, hello{Protocol: protocol + 1}},
		"not a free one of the 1":    {true, hello{Protocol: protocol, Index: 1}},
	} {
		hub, err := NewHub(1, false)
		if err != nil {
			t.Fatal(err)
		}
		defer hub.Close()
		token, patience := hub.Invitation.Token, time.Minute
		if !c.rightToken {
			token, patience = strings.ToLower(token), watchEvery
		}
		conn, err := knock("tcp", address("", "", hub.Invitation.Port), token)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_ = json.NewEncoder(conn).Encode(message{Hello: &c.hello}) // a stranger is cut off
		if err := hub.Serve(t.Context(), Host{Patience: patience}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
