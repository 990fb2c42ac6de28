package export

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"plateau/internal/report"
	"plateau/internal/report/frontier"
	"plateau/internal/result"
	"plateau/internal/results"
)

// Markdown writes a table for each kind of point, and under it why any is invalid.
func Markdown(w io.Writer, set *results.Set) error {
	var text strings.Builder
	if len(set.Points) == 0 {
		text.WriteString("No points.\n")
	}
	sourced := slices.ContainsFunc(set.Points, func(p results.Point) bool { return p.Source != set.Points[0].Source })
	for i, rows := range frontier.GroupBy(place(set), func(p placed) string { return p.Kind }) {
		if i > 0 {
			text.WriteString("\n")
		}
		fmt.Fprintf(&text, "### %s\n\n", report.MarkdownText(cmp.Or(report.Kinds[rows[0].Kind], rows[0].Kind)))
		markdownTable(&text, rows, sourced)
		markdownNotes(&text, rows)
	}
	if note := report.SimulatedAmong(set.Plain()); note != "" {
		fmt.Fprintf(&text, "\n%s\n", note)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func markdownTable(w io.Writer, rows []placed, sourced bool) {
	var points []*result.Point
	for _, p := range rows {
		points = append(points, &p.Point.Point)
	}
	line := func(source string, cells []string) {
		if sourced {
			cells = append([]string{source}, cells...)
		}
		fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
	}
	columns, headings, rules := report.Columns(points), []string{"job", "load"}, []string{"---", "---"}
	for _, c := range columns {
		headings, rules = append(headings, report.MarkdownText(frontier.Join(", ", c.Heading, c.Unit))), append(rules, "--:")
	}
	line("source", append(headings, "status"))
	line("---", append(rules, "---"))
	for _, p := range rows {
		cells := []string{report.MarkdownText(p.Job), report.MarkdownText(p.Load)}
		for _, c := range columns {
			cells = append(cells, report.Figure(p.Metrics, c.Metric))
		}
		line(report.MarkdownText(p.Source), append(cells, status(p)))
	}
}

func status(p placed) string {
	words := report.Standing(&p.Point.Point)
	if p.onFrontier {
		words = "**frontier**"
	}
	if p.Simulated {
		words += ", simulated"
	}
	if p.Steps != nil && p.Steps.Acceptance.Assumed {
		words += ", acceptance assumed"
	}
	return words
}

func markdownNotes(w io.Writer, rows []placed) {
	gap := "\n"
	for _, p := range rows {
		if !p.Verdict.Valid {
			fmt.Fprintf(w, "%s- Invalid: %s\n", gap, report.MarkdownText(p.Job+"/"+p.Load+": "+findings(p.Verdict.Reasons)))
			gap = ""
		}
	}
}
