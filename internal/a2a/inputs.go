package a2a

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"unsafe"
)

// Inputs are the tokens of all ranks at one size. Each is a function of the seed plus its rank, the size
// and its index, so any rank can make any of them again to check what it was sent.
type Inputs struct {
	*router
	layout Layout
	size   int
	// salt tells the inputs that are only checked from those that are timed.
	salt   uint64
	state  *rand.PCG
	random *rand.Rand
}

// Inputs are those that are timed at a size.
func (s *Settings) Inputs(size int) *Inputs { return newRouter(s).inputs(size, 0) }

func (r *router) inputs(size int, salt uint64) *Inputs {
	state := new(rand.PCG)
	return &Inputs{r, r.Layout(), size, salt, state, rand.New(state)}
}

// seek starts the stream of a token; token -1 is the rank's own.
func (in *Inputs) seek(rank, token int) {
	const spread = 0x9e3779b97f4a7c15 // neighbouring seeds would give PCG similar first draws
	in.state.Seed(uint64(in.Seed+int64(rank))*spread, (in.salt<<56|uint64(in.size)<<28|uint64(token+1))*spread)
}

// Tokens is how many a rank has. The first has them all, so that a size is the most of any rank.
func (in *Inputs) Tokens(rank int) int {
	switch {
	case rank >= in.Ranks-in.Routing.EmptyRanks:
		return 0
	case rank == 0:
		return in.size
	}
	in.seek(rank, -1)
	return in.size - in.random.IntN(int(in.Routing.Uneven*float64(in.size))+1)
}

// Route puts a token's expert ids, or with EPLB its slots, in the room given.
func (in *Inputs) Route(room []int, rank, token int) []int {
	in.seek(rank, token)
	in.route(room[:in.TopK], rank, token, in.random)
	return room[:in.TopK]
}

// fill makes a token's record. The row is random bits, which no transport may read as numbers.
func (in *Inputs) fill(record []byte, rank, token int) {
	var room [MaxTopK]int
	l, slots := &in.layout, in.Route(room[:], rank, token)
	row := words(record)[:ceilDiv(l.IDs, 8)]
	for i := range row {
		row[i] = in.state.Uint64()
	}
	clear(record[l.DispatchRowBytes:])
	for k, slot := range slots {
		binary.LittleEndian.PutUint32(record[l.IDs+4*k:], uint32(slot))
		binary.LittleEndian.PutUint32(record[l.weights()+4*k:], math.Float32bits(in.random.Float32()))
	}
	binary.LittleEndian.PutUint32(record[l.index():], uint32(token))
}

// Batch is one rank's tokens.
type Batch struct {
	// Size is the most tokens that any rank has.
	Size, Tokens int
	Records      []byte
	// Sends has the number of records that go to each rank.
	Sends []int
}

func (in *Inputs) batch(rank int) *Batch {
	b := &Batch{Size: in.size, Tokens: in.Tokens(rank), Sends: make([]int, in.Ranks)}
	b.Records = make([]byte, b.Tokens*in.layout.Record)
	var room [MaxTopK]int
	for token := range b.Tokens {
		record := Row(b.Records, token, in.layout.Record)
		in.fill(record, rank, token)
		for _, target := range in.layout.Targets(room[:], record) {
			b.Sends[target]++
		}
	}
	return b
}

// Row is the i-th of equal parts.
func Row(rows []byte, i, size int) []byte { return rows[i*size:][:size:size] }

func words(bytes []byte) []uint64 {
	return unsafe.Slice((*uint64)(unsafe.Pointer(&bytes[0])), len(bytes)/8)
}

// Expert stands in for a rank's experts between the timed phases. It reads a record's row and writes a whole
// output row, as real ones do. Each value depends on the rank, and is a bf16 of either sign from 0.5 to 2:
// a row that is lost changes every sum, and float32 adds them exactly. kernels.cu does the same.
//
//go:norace
func (l *Layout) Expert(output, record []byte, rank int) {
	const kept, exponent = 0x80ff80ff80ff80ff, 0x3f003f003f003f00
	key := uint64(uint32(rank+1)*0x9e3779b1) * (1<<32 + 1)
	row := words(record[:RoundUp(l.DispatchRowBytes, 16)])
	for out := words(output); len(out) > 0; out = out[min(len(row), len(out)):] {
		for i, word := range row[:min(len(row), len(out))] {
			out[i] = (word^key)&kept | exponent
		}
	}
}
