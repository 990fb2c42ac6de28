package iterlog

import (
	"bytes"
	"slices"
)

const (
	// patternLife is how many rows a pattern serves. It gathers holes as counters move on, and each costs time.
	patternLife = 2048
	mostHoles   = 64
)

// pattern reads a row by its differences from one that was parsed by name. Rows of a log differ in only
// a few numbers, so this compares most bytes in bulk and looks at no name at all.
type pattern struct {
	model parsed
	// holes are the model's numbers that have differed so far, in order.
	holes []hole
	life  int
}

type hole struct {
	start, end int
	field      field
}

// learn takes the model that has just been parsed.
func (p *pattern) learn() {
	if !p.model.odd {
		p.holes, p.life = p.holes[:0], patternLife
	}
}

// match brings the row that was read last up to date, if the text is the model's but for its numbers.
func (p *pattern) match(text []byte, row *Row) bool {
	if p.life == 0 {
		return false
	}
	p.life--
	for next, from, model := 0, 0, p.model.text; ; {
		if next == len(p.holes) {
			if bytes.Equal(text, model[from:]) {
				return true
			}
		} else if h := &p.holes[next]; bytes.HasPrefix(text, model[from:h.start]) {
			start := h.start - from
			end := numberEnd(text, start)
			if end == start || h.field != unknown && !row.set(h.field, text[start:end]) {
				return false
			}
			text, from, next = text[end:], h.end, next+1
			continue
		}
		if !p.open(next, from, text) {
			return false
		}
	}
}

// open adds a hole where a text first differs from the rest of the model, if a number is there.
func (p *pattern) open(next, from int, text []byte) bool {
	model, start := p.model.text, from
	for start < len(model) && start-from < len(text) && model[start] == text[start-from] {
		start++
	}
	for start > from && inNumber(model[start-1]) {
		start--
	}
	end := numberEnd(model, start)
	if end == start || len(p.holes) == mostHoles {
		return false
	}
	p.holes = slices.Insert(p.holes, next, hole{start, end, field(max(slices.Index(p.model.starts[:], start), 0))})
	return true
}
