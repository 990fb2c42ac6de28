// Package summary presents verdicts: at a terminal, as Markdown for a pull request, and as JUnit XML.
package summary

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"plateau/internal/gate"
	"plateau/internal/report"
	"plateau/internal/result"
)

// Verdicts that only a suite's test can have.
const (
	// Failed is for a process or the scheduler that failed, and for a timeout.
	Failed gate.Verdict = "failed"
	// Measured is for valid points with no history to judge them by.
	Measured gate.Verdict = "measured"
	Skipped  gate.Verdict = "skipped"
	NotRun   gate.Verdict = "not run"
)

// Test is a suite's test with its cases, or one case by itself.
type Test struct {
	Name    string       `json:"name"`
	Verdict gate.Verdict `json:"verdict"`
	// Fails is set where the verdict fails the command, which a waive prevents.
	Fails   bool        `json:"fails"`
	Notes   []string    `json:"notes,omitempty"`
	Seconds float64     `json:"seconds"`
	Runs    []string    `json:"runs,omitempty"`
	Cases   []gate.Case `json:"cases"`
}

// Fails reports whether a verdict fails a command.
func Fails(verdict gate.Verdict, requireBaseline bool) bool {
	return !slices.Contains([]gate.Verdict{gate.Pass, gate.New, Measured, Skipped}, verdict) || verdict == gate.New && requireBaseline
}

// OfCases makes a test of each case.
func OfCases(cases []gate.Case, requireBaseline bool) []Test {
	tests := make([]Test, len(cases))
	for i, c := range cases {
		tests[i] = Test{Name: c.String(), Verdict: c.Verdict, Fails: Fails(c.Verdict, requireBaseline), Cases: cases[i : i+1]}
	}
	return tests
}

var gravestFirst = []gate.Verdict{Failed, gate.Regression, gate.Invalid, NotRun, gate.Inconclusive, gate.New, gate.Pass, Measured, Skipped}

// Tally counts the verdicts, as in "1 regression, 12 pass".
func Tally(tests []Test) string {
	counts := map[gate.Verdict]int{}
	for _, t := range tests {
		counts[t.Verdict]++
	}
	var parts []string
	for _, verdict := range gravestFirst {
		if counts[verdict] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[verdict], verdict))
		}
	}
	return strings.Join(parts, ", ")
}

var headings = []string{"case", "verdict", "metric", "value", "baseline", "change", "95% interval", "noise", "threshold"}

// rows has a row for the metric that decided each case.
func (t *Test) rows() (rows [][]string) {
	if len(t.Cases) == 0 || t.Verdict == Failed {
		rows = append(rows, []string{t.Name, string(t.Verdict)})
	}
	for _, c := range t.Cases {
		if len(c.Metrics) == 0 {
			rows = append(rows, []string{c.String(), string(c.Verdict)})
			continue
		}
		rows = append(rows, caseRow(&c))
	}
	return rows
}

func caseRow(c *gate.Case) []string {
	m, within, noise := &c.Metrics[c.Deciding()], "-", "-"
	if m.Noise > 0 {
		within, noise = interval(m.Interval), fmt.Sprintf("%.1f%%", m.Noise)
	}
	return []string{c.String(), string(c.Verdict), m.Name, figure(m.Value), figure(m.Baseline), change(m.Change), within, noise, fmt.Sprintf("%.3g%%", m.Threshold)}
}

func (t *Test) notes() (notes []string) {
	for _, note := range t.Notes {
		notes = append(notes, t.Name+": "+note)
	}
	for _, c := range t.Cases {
		for _, note := range slices.Concat(alsoWorse(&c), c.Notes) {
			notes = append(notes, c.String()+": "+note)
		}
	}
	return notes
}

// alsoWorse names the other metrics that did not pass, from the largest change down.
func alsoWorse(c *gate.Case) []string {
	const shown = 4
	if c.Verdict == gate.Pass || len(c.Metrics) == 0 {
		return nil
	}
	deciding := c.Metrics[c.Deciding()].Name
	others := slices.DeleteFunc(slices.Clone(c.Metrics), func(m gate.Metric) bool { return m.Verdict == gate.Pass || m.Name == deciding })
	slices.SortStableFunc(others, func(a, b gate.Metric) int { return cmp.Compare(math.Abs(b.Change), math.Abs(a.Change)) })
	var words []string
	for _, m := range others[:min(len(others), shown)] {
		words = append(words, m.Name+" "+change(m.Change))
	}
	switch {
	case len(others) == 0:
		return nil
	case len(others) > shown:
		words = append(words, fmt.Sprintf("and %d more", len(others)-shown))
	}
	return []string{"also worse: " + strings.Join(words, ", ")}
}

func figure(value float64) string { return report.Figure(result.Metrics{"": value}, "") }

func change(percent float64) string { return fmt.Sprintf("%+.1f%%", percent) }

func interval(percents [2]float64) string { return change(percents[0]) + " to " + change(percents[1]) }

// Text writes a table of the cases, and their notes under it.
func Text(w io.Writer, tests ...Test) {
	rows, notes, width := [][]string{nil}, []string{}, 0
	for i := range tests {
		rows, notes = append(rows, tests[i].rows()...), append(notes, tests[i].notes()...)
	}
	for _, row := range rows {
		width = max(width, len(row))
	}
	rows[0] = headings[:max(width, 2)]
	report.Table(w, rows)
	writeLines(w, notes)
}

func writeLines(w io.Writer, lines []string) {
	for _, line := range lines {
		fmt.Fprintln(w, report.Printable(line))
	}
}
