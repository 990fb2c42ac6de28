package tokenizer

import "unicode/utf8"

const (
	cacheBits = 14
	// Buffers that grew for a longer text than this are dropped rather than pooled.
	maxPooledText = 1 << 18
)

// encoder is the working memory of one call at a time.
type encoder struct {
	*Tokenizer
	buffers
	cache *[1 << cacheBits]cachedPiece
}

type buffers struct {
	merger  merger
	ends    []int
	counted []uint32
}

// cachedPiece remembers the ids of a short piece that is more than one token. It fills one CPU
// cache line, and a newer piece with the same hash replaces it.
type cachedPiece struct {
	ids      [8]uint32
	text     [30]byte
	textSize uint8
	idCount  uint8
}

func (t *Tokenizer) borrowEncoder() *encoder {
	if e, ok := t.encoders.Get().(*encoder); ok {
		return e
	}
	return &encoder{Tokenizer: t, cache: new([1 << cacheBits]cachedPiece)}
}

func (t *Tokenizer) returnEncoder(e *encoder, textSize int) {
	if textSize > maxPooledText {
		e.buffers = buffers{}
	}
	t.encoders.Put(e)
}

func (e *encoder) encode(dst []uint32, text string) []uint32 {
	if !utf8.ValidString(text) {
		text = string([]rune(text))
	}
	return e.added.raw.encodeAround(dst, text, e.encodeRaw)
}

func (e *encoder) encodeRaw(dst []uint32, text string) []uint32 {
	if e.composes {
		text = toNFC(text)
	}
	return e.added.normalized.encodeAround(dst, text, e.encodeNormalized)
}

func (e *encoder) encodeNormalized(dst []uint32, text string) []uint32 {
	start := 0
	for _, end := range e.split(text) {
		dst = e.encodePiece(dst, text[start:end])
		start = end
	}
	return dst
}

// split returns the offset at which each piece of text ends. Every splitter cuts the pieces of
// the one before it. The result is valid until the next call.
func (e *encoder) split(text string) []int {
	ends, first := e.ends[:0], 0
	ends = append(ends, len(text))
	for _, split := range e.splitters {
		coarse, start := ends[first:], 0
		first = len(ends)
		for _, end := range coarse {
			ends = split(ends, text[:end], start)
			start = end
		}
	}
	e.ends = ends
	return ends[first:]
}

func (e *encoder) encodePiece(dst []uint32, piece string) []uint32 {
	if id := e.merges.byteIDs[piece[0]]; len(piece) == 1 && id != noToken {
		return append(dst, id)
	}
	// Dropping bytes that have no token makes new neighbours, which the seams would miss.
	if piece[len(piece)-1] < utf8.RuneSelf || e.merges.hasGaps {
		return e.encodeRun(dst, piece, e.ignoreMerges)
	}
	if e.ignoreMerges {
		if id := e.vocab.find(piece); id != noToken {
			return append(dst, id)
		}
	}
	for piece != "" {
		size := e.merges.seams.firstRun(piece)
		dst, piece = e.encodeRun(dst, piece[:size], false), piece[size:]
	}
	return dst
}

// encodeRun encodes a piece, or a part of one that merges on its own.
func (e *encoder) encodeRun(dst []uint32, piece string, ignoreMerges bool) []uint32 {
	key, hash := keyOf(piece)
	if entry := e.vocab.probe(piece, key, hash); entry.key == key {
		if id, whole := e.wholeToken(entry, piece, ignoreMerges); whole {
			return append(dst, id)
		}
	}
	cached := &e.cache[hash>>(64-cacheBits)]
	if string(cached.text[:cached.textSize]) == piece {
		return append(dst, cached.ids[:cached.idCount]...)
	}
	ids := e.merger.merge(e.merges, piece)
	if len(piece) <= len(cached.text) && len(ids) <= len(cached.ids) {
		cached.textSize = uint8(copy(cached.text[:], piece))
		cached.idCount = uint8(copy(cached.ids[:], ids))
	}
	return append(dst, ids...)
}

// wholeToken reports whether a piece that is in the vocabulary encodes to that one token. The
// merges need not lead there, and checking every token would slow loading, so each is checked
// when first met.
func (e *encoder) wholeToken(entry *vocabEntry, piece string, ignoreMerges bool) (id uint32, whole bool) {
	value := entry.value.Load()
	id = value &^ reachedByMerges
	if ignoreMerges || value != id {
		return id, true
	}
	if ids := e.merger.merge(e.merges, piece); len(ids) != 1 || ids[0] != id {
		return 0, false
	}
	entry.value.Store(id | reachedByMerges)
	return id, true
}
