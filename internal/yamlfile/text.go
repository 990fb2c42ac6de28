package yamlfile

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Text writes trees as documents. A scalar keeps the spelling that it was read with, so PyYAML gives
// it the value and type that it would have given the original.
func Text(roots ...*yaml.Node) (string, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	for _, root := range roots {
		if err := encoder.Encode(blockAroundColons(root)); err != nil {
			return "", err
		}
	}
	err := encoder.Close()
	return text.String(), err
}

// blockAroundColons takes a plain scalar with a colon out of brackets, where it would be written in
// quotes: to PyYAML, 4:00:00 is a number. It returns the same node if nothing in it needs that.
func blockAroundColons(node *yaml.Node) *yaml.Node {
	result := node
	for i, child := range node.Content {
		block := blockAroundColons(child)
		if block == child && (child.Kind != yaml.ScalarNode || child.Style != 0 || !strings.Contains(child.Value, ":")) {
			continue
		}
		if result == node {
			result = new(*node)
			result.Style, result.Content = node.Style&^yaml.FlowStyle, slices.Clone(node.Content)
		}
		result.Content[i] = block
	}
	return result
}

// SharedText is Text for the files of a sweep, which mostly repeat: it writes equal trees once.
func (r *Report) SharedText(root *yaml.Node) (text string, err error) {
	key := appendKey(nil, root)
	text, known := r.texts[string(key)]
	if known {
		return text, nil
	}
	if r.texts == nil {
		r.texts = map[string]string{}
	}
	if text, err = Text(root); err == nil {
		r.texts[string(key)] = text
	}
	return text, err
}

func appendKey(key []byte, node *yaml.Node) []byte {
	for _, number := range []int{int(node.Kind), int(node.Style), len(node.Tag), len(node.Value), len(node.Content)} {
		key = binary.AppendUvarint(key, uint64(number))
	}
	key = append(append(key, node.Tag...), node.Value...)
	for _, child := range node.Content {
		key = appendKey(key, child)
	}
	return key
}
