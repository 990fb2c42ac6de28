package cpu

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"plateau/internal/a2a"
)

// OpenTCP opens the backend that has a connection between each pair of ranks.
func OpenTCP(p *a2a.Place) (a2a.Transport, error) {
	return TwoSided(p, "swapCounts", "sendAndReceive", func(crowded bool) (Link, error) {
		conns, err := p.Member.Connect()
		if err != nil {
			return nil, err
		}
		l := &tcpLink{rank: p.Local[0], patience: seat{crowded}.patience(), words: make([]byte, 2*4*p.Ranks)}
		l.from, l.to, l.unsent, l.unfilled = make([][]byte, p.Ranks), make([][]byte, p.Ranks), make([][]byte, p.Ranks), make([][]byte, p.Ranks)
		for peer, conn := range conns {
			socket, failure := detach(conn)
			l.sockets, err = append(l.sockets, socket), errors.Join(err, failure)
			l.from[peer], l.to[peer] = a2a.Row(l.words, 2*peer, 4), a2a.Row(l.words, 2*peer+1, 4)
		}
		return l, p.Member.Agree(err)
	})
}

// detach takes a socket from Go's poller, whose wake-ups would be timed with every message.
func detach(conn *net.TCPConn) (socket int, err error) {
	if conn == nil {
		return -1, nil
	}
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return -1, err
	}
	failure := raw.Control(func(descriptor uintptr) { socket, err = unix.FcntlInt(descriptor, unix.F_DUPFD_CLOEXEC, 0) })
	return socket, errors.Join(failure, err)
}

// tcpLink serves all its sockets from one thread, and none of them blocks.
type tcpLink struct {
	rank     int
	sockets  []int
	patience time.Duration
	// from and to are the words of a swap.
	words            []byte
	from, to         [][]byte
	unsent, unfilled [][]byte
	polled           []unix.PollFd
}

func (l *tcpLink) Swap(give, take []int) error {
	for peer, value := range give {
		binary.LittleEndian.PutUint32(l.from[peer], uint32(value))
	}
	err := l.Move(l.from, l.to)
	for peer := range take {
		take[peer] = int(binary.LittleEndian.Uint32(l.to[peer]))
	}
	return err
}

func (l *tcpLink) Move(from, to [][]byte) error {
	copy(l.unsent, from)
	copy(l.unfilled, to)
	for own, moved := true, time.Now(); ; own = false {
		progressed, err := l.pump()
		if own { // while the first bytes are on their way
			copy(to[l.rank], from[l.rank])
		}
		switch {
		case err != nil || len(l.polled) == 0:
			return err
		case progressed:
			moved = time.Now()
		case time.Since(moved) >= l.patience:
			if _, err := unix.Poll(l.polled, -1); err != nil && !errors.Is(err, unix.EINTR) {
				return err
			}
		}
	}
}

// pump moves what each socket will take and give, and lists those that have more to do. Ranks start at
// different peers, so that they do not all send to one.
func (l *tcpLink) pump() (progressed bool, err error) {
	l.polled = l.polled[:0]
	for step := 1; step < len(l.sockets); step++ {
		peer := (l.rank + step) % len(l.sockets)
		wanted := unix.PollFd{Fd: int32(l.sockets[peer])}
		for _, side := range [...]struct {
			left  *[]byte
			call  func(int, []byte) (int, error)
			event int16
		}{{&l.unsent[peer], unix.Write, unix.POLLOUT}, {&l.unfilled[peer], unix.Read, unix.POLLIN}} {
			if len(*side.left) == 0 {
				continue
			}
			switch n, err := side.call(l.sockets[peer], (*side.left)[:min(len(*side.left), 1<<30)]); {
			case n > 0:
				*side.left, progressed = (*side.left)[n:], true
			case !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR):
				return false, fmt.Errorf("the connection to rank %d: %w", peer, cmp.Or(err, io.ErrUnexpectedEOF))
			}
			if len(*side.left) > 0 {
				wanted.Events |= side.event
			}
		}
		if wanted.Events != 0 {
			l.polled = append(l.polled, wanted)
		}
	}
	return progressed, nil
}

func (l *tcpLink) Close() {
	for _, socket := range l.sockets {
		_ = unix.Close(socket) // its own is -1
	}
}
