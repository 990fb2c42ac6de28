package yamlfile

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// plainWord matches text that no YAML version takes for anything else, but for the words below.
var (
	plainWord    = regexp.MustCompile(`^[A-Za-z/][\w./-]*$`)
	reservedWord = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|true|false|null)$`)
)

// Value makes a node of a string, number, boolean, list or map, spelled so that PyYAML reads it
// as that. A node stands for itself.
func Value(value any) *yaml.Node {
	switch v := value.(type) {
	case *yaml.Node:
		return v
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: "null"}
	case bool:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: strconv.FormatBool(v)}
	case string:
		if plainWord.MatchString(v) && !reservedWord.MatchString(v) {
			return Plain(v)
		}
		return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: v}
	case float64:
		if v == math.Trunc(v) && math.Abs(v) < 1<<53 {
			return Plain(strconv.Itoa(int(v)))
		}
		return Plain(strconv.FormatFloat(v, 'f', -1, 64)) // PyYAML takes 1e-05 for text
	}
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Slice:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for i := range v.Len() {
			list.Content = append(list.Content, Value(v.Index(i).Interface()))
		}
		if v.Len() == 0 || list.Content[0].Kind == yaml.ScalarNode {
			list.Style = yaml.FlowStyle
		}
		return list
	case reflect.Map:
		var node yaml.Node
		_ = node.Encode(value) // maps of plain values always encode
		return &node
	}
	return Plain(fmt.Sprint(value))
}

// Plain makes a scalar whose type follows from its text.
func Plain(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

// Map makes a map of keys and values in turn. It leaves out a nil node, an empty string and an empty map.
func Map(pairs ...any) *yaml.Node {
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for i := 0; i < len(pairs); i += 2 {
		value := Value(pairs[i+1])
		if value != nil && pairs[i+1] != "" && (value.Kind != yaml.MappingNode || len(value.Content) > 0) {
			mapping.Content = append(mapping.Content, Value(pairs[i]), value)
		}
	}
	return mapping
}

// Placed returns a tree in which each node that has no origin has that of its parent, or of at.
func Placed(node, at *yaml.Node) *yaml.Node {
	if node.Line > 0 && node.Kind == yaml.ScalarNode {
		return node
	}
	placed := *node
	if placed.Content = nil; node.Line == 0 {
		placed.Line, placed.Column = at.Line, at.Column
	}
	for _, child := range node.Content {
		placed.Content = append(placed.Content, Placed(child, &placed))
	}
	return &placed
}

// FromFlag makes a node whose origin is a flag or a variable.
func (r *Report) FromFlag(name string, value any) *yaml.Node {
	return Placed(Value(value), &yaml.Node{Line: 1, Column: r.addOrigin(origin{path: name, flag: true})})
}

// From makes a node that stands for a decoded field in another vocabulary. A fault in it is reported
// at the field's line and under the field's name. An empty string makes no node.
func (f *File) From(field, value any) *yaml.Node {
	at, node := f.placeOf(field), Value(value)
	if value == "" || node == nil {
		return nil
	}
	o := f.originOf(at.node)
	o.key = strings.TrimPrefix(at.name(), ".")
	node = new(*node)
	node.Line, node.Column = at.node.Line, f.addOrigin(o)
	return Placed(node, node)
}
