package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"plateau/internal/glob"
	"plateau/internal/result"
	"plateau/internal/suggest"
)

// DefaultBranch is the branch of a result that names none.
const DefaultBranch = "main"

// Key names a series. The case is a point's key, so simulated and fallback points have their own.
type Key struct {
	Case     string `json:"case"`
	Hardware string `json:"hardware"`
	Branch   string `json:"branch"`
}

func (k Key) String() string {
	text := k.Case
	if k.Hardware != "" {
		text += " on " + k.Hardware
	}
	if k.Branch != DefaultBranch && k.Branch != "" {
		text += " (" + k.Branch + ")"
	}
	return text
}

// Compare orders keys.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Case, other.Case), cmp.Compare(k.Hardware, other.Hardware), cmp.Compare(k.Branch, other.Branch))
}

// Place says what results do not record themselves.
type Place struct {
	// Hardware gives way to a result's own, so that two kinds of GPU cannot be filed as one.
	Hardware       string
	Branch, Commit string
}

func hardwareName(text string) string {
	return strings.TrimPrefix(strings.Join(strings.Fields(strings.ToLower(text)), "-"), "nvidia-")
}

// Keyer returns what finds the series of points in turn. A point whose name is an estimate continues
// the series of a near name, in the history or among the earlier points, before it starts its own.
func (h *History) Keyer(at Place) func(*result.Point) Key {
	known := map[string]bool{}
	for _, key := range h.keys {
		known[key.Case] = true
	}
	return func(p *result.Point) Key {
		name := p.Key
		if i := slices.IndexFunc(p.NearKeys, func(near string) bool { return known[near] }); i >= 0 && !known[name] {
			name = p.NearKeys[i]
		}
		known[name] = true
		return Key{name, hardwareName(cmp.Or(p.Provenance.GPU, at.Hardware)), cmp.Or(at.Branch, p.Labels[result.LabelBranch], DefaultBranch)}
	}
}

// Select names the series that match any pattern, or all, on the hardware and branch that are given.
func (h *History) Select(patterns []string, at Place) ([]Key, error) {
	keys := slices.DeleteFunc(slices.Clone(h.keys), func(k Key) bool {
		return at.Hardware != "" && k.Hardware != hardwareName(at.Hardware) || at.Branch != "" && k.Branch != at.Branch
	})
	if len(patterns) == 0 {
		return keys, nil
	}
	var chosen []Key
	for _, pattern := range patterns {
		var names []string
		before := len(chosen)
		for _, key := range keys {
			job, _, _ := strings.Cut(key.Case, "/")
			if names = append(names, job, key.Case); glob.MatchCase(pattern, key.Case) || pattern == key.String() {
				chosen = append(chosen, key)
			}
		}
		if len(chosen) > before {
			continue
		}
		if near := suggest.Nearest(pattern, names); near != "" {
			return nil, fmt.Errorf("no series in %s matches %q; did you mean %q?", h.Dir, pattern, near)
		}
		return nil, fmt.Errorf("no series in %s matches %q", h.Dir, pattern)
	}
	slices.SortFunc(chosen, Key.Compare)
	return slices.Compact(chosen), nil
}
