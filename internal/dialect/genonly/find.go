package genonly

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"plateau/internal/iterlog"
	"plateau/internal/store"
)

// maxDepth is well below where upstream's deepest layout keeps its logs.
const maxDepth = 16

// anyConcurrency stands for that of logs which do not lie in a concurrency's folder.
const anyConcurrency = 0

// run is the logs in one directory of upstream's.
type run struct {
	dir string
	// timed and context have the slices of the decode and prefill workers, by concurrency.
	timed, context map[int][]string
	whole          []string
}

// Found is what a path holds.
type Found struct {
	// ours are run directories of plateau's own.
	ours []string
	runs []*run
	// root is a folder, or else what the folders' names start with.
	root     string
	isPrefix bool
	visited  map[string]bool
}

// Find looks for logs in a folder and below it. The path may also be one log or, as for the wide-EP script, the
// start of some folders' names.
func Find(path string) (*Found, error) {
	f := &Found{root: path, visited: map[string]bool{}}
	switch info, err := os.Stat(path); {
	case err == nil && info.IsDir():
		return f, f.walk(path, 0)
	case err == nil && filepath.Base(path) == "results.json" && store.IsRun(filepath.Dir(path)):
		return Find(filepath.Dir(path))
	case err == nil:
		if f.root = filepath.Dir(path); !f.add(path) {
			r := f.runIn(f.root)
			r.timed[anyConcurrency] = []string{path}
		}
		return f, nil
	default:
		f.isPrefix = true
		siblings, _ := os.ReadDir(filepath.Dir(path)) // without any, the first error stands
		for _, entry := range siblings {
			if entry.IsDir() && strings.HasPrefix(entry.Name(), filepath.Base(path)) {
				if err := f.walk(filepath.Join(filepath.Dir(path), entry.Name()), 0); err != nil {
					return nil, err
				}
			}
		}
		// A slip in a name must not score its neighbour, so only the wide-EP script's own files count.
		f.ours, f.runs = nil, slices.DeleteFunc(f.runs, func(r *run) bool { return !r.isWideEP() })
		if len(f.runs) == 0 {
			return nil, err
		}
		return f, nil
	}
}

func (f *Found) walk(dir string, depth int) error {
	actual, err := filepath.EvalSymlinks(dir)
	if actual, _ = filepath.Abs(actual); err != nil || f.visited[actual] || depth > maxDepth {
		return err
	}
	if f.visited[actual] = true; store.IsRun(dir) {
		f.ours = append(f.ours, dir)
		return nil
	}
	entries, err := os.ReadDir(dir)
	// Links go last, so that a run is known by its own name and not as "latest".
	slices.SortStableFunc(entries, func(a, b os.DirEntry) int { return cmp.Compare(a.Type()&os.ModeSymlink, b.Type()&os.ModeSymlink) })
	for i := 0; i < len(entries) && err == nil; i++ {
		name := entries[i].Name()
		path := filepath.Join(dir, name)
		if info, broken := os.Stat(path); broken != nil || !info.IsDir() {
			f.add(path)
		} else if name[0] != '.' && name != "start_logs" { // which has copies of the logs' first lines
			err = f.walk(path, depth+1)
		}
	}
	return err
}

var (
	concurrencyFolder = regexp.MustCompile(`^concurrency_([1-9]\d{0,6})$`)
	// A job that dies in its timed cohort leaves the boundary's line counts in place of the slices.
	boundaryFile = regexp.MustCompile(`^(gen|ctx)_only_line_\d+\.txt$`)
	sliceFile    = regexp.MustCompile(`^(gen|ctx)_only.*\.txt$`)
	wholeFile    = regexp.MustCompile(`^3_output_GEN_.*\.log$`)
	sanityFile   = regexp.MustCompile(`^(gen|ctx)_server_\d+\.log$`)
)

// plainName is a log's name before it was compressed.
func plainName(path string) string {
	name := filepath.Base(path)
	if ending := filepath.Ext(name); slices.Contains(iterlog.Endings, ending) {
		return strings.TrimSuffix(name, ending)
	}
	return name
}

// add files a log under its run, if its name is one that upstream gives.
func (f *Found) add(path string) bool {
	name, dir := plainName(path), filepath.Dir(path)
	concurrency := anyConcurrency
	switch {
	case wholeFile.MatchString(name):
		r := f.runIn(dir)
		r.whole = append(r.whole, path)
		return true
	case sliceFile.MatchString(name) && !boundaryFile.MatchString(name):
		if concurrency = numberIn(baseName(dir), concurrencyFolder, 1); concurrency > 0 {
			dir = filepath.Join(dir, "..")
		}
	case !sanityFile.MatchString(name):
		return false
	}
	if r := f.runIn(dir); strings.HasPrefix(name, "gen") {
		r.timed[concurrency] = append(r.timed[concurrency], path)
	} else {
		r.context[concurrency] = append(r.context[concurrency], path)
	}
	return true
}

func (f *Found) runIn(dir string) *run {
	for _, r := range slices.Backward(f.runs) {
		if r.dir == dir {
			return r
		}
	}
	f.runs = append(f.runs, &run{dir: dir, timed: map[int][]string{}, context: map[int][]string{}})
	return f.runs[len(f.runs)-1]
}

// concurrencies leaves out a log that lies loose beside the concurrencies' folders.
func (r *run) concurrencies() []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.timed)), func(c int) bool { return c == anyConcurrency && len(r.timed) > 1 })
}

// isWideEP reports whether a run has the one slice of all workers that the wide-EP scripts cut.
func (r *run) isWideEP() bool {
	return slices.ContainsFunc(r.concurrencies(), func(c int) bool { return plainName(r.timed[c][0]) == "gen_only.txt" })
}

var workerNumber = regexp.MustCompile(`_(\d{1,6})\.\w+$`)

// byWorker puts logs in the order of their workers, and refuses two that may be one worker's.
func byWorker(paths []string) ([]string, error) {
	number := func(path string) int { return numberIn(plainName(path), workerNumber, 1) }
	paths = slices.SortedStableFunc(slices.Values(paths), func(a, b string) int { return number(a) - number(b) })
	for i := 1; i < len(paths); i++ {
		if number(paths[i-1]) == number(paths[i]) {
			return nil, fmt.Errorf("the logs are ambiguous: found %d, of which %s and %s may be one worker's", len(paths), paths[i-1], paths[i])
		}
	}
	return paths, nil
}
