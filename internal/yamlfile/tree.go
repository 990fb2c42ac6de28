package yamlfile

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Trees are never changed in place: each function here that edits one returns a copy that shares
// what it can, so that the jobs of a sweep stay cheap and apart.

// IsNull reports whether a node is absent or holds nothing.
func IsNull(node *yaml.Node) bool {
	return node == nil || node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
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

// Items are the items of a list. Any other value stands for a list of one, and null for an empty one.
func Items(node *yaml.Node) []*yaml.Node {
	if IsNull(node) {
		return nil
	} else if node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

// Lookup follows keys down through maps, and returns nil where one is missing.
func Lookup(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		i := indexOf(node, key)
		if i < 0 {
			return nil
		}
		node = node.Content[i+1]
	}
	return node
}

func indexOf(mapping *yaml.Node, name string) int {
	for i := 0; mapping != nil && mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if SameKey(mapping.Content[i].Value, name) {
			return i
		}
	}
	return -1
}

// SameKey ignores letter case, and the difference between a hyphen and an underscore.
func SameKey(a, b string) bool {
	return a == b || len(a) == len(b) && strings.EqualFold(strings.ReplaceAll(a, "-", "_"), strings.ReplaceAll(b, "-", "_"))
}

// copyOfMap copies one level of a map, or starts an empty one in the place of anything else.
func copyOfMap(node *yaml.Node) *yaml.Node {
	if node == nil {
		return &yaml.Node{Kind: yaml.MappingNode}
	} else if node.Kind != yaml.MappingNode {
		return &yaml.Node{Kind: yaml.MappingNode, Line: node.Line, Column: node.Column}
	}
	copied := *node
	copied.Content = slices.Clone(node.Content)
	return &copied
}

// With sets the value at a path of keys, and makes the maps on the way. A nil value deletes the key.
func With(node, value *yaml.Node, keys ...string) *yaml.Node {
	if len(keys) == 0 {
		return value
	}
	node = copyOfMap(node)
	i := indexOf(node, keys[0])
	switch {
	case i < 0 && value != nil:
		key := &yaml.Node{Kind: yaml.ScalarNode, Value: keys[0], Line: value.Line, Column: value.Column}
		node.Content = append(node.Content, key, With(&yaml.Node{Line: value.Line, Column: value.Column}, value, keys[1:]...))
	case i >= 0 && value == nil && len(keys) == 1:
		node.Content = slices.Delete(node.Content, i, i+2)
	case i >= 0:
		node.Content[i+1] = With(node.Content[i+1], value, keys[1:]...)
	}
	return node
}

// Without deletes keys from a map.
func Without(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		if indexOf(node, key) >= 0 {
			node = With(node, nil, key)
		}
	}
	return node
}

// Merge lays one tree over another: maps merge, anything else replaces, and null deletes what is there.
func Merge(base, over *yaml.Node) *yaml.Node {
	if over == nil {
		return base
	}
	if base == nil || base.Kind != yaml.MappingNode || over.Kind != yaml.MappingNode {
		return over
	}
	merged := copyOfMap(base)
	merged.Line, merged.Column = over.Line, over.Column
	for key, value := range Pairs(over) {
		switch i := indexOf(merged, key.Value); {
		case i < 0:
			merged.Content = append(merged.Content, key, value)
		case IsNull(value):
			merged.Content = slices.Delete(merged.Content, i, i+2)
		default:
			merged.Content[i+1] = Merge(merged.Content[i+1], value)
		}
	}
	return merged
}

// Rewrite passes each scalar value, but no key, through change. A nil result drops the value.
func Rewrite(node *yaml.Node, change func(scalar *yaml.Node) *yaml.Node) *yaml.Node {
	if node == nil {
		return nil
	} else if node.Kind == yaml.ScalarNode {
		return change(node)
	}
	step, result := 1, node
	if node.Kind == yaml.MappingNode {
		step = 2
	}
	for i := len(node.Content) - 1; i >= 0; i -= step {
		changed := Rewrite(node.Content[i], change)
		if changed != node.Content[i] && result == node {
			result = new(*node)
			result.Content = slices.Clone(node.Content)
		}
		if changed == nil {
			result.Content = slices.Delete(result.Content, i+1-step, i+1)
		} else if result != node {
			result.Content[i] = changed
		}
	}
	return result
}

// Override is a change that a flag makes to a tree.
type Override struct {
	Keys  []string
	value *yaml.Node
	flag  string
}

// ParseOverride reads a.b.0.c=VALUE, where the value is YAML.
func (r *Report) ParseOverride(text string) (Override, error) {
	path, value, found := strings.Cut(text, "=")
	if !found || path == "" {
		return Override{}, errors.New("--set: want KEY=VALUE, such as loads.0.concurrency=64")
	}
	o := Override{Keys: strings.Split(strings.NewReplacer("[", ".", "]", "").Replace(path), "."), flag: "--set " + path}
	roots, err := r.parse(origin{path: o.flag, flag: true}, []byte("value: "+value))
	if err == nil && len(o.Keys) > MaxDepth {
		err = fmt.Errorf("%s: nested more than %d deep", o.flag, MaxDepth)
	}
	if err == nil {
		o.value = roots[0].Content[1]
	}
	return o, err
}

// Apply makes the change. A key under a list that is no index goes to every item.
func (o Override) Apply(root *yaml.Node) (*yaml.Node, error) { return o.apply(root, o.Keys) }

func (o Override) apply(node *yaml.Node, keys []string) (_ *yaml.Node, err error) {
	switch {
	case len(keys) == 0 || IsNull(node):
		return With(&yaml.Node{Line: o.value.Line, Column: o.value.Column}, o.value, keys...), nil
	case node.Kind == yaml.MappingNode:
		child, err := o.apply(Lookup(node, keys[0]), keys[1:])
		return With(node, child, keys[0]), err
	case node.Kind != yaml.SequenceNode:
		return nil, fmt.Errorf("%s: there is a single value where %q should be looked up", o.flag, keys[0])
	}
	list := *node
	list.Content = slices.Clone(node.Content)
	index, notIndex := strconv.Atoi(keys[0])
	if notIndex == nil && (index < 0 || index >= len(list.Content)) {
		return nil, fmt.Errorf("%s: there is no item %d in a list of %d; items count from 0", o.flag, index, len(list.Content))
	}
	for i := 0; i < len(list.Content) && err == nil; i++ {
		if notIndex != nil {
			list.Content[i], err = o.apply(list.Content[i], keys)
		} else if i == index {
			list.Content[i], err = o.apply(list.Content[i], keys[1:])
		}
	}
	return &list, err
}
