package yamlfile

import (
	"fmt"
	"iter"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// resolve copies a tree with each alias expanded and each merge applied as PyYAML does: a map's own
// keys win over merged ones, and an earlier merged map wins over a later.
func (f *File) resolve(node *yaml.Node, depth int) (*yaml.Node, error) {
	if f.nodes++; f.nodes > MaxNodes {
		return nil, fmt.Errorf("%s:%d: more than %d values once aliases are expanded", f.Path, node.Line, MaxNodes)
	}
	if depth > MaxDepth {
		return nil, fmt.Errorf("%s:%d: nested more than %d deep, or an alias contains itself", f.Path, node.Line, MaxDepth)
	}
	if node.Kind == yaml.AliasNode {
		return f.resolve(node.Alias, depth+1)
	}
	plain := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag, Value: node.Value, Line: node.Line, Column: node.Column}
	for _, child := range node.Content {
		resolved, err := f.resolve(child, depth+1)
		if err != nil {
			return nil, err
		}
		plain.Content = append(plain.Content, resolved)
	}
	if plain.Kind == yaml.MappingNode {
		f.applyMerges(plain)
	}
	return plain, nil
}

func (f *File) applyMerges(mapping *yaml.Node) {
	var own, merged []*yaml.Node
	seen := map[string]*yaml.Node{}
	for key, value := range Pairs(mapping) {
		switch first := seen[key.Value]; {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case first != nil:
			f.FaultAt(key, "%q is already given on line %d", key.Value, first.Line)
		default:
			seen[key.Value], own = key, append(own, key, value)
		}
	}
	mapping.Content = nil
	for _, source := range merged {
		if source.Kind != yaml.MappingNode {
			f.FaultAt(source, "only maps can be merged with <<")
		}
		for key, value := range Pairs(source) {
			if seen[key.Value] == nil {
				seen[key.Value], mapping.Content = key, append(mapping.Content, key, value)
			}
		}
	}
	mapping.Content = append(mapping.Content, own...)
}

// Pairs yields the keys and values of a map, and nothing for any other node.
func Pairs(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; node != nil && node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
			if !yield(node.Content[i], node.Content[i+1]) {
				return
			}
		}
	}
}

// Lookup returns a map's value for a key, or nil.
func Lookup(mapping *yaml.Node, name string) *yaml.Node {
	for key, value := range Pairs(mapping) {
		if SameKey(key.Value, name) {
			return value
		}
	}
	return nil
}

// SameKey ignores letter case, and the difference between a hyphen and an underscore.
func SameKey(a, b string) bool {
	return len(a) == len(b) && strings.EqualFold(strings.ReplaceAll(a, "-", "_"), strings.ReplaceAll(b, "-", "_"))
}

// Set applies an override of the form a.b.0.c=VALUE, where the value is YAML. A key under a list
// that is no index goes to every item. Faults in the value name the override instead of a line.
func (f *File) Set(override string) error {
	path, text, found := strings.Cut(override, "=")
	if !found || path == "" {
		return fmt.Errorf("--set %s: want KEY=VALUE, such as loads.0.concurrency=64", override)
	}
	origin := "--set " + path
	parsed, err := Parse(origin, []byte("value: "+text))
	if err != nil {
		return err
	}
	keys := strings.Split(strings.NewReplacer("[", ".", "]", "").Replace(path), ".")
	if err := f.set(f.Root, keys, parsed.Root.Content[1], origin); err != nil {
		return fmt.Errorf("%s: %w", origin, err)
	}
	return nil
}

func (f *File) set(node *yaml.Node, keys []string, value *yaml.Node, origin string) error {
	if len(keys) == 0 {
		copied, err := f.resolve(value, 0)
		if err == nil {
			*node = *copied
			f.markOrigin(node, origin)
		}
		return err
	}
	if IsNull(node) {
		node.Kind, node.Tag, node.Value = yaml.MappingNode, "", ""
	}
	index, notIndex := strconv.Atoi(keys[0])
	switch {
	case node.Kind == yaml.MappingNode:
		child := Lookup(node, keys[0])
		if child == nil {
			key := &yaml.Node{Kind: yaml.ScalarNode, Value: keys[0]}
			child = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
			f.origins[key], f.origins[child] = origin, origin
			node.Content = append(node.Content, key, child)
		}
		return f.set(child, keys[1:], value, origin)
	case node.Kind != yaml.SequenceNode:
		return fmt.Errorf("there is a single value where %q should be looked up", keys[0])
	case notIndex != nil:
		for _, item := range node.Content {
			if err := f.set(item, keys, value, origin); err != nil {
				return err
			}
		}
		return nil
	case index < 0 || index >= len(node.Content):
		return fmt.Errorf("there is no item %d in a list of %d; items count from 0", index, len(node.Content))
	}
	return f.set(node.Content[index], keys[1:], value, origin)
}

func (f *File) markOrigin(node *yaml.Node, origin string) {
	f.origins[node] = origin
	for _, child := range node.Content {
		f.markOrigin(child, origin)
	}
}
