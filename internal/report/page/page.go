// Package page writes a report as one HTML file, which opens from disk and needs no network.
package page

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"plateau/internal/gate"
	"plateau/internal/report"
	"plateau/internal/report/frontier"
	"plateau/internal/result"
	"plateau/internal/results"
	"plateau/internal/store"
	"plateau/internal/version"
)

// File is the name of a run's own report.
const File = "report.html"

var (
	//go:embed web/page.html
	skeleton string
	//go:embed web/page.css
	style string
	//go:embed third_party/echarts/echarts.common.min.js
	echarts string
	//go:embed web/script/*.js third_party/echarts/NOTICE third_party/echarts/LICENSE third_party/echarts/licenses
	files embed.FS
)

// modules are in the order in which they must run.
var modules = []string{"dom", "data", "chart", "table", "curves", "detail", "view", "plot", "answers", "frontier", "points", "exchanges", "history", "comparison", "main"}

// Report is what a page shows.
type Report struct {
	// Title is made from the results if it is empty.
	Title string
	*results.Set
	// Paths are the RESULTs as they were named.
	Paths []string
	// Gate has the thresholds of a comparison, and the history if there is one.
	gate.Gate
}

// WriteRun makes a run's report from the points that it has stored so far.
func WriteRun(run *store.Run) error {
	set, err := results.Read(run.Dir)
	if err != nil {
		return err
	}
	return store.Write(filepath.Join(run.Dir, File), (&Report{Set: set}).Write)
}

// Write writes the page.
func (r *Report) Write(w io.Writer) error {
	points := r.Plain()
	content, err := r.data(points)
	if err != nil {
		return err
	}
	script := bundle()
	title, subtitle := r.headings(points, len(content.Missing))
	return template.Must(template.New(File).Parse(skeleton)).Execute(w, map[string]any{
		"Title": title, "Subtitle": subtitle, "Simulated": report.SimulatedAmong(points), "Version": version.String(), "Data": content,
		"Style": template.CSS(style), "ECharts": template.JS(echarts), "Script": template.JS(script),
		"ScriptHashes": hash(echarts) + " " + hash(script),
		"Notices":      embedded("third_party/echarts/", "", "NOTICE", "LICENSE", "licenses/LICENSE-d3"),
	})
}

// bundle joins the script's modules into one, since a page on disk can import nothing.
func bundle() string {
	return regexp.MustCompile(`(?m)^import .*\n`).ReplaceAllLiteralString(embedded("web/script/", ".js", modules...), "")
}

func embedded(prefix, suffix string, names ...string) string {
	var all strings.Builder
	for _, name := range names {
		text, err := files.ReadFile(prefix + name + suffix)
		if err != nil {
			panic(err) // the names are constants
		}
		all.Write(text)
		all.WriteByte('\n')
	}
	return all.String()
}

// hash lets the page's policy admit a script, and no other.
func hash(script string) string {
	sum := sha256.Sum256([]byte(script))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func (r *Report) headings(points []result.Point, missing int) (title, subtitle string) {
	var models, days []string
	for i := range points {
		if p := &points[i].Provenance; p.Model != "" {
			models = append(models, filepath.Base(p.Model))
		}
		if at := points[i].Provenance.StartedAt; !at.IsZero() {
			days = append(days, at.UTC().Format(time.DateOnly))
		}
	}
	sources := listed(r.SourceNames(), "result")
	if title = r.Title; title == "" {
		if title = listed(models, "model"); title == "" {
			title = "Benchmark report"
		}
	}
	subtitle = report.Count(len(points), "point")
	if sources != "" {
		subtitle += " from " + sources
	} else if r.History != nil {
		subtitle = "The history in " + r.History.Dir
	}
	if missing > 0 {
		subtitle += fmt.Sprintf(", and %d missing", missing)
	}
	if len(days) > 0 {
		subtitle = frontier.Join(" · ", subtitle, strings.Join(slices.Compact([]string{slices.Min(days), slices.Max(days)}), " to "))
	}
	return title, subtitle
}

// listed names a few things, or counts many.
func listed(names []string, noun string) string {
	if names = slices.Compact(slices.Sorted(slices.Values(names))); len(names) > 3 {
		return report.Count(len(names), noun)
	}
	return strings.Join(names, ", ")
}
