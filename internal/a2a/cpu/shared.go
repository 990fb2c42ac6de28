package cpu

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"plateau/internal/a2a"
	"plateau/internal/a2a/vector"
)

// board is the head of a rank's workspace. Each word has cache lines of its own.
type board struct {
	// asleep is set while the owner waits in the kernel.
	asleep uint32
	_      [vector.Block - 4]byte
	// notes has, from each peer, the number of a swap above its value. A peer can be one swap ahead, so
	// odd and even ones are kept apart.
	notes [a2a.MaxRanks][2]struct {
		atomic.Uint64
		_ [vector.Block - 8]byte
	}
}

// OpenShared opens the one-sided backend. Each rank has a workspace that all map: a board, the records
// from each peer, and the experts' output for each. Dispatch writes into the peers' and combine reads them.
// The memory has no name, so nothing is left of it however the ranks end.
func OpenShared(p *a2a.Place) (a2a.Transport, error) {
	if p.Member.AcrossNodes() {
		return nil, fmt.Errorf("shared memory needs all ranks on one node: across nodes, use --backend %s or %s", a2a.TCP, a2a.MPI)
	}
	t := newTransport(p)
	t.oneSided, t.steps = true, steps{scatter: "scatterDispatchKernel", swap: "waitForPeers", giveBack: "waitForPeers"}
	rank, link := p.Local[0], &sharedLink{rank: p.Local[0], patience: t.seat.patience()}
	inbox := a2a.RoundUp(int(unsafe.Sizeof(board{})), unix.Getpagesize())
	outbox := inbox + p.Ranks*p.Capacity*t.Record
	size := a2a.RoundUp(outbox+p.Ranks*p.Capacity*t.Returned, a2a.LargePage)

	file, err := namelessFile()
	if err == nil {
		defer file.Close()
		err = file.Truncate(int64(size))
	}
	if p.Stages(true) {
		t.produced = t.privateByPeer(t.Output)
	}
	if err = p.Member.Agree(errors.Join(err, t.memory.err)); err == nil {
		err = p.Member.ShareDescriptor(int(file.Fd()), func(peer, descriptor int) error {
			workspace, err := t.memory.shared(descriptor, size)
			if err != nil {
				return err
			}
			records, rows := t.byPeer(workspace[inbox:], t.Record), t.byPeer(workspace[outbox:], t.Returned)
			link.boards = append(link.boards, (*board)(unsafe.Pointer(&workspace[0])))
			t.outgoing, t.returned = append(t.outgoing, records[rank]), append(t.returned, rows[rank])
			if peer == rank {
				t.incoming, t.returning = records, rows
			}
			return nil
		})
	}
	if err != nil {
		t.memory.release()
		return nil, err
	}
	if t.link = link; t.produced == nil {
		t.produced = t.returning
	}
	return t, nil
}

// enlargePages asks for large pages under the rows of a round. Private memory has them from the start, and
// shared memory by default never does. Owners go first, since pages cannot be merged by two at once.
func (t *transport) enlargePages() error {
	if _, err := t.Run(0, 1); err != nil {
		return err
	}
	for _, side := range []struct {
		records, rows [][]byte
		counts        []int
	}{{t.incoming, t.returning, t.received}, {t.outgoing, t.returned, t.sent}} {
		t.Member.Barrier()
		for _, part := range slices.Concat(filled(t.from, side.records, side.counts, t.Record), filled(t.to, side.rows, side.counts, t.Returned)) {
			if len(part) >= a2a.LargePage/8 {
				mergePages(part)
			}
		}
	}
	return nil
}

type sharedLink struct {
	boards   []*board
	rank     int
	swaps    uint32
	patience time.Duration
}

func (l *sharedLink) Swap(give, take []int) error {
	l.swaps++
	for peer, b := range l.boards {
		if peer == l.rank {
			continue
		}
		b.notes[l.rank][l.swaps%2].Store(uint64(l.swaps)<<32 | uint64(give[peer]))
		if atomic.LoadUint32(&b.asleep) != 0 && atomic.SwapUint32(&b.asleep, 0) != 0 {
			wake(&b.asleep)
		}
	}
	for peer := range l.boards {
		if take[peer] = give[peer]; peer != l.rank {
			take[peer] = l.await(peer)
		}
	}
	return nil
}

// await spins for a peer's note, and sleeps once its patience is over.
func (l *sharedLink) await(peer int) int {
	own := l.boards[l.rank]
	note, spin := &own.notes[peer][l.swaps%2], spinner{patience: l.patience}
	for {
		if word := note.Load(); uint32(word>>32) == l.swaps {
			return int(uint32(word))
		}
		if spin.again() {
			continue
		}
		atomic.StoreUint32(&own.asleep, 1)
		if uint32(note.Load()>>32) != l.swaps {
			sleepWhileSet(&own.asleep)
		}
		atomic.StoreUint32(&own.asleep, 0)
	}
}

// Move has nothing to do: the kernels have read and written the peers' memory.
func (*sharedLink) Move(_, _ [][]byte) error { return nil }

func (*sharedLink) Close() {}

// spinner waits without sleeping, for a while.
type spinner struct {
	patience time.Duration
	turns    int
	since    time.Time
}

func (s *spinner) again() bool {
	const turnsPerLook = 32 // at the clock
	vector.Pause()
	if s.turns++; s.turns < turnsPerLook {
		return s.patience > 0
	}
	if s.since.IsZero() {
		s.since = time.Now()
	}
	if time.Since(s.since) >= s.patience {
		return false
	}
	s.turns = 0
	return true
}
