// Package secret keeps credentials out of everything that plateau stores or prints.
package secret

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"

	"plateau/internal/yamlfile"
)

// Mask stands in for a secret.
const Mask = "***"

// minLength keeps a value such as 1 or true, under a secret's name, from being masked everywhere.
const minLength = 6

var secretName = regexp.MustCompile(`(?i)(^|[-_.])(token|(api|access|auth|private)?key|secret|passw(or)?d|authorization|cookie|credentials?)$|(^|[-_.])(secret|password)[-_.]`)

// Named reports whether a variable, header, flag or key of this name holds a secret.
func Named(name string) bool {
	known, met := verdicts.Load(name)
	if !met {
		known = secretName.MatchString(name)
		verdicts.Store(name, known)
	}
	return known.(bool)
}

// verdicts spares a sweep from matching the same few names for each of its jobs.
var verdicts sync.Map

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
	if len(value) < minLength || slices.Contains(s.values, value) {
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
		for name, value := range assignments(word) {
			if Named(name) {
				s.Add(value)
			}
		}
		if strings.HasPrefix(word, "-") && Named(word) && i+1 < len(words) && !strings.HasPrefix(words[i+1], "--") {
			s.Add(words[i+1])
		}
	}
}

var assignment = regexp.MustCompile(`([\w.-]+)=([^\s,"']*)`)

// assignments finds each NAME=VALUE in a word such as --export=A=1,B=2. The whole word is one too.
func assignments(word string) map[string]string {
	name, value, found := strings.Cut(word, "=")
	if !found {
		return nil
	}
	all := map[string]string{name: value}
	for _, inner := range assignment.FindAllStringSubmatch(value, -1) {
		all[inner[1]] = inner[2]
	}
	return all
}

// AddVariables takes the secrets in an environment.
func (s *Set) AddVariables(env map[string]string) {
	for name, value := range env {
		if Named(name) {
			s.Add(value)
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

// In reports whether a text has a secret in it.
func (s *Set) In(text string) bool { return s.Hide(text) != text }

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

// HideMap does the same for variables or headers.
func (s *Set) HideMap(values map[string]string) map[string]string {
	hidden := maps.Clone(values)
	for name, value := range values {
		if hidden[name] = s.Hide(value); Named(name) {
			hidden[name] = Mask
		}
	}
	return hidden
}
