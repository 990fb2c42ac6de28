package inferencex

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// MaxJobs bounds a matrix, far above real use.
const MaxJobs = 100_000

// Matrix is the jobs of a query.
type Matrix struct {
	// Warnings count the jobs that a filter invented or let through.
	Warnings []string

	jobs []*job
}

// flaw is a set of reasons for which a job is upstream's, but not one that the flags select.
type flaw uint

const (
	inventedConc flaw = 1 << iota
	loweredEP
	leakedNodes
	leakedShape
	leakedSize
	leakedScenario
	replacedConc
)

// flawMessages are in the order of the flaws.
var flawMessages = []string{
	"--min-conc or --max-conc invents a concurrency that the config does not list",
	"--max-ep invents a topology, by lowering ep",
	"--single-node or --multi-node lets through agentic-coding of the other kind",
	"--seq-lens lets through agentic-coding, which has no fixed lengths",
	"--max-tp or --max-ep lets through agentic-coding above the limit",
	"--scenario-type lets through fixed-seq-len",
	"--conc invents a concurrency that the config does not list",
}

func flawIf(found bool, f flaw) flaw {
	if found {
		return f
	}
	return 0
}

// generator holds a query while it is expanded.
type generator struct {
	*Master
	*Query
	jobs []*job
	err  error
}

// Matrix expands a checked query.
func (m *Master) Matrix(q *Query) (*Matrix, error) {
	entries, err := q.choose(m)
	if err != nil {
		return nil, err
	}
	if q.Command == RunnerModelSweep && len(q.runners(m, q.RunnerTypes[0])) == 0 {
		return nil, fmt.Errorf("%s: --runner-node-filter: no node of %s has %q in its name", m.runnerPath, q.RunnerTypes[0], q.NodeFilter)
	}
	g := &generator{Master: m, Query: q}
	for _, e := range entries {
		template := job{entry: e, revision: m.revision, runners: q.runners(m, e.Runner)}
		switch {
		case len(template.runners) == 0:
		case q.Command == RunnerModelSweep:
			g.addSmokeTest(template)
		default:
			g.addFixed(template)
			g.addReplays(template)
		}
		if g.err != nil {
			return nil, g.err
		}
	}
	matrix := &Matrix{jobs: g.withEvals()}
	if matrix.warn(); q.Strict || q.NodeFilter != "" {
		matrix.Warnings = append(matrix.Warnings, m.unknownRunners(entries)...)
	}
	return matrix, nil
}

func (m *Matrix) warn() {
	for bit, message := range flawMessages {
		count := 0
		for _, j := range m.jobs {
			count += int(j.flaws >> bit & 1)
		}
		if count > 0 {
			m.Warnings = append(m.Warnings, fmt.Sprintf("%s, in %d of %d jobs, as it does upstream; --strict only selects", message, count, len(m.jobs)))
		}
	}
	if len(m.jobs) == 0 {
		m.Warnings = append(m.Warnings, "no job passes these filters")
	}
}

// unknownRunners are let through, as they are upstream, where some name machines that the runner file lacks.
func (m *Master) unknownRunners(entries []*entry) (warnings []string) {
	known := map[string]bool{}
	for name, nodes := range m.runners.Labels {
		known[name] = true
		for _, node := range nodes {
			known[node] = true
		}
	}
	for _, e := range entries {
		if !known[e.Runner] {
			known[e.Runner] = true
			warnings = append(warnings, fmt.Sprintf("%s does not list %q, the runner of %s, so --runner-node-filter finds none of its nodes", m.runnerPath, e.Runner, e.key))
		}
	}
	return warnings
}

// add makes a job for each runner.
func (g *generator) add(j job, concurrencies ...int) {
	if j.concurrencies = concurrencies; len(concurrencies) == 0 || j.flaws != 0 && g.Strict {
		return
	}
	if len(g.jobs)+len(j.runners) > MaxJobs {
		g.err = cmp.Or(g.err, fmt.Errorf("%s: more than the limit of %d jobs", j.row.where, MaxJobs))
		return
	}
	for _, j.runner = range j.runners {
		g.jobs = append(g.jobs, new(j))
	}
}

func (g *generator) addFixed(j job) {
	if !admits(g.Scenarios, fixedScenario) || !g.admitsNodes(j.entry) {
		return
	}
	for b := range j.entry.Scenarios.Fixed {
		j.fixed = &j.entry.Scenarios.Fixed[b]
		for r := 0; r < len(j.fixed.Rows) && g.admitsShape(j.fixed); r++ {
			j.row = &j.fixed.Rows[r]
			g.addFixedRow(j)
		}
	}
}

func (g *generator) addFixedRow(j job) {
	concurrencies := g.selected(j.row)
	listed := map[int]bool{}
	for _, conc := range concurrencies {
		listed[conc] = true
	}
	if !g.Strict {
		concurrencies = g.moved(j.row, j.entry.Multinode)
	}
	if j.entry.Multinode {
		j.flaws = flawIf(len(listed) == 0, inventedConc)
		g.add(j, concurrencies...)
		return
	}
	if above(j.row.TP, g.MaxTP) || above(1, g.MaxEP) {
		return
	}
	if j.ep = j.row.EP; above(j.ep, g.MaxEP) {
		j.ep = *g.MaxEP
	}
	for _, conc := range concurrencies {
		j.flaws = flawIf(!listed[conc], inventedConc) | flawIf(j.ep != j.row.EP, loweredEP)
		g.add(j, conc)
	}
}

func (g *generator) addReplays(j job) {
	if !admits(g.Scenarios, replayScenario) || g.revision == mainRevision && !g.admitsNodes(j.entry) {
		return
	}
	for b := range j.entry.Scenarios.Replay {
		j.replay = &j.entry.Scenarios.Replay[b]
		for r := range j.replay.Rows {
			j.row = &j.replay.Rows[r]
			g.addReplayRow(j)
		}
	}
}

func (g *generator) addReplayRow(j job) {
	var err error
	if j.dramGB, err = g.offloadBudget(&j); err != nil {
		g.err = cmp.Or(g.err, fmt.Errorf("%s: %w", j.row.where, err))
	}
	oversized := !j.entry.Multinode && (above(j.row.TP, g.MaxTP) || above(j.row.EP, g.MaxEP))
	j.ep, j.flaws = j.row.EP, flawIf(!g.admitsNodes(j.entry), leakedNodes)|flawIf(len(g.Shapes) > 0, leakedShape)|flawIf(oversized, leakedSize)
	together := len(j.runners)
	if g.revision == mainRevision && j.entry.Multinode { // there, each runner's jobs stand together
		together = 1
	}
	concurrencies := g.selected(j.row)
	for j.runners = range slices.Chunk(j.runners, together) {
		for i := 0; i < len(concurrencies) && g.err == nil; i++ {
			g.add(j, concurrencies[i])
		}
	}
}

// addSmokeTest takes one row of an entry's first 1k1k block, at its lowest concurrency.
func (g *generator) addSmokeTest(j job) {
	blocks := j.entry.Scenarios.Fixed
	b := slices.IndexFunc(blocks, func(b fixedBlock) bool { return shape{b.ISL, b.OSL} == shapes["1k1k"] })
	if b < 0 || len(blocks[b].Rows) == 0 || !g.admitsNodes(j.entry) {
		return
	}
	rank := func(r searchRow) int {
		if !j.entry.Multinode {
			return -r.TP
		} else if len(r.List) == 0 {
			return math.MaxInt
		}
		return slices.Min(r.List)
	}
	j.fixed, j.smokeTest = &blocks[b], true
	j.row = new(slices.MinFunc(j.fixed.Rows, func(a, b searchRow) int { return cmp.Compare(rank(a), rank(b)) }))
	listed := j.row.listed(g.Step)
	conc := slices.Min(listed)
	if len(g.Concurrencies) > 0 {
		conc = g.Concurrencies[0]
	}
	j.ep, j.flaws = j.row.EP, flawIf(!admits(g.Scenarios, fixedScenario), leakedScenario)|flawIf(!slices.Contains(listed, conc), replacedConc)
	g.add(j, conc)
}
