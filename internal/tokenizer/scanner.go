package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tidwall/gjson"
)

var byteOrderMark = []byte("\uFEFF")

// scanner reads JSON through a small window, so that a file of tens of megabytes is neither held
// in memory nor turned into objects. After the first error every loop over it ends.
type scanner struct {
	source  io.Reader
	window  []byte
	at      int
	dropped int // bytes before the window
	err     error
}

func newScanner(source io.Reader) *scanner {
	s := &scanner{source: source, window: make([]byte, 0, 64<<10)}
	if s.refill() && bytes.HasPrefix(s.window, byteOrderMark) {
		s.at = len(byteOrderMark)
	}
	return s
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
	s.at = len(s.window)
}

func (s *scanner) failExpecting(what string) {
	s.fail(fmt.Errorf("invalid JSON: expected %s at byte %d", what, s.dropped+s.at))
}

// refill keeps what is unread and reports whether it could add to it.
func (s *scanner) refill() bool {
	if s.err != nil {
		return false
	}
	kept := copy(s.window, s.window[s.at:])
	s.window = slices.Grow(s.window[:kept], kept)
	s.dropped, s.at = s.dropped+s.at, 0
	n, err := io.ReadFull(s.source, s.window[kept:cap(s.window)])
	s.window = s.window[:kept+n]
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		s.fail(err)
	}
	return n > 0
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for {
		for i, b := range s.window[s.at:] {
			if b > ' ' || b != ' ' && b != '\n' && b != '\r' && b != '\t' {
				s.at += i
				return b
			}
		}
		if s.at = len(s.window); !s.refill() {
			return 0
		}
	}
}

func (s *scanner) accept(b byte) bool {
	if s.peek() != b {
		return false
	}
	s.at++
	return true
}

func (s *scanner) expect(b byte) {
	if !s.accept(b) {
		s.failExpecting(fmt.Sprintf("%q", b))
	}
}

// each calls read once for every member of an object or array.
func (s *scanner) each(open, closing byte, read func()) {
	if s.expect(open); s.accept(closing) {
		return
	}
	for more := s.err == nil; more; more = s.accept(',') {
		read()
	}
	s.expect(closing)
}

// quoted returns the next string as written, valid until the scanner moves on.
func (s *scanner) quoted() (literal []byte, escaped bool) {
	for i, more := 1, s.peek() == '"'; more; more = s.refill() {
		for rest := s.window[s.at:]; i < len(rest); i++ {
			switch rest[i] {
			case '"':
				s.at += i + 1
				return rest[:i+1], escaped
			case '\\':
				escaped = true
				i++
			}
		}
	}
	s.failExpecting("a string")
	return []byte(`""`), false
}

// text returns the value of the next string, valid until the scanner moves on.
func (s *scanner) text() []byte {
	literal, escaped := s.quoted()
	if escaped {
		return []byte(gjson.ParseBytes(literal).Str)
	}
	return literal[1 : len(literal)-1]
}

// id reads a token id.
func (s *scanner) id() uint32 {
	if b := s.peek(); b < '0' || b > '9' {
		s.failExpecting("a token id")
	}
	var id uint32
	for (s.at < len(s.window) || s.refill()) && s.window[s.at]-'0' <= 9 {
		id = 10*id + uint32(s.window[s.at]-'0')
		if s.at++; id >= 1<<idBits {
			s.fail(&UnsupportedError{fmt.Sprintf("token ids from %d up", 1<<idBits)})
		}
	}
	return id
}

// appendValue appends the next value as written. Whoever parses it checks its syntax.
func (s *scanner) appendValue(dst []byte) []byte {
	for depth := 0; ; {
		b := s.peek()
		switch {
		case b == 0, depth == 0 && (b == ',' || b == '}' || b == ']'):
			return dst
		case b == '"':
			literal, _ := s.quoted()
			dst = append(dst, literal...)
			continue
		case b == '{', b == '[':
			depth++
		case b == '}', b == ']':
			depth--
		}
		dst = append(dst, b)
		s.at++
	}
}
