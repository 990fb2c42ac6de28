package tokenizer

import (
	"fmt"
	"hash/maphash"
	"math"
	"math/bits"
	"sync/atomic"
)

const (
	idBits          = 21
	noToken         = math.MaxUint32
	reachedByMerges = 1 << 31
	inlineSize      = 11
	hashMultiplier  = 0x9E3779B97F4A7C15
)

var longTextSeed = maphash.MakeSeed()

// vocabulary maps ids to bytes and back in flat tables, which the collector need not scan.
type vocabulary struct {
	texts   string
	spans   []span       // by id
	entries []vocabEntry // open addressing
	// Tokens not written in the byte alphabet decode as they stand, and no text encodes to them.
	literals map[string]uint32
	size     int
}

type span struct{ start, end uint32 }

// vocabEntry holds a short token inline, so that finding it touches one CPU cache line.
type vocabEntry struct {
	key   textKey
	value atomic.Uint32 // the id, and the reachedByMerges flag
}

// textKey is the size and bytes of a text of up to inlineSize bytes, or the hash of a longer one.
// The zero key marks a free entry.
type textKey struct{ a, b, c uint32 }

func keyOf(text string) (key textKey, hash uint64) {
	switch n := len(text); {
	case n > inlineSize:
		hash = maphash.String(longTextSeed, text)
		return textKey{uint32(hash), uint32(hash >> 32), math.MaxUint32}, hash
	case n > 8:
		key = textKey{fourBytes(text), fourBytes(text[4:]), fourBytes(text[n-4:])&^0xFF | uint32(n)}
	case n >= 4:
		key = textKey{fourBytes(text), fourBytes(text[n-4:]), uint32(n)}
	case n > 0:
		key = textKey{uint32(text[0]) | uint32(text[n/2])<<8 | uint32(text[n-1])<<16, 0, uint32(n)}
	}
	hash = (uint64(key.a) | uint64(key.b)<<32) * hashMultiplier
	return key, (hash ^ hash>>32 ^ uint64(key.c)) * hashMultiplier
}

func fourBytes(text string) uint32 {
	_ = text[3]
	return uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | uint32(text[3])<<24
}

// firstSlot spreads a hash over a table of any size.
func firstSlot(hash uint64, size int) int {
	slot, _ := bits.Mul64(hash, uint64(size))
	return int(slot)
}

// text returns the bytes of a token, or "" when the vocabulary has no such id.
func (v *vocabulary) text(id uint32) string {
	if int(id) >= len(v.spans) {
		return ""
	}
	return v.texts[v.spans[id].start:v.spans[id].end]
}

// probe returns the entry that holds text, or else the free entry where it belongs.
func (v *vocabulary) probe(text string, key textKey, hash uint64) *vocabEntry {
	for slot := firstSlot(hash, len(v.entries)); ; slot++ {
		if slot == len(v.entries) {
			slot = 0
		}
		entry := &v.entries[slot]
		if entry.key.c == 0 || entry.key == key && (len(text) <= inlineSize || v.text(entry.id()) == text) {
			return entry
		}
	}
}

func (e *vocabEntry) id() uint32 { return e.value.Load() &^ reachedByMerges }

// find returns the id of the token with these bytes, or noToken.
func (v *vocabulary) find(text string) uint32 {
	key, hash := keyOf(text)
	if entry := v.probe(text, key, hash); entry.key.c != 0 {
		return entry.id()
	}
	return noToken
}

// index fills the hash table from the spans.
func (v *vocabulary) index() error {
	v.entries = make([]vocabEntry, 2*v.size+1)
	for id := range uint32(len(v.spans)) {
		text := v.text(id)
		if literalID, isLiteral := v.literals[text]; text == "" || isLiteral && literalID == id {
			continue
		}
		key, hash := keyOf(text)
		entry := v.probe(text, key, hash)
		if entry.key.c != 0 {
			return fmt.Errorf("the vocabulary lists %q twice", text)
		}
		entry.key = key
		entry.value.Store(id)
	}
	return nil
}
