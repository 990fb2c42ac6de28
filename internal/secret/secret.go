// Package secret keeps credentials out of everything that plateau stores or prints.
package secret

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"plateau/internal/yamlfile"
)

// Mask stands in for a secret.
const Mask = "***"

// minLength keeps a value such as 1 or true, under a secret's name, from being masked everywhere.
const minLength = 6

var secretName = regexp.MustCompile(`(?i)(^|[-_.])(token|(api|access|auth|private)?key|secret|passw(or)?d|authorization|cookie|credentials?)$|(^|[-_.])(secret|password)[-_.]`)

// Named reports whether a variable, header, flag or key of this name holds a secret.
func Named(name string) bool { return secretName.MatchString(name) }

// Set is the secrets that are known. The zero value is empty, and a nil one masks nothing.
type Set struct {
	values   []string
	replacer *strings.Replacer
}

// Add makes a value secret, and the credential in it if it has the form "Bearer CREDENTIAL".
func (s *Set) Add(value string) {
	if scheme, credential, found := strings.Cut(value, " "); found && (strings.EqualFold(scheme, "bearer") || strings.EqualFold(scheme, "basic")) {
		value = credential
	}
	if len(value) < minLength {
		return
	}
	quoted, _ := json.Marshal(value) // a string always encodes
	s.values = append(s.values, value, string(quoted[1:len(quoted)-1]))
	slices.SortFunc(s.values, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, v := range s.values {
		pairs = append(pairs, v, Mask)
	}
	s.replacer = strings.NewReplacer(pairs...)
}

// AddWords takes the secrets among arguments or variables: NAME=VALUE, or a flag and then its value.
func (s *Set) AddWords(words []string) {
	for i, word := range words {
		if name, value, joined := strings.Cut(word, "="); joined && Named(name) {
			s.Add(value)
		} else if strings.HasPrefix(word, "-") && Named(word) && i+1 < len(words) && !strings.HasPrefix(words[i+1], "--") {
			s.Add(words[i+1])
		}
	}
}

// AddTree takes the secrets in a YAML document.
func (s *Set) AddTree(node *yaml.Node) {
	for key, value := range yamlfile.Pairs(node) {
		if Named(key.Value) {
			s.Add(value.Value)
		}
	}
	var words []string
	for _, child := range node.Content {
		words = append(words, child.Value)
		s.AddTree(child)
	}
	if node.Kind == yaml.SequenceNode {
		s.AddWords(words)
	}
}

// Hide masks the secrets in a text.
func (s *Set) Hide(text string) string {
	if s == nil || s.replacer == nil {
		return text
	}
	return s.replacer.Replace(text)
}

// HideTree returns a copy of a document with known secrets masked, and any text under a secret's name.
func (s *Set) HideTree(node *yaml.Node) *yaml.Node {
	hidden := *node
	hidden.Content = nil
	for _, child := range node.Content {
		hidden.Content = append(hidden.Content, s.HideTree(child))
	}
	for key, value := range yamlfile.Pairs(&hidden) {
		if Named(key.Value) && value.Kind == yaml.ScalarNode && value.Value != "" && value.ShortTag() != "!!bool" {
			value.Value, value.Tag, value.Style = Mask, "!!str", yaml.DoubleQuotedStyle
		}
	}
	if hidden.Value = s.Hide(node.Value); hidden.Value != node.Value {
		hidden.Tag, hidden.Style = "!!str", yaml.DoubleQuotedStyle
	}
	return &hidden
}

var jsonString = regexp.MustCompile(`(?:"((?:[^"\\]|\\.)*)": ?)?"(?:[^"\\]|\\.)*"(:?)`)

// HideJSON does the same for the string values of a JSON text, and leaves its keys and numbers alone.
func (s *Set) HideJSON(text []byte) []byte {
	return jsonString.ReplaceAllFunc(text, func(match []byte) []byte {
		at := jsonString.FindSubmatchIndex(match)
		key, start := "", 0
		if at[2] >= 0 {
			key, start = string(match[at[2]:at[3]]), at[3]+1
		}
		switch {
		case at[5] > at[4]: // a key whose value is no string
			return match
		case Named(key) && key != "key":
			return append(match[:start:start], `: "`+Mask+`"`...)
		}
		return append(match[:start:start], s.Hide(string(match[start:]))...)
	})
}
