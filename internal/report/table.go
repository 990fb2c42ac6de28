// Package report presents plans and points to people at a terminal, and has the words and columns that
// the page and the exports share.
package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"plateau/internal/report/frontier"
	"plateau/internal/result"
)

// Notes that go under a table.
const (
	SimulatedNote = "These figures are simulated, and predict no hardware."
	frontierNote  = "* on the frontier: no comparable point is better both per user and in throughput."
)

// SimulatedAmong says how many of some points are simulated, and is empty if none is.
func SimulatedAmong(points []result.Point) string {
	simulated := 0
	for i := range points {
		if points[i].Simulated {
			simulated++
		}
	}
	switch simulated {
	case 0:
		return ""
	case len(points):
		return SimulatedNote
	}
	return fmt.Sprintf("Simulated figures predict no hardware. Those here (%d of %d points) are marked, and share no frontier with real ones.", simulated, len(points))
}

// Points writes a table for each job, and under it the reasons and warnings of its points. Jobs of one
// point each share a table. Sources, if given, says where each point came from.
func Points(w io.Writer, points []result.Point, sources ...string) {
	// A point alone in its series has beaten nothing.
	rivals := slices.DeleteFunc(frontier.Split(points, sources), func(s frontier.Series) bool { return len(s.Members) == 1 })
	marked, rows := frontier.Marks(points, rivals), make([]row, len(points))
	named := slices.ContainsFunc(sources, func(source string) bool { return source != sources[0] })
	anyReal := slices.ContainsFunc(points, func(p result.Point) bool { return !p.Simulated })
	for i := range points {
		rows[i] = row{Point: &points[i], job: points[i].Job, marked: marked[i]}
		if named {
			rows[i].job = sources[i] + ": " + points[i].Job
		}
		if points[i].Simulated && anyReal {
			rows[i].job += " (simulated)"
		}
	}
	var tables [][]row
	for _, ofKind := range frontier.GroupBy(rows, func(r row) string { return r.Kind }) {
		if jobs := frontier.GroupBy(ofKind, func(r row) string { return r.job }); len(jobs) < len(ofKind) {
			tables = append(tables, jobs...)
		} else {
			tables = append(tables, ofKind)
		}
	}
	for i, table := range tables {
		if i > 0 {
			fmt.Fprintln(w)
		}
		writePoints(w, table)
	}
	if note := SimulatedAmong(points); note != "" {
		fmt.Fprintln(w, note)
	}
	if slices.Contains(marked, true) {
		fmt.Fprintln(w, frontierNote)
	}
}

type row struct {
	*result.Point
	job    string
	marked bool
}

func writePoints(w io.Writer, rows []row) {
	var points []*result.Point
	for _, r := range rows {
		points = append(points, r.Point)
	}
	title, name := rows[0].job, func(r row) string { return r.Load }
	if rows[len(rows)-1].job != title {
		title, name = "", func(r row) string { return r.job + "/" + r.Load }
	}
	counted := rows[0].Kind == result.KindServing
	cells, columns := [][]string{{title}, {""}}, Columns(points)
	if counted {
		cells = [][]string{{title, "requests"}, {"", "done"}}
	}
	for _, c := range columns {
		cells[0], cells[1] = append(cells[0], c.Heading), append(cells[1], c.Unit)
	}
	settled := slices.ContainsFunc(points, func(p *result.Point) bool { return p.Stability != nil })
	if settled {
		cells[0], cells[1] = append(cells[0], "known", "ended"), append(cells[1], "to", "")
	}
	for _, r := range rows {
		line := []string{name(r)}
		if counted {
			line = append(line, requestsDone(r.Point))
		}
		for _, c := range columns {
			line = append(line, Figure(r.Metrics, c.Metric))
		}
		if settled {
			line = append(line, stability(r.Stability)...)
		}
		if line = append(line, Standing(r.Point)); r.marked {
			line = append(line, "*")
		}
		cells = append(cells, line)
	}
	Table(w, cells)
	for _, r := range rows {
		for _, summary := range Summaries(r.Point) {
			fmt.Fprintln(w, Printable(name(r)+": "+summary))
		}
		writeFindings(w, name(r), &r.Verdict)
	}
}

func requestsDone(p *result.Point) string {
	if p.Workload.Requests == 0 {
		return number(p.Metrics["completed"], absent)
	}
	return fmt.Sprintf("%.0f/%d", p.Metrics["completed"], p.Workload.Requests)
}

func stability(s *result.Stability) []string {
	if s == nil {
		return []string{absent, absent}
	}
	within := absent
	if s.HalfWidth > 0 {
		within = fmt.Sprintf("±%.1f%%", 100*s.HalfWidth)
	}
	return []string{within, strings.ReplaceAll(s.Ended, "_", " ")}
}

// Summaries say in a line each what a point's figures do not: how its logs were scored, and what its search found.
func Summaries(p *result.Point) (lines []string) {
	if p.Steps != nil && p.Steps.Rows > 0 {
		lines = append(lines, p.Steps.Summary())
	} else if p.Steps != nil && p.Steps.Acceptance.Assumed {
		lines = append(lines, "the acceptance length is assumed")
	}
	if p.Search != nil && p.Search.Summary != "" {
		lines = append(lines, p.Search.Summary)
	}
	return lines
}

// Standing is a point's verdict in a word.
func Standing(p *result.Point) string {
	if p.Verdict.Valid {
		return "valid"
	}
	return "INVALID"
}

// Findings writes why a point is invalid, and its warnings.
func Findings(w io.Writer, p *result.Point) { writeFindings(w, p.Load, &p.Verdict) }

func writeFindings(w io.Writer, name string, verdict *result.Verdict) {
	for _, reason := range verdict.Reasons {
		fmt.Fprintln(w, Printable(fmt.Sprintf("%s: invalid (%s): %s", name, reason.Code, reason.Message)))
	}
	for _, warning := range verdict.Warnings {
		fmt.Fprintln(w, Printable(fmt.Sprintf("%s: warning (%s): %s", name, warning.Code, warning.Message)))
	}
}

// Summary is a point on one line, with the first of its columns.
func Summary(p *result.Point) string {
	for _, c := range Columns([]*result.Point{p}) {
		return fmt.Sprintf("%s: %s, %s", p.Load, frontier.Join(" ", c.Heading, Figure(p.Metrics, c.Metric), result.MetricOf(c.Metric).Unit), Standing(p))
	}
	return p.Load + ": " + Standing(p)
}

// Table aligns the first column to the left and the others to the right.
func Table(w io.Writer, rows [][]string) {
	var widths []int
	for _, row := range rows {
		widths = append(widths, make([]int, max(len(row)-len(widths), 0))...)
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		fmt.Fprintf(&line, "%-*s", widths[0], row[0])
		for i, cell := range row[1:] {
			fmt.Fprintf(&line, "  %*s", widths[i+1], cell)
		}
		fmt.Fprintln(w, Printable(strings.TrimRight(strings.ReplaceAll(line.String(), "\n", " "), " ")))
	}
}
