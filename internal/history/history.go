// Package history keeps series of points in a directory of files that never change. Any number of
// jobs can add to it at once, with no lock, and it can live in git.
package history

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// History is a directory's content when it was opened, and what has been added through it since.
type History struct {
	Dir     string
	series  map[Key]*Series
	keys    []Key
	configs map[string]json.RawMessage
}

// Series is the points of one case on one hardware and branch, oldest first.
type Series struct {
	Key
	Kind        string
	Entries     []Entry
	Acceptances []Acceptance
}

// Acceptance makes a level the baseline: from then on, only its runs and those after it count.
type Acceptance struct {
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
	// Runs are the ids of the entries that show the level.
	Runs []string `json:"runs"`
	// After is the time of the series' newest entry when this was recorded.
	After time.Time `json:"after"`
}

// ErrMissing is the failure to open a history that does not exist.
var ErrMissing = errors.New("there is no such history; `plateau history add` starts one, and so does an empty folder")

// Open reads a whole history, and names each file that is damaged.
func Open(dir string) (*History, error) {
	paths, err := listFiles(dir)
	if err != nil {
		return nil, err
	}
	// More readers than cores, since a shared file system makes each wait.
	contents, faults := make([]content, len(paths)), make([]error, len(paths))
	readers := 4 * runtime.GOMAXPROCS(0)
	var group errgroup.Group
	for first := range readers {
		group.Go(func() error {
			for i := first; i < len(paths); i += readers {
				faults[i] = contents[i].read(paths[i])
			}
			return nil
		})
	}
	if err := errors.Join(group.Wait(), errors.Join(faults...)); err != nil {
		return nil, err
	}
	h := empty(dir)
	h.take(contents...)
	return h, nil
}

// OpenToAdd is Open for a history that may not exist yet.
func OpenToAdd(dir string) (*History, error) {
	h, err := Open(dir)
	if errors.Is(err, ErrMissing) {
		return empty(dir), nil
	}
	return h, err
}

func empty(dir string) *History {
	return &History{Dir: dir, series: map[Key]*Series{}, configs: map[string]json.RawMessage{}}
}

// listFiles passes over hidden names: git's, and those of files that are still being written.
func listFiles(dir string) (paths []string, err error) {
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: %w", dir, ErrMissing)
	case err == nil && !info.IsDir():
		return nil, fmt.Errorf("%s is a file, and a history is a directory", dir)
	}
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("the history %s: %w", dir, err)
		case name != "." && strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case strings.HasSuffix(name, ".jsonl") || strings.HasSuffix(name, ".json"):
			paths = append(paths, filepath.Join(dir, name))
		}
		return nil
	})
	return paths, err
}

func (h *History) take(contents ...content) {
	touched := map[Key]*Series{}
	series := func(key Key) *Series {
		s := touched[key]
		if s == nil {
			s = cmp.Or(h.series[key], &Series{Key: key})
			touched[key], h.series[key] = s, s
		}
		return s
	}
	for _, c := range contents {
		for i := range c.points {
			s := series(c.points[i].Key)
			s.Kind, s.Entries = c.points[i].Kind, append(s.Entries, c.points[i].Entry)
		}
		for _, line := range c.accepts {
			s := series(line.Key)
			s.Acceptances = append(s.Acceptances, line.Acceptance)
		}
		for _, line := range c.configs {
			h.configs[line.Config] = line.Settings
		}
	}
	for key, s := range touched {
		if s.order(); len(s.Entries) == 0 {
			delete(h.series, key)
		}
	}
	h.keys = slices.SortedFunc(maps.Keys(h.series), Key.Compare)
}

// order sorts a series, and drops the copies that jobs which add at once may have made.
func (s *Series) order() {
	slices.SortStableFunc(s.Entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	slices.SortStableFunc(s.Acceptances, func(a, b Acceptance) int { return a.Time.Compare(b.Time) })
	seen := make(map[string]bool, len(s.Entries))
	s.Entries = slices.DeleteFunc(s.Entries, func(e Entry) bool {
		again := seen[e.ID]
		seen[e.ID] = true
		return again
	})
}

// Find returns a series, or nil.
func (h *History) Find(key Key) *Series { return h.series[key] }

// Keys names the series, in order.
func (h *History) Keys() []Key { return h.keys }

// Settings are those behind an entry's Config, or nil if they are not on record.
func (h *History) Settings(config string) (settings map[string]string) {
	_ = json.Unmarshal(h.configs[config], &settings) // their file may have been deleted
	return settings
}

// figures yields the name and the digits of each metric. They are most of a history and their names are
// plain, so cutting the text halves the time that a JSON parser takes.
func (e *Entry) figures(yield func(name, digits string) bool) {
	for pair := range strings.SplitSeq(strings.TrimSuffix(e.metrics, "}"), ",") {
		first, last := strings.IndexByte(pair, '"'), strings.IndexByte(pair, ':')
		if first >= 0 && last > first+1 && !yield(pair[first+1:last-1], pair[last+1:]) {
			return
		}
	}
}

// Metrics are an entry's figures.
func (e *Entry) Metrics() map[string]float64 {
	metrics := map[string]float64{}
	for name, digits := range e.figures {
		if value, is := positive(digits); is {
			metrics[name] = value
		}
	}
	return metrics
}

func positive(digits string) (float64, bool) {
	value, _ := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	return value, value > 0 && value <= math.MaxFloat64
}

// Values has, for each metric, its value in each entry, or NaN where the entry lacks it.
func Values(entries []Entry, metrics []string) [][]float64 {
	columns := make([][]float64, len(metrics))
	for i := range columns {
		columns[i] = slices.Repeat([]float64{math.NaN()}, len(entries))
	}
	for i := range entries {
		for name, digits := range entries[i].figures {
			if column := slices.Index(metrics, name); column >= 0 {
				if value, is := positive(digits); is {
					columns[column][i] = value
				}
			}
		}
	}
	return columns
}
