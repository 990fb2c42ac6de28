// Package store keeps a run directory. Each file in it has one writer and appears by rename, so that
// whatever is there after a crash is whole.
package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"plateau/internal/result"
	"plateau/internal/version"
)

const (
	manifestFile = "run.json"
	resultsFile  = "results.json"
	loadsFolder  = "loads"
	pointFile    = "point.json"
	recordsFile  = "records.jsonl.zst"
)

// Run is a run directory.
type Run struct {
	Dir string
	// Command made the run. Its secrets are masked.
	Command []string

	points sync.Map // those that have been read, by folder
}

type manifest struct {
	Format  int       `json:"format"`
	Plateau string    `json:"plateau_version"`
	Created time.Time `json:"created"`
	Command []string  `json:"command"`
}

// ErrOccupied is the refusal to reuse a directory.
var ErrOccupied = errors.New("is not empty, and a run never reuses a directory: choose another")

// CheckVacant tells, without changing anything, whether Create would refuse a directory.
func CheckVacant(dir string) error {
	entries, err := os.ReadDir(dir)
	if len(entries) > 0 {
		return fmt.Errorf("%s %w", dir, ErrOccupied)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Create starts a run in a directory that is new or empty. The command must have its secrets masked.
func Create(dir string, command []string) (*Run, error) {
	if err := CheckVacant(dir); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	// Of two runs that start at once, only one can make this.
	if err := os.Mkdir(filepath.Join(dir, "jobs"), 0o777); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s %w", dir, ErrOccupied)
	} else if err != nil {
		return nil, err
	}
	r := &Run{Dir: dir, Command: command}
	return r, errors.Join(WriteJSON(filepath.Join(dir, manifestFile), manifest{result.Format, version.String(), time.Now(), command}), r.WriteResults(nil))
}

// CreateUnder starts a run in a new directory, named by the time, under a parent.
func CreateUnder(parent, name string, command []string) (*Run, error) {
	base := filepath.Join(parent, name+time.Now().Format("-20060102-150405"))
	for dir, n := base, 2; ; dir, n = fmt.Sprintf("%s-%d", base, n), n+1 {
		if r, err := Create(dir, command); !errors.Is(err, ErrOccupied) {
			return r, err
		}
	}
}

// IsRun tells a run directory from any other that happens to have a run.json.
func IsRun(dir string) bool {
	_, noManifest := os.Stat(filepath.Join(dir, manifestFile))
	_, noJobs := os.Stat(filepath.Join(dir, "jobs"))
	return noManifest == nil && noJobs == nil
}

// Open opens an existing run.
func Open(dir string) (*Run, error) {
	var m manifest
	if err := readJSON(filepath.Join(dir, manifestFile), &m); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a run directory: it has no %s", dir, manifestFile)
	} else if err != nil {
		return nil, err
	}
	if m.Format != result.Format {
		return nil, fmt.Errorf("%s has format %d, from plateau %s, and this plateau reads format %d", dir, m.Format, m.Plateau, result.Format)
	}
	dir, err := filepath.Abs(dir)
	return &Run{Dir: dir, Command: m.Command}, err
}

// WriteResults replaces results.json, which is derived from the other files.
func (r *Run) WriteResults(points []result.Point) error {
	return WriteJSON(filepath.Join(r.Dir, resultsFile), result.Results{Format: result.Format, Points: append([]result.Point{}, points...)})
}

func readJSON(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
