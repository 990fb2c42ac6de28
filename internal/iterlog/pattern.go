package iterlog

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

// patternLife is how many rows a pattern serves. Its clock and counters fall behind, and each number that
// differs costs time.
const patternLife = 512

// pattern reads a row by its differences from one that was parsed by name. Rows of a log differ in only
// a few numbers, so this looks at most bytes eight at a time and at no name at all.
type pattern struct {
	model parsed
	// numberAt has, for each byte in or just after a number of the model's text, where that number is.
	numberAt []number
	life     int
}

// number is a run of digits and dots. The zero value is none.
type number struct {
	start, end int32
	field      field
}

// learn takes the model that has just been parsed.
func (p *pattern) learn() {
	if p.model.odd {
		return
	}
	text := p.model.text
	p.numberAt = append(p.numberAt[:0], make([]number, len(text)+1)...)
	for i := 0; i < len(text); i++ {
		if inNumber(text[i]) {
			n := number{int32(i), int32(numberEnd(text, i)), field(max(slices.Index(p.model.starts[:], i), 0))}
			for ; i < int(n.end); i++ {
				p.numberAt[i] = n
			}
			p.numberAt[i] = n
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
		if bytes.Equal(text[i:], model[j:]) {
			return true
		}
		same := commonPrefix(text[i:], model[j:])
		n := p.numberAt[j+same]
		start := i + int(n.start) - j
		if int(n.end) <= j {
			return false
		}
		if i, j = numberEnd(text, i+same), int(n.end); i == start || n.field != unknown && !row.set(n.field, text[start:i]) {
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
