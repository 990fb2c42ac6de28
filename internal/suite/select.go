package suite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"plateau/internal/dialect/trtconfig"
	"plateau/internal/suggest"
)

// Selection chooses among the tests of some lists.
type Selection struct {
	Facts  Facts
	Waives []Line
	// Scopes are those of `full:SCOPE/` lines that apply, beside the ones that follow from the GPU.
	Scopes []string
	// Names, if there are any, are the names or ids of the only tests to keep.
	Names []string
}

// capabilities are the compute capabilities by which a line may be scoped.
var capabilities = map[string]string{
	"a100": "sm80", "a30": "sm80", "a10": "sm86", "l40s": "sm89", "h20": "sm90", "h100": "sm90", "h200": "sm90", "gh200": "sm90",
	"b200": "sm100", "gb200": "sm100", "b300": "sm103", "gb300": "sm103",
}

func (s *Selection) inScope(scope, gpu string) bool {
	if scope = plain(scope); scope == "" || slices.ContainsFunc(s.Scopes, func(given string) bool { return plain(given) == scope }) {
		return true
	}
	return scope == plain(gpu) || slices.ContainsFunc(strings.Fields(strings.ReplaceAll(plain(gpu), "_", " ")), func(word string) bool {
		return scope == word || scope == "dgx_"+word || scope == capabilities[word]
	})
}

// Apply has the tests that the facts select, each once, with their waives.
func (s *Selection) Apply(all []Test) ([]Test, error) {
	waives := map[string][]Line{}
	for _, w := range s.Waives {
		waives[w.Name] = append(waives[w.Name], w)
	}
	tests, places := []Test{}, map[string]int{}
	for _, t := range all {
		t.Stage, t.Backend, t.GPU = plain(s.fact(&t, FactStage)), s.fact(&t, FactBackend), s.fact(&t, FactGPU)
		if !t.condition.holds(s.Facts) || !s.inScope(t.Scope, t.GPU) {
			continue
		}
		prefix, _, _ := strings.Cut(t.ID, "-")
		t.Upload = t.Spec == "" && strings.Contains(prefix, "upload")
		s.waive(&t, waives[t.Name])
		if i, again := places[cmp.Or(t.Spec, t.Name)]; again {
			tests[i].Line = t.Line // as upstream, it keeps its first place and its last markers
		} else {
			places[cmp.Or(t.Spec, t.Name)], tests = len(tests), append(tests, t)
		}
	}
	tests, err := s.keepNamed(tests)
	return withoutCovered(tests), err
}

func (s *Selection) fact(t *Test, name string) string {
	return cmp.Or(s.Facts[name], cmp.Or(t.condition.choices(name)...))
}

func (s *Selection) waive(t *Test, waives []Line) {
	for _, w := range slices.Backward(waives) {
		if s.inScope(w.Scope, t.GPU) {
			if t.Minutes = cmp.Or(w.Minutes, t.Minutes); w.Marker != "" {
				t.Marker, t.Reason = w.Marker, w.Reason
			}
			return
		}
	}
}

func (s *Selection) keepNamed(tests []Test) ([]Test, error) {
	if len(s.Names) == 0 {
		return tests, nil
	}
	var known []string
	for i := range tests {
		known = append(known, tests[i].ID, tests[i].Name)
	}
	for _, name := range s.Names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("--case: %q is not among the selected tests%s", name, didYouMean(name, known))
		}
	}
	return slices.DeleteFunc(tests, func(t Test) bool { return !slices.Contains(s.Names, t.ID) && !slices.Contains(s.Names, t.Name) }), nil
}

func didYouMean(typed string, choices []string) string {
	if nearest := suggest.Nearest(typed, choices); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}

// withoutCovered drops a test that another one measures anyway: its twin with or without _upload, or
// the one that takes all the servers of its file.
func withoutCovered(tests []Test) []Test {
	names, first := make([][2]string, len(tests)), map[string]int{}
	for i := range tests {
		if c, err := trtconfig.ParseCase(tests[i].ID); err == nil && tests[i].Runs() && tests[i].Spec == "" {
			own := fmt.Sprint(c)
			c.Servers = nil
			if names[i] = [2]string{fmt.Sprint(c), own}; first[own] == 0 {
				first[own] = i + 1
			}
		}
	}
	covered := make([]bool, len(tests))
	for i := range tests {
		if cover := cmp.Or(first[names[i][0]], first[names[i][1]]) - 1; cover >= 0 && cover != i {
			covered[i], tests[cover].Upload = true, tests[cover].Upload || tests[i].Upload
			if tests[cover].Minutes > 0 {
				tests[cover].Minutes = max(tests[cover].Minutes, tests[i].Minutes)
			}
			if tests[i].Marker == "" {
				tests[cover].Marker, tests[cover].Reason = "", ""
			}
		}
	}
	kept := tests[:0]
	for i := range tests {
		if !covered[i] {
			kept = append(kept, tests[i])
		}
	}
	return kept
}

// StaleWaives describes those of our kinds of test that can have no effect on any of the lists' tests.
func StaleWaives(waives []Line, all []Test) []string {
	stale, listed, ids := []string{}, map[string]bool{}, []string{}
	for i := range all {
		if !listed[all[i].Name] && all[i].ID != "" {
			listed[all[i].Name], ids = true, append(ids, all[i].ID)
		}
	}
	for _, w := range waives {
		switch {
		case w.ID == "":
		case !listed[w.Name]:
			hint := ""
			if twin := uploadTwin(w.ID); listed[function+"["+twin+"]"] {
				hint = didYouMean(twin, []string{twin})
			} else if len(stale) < mostFaults { // each hint costs a pass over all the ids
				hint = didYouMean(w.ID, ids)
			}
			stale = append(stale, fmt.Sprintf("%s: stale waive: these lists have no %s%s", w.Where, w.ID, hint))
		case w.Marker == "" && w.Minutes == 0:
			stale = append(stale, fmt.Sprintf("%s: this waive has no marker, such as SKIP, so %s runs", w.Where, w.ID))
		}
	}
	return stale
}

// uploadTwin is an id with _upload added or taken away.
func uploadTwin(id string) string {
	prefix, rest, _ := strings.Cut(id, "-")
	if bare, uploads := strings.CutSuffix(prefix, "_upload"); uploads {
		return bare + "-" + rest
	}
	return prefix + "_upload-" + rest
}
