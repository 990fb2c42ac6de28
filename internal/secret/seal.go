package secret

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// reference stands for a secret in sealed JSON: by its name, and marked if it was itself quoted.
var reference = regexp.MustCompile(`\{secret:(\w+)(:quoted)?\}`)

// Seal encodes a value as JSON in which a reference stands for each secret, so that it can be stored
// and still be run. It returns the secrets that it took out, by name.
func (s *Set) Seal(value any) (sealed []byte, secrets map[string]string, err error) {
	var pairs []string
	for _, known := range s.longestFirst() {
		pairs = append(pairs, known.value, "{secret:"+known.name+"}", escaped(known.value), "{secret:"+known.name+":quoted}")
	}
	replacer := strings.NewReplacer(pairs...)
	all := &Set{named: slices.Clone(s.named)}
	plain, err := json.Marshal(value)
	if err != nil {
		return nil, nil, err
	}
	sealed, err = rewriteJSON(plain, func(key, text string) string {
		if hidden := replacer.Replace(text); hidden != text || text == "" || !Named(key) {
			return hidden
		}
		return "{secret:" + all.name(key, text) + "}"
	})
	secrets = map[string]string{}
	for _, match := range reference.FindAllSubmatch(sealed, -1) {
		if secret, known := all.Lookup(string(match[1])); known {
			secrets[string(match[1])] = secret
		}
	}
	return sealed, secrets, err
}

// MissingError names the secrets that sealed JSON needs and that were not found.
type MissingError []string

func (e MissingError) Error() string {
	return fmt.Sprintf("a run stores no secrets, and this one needs %s: set each as an environment variable of that name", strings.Join(e, ", "))
}

// Unseal decodes what Seal made, and adds the secrets that it finds to the set.
func (s *Set) Unseal(sealed []byte, find func(name string) (string, bool), into any) error {
	missing := map[string]bool{}
	plain, err := rewriteJSON(sealed, func(_, text string) string {
		return reference.ReplaceAllStringFunc(text, func(whole string) string {
			match := reference.FindStringSubmatch(whole)
			secret, found := find(match[1])
			if !found {
				missing[match[1]] = true
			} else if s.addNamed(match[1], secret); match[2] != "" {
				return escaped(secret)
			}
			return secret
		})
	})
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		return MissingError(slices.Sorted(maps.Keys(missing)))
	}
	return decodeJSON(plain, into)
}

func decodeJSON(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber() // a seed may not fit a float
	return decoder.Decode(into)
}

// rewriteJSON changes each string of a document, in the order of their keys.
func rewriteJSON(data []byte, change func(key, text string) string) ([]byte, error) {
	var walk func(key string, value any) any
	walk = func(key string, value any) any {
		switch v := value.(type) {
		case string:
			return change(key, v)
		case []any:
			for i := range v {
				v[i] = walk("", v[i])
			}
		case map[string]any:
			for _, name := range slices.Sorted(maps.Keys(v)) {
				v[name] = walk(name, v[name])
			}
		}
		return value
	}
	var tree any
	if err := decodeJSON(data, &tree); err != nil {
		return nil, err
	}
	return json.MarshalIndent(walk("", tree), "", "  ")
}
