package store

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"plateau/internal/result"
	"plateau/internal/score"
)

// sketchFile is derived from the records while they are in memory, so that a report need not read them.
const sketchFile = "sketch.json"

// SaveSketch stores the sketch of a trace in a point's folder.
func SaveSketch(dir string, trace *result.Trace) error {
	return Write(filepath.Join(dir, sketchFile), func(w io.Writer) error { return json.NewEncoder(w).Encode(score.Sketch(trace)) })
}

// Sketch reads a point's sketch, or else makes it again from the records. It is nil if there are neither.
func (s *Stored) Sketch() (*result.Sketch, error) {
	sketch := &result.Sketch{}
	if err := readJSON(filepath.Join(s.Dir, sketchFile), sketch); !errors.Is(err, fs.ErrNotExist) {
		return sketch, err
	}
	trace, err := s.Trace()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return score.Sketch(trace), nil
}
