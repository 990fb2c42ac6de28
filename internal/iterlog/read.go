package iterlog

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// bufferSize fits a processor's cache, and a row that lists a figure for each of 16,384 requests.
const bufferSize = 256 << 10

// Summary says what a log held beside its rows.
type Summary struct {
	Lines, Rows int
	// Blank is set when the log has nothing but white space.
	Blank bool
	// Skipped counts the text that looks like a row but cannot be read as one.
	Skipped      int
	FirstSkipped Excerpt
	// Cut is set when the log ends in the middle of a row.
	Cut bool
}

// Excerpt is the start of a line.
type Excerpt struct {
	Line int
	Text string
}

const excerptSize = 160

type reader struct {
	Summary
	each    func(*Row) bool
	row     Row
	pattern pattern
	// prefix is what came before a recent row on its line.
	prefix []byte
}

// Read calls each for every row of a log, in constant memory. A row for which it returns false counts as skipped.
func Read(log io.Reader, each func(*Row) bool) (Summary, error) {
	r := &reader{each: each, Blank: true}
	buffer, held := make([]byte, bufferSize), 0
	for {
		n, err := log.Read(buffer[held:])
		rest := buffer[:held+n]
		for end := bytes.IndexByte(rest[held:], '\n'); end >= 0; end = bytes.IndexByte(rest, '\n') {
			r.readLine(rest[:held+end])
			r.Lines++
			rest, held = rest[held+end+1:], 0
		}
		if errors.Is(err, io.EOF) {
			r.readLast(rest)
			return r.Summary, nil
		} else if err != nil {
			return r.Summary, err
		}
		if len(rest) == len(buffer) {
			rest = r.readPart(rest)
		}
		held = copy(buffer, rest)
	}
}

// readPart reads the start of a line that fills the buffer, as a progress bar's does. It returns the rest,
// which has any row that is under way.
func (r *reader) readPart(line []byte) (rest []byte) {
	end := len(line) - len("iter  =")
	for start := rowStart(line, 1); start > 0; start = rowStart(line, start+1) {
		end = start
	}
	r.readLine(line[:end])
	return line[end:]
}

// readLast reads a line that has no end. It is cut if it stops inside a row, or inside a row's prefix.
func (r *reader) readLast(line []byte) {
	if len(line) == 0 {
		return
	}
	skipped, usual := r.Skipped, slices.Concat(r.prefix, []byte("iter "))
	r.readLine(line)
	alike := func(a, b byte) bool { return a == b || inNumber(a) && inNumber(b) }
	if len(line) <= len(usual) && len(bytes.TrimSpace(line)) > 0 && slices.EqualFunc(line, usual[:len(line)], alike) {
		r.skip(line)
	}
	r.Cut = r.Skipped > skipped
	r.Lines++
}

func (r *reader) readLine(line []byte) {
	// A prefix that has grown by much may hide a garbled row.
	if start := rowStart(line, 0); start >= 0 && start < len(r.prefix)+excerptSize && r.pattern.match(trimEnd(line[start:]), &r.row) {
		r.yield(line)
		return
	}
	line = clean(line)
	r.Blank = r.Blank && len(bytes.TrimSpace(line)) == 0
	start := rowStart(line, 0)
	if start < 0 && bytes.Contains(line, []byte("'num_generation_tokens'")) {
		r.skip(line)
	}
	for from := 0; start >= 0; {
		next, end := rowStart(line, start+1), len(line)
		if next >= 0 {
			end = next
		}
		r.readRow(line[from:end], start-from, from == 0 && next < 0)
		from, start = end, next
	}
}

// readRow parses by name. A row that is alone on its line may have fields before its iter.
func (r *reader) readRow(text []byte, start int, alone bool) {
	model := &r.pattern.model
	own, _, _ := bytes.Cut(text[start:], []byte("\r"))
	r.pattern.life = 0
	ok := model.parse(append(model.text[:0], trimEnd(own)...))
	r.row = model.Row
	if whole := new(parsed); alone && fieldsBefore(text[:start]) && whole.parse(trimEnd(text)) {
		ok, r.row = true, whole.Row
	} else if ok {
		r.pattern.learn()
		r.prefix = append(r.prefix[:0], text[:start]...)
	}
	if ok {
		r.yield(text)
	} else {
		r.skip(text[start:])
	}
}

func fieldsBefore(prefix []byte) bool { return bytes.HasSuffix(prefix, []byte(", ")) }

func trimEnd(text []byte) []byte {
	if len(text) > 0 && text[len(text)-1] == '}' {
		return text
	}
	return bytes.TrimSuffix(bytes.TrimRight(text, " \t\r"), []byte("\x1b[0m"))
}

func (r *reader) yield(text []byte) {
	if r.row.Line, r.row.Text = r.Lines+1, text; r.each(&r.row) {
		r.Rows++
	} else {
		r.skip(text[max(rowStart(text, 0), 0):])
	}
}

func (r *reader) skip(text []byte) {
	if r.Skipped++; r.Skipped == 1 {
		r.FirstSkipped = Excerpt{r.Lines + 1, string(text[:min(len(text), excerptSize)])}
	}
}
