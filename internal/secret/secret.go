// Package secret keeps credentials out of everything that plateau stores or prints.
package secret

import (
	"encoding/json"
	"fmt"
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
	named    []namedSecret
	replacer *strings.Replacer
}

// namedSecret has a name that suits an environment variable, and that no other secret of its set has.
type namedSecret struct{ name, value string }

// Add makes a value secret, and the credential in it if it has the form "Bearer CREDENTIAL".
func (s *Set) Add(value string) { s.addNamed("secret", value) }

func (s *Set) addNamed(name, value string) {
	if scheme, credential, found := strings.Cut(value, " "); found && (strings.EqualFold(scheme, "bearer") || strings.EqualFold(scheme, "basic")) {
		value = credential
	}
	if value == "" || slices.ContainsFunc(s.named, func(known namedSecret) bool { return known.value == value }) {
		return
	}
	s.name(name, value)
	var pairs []string
	for _, known := range s.longestFirst() {
		pairs = append(pairs, known.value, Mask, escaped(known.value), Mask)
	}
	if pairs != nil {
		s.replacer = strings.NewReplacer(pairs...)
	}
}

var notInVariable = regexp.MustCompile(`\W+`)

// name finds that of a value, or gives it one like the name that it was met under.
func (s *Set) name(met, value string) string {
	if i := slices.IndexFunc(s.named, func(known namedSecret) bool { return known.value == value }); i >= 0 {
		return s.named[i].name
	}
	base := strings.ToUpper(strings.Trim(notInVariable.ReplaceAllString(met, "_"), "_"))
	for name, n := base, 2; ; name, n = fmt.Sprintf("%s_%d", base, n), n+1 {
		if _, taken := s.Lookup(name); !taken {
			s.named = append(s.named, namedSecret{name, value})
			return name
		}
	}
}

// Lookup finds a secret by its name.
func (s *Set) Lookup(name string) (value string, found bool) {
	if i := slices.IndexFunc(s.named, func(known namedSecret) bool { return known.name == name }); i >= 0 {
		return s.named[i].value, true
	}
	return "", false
}

// longestFirst lists the secrets that are long enough to be masked wherever they turn up.
func (s *Set) longestFirst() []namedSecret {
	long := slices.DeleteFunc(slices.Clone(s.named), func(known namedSecret) bool { return len(known.value) < minLength })
	slices.SortStableFunc(long, func(a, b namedSecret) int { return len(b.value) - len(a.value) })
	return long
}

// escaped is a value as it stands between the quotes of JSON or YAML.
func escaped(value string) string {
	quoted, _ := json.Marshal(value) // a string always encodes
	return string(quoted[1 : len(quoted)-1])
}

// AddWords takes the secrets among arguments or variables: NAME=VALUE, or a flag and then its value.
func (s *Set) AddWords(words []string) {
	for i, word := range words {
		for name, value := range assignments(word) {
			if Named(name) {
				s.addNamed(name, value)
			}
		}
		if strings.HasPrefix(word, "-") && Named(word) && i+1 < len(words) && !strings.HasPrefix(words[i+1], "--") {
			s.addNamed(word, words[i+1])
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
			s.addNamed(name, value)
		}
	}
}

// AddTree takes the secrets in a YAML document.
func (s *Set) AddTree(node *yaml.Node) {
	for key, value := range yamlfile.Pairs(node) {
		if Named(key.Value) {
			s.addNamed(key.Value, value.Value)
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
