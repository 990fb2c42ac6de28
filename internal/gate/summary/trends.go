package summary

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"plateau/internal/gate"
	"plateau/internal/report"
)

// shownChanges is how many of a series' latest changes of level get a line.
const shownChanges = 5

// Trends writes a row for each series, and under the table where their levels changed.
func Trends(w io.Writer, trends []*gate.Trend) {
	rows, notes := [][]string{{"series", "runs", "last", "metric", "level", "baseline", "noise"}}, []string{}
	for _, t := range trends {
		row := []string{t.String(), strconv.Itoa(len(t.Entries)), t.Entries[len(t.Entries)-1].Time.UTC().Format(time.DateOnly)}
		if len(t.Metrics) > 0 {
			m := &t.Metrics[max(slices.IndexFunc(t.Metrics, func(m gate.MetricTrend) bool { return m.Sunk }), 0)]
			row = append(row, m.Name, figure(m.Levels[len(m.Levels)-1].Value), figure(m.Baseline), "-")
			if m.Noise > 0 || len(t.Entries) > 2 {
				row[len(row)-1] = fmt.Sprintf("%.1f%%", m.Noise)
			}
			if m.Sunk {
				row = append(row, "regressed")
			}
		}
		rows = append(rows, row)
		for _, line := range changes(t) {
			notes = append(notes, t.String()+": "+line)
		}
	}
	report.Table(w, rows)
	writeLines(w, notes)
}

// changes names one metric for each run at which a level began. Those that follow the lead must have
// moved far, since among many some always move a little.
func changes(t *gate.Trend) (lines []string) {
	byEntry := make([]string, len(t.Entries))
	for i, m := range t.Metrics {
		for _, l := range m.Levels[1:] {
			near := byEntry[max(l.First-2, 0):min(l.First+3, len(byEntry))]
			if i > 0 && (max(l.Change, -l.Change) < 100*gate.DefaultThreshold || slices.Max(near) != "") {
				continue
			}
			if byEntry[l.First] = fmt.Sprintf("%s changed by %s at %s", m.Name, change(l.Change), t.Entries[l.First].Where()); l.Settings != "" {
				byEntry[l.First] += ", with " + l.Settings
			}
		}
	}
	lines = slices.DeleteFunc(byEntry, func(line string) bool { return line == "" })
	if earlier := len(lines) - shownChanges; earlier > 0 {
		lines = append([]string{"--json has " + report.Count(earlier, "earlier change")}, lines[earlier:]...)
	}
	for _, a := range t.Acceptances {
		lines = append(lines, fmt.Sprintf("a new level was accepted on %s: %s", a.Time.UTC().Format(time.DateOnly), a.Reason))
	}
	return lines
}

// Comparison writes a table for each pair of cases.
func Comparison(w io.Writer, c *gate.Comparison) {
	for i, pair := range c.Cases {
		if i > 0 {
			fmt.Fprintln(w)
		}
		name := pair.Case
		if pair.CaseA != "" {
			name = pair.CaseA + " -> " + name
		}
		writeLines(w, []string{fmt.Sprintf("%s: %s in A, %d in B", name, report.Count(pair.RunsA, "run"), pair.RunsB)})
		rows := [][]string{{"metric", "A", "B", "change", "95% interval", ""}}
		for _, d := range pair.Metrics {
			within := "-"
			if d.Interval != nil {
				within = interval(*d.Interval)
			}
			rows = append(rows, []string{d.Name, figure(d.A), figure(d.B), change(d.Change), within, string(d.Finding)})
		}
		if len(pair.Metrics) > 0 {
			report.Table(w, rows)
		}
		writeLines(w, pair.Notes)
	}
	writeLines(w, c.Unpaired)
}
