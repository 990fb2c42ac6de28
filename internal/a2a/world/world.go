// Package world joins the processes of a benchmark. Each member keeps one connection to a hub, which
// relays what they tell each other and notices when one is lost. No timed data goes this way.
package world

import (
	"crypto/subtle"
	"encoding/json"
	"io"
	"net"
	"time"
)

// protocol changes whenever plateau and plateau-rank must be rebuilt together.
const protocol = 1

const (
	beatEvery = time.Second
	// silenceLimit is how long a member may go unheard.
	silenceLimit = 4 * time.Second
	// greetingLimit bounds the wait for a stranger's first bytes.
	greetingLimit = 10 * time.Second
)

// Invitation is all that a member needs to join. Whoever lacks its token is not let in.
type Invitation struct {
	Host  string `json:"host"`
	Port  string `json:"port"`
	Token string `json:"token"`
}

// message is what a member sends; one with nothing in it is a heartbeat.
type message struct {
	Hello *hello `json:"hello,omitempty"`
	// Share is relayed to all members, and Report goes to the hub's owner. Either is answered once every
	// member has sent one.
	Share   json.RawMessage `json:"share,omitempty"`
	Report  json.RawMessage `json:"report,omitempty"`
	Failure string          `json:"failure,omitempty"`
	Goodbye bool            `json:"goodbye,omitempty"`
}

type hello struct {
	Protocol int    `json:"protocol"`
	Index    int    `json:"index"`
	Host     string `json:"host"`
	PID      int    `json:"pid"`
}

type welcome struct {
	Hosts  []string        `json:"hosts"`
	Orders json.RawMessage `json:"orders"`
}

// listen opens a port: to other nodes only if there are any.
func listen(acrossNodes bool) (listener net.Listener, port string, err error) {
	address := "127.0.0.1:0"
	if acrossNodes {
		address = ":0"
	}
	if listener, err = net.Listen("tcp", address); err == nil {
		_, port, err = net.SplitHostPort(listener.Addr().String())
	}
	return listener, port, err
}

// admit serves each connection that starts with the token, until the listener is closed.
func admit(listener net.Listener, token string, serve func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			shown := make([]byte, len(token))
			_ = conn.SetReadDeadline(time.Now().Add(greetingLimit)) // fails only as the read does
			if _, err := io.ReadFull(conn, shown); err != nil || subtle.ConstantTimeCompare(shown, []byte(token)) == 0 {
				conn.Close()
				return
			}
			_ = conn.SetReadDeadline(time.Time{})
			serve(conn)
		}()
	}
}

// knock connects to a listener that admit serves.
func knock(network, address, token string) (net.Conn, error) {
	conn, err := net.DialTimeout(network, address, greetingLimit)
	if err != nil {
		return nil, err
	}
	if _, err := io.WriteString(conn, token); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// address is how one host reaches a port of another, or of itself.
func address(from, to, port string) string {
	if from == to {
		to = "127.0.0.1"
	}
	return net.JoinHostPort(to, port)
}
