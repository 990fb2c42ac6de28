package tokenizer

import (
	"sync"
	"unicode"
	"unicode/utf8"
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
	fillTable(unicode.White_Space, space)
	for _, category := range categories {
		fillTable(unicode.Categories[category.name], category.class)
		for _, added := range category.newInUnicode16 {
			fillRange(uint32(added.first), uint32(added.last), 1, category.class)
		}
	}
})

func fillTable(table *unicode.RangeTable, c class) {
	for _, r := range table.R16 {
		fillRange(uint32(r.Lo), uint32(r.Hi), uint32(r.Stride), c)
	}
	for _, r := range table.R32 {
		fillRange(r.Lo, r.Hi, r.Stride, c)
	}
}

func fillRange(first, last, stride uint32, c class) {
	for r := first; r <= last; r += stride {
		classes[r] = c
	}
}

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
