// Package yamlfile reads YAML strictly into Go values, and collects every fault in a file with its
// line, so that a user can mend them all at once.
package yamlfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Limits on a file, far above real use.
const (
	MaxBytes = 4 << 20
	MaxNodes = 500_000 // after aliases are expanded
	MaxDepth = 64
)

// File is a YAML document, with aliases and merges resolved, and the faults found in it so far.
type File struct {
	Path string
	Root *yaml.Node

	origins map[*yaml.Node]string // of nodes that came from elsewhere, such as a flag
	places  map[any]place         // by pointer to the decoded field
	faults  []fault
	nodes   int
}

// place is where a decoded value stood.
type place struct {
	node   *yaml.Node
	key    string // dotted, such as loads[0].isl
	faulty bool
}

type fault struct {
	origin  string
	line    int
	message string
}

// Read parses a file.
func Read(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse takes a file's content. Its error is one that stops all further checks.
func Parse(path string, data []byte) (*File, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("%s: larger than the limit of %d MiB", path, MaxBytes>>20)
	}
	f := &File{Path: path, origins: map[*yaml.Node]string{}, places: map[any]place{}}
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF) && f.Root == nil:
			return nil, fmt.Errorf("%s:1: the file is empty", path)
		case errors.Is(err, io.EOF):
			return f, nil
		case err != nil:
			return nil, syntaxError(path, data, err)
		case len(document.Content) == 0 || IsNull(document.Content[0]):
		case f.Root != nil:
			return nil, fmt.Errorf("%s:%d: a second document starts here, and a file holds only one", path, document.Line)
		default:
			if f.Root, err = f.resolve(document.Content[0], 0); err != nil {
				return nil, err
			}
		}
	}
}

// syntaxError does not quote the line, which may hold a secret.
func syntaxError(path string, data []byte, err error) error {
	problem, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fmt.Errorf("%s: %w", path, err)
	}
	line, hint := max(problem.Mark.Line, 1), ""
	if problem.Stage == yaml.ReaderStage {
		line, hint = 1+bytes.Count(data[:min(problem.Mark.Index, len(data))], []byte("\n")), ": save the file as UTF-8 text"
	} else if lines := bytes.SplitN(data, []byte("\n"), line+1); len(lines) >= line && bytes.HasPrefix(bytes.TrimLeft(lines[line-1], " "), []byte("\t")) {
		hint = ": indent with spaces, not tabs"
	} else if began := problem.ContextMark.Line; began > 0 && began != line {
		hint = fmt.Sprintf(" (%s that starts on line %d)", problem.ContextMsg, began)
	}
	return fmt.Errorf("%s:%d: not valid YAML: %s%s", path, line, problem.Message, hint)
}

// IsNull reports whether a node is absent or holds nothing.
func IsNull(node *yaml.Node) bool {
	return node == nil || node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

// FaultAt records a fault at a node.
func (f *File) FaultAt(node *yaml.Node, format string, args ...any) {
	found := fault{origin: f.origins[node], message: fmt.Sprintf(format, args...)}
	if found.origin == "" {
		found.origin, found.line = f.Path, node.Line
	}
	if !slices.Contains(f.faults[max(len(f.faults)-maxFaults, 0):], found) {
		f.faults = append(f.faults, found)
	}
}

// Fault records a fault in a decoded value, given a pointer to it, unless it already has one.
func (f *File) Fault(field any, format string, args ...any) {
	at, known := f.places[field]
	if !known {
		at.node = f.Root
	}
	if !at.faulty {
		f.FaultAt(at.node, "%s", strings.TrimPrefix(at.key+": ", ": ")+fmt.Sprintf(format, args...))
	}
	if at.faulty = true; known && at.node.Kind == yaml.ScalarNode {
		f.places[field] = at
	}
}

const maxFaults = 100

// Err lists the faults in the order of the file, or is nil.
func (f *File) Err() error {
	slices.SortStableFunc(f.faults, func(a, b fault) int {
		return cmp.Or(strings.Compare(a.origin, b.origin), a.line-b.line)
	})
	var errs []error
	for i, found := range f.faults {
		switch {
		case i == maxFaults:
			return errors.Join(append(errs, fmt.Errorf("and %d more", len(f.faults)-i))...)
		case found.line == 0:
			errs = append(errs, fmt.Errorf("%s: %s", found.origin, found.message))
		default:
			errs = append(errs, fmt.Errorf("%s:%d: %s", found.origin, found.line, found.message))
		}
	}
	return errors.Join(errs...)
}
