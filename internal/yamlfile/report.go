package yamlfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const maxFindings = 100

// Report collects the faults and warnings of all that one command reads. The zero value is ready.
//
// Trees from several files and flags are merged and copied freely, so each node must know its own
// origin. It keeps it as an index in its Column, which no message needs.
type Report struct {
	// Context, such as the job of a sweep, is added to findings while it is set.
	Context string

	origins          []origin
	faults, warnings findings
	repeats          []repeat
	texts            map[string]string
}

type origin struct {
	path string
	flag bool   // the path is a flag, and has no lines
	key  string // the name that a translated value had in its own file
}

// repeat is a key that a map has twice.
type repeat struct {
	key       *yaml.Node
	firstLine int
}

type finding struct {
	path    string
	line    int
	message string
}

type findings struct {
	contexts map[finding]string // where each was first met
	more     int
}

func (r *Report) addOrigin(o origin) int {
	r.origins = append(r.origins, o)
	return len(r.origins)
}

func (r *Report) originOf(node *yaml.Node) origin {
	if node.Column < 1 || node.Column > len(r.origins) {
		return origin{path: "(default)", flag: true}
	}
	return r.origins[node.Column-1]
}

// PathOf is the file that a node came from, or nothing if it came from a flag.
func (r *Report) PathOf(node *yaml.Node) string {
	if o := r.originOf(node); !o.flag {
		return o.path
	}
	return ""
}

// Where names a node's file and line, or its flag.
func (r *Report) Where(node *yaml.Node) string { return r.findingAt(node, "").where() }

func (r *Report) findingAt(node *yaml.Node, message string) finding {
	o := r.originOf(node)
	if o.flag {
		return finding{o.path, 0, message}
	}
	return finding{o.path, node.Line, message}
}

func (f finding) where() string {
	if f.line == 0 {
		return f.path
	}
	return fmt.Sprintf("%s:%d", f.path, f.line)
}

// FaultAt records something that cannot work.
func (r *Report) FaultAt(node *yaml.Node, format string, args ...any) {
	r.faults.add(r.findingAt(node, fmt.Sprintf(format, args...)), r.Context)
}

// WarnAt records something doubtful, unless the same has been said of that file.
func (r *Report) WarnAt(node *yaml.Node, format string, args ...any) {
	found := r.findingAt(node, fmt.Sprintf(format, args...))
	for known := range r.warnings.contexts {
		if known.message == found.message && known.path == found.path {
			return
		}
	}
	r.warnings.add(found, r.Context)
}

// JudgeRepeats reports the keys that were given twice since it was last called. The last value holds,
// as it does for PyYAML, so in another tool's file that is only doubtful.
func (r *Report) JudgeRepeats(record func(node *yaml.Node, format string, args ...any)) {
	for _, again := range r.repeats {
		record(again.key, "%q is already given on line %d", again.key.Value, again.firstLine)
	}
	r.repeats = nil
}

// Faults counts the faults so far, repeated ones too.
func (r *Report) Faults() int { return len(r.faults.contexts) + r.faults.more }

// Err lists the faults in the order of their files, or is nil.
func (r *Report) Err() error {
	r.JudgeRepeats(r.FaultAt)
	if lines := r.faults.lines(); len(lines) > 0 {
		return errors.New(strings.Join(lines, "\n"))
	}
	return nil
}

// Warnings lists the warnings in the order of their files.
func (r *Report) Warnings() []string { return r.warnings.lines() }

func (all *findings) add(f finding, context string) {
	if all.contexts == nil {
		all.contexts = map[finding]string{}
	}
	if _, known := all.contexts[f]; known || len(all.contexts) == maxFindings {
		all.more++
	} else {
		all.contexts[f] = context
	}
}

func (all *findings) lines() (lines []string) {
	var sorted []finding
	for f := range all.contexts {
		sorted = append(sorted, f)
	}
	slices.SortFunc(sorted, func(a, b finding) int {
		return cmp.Or(strings.Compare(a.path, b.path), a.line-b.line, strings.Compare(a.message, b.message))
	})
	for _, f := range sorted {
		line := f.where() + ": " + f.message
		if context := all.contexts[f]; context != "" {
			line += " (" + context + ")"
		}
		lines = append(lines, line)
	}
	if len(lines) == maxFindings && all.more > 0 {
		lines = append(lines, "and more")
	}
	return lines
}
