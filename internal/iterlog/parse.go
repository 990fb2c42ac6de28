package iterlog

import (
	"bytes"
	"regexp"
	"unicode/utf8"
)

// parsed is a row with the place of each of its numbers.
type parsed struct {
	Row
	text   []byte
	starts [fields]int // zero for none, since a name comes first
	// odd is set where a number is not a plain run of digits and dots, or is not followed as it should be.
	odd bool
}

// parse finds the fields of a row by their names. It refuses text that is cut inside its states, or that
// names a field twice, as two rows do that have run together.
func (p *parsed) parse(text []byte) bool {
	*p = parsed{text: text}
	for f := iter; f < hostTime; f++ {
		*p.count(f) = Absent
	}
	var seen [fields]bool
	depth := 0
	for i, c := range text {
		switch c {
		case '{':
			depth++
		case '}':
			depth--
		case '=', ':':
			f := fieldNamed(nameBefore(text[:i]))
			if f == unknown {
				continue
			} else if seen[f] {
				return false
			}
			seen[f] = true
			p.readValue(f, skipBlanks(text, i+1))
		}
	}
	return depth == 0 && p.Iter != Absent && (p.Host.Printed() || p.Device.Printed())
}

func nameBefore(text []byte) []byte {
	end := len(text)
	for end > 0 && (text[end-1] == ' ' || text[end-1] == '\'' || text[end-1] == '"') {
		end--
	}
	start := end
	for start > 0 && (text[start-1] == '_' || 'a' <= text[start-1] && text[start-1] <= 'z') {
		start--
	}
	return text[start:end]
}

func (p *parsed) readValue(f field, start int) {
	end := numberEnd(p.text, start)
	switch {
	case f >= hostTime:
		p.readTime(f, start, end)
	case f == rankFetched && end < len(p.text) && p.text[end] == '/':
		p.keep(f, start, end, true)
		p.readValue(fetched, end+1)
	default:
		next := skipBlanks(p.text, end)
		p.keep(f, start, end, next == len(p.text) || p.text[next] == ',' || p.text[next] == '}')
	}
}

var exponent = regexp.MustCompile(`^[eE][-+]?\d+`)

func (p *parsed) readTime(f field, start, end int) {
	if bytes.HasPrefix(p.text[start:], []byte("N/A")) {
		p.time(f).unit = Milliseconds
		return
	}
	if end < len(p.text) && p.text[end]|0x20 == 'e' {
		end, p.odd = end+len(exponent.Find(p.text[end:])), true
	}
	var unit Unit
	if rest := p.text[skipBlanks(p.text, end):]; bytes.HasPrefix(rest, []byte("ms")) {
		unit = Milliseconds
	} else if bytes.HasPrefix(rest, []byte("s")) {
		unit = Seconds
	}
	if p.keep(f, start, end, unit != 0) {
		p.time(f).unit = unit
	}
}

func (p *parsed) keep(f field, start, end int, wellEnded bool) bool {
	if !wellEnded || end == start || !p.set(f, p.text[start:end]) {
		p.odd = true
		return false
	}
	p.starts[f] = start
	return true
}

func skipBlanks(text []byte, i int) int {
	for i < len(text) && text[i] == ' ' {
		i++
	}
	return i
}

// rowStart finds the next "iter =" that is not the end of a longer name, or returns -1.
func rowStart(text []byte, from int) int {
	const name = "iter"
	for from < len(text) {
		i := bytes.Index(text[from:], []byte(name))
		if i < 0 {
			break
		}
		i += from
		if next := skipBlanks(text, i+len(name)); next < len(text) && text[next] == '=' && (i == 0 || text[i-1] != '_') {
			return i
		}
		from = i + len(name)
	}
	return -1
}

var colour = regexp.MustCompile("\x1b\\[[0-9;]*[A-Za-z]")

// clean drops colour codes and, as upstream's scripts do, bytes that are not UTF-8.
func clean(line []byte) []byte {
	if !utf8.Valid(line) {
		line = bytes.ToValidUTF8(line, nil)
	}
	if bytes.IndexByte(line, 0x1b) >= 0 {
		line = colour.ReplaceAll(line, nil)
	}
	return line
}
