// Package report presents plans and points to people.
package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"plateau/internal/result"
)

// column is a metric under a heading of two lines.
type column struct{ heading, unit, metric string }

var columns = []column{
	{"output", "tok/s", "output_throughput"},
	{"per GPU", "tok/s", "output_throughput_per_gpu"},
	{"per user", "tok/s", "output_throughput_per_user"},
	{"goodput", "req/s", "request_goodput"},
	{"TTFT", "mean ms", "mean_ttft_ms"},
	{"TTFT", "p99 ms", "p99_ttft_ms"},
	{"TPOT", "mean ms", "mean_tpot_ms"},
	{"E2E", "mean ms", "mean_e2el_ms"},
}

// Points writes a table for each job, and under it the reasons and warnings of its points.
func Points(w io.Writer, points []result.Point) {
	for len(points) > 0 {
		end := slices.IndexFunc(points, func(p result.Point) bool { return p.Job != points[0].Job })
		if end < 0 {
			end = len(points)
		}
		writeJob(w, points[:end])
		if points = points[end:]; len(points) > 0 {
			fmt.Fprintln(w)
		}
	}
}

func writeJob(w io.Writer, points []result.Point) {
	shown := slices.DeleteFunc(slices.Clone(columns), func(c column) bool {
		return !slices.ContainsFunc(points, func(p result.Point) bool { return figure(p.Metrics, c.metric) != absent })
	})
	rows := [][]string{{points[0].Job, "requests"}, {"", "done"}}
	for _, c := range shown {
		rows[0], rows[1] = append(rows[0], c.heading), append(rows[1], c.unit)
	}
	for _, p := range points {
		row := []string{p.Load, fmt.Sprintf("%.0f/%d", p.Metrics["completed"], p.Workload.Requests)}
		for _, c := range shown {
			row = append(row, figure(p.Metrics, c.metric))
		}
		rows = append(rows, append(row, Standing(&p)))
	}
	writeTable(w, rows)
	for _, p := range points {
		Findings(w, &p)
	}
	if slices.ContainsFunc(points, func(p result.Point) bool { return p.Simulated }) {
		fmt.Fprintln(w, SimulatedNote)
	}
}

// SimulatedNote goes with every simulated figure.
const SimulatedNote = "These figures are simulated, and predict no hardware."

// Standing is a point's verdict in a word.
func Standing(p *result.Point) string {
	if p.Verdict.Valid {
		return "valid"
	}
	return "INVALID"
}

// Findings writes why a point is invalid, and its warnings.
func Findings(w io.Writer, p *result.Point) {
	for _, reason := range p.Verdict.Reasons {
		fmt.Fprintf(w, "%s: invalid (%s): %s\n", p.Load, reason.Code, reason.Message)
	}
	for _, warning := range p.Verdict.Warnings {
		fmt.Fprintf(w, "%s: warning (%s): %s\n", p.Load, warning.Code, warning.Message)
	}
}

// Summary is a point on one line.
func Summary(p *result.Point) string {
	return fmt.Sprintf("%s: %s output tok/s, %s", p.Load, figure(p.Metrics, "output_throughput"), Standing(p))
}

const absent = "-"

// figure keeps at least three significant digits.
func figure(metrics result.Metrics, name string) string {
	value, measured := metrics[name]
	if !measured {
		return absent
	}
	return strconv.FormatFloat(value, 'f', int(min(max(2-math.Floor(math.Log10(value)), 0), 3)), 64)
}

// writeTable aligns the first column to the left and the others to the right.
func writeTable(w io.Writer, rows [][]string) {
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
		fmt.Fprintln(w, strings.TrimRight(line.String(), " "))
	}
}
