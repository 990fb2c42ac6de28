package iterlog

import (
	"encoding/binary"
	"math/bits"
)

// patternLife is how many rows a pattern serves. Its clock and counters fall behind, and each number that
// differs costs time.
const patternLife = 512

// pattern reads a row by its differences from one that was parsed by name. Rows of a log differ in only
// a few numbers, so this looks at most bytes eight at a time and at no name at all.
type pattern struct {
	model parsed
	// fieldAt has, at the first byte of each number in the model's text, its field.
	fieldAt []field
	life    int
}

// learn takes the model that has just been parsed.
func (p *pattern) learn() {
	if p.model.odd {
		return
	}
	p.fieldAt = append(p.fieldAt[:0], make([]field, len(p.model.text))...)
	for f, start := range p.model.starts {
		if start > 0 {
			p.fieldAt[start] = field(f)
		}
	}
	p.life = patternLife
}

// match fills a row, if the text is the model's but for its numbers.
func (p *pattern) match(text []byte, row *Row) bool {
	if p.life == 0 {
		return false
	}
	p.life--
	*row = p.model.Row
	model := p.model.text
	for i, j := 0, 0; ; {
		same := commonPrefix(text[i:], model[j:])
		if i+same == len(text) && j+same == len(model) {
			return true
		}
		for same > 0 && inNumber(model[j+same-1]) {
			same--
		}
		start, modelStart := i+same, j+same
		if i, j = numberEnd(text, start), numberEnd(model, modelStart); i == start || j == modelStart {
			return false
		}
		if f := p.fieldAt[modelStart]; f != unknown && !row.set(f, text[start:i]) {
			return false
		}
	}
}

func commonPrefix(a, b []byte) int {
	n := min(len(a), len(b))
	a, b = a[:n], b[:n]
	i := 0
	for ; i+8 <= n; i += 8 {
		if differ := binary.LittleEndian.Uint64(a[i:i+8]) ^ binary.LittleEndian.Uint64(b[i:i+8]); differ != 0 {
			return i + bits.TrailingZeros64(differ)/8
		}
	}
	for i < n && a[i] == b[i] {
		i++
	}
	return i
}

func inNumber(c byte) bool { return c-'0' <= 9 || c == '.' }

// numberEnd skips digits and dots.
func numberEnd(text []byte, i int) int {
	const ones = 0x0101010101010101
	for i+8 <= len(text) {
		// A digit becomes 0 to 9 here. Adding 118 sets the top bit of any more, and a carry only goes on from such a byte.
		word := binary.LittleEndian.Uint64(text[i:i+8]) ^ '0'*ones
		others := (word | (word + 118*ones)) & (0x80 * ones)
		if i += bits.TrailingZeros64(others) / 8; others == 0 {
			continue
		} else if text[i] != '.' {
			return i
		}
		i++
	}
	for i < len(text) && inNumber(text[i]) {
		i++
	}
	return i
}
