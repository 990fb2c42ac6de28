package tokenizer

import (
	"slices"
	"strings"
)

// Words returns, in id order, the tokens made of one space and ASCII letters that stay one token
// each however they are strung together.
//
// Merges never cross pieces, so a word qualifies if it is a piece of its own, that piece is one
// token, and no added token can begin inside it. The hand-written splitters cut such a word the
// same way whatever its neighbours are; other patterns are taken to do so if they cut the word
// correctly alone and next to itself.
func (t *Tokenizer) Words() []string {
	e := &encoder{Tokenizer: t}
	hazards := t.added.openingsInWords()
	var words []string
	for id := range uint32(len(t.vocab.spans)) {
		word := t.vocab.text(id)
		if len(word) < 2 || word[0] != ' ' || skipASCIILetters(word, 1) != len(word) {
			continue
		}
		if slices.ContainsFunc(hazards, func(opening string) bool { return strings.Contains(word, opening) }) {
			continue
		}
		if e.staysOnePiece(word) && e.isToken(word, id) {
			words = append(reserve(words, 1), word)
		}
	}
	return words
}

func (e *encoder) staysOnePiece(word string) bool {
	if len(e.split(word)) != 1 {
		return false
	}
	ends := e.split(word + word)
	return len(ends) == 2 && ends[0] == len(word)
}

func (e *encoder) isToken(piece string, id uint32) bool {
	key, hash := keyOf(piece)
	entry := e.vocab.probe(piece, key, hash)
	if entry.key != key {
		return false
	}
	found, whole := e.wholeToken(entry, piece, e.ignoreMerges)
	return whole && found == id
}

// openingsInWords returns, for each added token that a string of words could contain, the part
// that would lie in the first of those words.
func (a *addedTokens) openingsInWords() []string {
	var openings []string
	for _, token := range slices.Concat(a.raw.tokens, a.normalized.tokens) {
		letters := strings.ReplaceAll(token.Content, " ", "")
		if skipASCIILetters(letters, 0) == len(letters) && !strings.Contains(token.Content, "  ") {
			openings = append(openings, token.Content[:skipASCIILetters(token.Content, 1)])
		}
	}
	return openings
}
