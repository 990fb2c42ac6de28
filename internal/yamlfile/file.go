// Package yamlfile reads YAML strictly into Go values, and collects every fault in all files with its
// line, so that a user can mend them all at once.
package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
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

// Read parses the documents of a file, with aliases and merges resolved. Its error is one that stops
// all further checks of that file.
func (r *Report) Read(path string) ([]*yaml.Node, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	return r.parse(origin{path: path}, data)
}

// ReadOne is Read for a file that must hold one document.
func (r *Report) ReadOne(path string) (*yaml.Node, error) {
	documents, err := r.Read(path)
	if err != nil {
		return nil, err
	}
	if len(documents) > 1 {
		return nil, fmt.Errorf("%s: a second document starts here, and this file may hold only one", r.Where(documents[1]))
	}
	return documents[0], nil
}

func (r *Report) parse(from origin, data []byte) (roots []*yaml.Node, err error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("%s: larger than the limit of %d MiB", from.path, MaxBytes>>20)
	}
	data = joinSurrogates(data)
	resolver := resolver{Report: r, origin: r.addOrigin(from)}
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF) && len(roots) == 0:
			return nil, fmt.Errorf("%s:1: the file is empty", from.path)
		case errors.Is(err, io.EOF):
			return roots, nil
		case err != nil:
			return nil, syntaxError(from.path, data, err)
		case len(document.Content) > 0 && !IsNull(document.Content[0]):
			root, err := resolver.resolve(document.Content[0], 0)
			if err != nil {
				return nil, err
			}
			roots = append(roots, root)
		}
	}
}

// escapes finds each escape in JSON, and takes a surrogate pair as one.
var escapes = regexp.MustCompile(`(?i)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\.`)

// joinSurrogates spells out the characters that JSON escapes as a pair, which YAML does not allow.
func joinSurrogates(data []byte) []byte {
	if !json.Valid(bytes.TrimPrefix(data, []byte("\uFEFF"))) {
		return data
	}
	return escapes.ReplaceAllFunc(data, func(escape []byte) []byte {
		var character string
		if len(escape) > len(`\n`) && json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &character) == nil {
			return []byte(character)
		}
		return escape
	})
}

var (
	markdownFence = regexp.MustCompile("^\uFEFF?```")
	startsAsJSON  = regexp.MustCompile("^\uFEFF?\\s*[[{]")
)

// noBreakAsSpace finds what text pasted from a page has in an indent or after a key.
var noBreakAsSpace = regexp.MustCompile(`^ *(-|[^#:]*:)?\x{a0}`)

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
	} else if at := slices.IndexFunc(lines[:min(line, len(lines))], noBreakAsSpace.Match); at >= 0 {
		hint = fmt.Sprintf(": line %d has a no-break space where a plain one is needed", at+1)
	} else if slices.ContainsFunc(lines[:min(line, len(lines))], markdownFence.Match) {
		hint = ": take out the lines of ``` that Markdown puts around code"
	} else if strings.Contains(problem.Message, "<document start>") && startsAsJSON.Match(data) {
		hint = ": put several JSON values into one list, as `jq -s .` does"
	} else if began := problem.ContextMark.Line; began > 0 && began != line {
		hint = fmt.Sprintf(" (%s that starts on line %d)", problem.ContextMsg, began)
	}
	return fmt.Errorf("%s:%d: not valid YAML: %s%s", path, line, problem.Message, hint)
}

// resolver copies a parsed tree with each alias expanded and each merge applied as PyYAML does: a
// map's own keys win over merged ones, and an earlier merged map wins over a later.
type resolver struct {
	*Report
	origin, nodes int
}

func (r *resolver) resolve(node *yaml.Node, depth int) (*yaml.Node, error) {
	plain := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag, Value: node.Value, Line: node.Line, Column: r.origin}
	if r.nodes++; r.nodes > MaxNodes {
		return nil, fmt.Errorf("%s: more than %d values once aliases are expanded", r.Where(plain), MaxNodes)
	}
	if depth > MaxDepth {
		return nil, fmt.Errorf("%s: nested more than %d deep, or an alias contains itself", r.Where(plain), MaxDepth)
	}
	if node.Kind == yaml.AliasNode {
		return r.resolve(node.Alias, depth+1)
	}
	for _, child := range node.Content {
		resolved, err := r.resolve(child, depth+1)
		if err != nil {
			return nil, err
		}
		plain.Content = append(plain.Content, resolved)
	}
	if plain.Kind == yaml.MappingNode {
		r.applyMerges(plain)
	}
	return plain, nil
}

func (r *resolver) applyMerges(mapping *yaml.Node) {
	var own, merged []*yaml.Node
	seen := map[string]int{} // the index of a key's value in own
	for key, value := range Pairs(mapping) {
		switch first := seen[key.Value]; {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case first > 0:
			r.repeats, own[first] = append(r.repeats, repeat{key, own[first-1].Line}), value
		default:
			own = append(own, key, value)
			seen[key.Value] = len(own) - 1
		}
	}
	mapping.Content = nil
	for _, source := range merged {
		if source.Kind != yaml.MappingNode {
			r.FaultAt(source, "only maps can be merged with <<")
		}
		for key, value := range Pairs(source) {
			if seen[key.Value] == 0 {
				seen[key.Value], mapping.Content = -1, append(mapping.Content, key, value)
			}
		}
	}
	mapping.Content = append(mapping.Content, own...)
}
