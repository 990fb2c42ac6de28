package suite

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"plateau/internal/glob"
	"plateau/internal/result"
	"plateau/internal/suggest"
	"plateau/internal/yamlfile"
)

// The facts that have flags of their own.
const (
	FactStage    = "stage"
	FactBackend  = "backend"
	FactGPU      = "gpu"
	FactGPUCount = "system_gpu_count"
)

var usualFacts = []string{FactStage, FactBackend, FactGPU, FactGPUCount, "cpu", "chip", "linux_distribution_name", "orchestrator"}

// Facts describe a CI job. A condition on a fact that is not given holds.
type Facts map[string]string

// condition holds where all its entries do.
type condition struct {
	Ranges    map[string]bounds     `yaml:"ranges"`
	Wildcards map[string]*yaml.Node `yaml:"wildcards"`
	Terms     map[string]*yaml.Node `yaml:"terms"`
}

type bounds struct {
	Above   *float64 `yaml:"gt"`
	AtLeast *float64 `yaml:"gte"`
	AtMost  *float64 `yaml:"lte"`
	Below   *float64 `yaml:"lt"`
}

func (b bounds) contain(n float64) bool {
	return (b.Above == nil || n > *b.Above) && (b.AtLeast == nil || n >= *b.AtLeast) && (b.AtMost == nil || n <= *b.AtMost) && (b.Below == nil || n < *b.Below)
}

// plain ignores letter case, and the difference between a hyphen and an underscore.
func plain(word string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(word)), "-", "_")
}

// check refuses the slips that would silently put a block in every stage, or in none.
func (c *condition) check(report *yamlfile.Report, block *yaml.Node) {
	for _, section := range yamlfile.Pairs(yamlfile.Lookup(block, "condition")) {
		for key, value := range yamlfile.Pairs(section) {
			if meant := suggest.Slip(key.Value, usualFacts); meant != "" && meant != plain(key.Value) {
				report.FaultAt(key, "%q is no fact of a CI job; did you mean %q?", key.Value, meant)
			}
			for _, item := range yamlfile.Items(value) {
				if meant := suggest.Slip(item.Value, []string{result.PreMerge, result.PostMerge}); plain(key.Value) == FactStage && meant != "" && meant != plain(item.Value) {
					report.FaultAt(item, "%q is no stage; did you mean %q?", item.Value, meant)
				}
			}
		}
	}
}

func (c *condition) holds(facts Facts) bool {
	for name, b := range c.Ranges {
		if fact := facts[plain(name)]; fact != "" {
			if n, err := strconv.ParseFloat(fact, 64); err != nil || !b.contain(n) {
				return false
			}
		}
	}
	return allMatch(c.Wildcards, facts, glob.Match) && allMatch(c.Terms, facts, func(term, fact string) bool { return plain(term) == plain(fact) })
}

func allMatch(entries map[string]*yaml.Node, facts Facts, match func(choice, fact string) bool) bool {
	for name, choices := range entries {
		fact := facts[plain(name)]
		if fact != "" && !slices.ContainsFunc(yamlfile.Items(choices), func(choice *yaml.Node) bool { return match(choice.Value, fact) }) {
			return false
		}
	}
	return true
}

// choices are the values of a fact that the condition names, without their wildcards.
func (c *condition) choices(fact string) (values []string) {
	for _, entries := range []map[string]*yaml.Node{c.Terms, c.Wildcards} {
		for name, node := range entries {
			for _, item := range yamlfile.Items(node) {
				if value := strings.ToLower(strings.ReplaceAll(item.Value, "*", "")); plain(name) == fact && glob.Match(item.Value, value) {
					values = append(values, value)
				}
			}
		}
	}
	return values
}
