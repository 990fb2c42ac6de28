package tokenizer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

type addedToken struct {
	ID         uint32 `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	LeftStrip  bool   `json:"lstrip"`
	RightStrip bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
}

// addedTokens are cut out of the text before it is split: some before it is normalized, some after.
type addedTokens struct {
	raw, normalized tokenFinder
	texts           map[uint32]string // what each decodes to
}

func (t *Tokenizer) setAddedTokens(tokens []addedToken) error {
	t.added.texts = make(map[uint32]string, len(tokens))
	seen := make(map[string]bool, len(tokens))
	nextID := uint32(t.vocab.size)
	for _, token := range tokens {
		text, id := t.vocab.findSpelling(token.Content)
		if id == noToken {
			id = nextID
		}
		nextID = max(nextID, id+1)
		err := cmp.Or(
			refuse(token.SingleWord, "single_word"),
			refuse(token.LeftStrip, "lstrip"),
			refuse(token.RightStrip, "rstrip"),
			refuse(text == "" || seen[token.Content], "empty or repeated content"),
			// The reference numbers added tokens itself, so a server might use either id.
			refuse(id != token.ID || t.vocab.text(id) != "" && t.vocab.text(id) != text, "an id out of sequence"),
			refuse(token.Normalized && t.composes && toNFC(token.Content) != token.Content, "content that NFC changes"),
		)
		if err != nil {
			return fmt.Errorf("added token %q: %w", token.Content, err)
		}
		seen[token.Content], t.added.texts[id] = true, token.Content
		finder := &t.added.raw
		if token.Normalized {
			finder = &t.added.normalized
		}
		finder.add(token)
	}
	return nil
}

// findSpelling returns the bytes that a spelling decodes to, and its id or noToken.
func (v *vocabulary) findSpelling(spelling string) (text string, id uint32) {
	decoded, inAlphabet := appendTokenBytes(nil, []byte(spelling))
	if inAlphabet {
		return string(decoded), v.find(string(decoded))
	}
	if id, ok := v.literals[spelling]; ok {
		return spelling, id
	}
	return spelling, noToken
}

// tokenFinder finds the leftmost, then longest, of a set of tokens.
type tokenFinder struct {
	tokens []addedToken
	root   trieNode
	starts [256]bool
}

type trieNode struct {
	labels   []byte
	children []*trieNode
	id       uint32
	isToken  bool
}

func (f *tokenFinder) add(token addedToken) {
	f.tokens = append(f.tokens, token)
	f.starts[token.Content[0]] = true
	node := &f.root
	for _, b := range []byte(token.Content) {
		if !slices.Contains(node.labels, b) {
			node.labels, node.children = append(node.labels, b), append(node.children, &trieNode{})
		}
		node = node.children[slices.Index(node.labels, b)]
	}
	node.id, node.isToken = token.ID, true
}

// skipToStart returns the first offset from at on where a token could begin, or len(text).
func (f *tokenFinder) skipToStart(text string, at int) int {
	switch len(f.root.labels) {
	case 0:
		return len(text)
	case 1: // the usual case, "<", for which the search is vectorised
		if skipped := strings.IndexByte(text[at:], f.root.labels[0]); skipped >= 0 {
			return at + skipped
		}
		return len(text)
	}
	for at < len(text) && !f.starts[text[at]] {
		at++
	}
	return at
}

// longestPrefix returns the longest token that text starts with; size is 0 if there is none.
func (f *tokenFinder) longestPrefix(text string) (id uint32, size int) {
	node := &f.root
	for i := range len(text) {
		child := slices.Index(node.labels, text[i])
		if child < 0 {
			break
		}
		if node = node.children[child]; node.isToken {
			id, size = node.id, i+1
		}
	}
	return id, size
}

// encodeAround appends the tokens found in text, and leaves what lies between them to encodeRest.
func (f *tokenFinder) encodeAround(dst []uint32, text string, encodeRest func([]uint32, string) []uint32) []uint32 {
	start := 0
	for at := f.skipToStart(text, 0); at < len(text); at = f.skipToStart(text, at) {
		id, size := f.longestPrefix(text[at:])
		if size == 0 {
			at++
			continue
		}
		if start < at {
			dst = encodeRest(dst, text[start:at])
		}
		dst = append(dst, id)
		at += size
		start = at
	}
	if start < len(text) {
		dst = encodeRest(dst, text[start:])
	}
	return dst
}
