package tokenizer

import (
	"math"
	"math/bits"
	"slices"
)

const (
	rankBits = 64 - 2*idBits
	noRank   = 1<<rankBits - 1
	freeSlot = math.MaxUint64
)

// mergeTable finds the rank of the merge that joins two tokens. The lowest rank applies first.
type mergeTable struct {
	slots     []uint64 // open addressing: left id, right id, rank
	results   []uint32 // by rank
	byteIDs   [256]uint32
	bytePairs [1 << 16]uint32 // ranks by two bytes: every piece starts with these lookups
	seams     *seams
	hasGaps   bool // some byte has no token
}

// newMergeTable indexes pairs, which are in rank order and made by pairOf.
func newMergeTable(vocab *vocabulary, pairs []uint64, results []uint32, seams *seams) *mergeTable {
	m := &mergeTable{slots: slices.Repeat([]uint64{freeSlot}, 2*len(pairs)+1), results: results, seams: seams}
	for rank, pair := range pairs {
		*m.probe(pair) = pair<<rankBits | uint64(rank)
	}
	for b := range m.byteIDs {
		m.byteIDs[b] = vocab.find(string([]byte{byte(b)}))
		m.hasGaps = m.hasGaps || m.byteIDs[b] == noToken
	}
	for i := range m.bytePairs {
		if left, right := m.byteIDs[i>>8], m.byteIDs[i&0xFF]; left != noToken && right != noToken {
			m.bytePairs[i] = m.rank(left, right)
		}
	}
	return m
}

func pairOf(left, right uint32) uint64 { return uint64(left)<<idBits | uint64(right) }

func (m *mergeTable) probe(pair uint64) *uint64 {
	for slot := firstSlot(pair*hashMultiplier, len(m.slots)); ; slot++ {
		if slot == len(m.slots) {
			slot = 0
		}
		if entry := &m.slots[slot]; *entry>>rankBits == pair || *entry == freeSlot {
			return entry
		}
	}
}

// rank returns noRank when no merge joins the two.
func (m *mergeTable) rank(left, right uint32) uint32 {
	return uint32(*m.probe(pairOf(left, right)) & noRank)
}

// withoutGaps drops the bytes that have no token, as the reference does when there is no unk_token.
func (m *mergeTable) withoutGaps(piece string) string {
	return string(slices.DeleteFunc([]byte(piece), func(b byte) bool { return m.byteIDs[b] == noToken }))
}

// merger applies merges to one piece in O(n log n).
type merger struct {
	symbols []symbol
	// A tournament tree whose leaves are the pairs, as rank then position: the root is the next merge.
	tree []uint64
	ids  []uint32
}

type symbol struct {
	id             uint32
	previous, next int32
}

// merge returns the ids of piece. They are valid until the next call.
func (m *merger) merge(table *mergeTable, piece string) []uint32 {
	if table.hasGaps {
		piece = table.withoutGaps(piece)
	}
	if piece == "" {
		return nil
	}
	m.start(table, piece)
	symbols, tree, end := m.symbols, m.tree, int32(len(piece))
	for tree[1]>>32 != noRank {
		at := int32(tree[1])
		joined := &symbols[at]
		absorbed := joined.next
		joined.id, joined.next = table.results[tree[1]>>32], symbols[absorbed].next
		before, after := uint32(noRank), uint32(noRank)
		if joined.previous >= 0 {
			before = table.rank(symbols[joined.previous].id, joined.id)
		}
		if joined.next < end {
			symbols[joined.next].previous = at
			after = table.rank(joined.id, symbols[joined.next].id)
		}
		setRank(tree, absorbed, noRank)
		setRank(tree, max(joined.previous, 0), before) // a first symbol is set again just below
		setRank(tree, at, after)
	}
	m.ids = m.ids[:0]
	for at := int32(0); at < end; at = symbols[at].next {
		m.ids = append(m.ids, symbols[at].id)
	}
	return m.ids
}

// start makes one symbol of each byte.
func (m *merger) start(table *mergeTable, piece string) {
	leaves := 1 << bits.Len(uint(len(piece)-1))
	m.symbols = slices.Grow(m.symbols[:0], len(piece))[:len(piece)]
	m.tree = slices.Grow(m.tree[:0], 2*leaves)[:2*leaves]
	symbols, tree := m.symbols, m.tree
	for i := range symbols {
		symbols[i] = symbol{table.byteIDs[piece[i]], int32(i - 1), int32(i + 1)}
	}
	for i := range len(piece) - 1 {
		tree[leaves+i] = uint64(table.bytePairs[uint16(piece[i])<<8|uint16(piece[i+1])])<<32 | uint64(i)
	}
	for i := leaves + len(piece) - 1; i < len(tree); i++ {
		tree[i] = noRank << 32
	}
	for i := leaves - 1; i > 0; i-- {
		tree[i] = min(tree[2*i], tree[2*i+1])
	}
}

func setRank(tree []uint64, at int32, rank uint32) {
	node, best := len(tree)/2+int(at), uint64(rank)<<32|uint64(at)
	for ; node > 1; node >>= 1 {
		tree[node] = best
		best = min(best, tree[node^1])
	}
	tree[1] = best
}
