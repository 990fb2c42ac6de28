// Package tokenizer is a byte-level BPE tokenizer for Hugging Face tokenizer.json files. Its ids
// equal those of the Python tokenizers library; a file it cannot follow exactly is refused.
package tokenizer

import (
	"strings"
	"sync"
	"unicode/utf8"
)

// Tokenizer turns text into token ids and back. It is safe for concurrent use.
type Tokenizer struct {
	vocab        *vocabulary
	merges       *mergeTable
	ignoreMerges bool // a piece that is in the vocabulary is one token, whatever the merges say
	composes     bool // text is brought to NFC
	splitters    []splitter
	added        addedTokens
	specialCount int
	chat         func() (*chatTemplate, error)
	encoders     sync.Pool
}

// UnsupportedError names a part of a tokenizer.json that this package cannot reproduce exactly.
type UnsupportedError struct {
	Component string
}

func (e *UnsupportedError) Error() string {
	return "unsupported tokenizer component: " + e.Component
}

// Encode appends the ids of text to dst, as add_special_tokens=False does. Added tokens in the
// text are recognised. A byte that is not valid UTF-8 counts as U+FFFD, as it does in JSON.
func (t *Tokenizer) Encode(dst []uint32, text string) []uint32 {
	e := t.borrowEncoder()
	dst = e.encode(dst, text)
	t.returnEncoder(e, len(text))
	return dst
}

// Count returns the number of ids that Encode gives for text.
func (t *Tokenizer) Count(text string) int {
	e := t.borrowEncoder()
	e.counted = e.encode(e.counted[:0], text)
	count := len(e.counted)
	t.returnEncoder(e, len(text))
	return count
}

// Decode returns the text of ids, special tokens included. Unknown ids are skipped, and bytes
// that do not form a character become U+FFFD.
func (t *Tokenizer) Decode(ids []uint32) string {
	var text strings.Builder
	text.Grow(4 * len(ids))
	for _, id := range ids {
		token := t.vocab.text(id)
		if token == "" {
			token = t.added.texts[id]
		}
		text.WriteString(token)
	}
	return replaceBrokenCharacters(text.String())
}

// SpecialCount returns how many tokens add_special_tokens=True adds to one text.
func (t *Tokenizer) SpecialCount() int { return t.specialCount }

// OrdinaryIDs returns, in ascending order, all ids that are not added or special tokens.
func (t *Tokenizer) OrdinaryIDs() []uint32 {
	ids := make([]uint32, 0, len(t.vocab.spans))
	for id := range uint32(len(t.vocab.spans)) {
		if _, added := t.added.texts[id]; !added && t.vocab.text(id) != "" {
			ids = append(ids, id)
		}
	}
	return ids
}

// replaceBrokenCharacters writes one U+FFFD for each stray byte or cut-off character, as Rust's
// from_utf8_lossy does. Go's own functions count differently.
func replaceBrokenCharacters(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var valid strings.Builder
	valid.Grow(len(text))
	for text != "" {
		r, width := utf8.DecodeRuneInString(text)
		for width < len(text) && !utf8.FullRuneInString(text[:width+1]) {
			width++
		}
		valid.WriteRune(r)
		text = text[width:]
	}
	return valid.String()
}
