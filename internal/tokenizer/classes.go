package tokenizer

import (
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/rangetable"
)

// class is a set of kinds of character. Every character is of exactly one kind.
type class uint8

const (
	upper class = 1 << iota
	lower
	uncased
	mark
	number
	space
	symbolic // punctuation and symbols
	other

	letter  = upper | lower | uncased
	nonWord = mark | symbolic | other
)

// classes is indexed by code point. All that lie beyond it are of the class other.
var classes [0xE0200]class

var fillClasses = sync.OnceFunc(func() {
	for r := range classes {
		classes[r] = other
	}
	rangetable.Visit(unicode.White_Space, func(r rune) { classes[r] = space })
	for name, ranges := range categoryRanges() {
		kind := categories[name]
		for _, members := range ranges {
			for r := members.first; r <= members.last; r++ {
				classes[r] = kind
			}
		}
	}
})

// classAt returns the class of the character at an offset, and the offset after it. The end of
// the text has no class.
func classAt(text string, at int) (found class, next int) {
	if at >= len(text) {
		return 0, at
	}
	if b := text[at]; b < utf8.RuneSelf {
		return classes[b], at + 1
	}
	r, width := utf8.DecodeRuneInString(text[at:])
	if int(r) >= len(classes) {
		return other, at + width
	}
	return classes[r], at + width
}

// skip returns the offset of the first character from at on that is not of a wanted class.
func skip(text string, at int, wanted class) int {
	for at < len(text) {
		var found class
		var next int
		// Decoding here saves two calls for each character, and the text is known to be valid.
		switch b := int(text[at]); {
		case b < utf8.RuneSelf:
			found, next = classes[b], at+1
		case b < 0xE0:
			found, next = classes[b&0x1F<<6|int(text[at+1]&0x3F)], at+2
		case b < 0xF0:
			found, next = classes[b&0x0F<<12|int(text[at+1]&0x3F)<<6|int(text[at+2]&0x3F)], at+3
		default:
			found, next = classAt(text, at)
		}
		if found&wanted == 0 {
			break
		}
		at = next
	}
	return at
}
