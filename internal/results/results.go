// Package results reads a RESULT into points: a run directory, or a file of ours or another tool's,
// told apart by content.
package results

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"plateau/internal/result"
	"plateau/internal/store"
	"plateau/internal/textfile"
)

// Point is a point with its whereabouts.
type Point struct {
	result.Point
	// Source is its run directory or its file.
	Source string
	// Stored gives access to the raw records. It is nil outside a run directory.
	Stored *store.Stored
}

// Set is all that some RESULTs hold.
type Set struct {
	Points []Point
	// Runs are the run directories among them.
	Runs []*store.Run
}

// Read reads RESULTs, and reports the faults of all at once. A folder that is no run stands for the
// runs and the JSON files below it. What is named twice is read once.
func Read(paths ...string) (*Set, error) {
	r := &reader{seen: map[string]bool{}}
	for _, path := range paths {
		r.faults = append(r.faults, r.read(path))
	}
	return &r.Set, errors.Join(r.faults...)
}

// Plain is the points without their whereabouts.
func (s *Set) Plain() []result.Point {
	points := make([]result.Point, len(s.Points))
	for i := range points {
		points[i] = s.Points[i].Point
	}
	return points
}

type reader struct {
	Set
	seen   map[string]bool
	faults []error
}

func (r *reader) read(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return r.readFolder(path)
	case filepath.Base(path) == "results.json" && store.IsRun(filepath.Dir(path)):
		// The run knows which points are missing, and its results.json does not.
		return r.readRun(filepath.Dir(path))
	}
	return r.readFile(path)
}

func (r *reader) isNew(path string) bool {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	seen := r.seen[path]
	r.seen[path] = true
	return !seen
}

func (r *reader) readFolder(root string) error {
	found := false
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(root, name)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", root, err)
		case name != "." && strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir() && store.IsRun(path):
			found, r.faults = true, append(r.faults, r.readRun(path))
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains([]string{".json", ".jsonl"}, strings.ToLower(filepath.Ext(name))):
			if err := r.readFile(path); !errors.Is(err, errNoResult) {
				found, r.faults = true, append(r.faults, err)
			}
		}
		return nil
	})
	if err == nil && !found {
		return fmt.Errorf("%s is not a run directory, and has no results in it", root)
	}
	return err
}

func (r *reader) readRun(dir string) error {
	if !r.isNew(dir) {
		return nil
	}
	run, err := store.Open(dir)
	if err != nil {
		return err
	}
	stored, err := run.Points()
	for i := range stored {
		r.Points = append(r.Points, Point{Point: stored[i].Point, Source: dir, Stored: &stored[i]})
	}
	r.Runs = append(r.Runs, run)
	return err
}

func (r *reader) readFile(path string) error {
	if !r.isNew(path) {
		return nil
	}
	data, err := textfile.Read(path, MaxBytes)
	if err != nil {
		return err
	}
	points, err := parse(path, data)
	for _, p := range points {
		r.Points = append(r.Points, Point{Point: p, Source: path})
	}
	return err
}
