package tokenizer

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// toNFC normalizes valid UTF-8 as the reference does. The norm package finds the places that may
// change, but cannot rewrite them: it inserts U+034F after 30 marks.
func toNFC(text string) string {
	var done []byte
	var segment []combining
	for {
		start := norm.NFC.QuickSpanString(text)
		if start == len(text) {
			break
		}
		end := start
		for segment = segment[:0]; end < len(text); {
			properties := norm.NFC.PropertiesString(text[end:])
			if end > start && properties.BoundaryBefore() {
				break
			}
			segment = appendDecomposed(segment, text[end:end+properties.Size()])
			end += properties.Size()
		}
		done = append(reserve(done, len(text)), text[:start]...)
		for _, c := range compose(reorder(segment)) {
			done = utf8.AppendRune(done, c.char)
		}
		text = text[end:]
	}
	if done == nil {
		return text
	}
	return string(append(done, text...))
}

// combining is a character with its canonical combining class, which is 0 for a base character.
type combining struct {
	char  rune
	order uint8
	joins bool // it may compose with a character before it
}

func appendDecomposed(dst []combining, character string) []combining {
	decomposed := norm.NFD.String(character)
	for i, part := range decomposed {
		properties := norm.NFC.PropertiesString(decomposed[i:])
		dst = append(dst, combining{part, properties.CCC(), !properties.BoundaryBefore()})
	}
	return dst
}

func reorder(segment []combining) []combining {
	start := 0
	for end := range len(segment) + 1 {
		if end == len(segment) || segment[end].order == 0 {
			slices.SortStableFunc(segment[start:end], func(a, b combining) int { return cmp.Compare(a.order, b.order) })
			start = end + 1
		}
	}
	return segment
}

func compose(segment []combining) []combining {
	kept, base := segment[:0], -1
	for _, c := range segment {
		if base >= 0 && c.joins && (base == len(kept)-1 || kept[len(kept)-1].order < c.order) {
			if joined, ok := composePair(kept[base].char, c.char); ok {
				kept[base].char = joined
				continue
			}
		}
		if c.order == 0 {
			base = len(kept)
		}
		kept = append(kept, c)
	}
	return kept
}

func composePair(base, next rune) (joined rune, ok bool) {
	composed := norm.NFC.String(string([]rune{base, next}))
	joined, width := utf8.DecodeRuneInString(composed)
	return joined, width == len(composed)
}
