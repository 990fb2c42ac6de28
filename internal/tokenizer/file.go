package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"unsafe"
)

// file is a tokenizer.json: the two large tables in their final form, and the settings as JSON.
type file struct {
	settings      map[string]json.RawMessage
	modelSettings map[string]json.RawMessage
	vocab         *vocabulary
	merges        *mergeTable
	// badMerge waits until the settings are checked, since they explain a foreign file better.
	badMerge error
}

func readFile(source io.Reader) (*file, error) {
	f := &file{modelSettings: map[string]json.RawMessage{}, settings: map[string]json.RawMessage{}}
	s := newScanner(source)
	s.each('{', '}', func() {
		if key := readKey(s); key == "model" {
			f.readModel(s)
		} else {
			f.settings[key] = s.appendValue(nil)
		}
	})
	if s.peek(); s.at < len(s.window) {
		s.failExpecting("the end of the file")
	}
	return f, s.err
}

func readKey(s *scanner) string {
	key := string(s.text())
	s.expect(':')
	return key
}

func (f *file) readModel(s *scanner) {
	s.each('{', '}', func() {
		switch key := readKey(s); {
		case key == "vocab" && s.peek() == '{' && f.vocab == nil:
			f.vocab = readVocabulary(s)
		case key == "merges" && f.vocab != nil:
			f.readMerges(s)
		default:
			f.modelSettings[key] = s.appendValue(nil)
		}
	})
	// A file with sorted keys has its merges before the vocabulary that they refer to.
	if early, ok := f.modelSettings["merges"]; ok && f.vocab != nil && s.err == nil {
		again := newScanner(bytes.NewReader(early))
		if f.readMerges(again); again.err != nil {
			s.fail(fmt.Errorf("merges: %w", again.err))
		}
	}
}

func readVocabulary(s *scanner) *vocabulary {
	v := &vocabulary{literals: map[string]uint32{}}
	var texts []byte
	s.each('{', '}', func() {
		start, inAlphabet := len(texts), false
		spelling := s.text()
		texts, inAlphabet = appendTokenBytes(reserve(texts, len(spelling)), spelling)
		s.expect(':')
		id := s.id()
		if v.size++; s.err != nil {
			return
		}
		if missing := int(id) + 1 - len(v.spans); missing > 0 {
			v.spans = reserve(v.spans, missing)[:id+1]
		}
		if v.spans[id] != (span{}) {
			s.fail(fmt.Errorf("the vocabulary gives id %d to two tokens", id))
		}
		v.spans[id] = span{uint32(start), uint32(len(texts))}
		if !inAlphabet {
			v.literals[string(texts[start:])] = id
		}
	})
	v.texts = string(texts)
	if err := v.index(); err != nil {
		s.fail(err)
	}
	return v
}

// reserve makes room for n more elements by doubling: append's smaller steps would leave five
// times a large table's size in garbage.
func reserve[T any](table []T, n int) []T {
	if len(table)+n <= cap(table) {
		return table
	}
	return slices.Grow(table, len(table)+n)
}

func (f *file) readMerges(s *scanner) {
	pairs, results := make([]uint64, 0, f.vocab.size), make([]uint32, 0, f.vocab.size)
	var buffer []byte
	joints := new(seams)
	s.each('[', ']', func() {
		var cut int
		buffer, cut = readMerge(s, buffer[:0])
		// The text is only looked up, so it need not be copied out of the buffer.
		joined := unsafe.String(unsafe.SliceData(buffer), len(buffer))
		left, right, result := f.vocab.find(joined[:cut]), f.vocab.find(joined[cut:]), f.vocab.find(joined)
		switch {
		case f.badMerge != nil:
		case left == noToken || right == noToken || result == noToken:
			f.badMerge = fmt.Errorf("the merge of %q and %q needs a token that the vocabulary lacks", joined[:cut], joined[cut:])
		case len(pairs) == noRank:
			f.badMerge = &UnsupportedError{fmt.Sprintf("more than %d merges", noRank)}
		default:
			pairs, results = append(reserve(pairs, 1), pairOf(left, right)), append(reserve(results, 1), result)
			joints.add(joined[:cut], joined[cut:])
		}
	})
	f.merges = newMergeTable(f.vocab, pairs, results, joints)
}

// readMerge appends the bytes of both sides of ["a", "b"] or "a b", and says where they meet.
func readMerge(s *scanner, dst []byte) (joined []byte, cut int) {
	if s.accept('[') {
		dst, _ = appendTokenBytes(dst, s.text())
		cut = len(dst)
		s.expect(',')
		dst, _ = appendTokenBytes(dst, s.text())
		s.expect(']')
		return dst, cut
	}
	left, right, found := bytes.Cut(s.text(), []byte(" "))
	if !found {
		s.fail(errors.New("a merge does not have two parts"))
	}
	dst, _ = appendTokenBytes(dst, left)
	cut = len(dst)
	dst, _ = appendTokenBytes(dst, right)
	return dst, cut
}
