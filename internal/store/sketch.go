package store

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"plateau/internal/result"
	"plateau/internal/score"
)

// sketchFile is derived from the records while they are in memory, so that a report need not read them.
const sketchFile = "sketch.json"

// SaveSketch stores the sketch of a trace in a point's folder.
func SaveSketch(dir string, trace *result.Trace) error {
	sketch := score.Sketch(trace)
	sketch.Coarsen(len(sketch.InFlight))
	return Write(filepath.Join(dir, sketchFile), func(w io.Writer) error { return json.NewEncoder(w).Encode(sketch) })
}

// Sketch reads a point's sketch, or else makes it again from the records. It is nil if there are neither.
func (s *Stored) Sketch() (*result.Sketch, error) {
	sketch := &result.Sketch{}
	if err := readJSON(filepath.Join(s.Dir, sketchFile), sketch); !errors.Is(err, fs.ErrNotExist) {
		return sketch, err
	}
	if !s.HasRecords() {
		return nil, nil
	}
	trace, err := s.Trace()
	if err != nil {
		return nil, err
	}
	return score.Sketch(trace), nil
}

// HasRecords reports whether the point's requests were kept. An all-to-all or an accuracy point has none.
func (s *Stored) HasRecords() bool {
	_, err := os.Stat(filepath.Join(s.Dir, recordsFile))
	return !errors.Is(err, fs.ErrNotExist)
}
