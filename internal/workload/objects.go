package workload

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"plateau/internal/jsoncheck"
)

// MaxRowBytes bounds one row of a dataset.
const MaxRowBytes = 64 << 20

// position places a row in its file.
type position struct {
	offset int64
	line   int
}

// lineError is a fault at a line of a dataset.
type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return fmt.Sprintf("%d: %v", e.line, e.err) }

// objectScanner splits JSON Lines, or one JSON array, into its objects without holding the file.
type objectScanner struct {
	next, current position
	inArray       bool
}

// scanObjects calls visit with each object, which is valid JSON in valid UTF-8.
func scanObjects(r io.Reader, visit func(object []byte, at position) error) error {
	s := objectScanner{next: position{line: 1}}
	objects := bufio.NewScanner(r)
	objects.Buffer(make([]byte, 1<<20), MaxRowBytes)
	objects.Split(s.split)
	for objects.Scan() {
		err := checkObject(objects.Bytes())
		if err == nil {
			err = visit(objects.Bytes(), s.current)
		}
		if err != nil {
			return &lineError{s.current.line, err}
		}
	}
	switch err := objects.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return &lineError{s.next.line, fmt.Errorf("the object that starts here is never closed, or is longer than %d MiB", MaxRowBytes>>20)}
	case err != nil:
		return &lineError{s.next.line, err}
	case s.inArray:
		return &lineError{s.next.line, errors.New("the file ends inside its array: was it cut short?")}
	}
	return nil
}

func checkObject(object []byte) error {
	if !utf8.Valid(object) {
		return errors.New("the text is not UTF-8: save the file as UTF-8")
	}
	if !jsoncheck.Valid(object) {
		return fmt.Errorf("not valid JSON: %w", json.Unmarshal(object, new(json.RawMessage)))
	}
	return nil
}

func (s *objectScanner) split(data []byte, atEOF bool) (advance int, object []byte, err error) {
	for advance < len(data) && data[advance] != '{' {
		rest := data[advance:]
		if !atEOF && !utf8.FullRune(rest) {
			return s.consume(data[:advance]), nil, nil
		}
		c, size := utf8.DecodeRune(rest)
		switch {
		case c == ' ', c == '\t', c == '\r', c == '\n', c == '\uFEFF', c == ',' && s.inArray:
		case c == '[' && !s.inArray, c == ']' && s.inArray:
			s.inArray = !s.inArray
		case c == utf8.RuneError:
			s.consume(data[:advance])
			return 0, nil, errors.New("the text is not UTF-8: save the file as UTF-8, uncompressed")
		default:
			s.consume(data[:advance])
			line, _, _ := bytes.Cut(rest, []byte("\n"))
			return 0, nil, fmt.Errorf("expected a JSON object, found %.40q", bytes.TrimSpace(line))
		}
		advance += size
	}
	s.consume(data[:advance])
	size := objectSize(data[advance:])
	if size == 0 {
		if atEOF && advance < len(data) {
			return 0, nil, errors.New("not valid JSON: the object that starts here is never closed")
		}
		return advance, nil, nil
	}
	s.current, object = s.next, data[advance:advance+size]
	return advance + s.consume(object), object, nil
}

func (s *objectScanner) consume(data []byte) int {
	s.next.offset += int64(len(data))
	s.next.line += bytes.Count(data, []byte("\n"))
	return len(data)
}

// objectSize finds the brace that closes the one that data starts with, or returns zero.
func objectSize(data []byte) int {
	depth := 0
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return i + 1
			}
		case '"':
			for escaped := true; escaped; {
				quote := bytes.IndexByte(data[i+1:], '"')
				if quote < 0 {
					return 0
				}
				i += quote + 1
				backslashes := 0
				for data[i-1-backslashes] == '\\' {
					backslashes++
				}
				escaped = backslashes%2 == 1
			}
		}
	}
	return 0
}
