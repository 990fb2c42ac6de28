package suite

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"plateau/internal/plan"
	"plateau/internal/spec"
)

// testsPerJob is how many tests of one node share a CI job.
const testsPerJob = 6

// Stage is one CI job.
type Stage struct {
	Name    string `json:"name"`
	Stage   string `json:"stage"`
	Backend string `json:"backend"`
	GPU     string `json:"gpu"`
	Nodes   int    `json:"nodes"`
	GPUs    int    `json:"gpus"`
	Split   int    `json:"split"`
	Splits  int    `json:"splits"`
	// Minutes adds up the time limits of its tests.
	Minutes int      `json:"timeout_minutes"`
	Tests   []string `json:"tests"`
	// Args make `suite run` take these tests. They name each, so that the split is made only once.
	Args []string `json:"args"`
}

// Variants has a selection for each stage, backend and GPU that the lists name and this one allows,
// with the tests that name them. A test in two of them runs in both.
func (s *Selection) Variants(all []Test) (variants [][]Test, err error) {
	var order [][3]string
	members := map[[3]string][]Test{}
	for _, t := range all {
		if !t.condition.holds(s.Facts) || len(s.Names) > 0 && !slices.Contains(s.Names, t.ID) && !slices.Contains(s.Names, t.Name) {
			continue
		}
		stages := t.condition.choices(FactStage)
		if s.Facts[FactStage] != "" || len(stages) == 0 {
			stages = []string{s.Facts[FactStage]}
		}
		for _, stage := range stages {
			key := [3]string{plain(stage), s.fact(&t, FactBackend), s.fact(&t, FactGPU)}
			if members[key] = append(members[key], t); len(members[key]) == 1 {
				order = append(order, key)
			}
		}
	}
	for _, key := range order {
		variant := Selection{Facts: Facts{}, Waives: s.Waives, Scopes: s.Scopes}
		maps.Copy(variant.Facts, s.Facts)
		variant.Facts[FactStage] = key[0]
		tests, _ := variant.Apply(members[key]) // only a name can fail
		variants = append(variants, tests)
	}
	_, err = s.Apply(all)
	return variants, err
}

// Stages divides the planned tests of one variant by size. One that needs several nodes or roles gets
// a job to itself, and one that is skipped gets none.
func Stages(tests []Test) (stages []Stage) {
	type size struct {
		nodes, gpus int
		alone       bool
	}
	var order []size
	members := map[size][]Test{}
	for _, t := range tests {
		if t.Runs() {
			key := size{t.Nodes, t.GPUs, t.Nodes > 1 || slices.ContainsFunc(t.jobs, func(job plan.Job) bool { return job.Deployment.Group(spec.Decode).Count > 0 })}
			if members[key] = append(members[key], t); len(members[key]) == 1 {
				order = append(order, key)
			}
		}
	}
	for _, key := range order {
		groups := slices.Collect(slices.Chunk(members[key], 1))
		if !key.alone {
			groups = Split(members[key], (len(members[key])+testsPerJob-1)/testsPerJob)
		}
		groups = slices.DeleteFunc(groups, func(group []Test) bool { return len(group) == 0 })
		for i, group := range groups {
			stages = append(stages, newStage(group, key.alone && key.nodes == 1, i+1, len(groups)))
		}
	}
	return stages
}

func newStage(tests []Test, disaggregated bool, split, splits int) Stage {
	t := &tests[0]
	s := Stage{Stage: t.Stage, Backend: t.Backend, GPU: t.GPU, Nodes: t.Nodes, GPUs: t.GPUs, Split: split, Splits: splits}
	words := []string{t.GPU, fmt.Sprintf("%d_gpus", t.GPUs), fmt.Sprintf("%d_nodes", t.Nodes), t.Backend, t.Stage}
	if disaggregated {
		words = append(words, "disagg")
	}
	s.Name = fmt.Sprintf("%s-%d", strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), "-"), split)
	for _, fact := range [][2]string{{FactStage, t.Stage}, {FactBackend, t.Backend}, {FactGPU, t.GPU}} {
		if fact[1] != "" {
			s.Args = append(s.Args, "--where="+fact[0]+"="+fact[1])
		}
	}
	var limit time.Duration
	for _, t := range tests {
		var planned time.Duration
		for i := range t.jobs {
			planned += time.Duration(t.jobs[i].TimeLimit())
		}
		limit, s.Tests, s.Args = limit+cmp.Or(t.Timeout(), planned), append(s.Tests, t.Name), append(s.Args, "--case="+t.Name)
	}
	s.Minutes = int(math.Ceil(limit.Minutes()))
	return s
}
