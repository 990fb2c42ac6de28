package inferencex

import (
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"plateau/internal/glob"
	"plateau/internal/suggest"
)

// The generator's commands.
const (
	FullSweep        = "full-sweep"
	TestConfig       = "test-config"
	RunnerModelSweep = "runner-model-sweep"
)

const fixedScenario, replayScenario = "fixed-seq-len", "agentic-coding"

// DefaultStep multiplies the concurrencies of a range.
const DefaultStep = 2

type shape struct{ isl, osl int }

var (
	shapes     = map[string]shape{"1k1k": {1024, 1024}, "8k1k": {8192, 1024}, "8k256": {8192, 256}}
	shapeNames = slices.Sorted(maps.Keys(shapes))
)

// Query is a command with its flags. An empty list and a nil limit let everything through.
type Query struct {
	Command string
	// Strict makes each filter select among the jobs that the configs list, where upstream's may invent or leak some.
	Strict bool

	Keys, KeyPrefixes, Precisions, Frameworks, RunnerTypes, Scenarios, Shapes []string
	NodeFilter                                                                string
	SingleNode, MultiNode                                                     bool

	Step                           int
	MinConc, MaxConc, MaxTP, MaxEP *int
	// Concurrencies select for test-config. For runner-model-sweep, the one given replaces each row's.
	Concurrencies []int

	NoEvals, EvalsOnly, AllEvals bool
}

// Check refuses flags that are wrong whatever the files say.
func (q *Query) Check() error {
	switch {
	case q.Command == TestConfig && len(q.Keys) == 0:
		return errors.New("--config-keys is needed: one or more keys or patterns")
	case q.Command == RunnerModelSweep && len(q.RunnerTypes) == 0:
		return errors.New("--runner-type is needed")
	case q.Step < 2:
		return errors.New("--step-size must be greater than 1")
	case q.Strict && bits.OnesCount(uint(q.Step)) != 1:
		return fmt.Errorf("--step-size %d makes concurrencies that no config lists: with --strict it must be a power of 2", q.Step)
	case q.MinConc != nil && q.MaxConc != nil && *q.MinConc > *q.MaxConc:
		return errors.New("--min-conc must not be greater than --max-conc")
	case q.NoEvals && (q.EvalsOnly || q.AllEvals):
		return errors.New("--no-evals does not go with --evals-only or --all-evals")
	}
	return errors.Join(among("--scenario-type", q.Scenarios, []string{fixedScenario, replayScenario}), among("--seq-lens", q.Shapes, shapeNames))
}

func among(flag string, values, choices []string) error {
	for _, value := range values {
		if !slices.Contains(choices, value) {
			return fmt.Errorf("%s: %q is unknown; %s", flag, value, suggest.Hint(value, choices))
		}
	}
	return nil
}

func admits[T comparable](filter []T, value T) bool {
	return len(filter) == 0 || slices.Contains(filter, value)
}

func above(value int, limit *int) bool { return limit != nil && value > *limit }

func (q *Query) admitsNodes(e *entry) bool {
	return q.SingleNode == q.MultiNode || e.Multinode == q.MultiNode
}

func (q *Query) admitsShape(b *fixedBlock) bool {
	return len(q.Shapes) == 0 || slices.ContainsFunc(q.Shapes, func(name string) bool { return shapes[name] == shape{b.ISL, b.OSL} })
}

// choose lists the entries that a query covers, in its order.
func (q *Query) choose(m *Master) (chosen []*entry, err error) {
	if err := among("--runner-type", q.RunnerTypes, slices.Sorted(maps.Keys(m.runners.Labels))); err != nil {
		return nil, fmt.Errorf("%s: %w", m.runnerPath, err)
	}
	if q.Command == TestConfig {
		return chooseByKey(m.entries, q.Keys)
	}
	for _, e := range m.entries {
		prefixed := len(q.KeyPrefixes) == 0 || slices.ContainsFunc(q.KeyPrefixes, func(prefix string) bool { return strings.HasPrefix(e.key, prefix) })
		if prefixed && admits(q.Precisions, e.Precision) && admits(q.Frameworks, e.Framework) && admits(q.RunnerTypes, e.Runner) {
			chosen = append(chosen, e)
		}
	}
	return chosen, nil
}

func chooseByKey(entries []*entry, patterns []string) (chosen []*entry, err error) {
	taken := map[*entry]bool{}
	for _, pattern := range patterns {
		found, keys := false, []string{}
		for _, e := range entries {
			if keys = append(keys, e.key); !matches(pattern, e.key) {
				continue
			}
			if found = true; !taken[e] {
				taken[e], chosen = true, append(chosen, e)
			}
		}
		if !found {
			return nil, fmt.Errorf("--config-keys: no key matches %q; %s", pattern, suggest.Hint(pattern, keys))
		}
	}
	return chosen, nil
}

func matches(pattern, key string) bool {
	return pattern == key || strings.ContainsAny(pattern, "*?") && glob.MatchExactly(pattern, key)
}

// runners are the values of runner in an entry's jobs: its type, or some of the type's nodes.
func (q *Query) runners(m *Master, runnerType string) (names []string) {
	if q.NodeFilter == "" && q.Command != RunnerModelSweep {
		return []string{runnerType}
	}
	candidates, seen := m.runners.Labels[runnerType], map[string]bool{}
	if q.Command == TestConfig {
		candidates = append([]string{runnerType}, candidates...)
	}
	for _, name := range candidates {
		if strings.Contains(name, q.NodeFilter) && !seen[name] {
			seen[name], names = q.Command == TestConfig, append(names, name)
		}
	}
	return names
}

// ladder multiplies from first up to last, which it always has.
func ladder(first, last, step int) (values []int) {
	for value := first; value < last; value *= min(step, last) {
		values = append(values, value)
	}
	return append(values, last)
}

// listed are the concurrencies that a row asks for.
func (r *searchRow) listed(step int) []int {
	if len(r.List) > 0 {
		return r.List
	}
	return ladder(r.First, r.Last, step)
}

// selected are those of a row's concurrencies that pass the filters.
func (q *Query) selected(r *searchRow) []int {
	return slices.DeleteFunc(slices.Clone(r.listed(q.Step)), func(conc int) bool {
		return q.MinConc != nil && conc < *q.MinConc || above(conc, q.MaxConc) || !admits(q.Concurrencies, conc)
	})
}

// moved are upstream's concurrencies for a fixed-length row. Its limits move the ends of a single
// node's range, and --max-conc stands in for values that are all above it.
func (q *Query) moved(r *searchRow, multinode bool) []int {
	selected := q.selected(r)
	switch {
	case q.Command != FullSweep:
		return selected
	case q.MinConc != nil && (*q.MinConc < 1 || *q.MinConc > slices.Max(r.listed(q.Step))), q.MaxConc != nil && *q.MaxConc < 1:
		return nil
	case !multinode && len(r.List) == 0:
		first, last := r.First, r.Last
		if q.MinConc != nil {
			first = max(first, *q.MinConc)
		}
		if q.MaxConc != nil {
			last = min(last, *q.MaxConc)
		}
		return ladder(first, last, q.Step)
	case len(selected) == 0:
		return []int{*q.MaxConc}
	}
	return selected
}
