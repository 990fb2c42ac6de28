// Package cpu has the backends that need no GPU. They share their kernels and their clock, and differ only
// in how records get from one rank's memory to another's.
package cpu

import (
	"slices"
	"time"

	"plateau/internal/a2a"
	"plateau/internal/a2a/vector"
	"plateau/internal/a2a/world"
)

// Link is what a backend brings.
type Link interface {
	// Swap gives each rank a number and takes one from each, so it is a barrier too.
	Swap(give, take []int) error
	// Move sends from[r] to rank r, and fills to[r] from it. The parts of each list lie in one block of
	// memory, in order, and their places and lengths are multiples of Unit.
	Move(from, to [][]byte) error
	Close()
}

// Unit divides all that a Link moves.
const Unit = vector.Block / 2

// regions are where a rank reads and writes, each by peer. With one-sided memory, outgoing and returned
// lie in the peer's workspace.
type regions struct {
	outgoing, incoming [][]byte
	// The experts write produced; combine gives returning back, and adds up returned.
	produced, returning, returned [][]byte
}

// steps name the parts of a round in a breakdown, so that compare_moe_comm.py finds the kernels.
type steps struct{ scatter, swap, send, giveBack string }

type transport struct {
	*a2a.Place
	a2a.Layout
	regions
	link     Link
	oneSided bool
	steps    steps
	memory   *memory
	seat     seat
	kernels  vector.Kernels
	// streamRecords and streamSums say whether each phase's stores pass the cache by.
	streamRecords, streamSums bool

	batch    *a2a.Batch
	combined []byte
	// sent and received count records, by peer.
	sent, received, unused []int
	// sources has TopK places for each token, for the returned rows that make its sum. terms counts them.
	sources  [][]byte
	terms    []uint8
	from, to [][]byte

	began time.Time
	// spans is nil unless a breakdown is being taken.
	spans  []a2a.Span
	lapped int64
}

func newTransport(p *a2a.Place) *transport {
	t := &transport{
		Place: p, Layout: p.Layout(), memory: &memory{}, seat: takeSeat(p.Member), kernels: vector.Available()[0], began: time.Now(),
		sent: make([]int, p.Ranks), received: make([]int, p.Ranks), unused: make([]int, p.Ranks),
		from: make([][]byte, p.Ranks), to: make([][]byte, p.Ranks),
	}
	t.combined = t.memory.private(p.Capacity * t.Output)
	return t
}

// byPeer cuts a block into room for the rows of each peer.
func (t *transport) byPeer(block []byte, row int) (parts [][]byte) {
	for size := t.Capacity * row; len(block) >= size && len(parts) < t.Ranks; block = block[size:] {
		parts = append(parts, block[:size])
	}
	return parts
}

func (t *transport) privateByPeer(row int) [][]byte {
	return t.byPeer(t.memory.private(t.Ranks*t.Capacity*row), row)
}

// TwoSided makes a backend of a link that moves data: records are packed by peer, counts are swapped, and
// both directions go through Move. The link is made once the ranks have their CPUs, and is told if those are too few.
func TwoSided(p *a2a.Place, swapName, moveName string, connect func(crowded bool) (Link, error)) (a2a.Transport, error) {
	t := newTransport(p)
	t.steps = steps{"packDispatchKernel", swapName, moveName, moveName}
	t.outgoing, t.incoming = t.privateByPeer(t.Record), t.privateByPeer(t.Record)
	t.returning, t.returned = t.privateByPeer(t.Returned), t.privateByPeer(t.Returned)
	if t.produced = t.returning; p.Stages(false) {
		t.produced = t.privateByPeer(t.Output)
	}
	err := p.Member.Agree(t.memory.err)
	if err == nil {
		t.link, err = connect(t.seat.crowded)
	}
	if err != nil {
		t.memory.release()
		return nil, err
	}
	return t, nil
}

func (t *transport) Close() {
	t.link.Close()
	t.memory.release()
}

func (t *transport) Traits() a2a.Traits {
	stores := map[bool]string{false: "cached", true: "streamed"}
	return a2a.Traits{
		Kernels: t.kernels.Name + ", " + stores[t.streamRecords] + " dispatch, " + stores[t.streamSums] + " combine",
		Clock:   "monotonic", DirectOutput: t.oneSided && !t.Stages(true), Crowded: t.seat.crowded,
	}
}

func (t *transport) Load(batches []*a2a.Batch) error {
	t.batch = batches[0]
	t.sources, t.terms = make([][]byte, t.batch.Tokens*t.TopK), make([]uint8, t.batch.Tokens)
	return nil
}

// Prepare tries both kinds of store in each phase, since the faster depends on the size and on which caches
// the ranks share. All ranks choose alike.
func (t *transport) Prepare() error {
	if t.oneSided {
		if err := t.enlargePages(); err != nil {
			return err
		}
	}
	if !t.kernels.Streams {
		return nil
	}
	rounds := min(max(4096/(t.batch.Size*t.Ranks), 3), 32, t.Iters)
	var dispatch, combine [2]float64
	for kind := range 2 {
		t.streamRecords, t.streamSums = kind == 1, kind == 1
		timing, err := t.Run(1, rounds)
		if err != nil {
			return err
		}
		for _, medians := range world.Share(t.Member, [2]float64{median(timing.Dispatch), median(timing.Combine)}) {
			dispatch[kind], combine[kind] = max(dispatch[kind], medians[0]), max(combine[kind], medians[1])
		}
	}
	t.streamRecords, t.streamSums = dispatch[1] < dispatch[0], combine[1] < combine[0]
	return nil
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

func (t *transport) Inspect(int) (a2a.Delivery, error) {
	return a2a.Delivery{Received: slices.Clone(filled(t.to, t.incoming, t.received, t.Record)), Combined: t.combined}, nil
}

// filled cuts each peer's region to its rows.
func filled(room, regions [][]byte, counts []int, row int) [][]byte {
	for peer, count := range counts {
		room[peer] = regions[peer][:count*row]
	}
	return room
}

// Copy takes the faster of the library's copy and a streaming one.
func (t *transport) Copy(bytes, iters int) ([]float64, error) {
	var scratch memory
	defer scratch.release()
	bytes = a2a.RoundUp(bytes, vector.Block)
	from, to := scratch.private(bytes), [][]byte{scratch.private(bytes)}
	if scratch.err != nil {
		return nil, scratch.err
	}
	clear(from) // or it would be one page of zeros, many times
	var best []float64
	for _, copyOnce := range []func(){
		func() { copy(to[0], from) },
		func() { t.kernels.Scatter(to, from, true); vector.Fence() },
	} {
		samples := make([]float64, 1+iters)
		for i := range samples {
			if err := t.barrier(); err != nil {
				return nil, err
			}
			start := t.now()
			copyOnce()
			samples[i] = microseconds(t.now() - start)
		}
		if samples = samples[1:]; best == nil || median(samples) < median(best) {
			best = samples
		}
	}
	return best, nil
}

// Openers are the backends that need no C library.
func Openers() map[string]a2a.Opener {
	return map[string]a2a.Opener{a2a.SharedMemory: OpenShared, a2a.TCP: OpenTCP}
}
