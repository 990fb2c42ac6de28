package export

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"plateau/internal/report"
	"plateau/internal/report/frontier"
	"plateau/internal/result"
	"plateau/internal/results"
)

// placed is a point with its standing among the others.
type placed struct {
	*results.Point
	series     string
	onFrontier bool
}

func place(set *results.Set) []placed {
	points := set.Plain()
	series := frontier.Split(points, set.SourceNames())
	all := make([]placed, len(points))
	for i, marked := range frontier.Marks(points, series) {
		all[i] = placed{Point: &set.Points[i], onFrontier: marked}
	}
	for _, s := range series {
		for _, i := range s.Members {
			all[i].series = s.Name
		}
	}
	return all
}

// ascii spares plateau's own words from a spreadsheet that guesses at a file's encoding.
var ascii = strings.NewReplacer("×", "x", "·", "/")

func pointColumns() []column[placed] {
	deployment := func(p placed) *result.Deployment { return cmp.Or(p.Deployment, &result.Deployment{}) }
	exchange := func(p placed) *result.Exchange { return cmp.Or(p.Exchange, &result.Exchange{}) }
	return []column[placed]{
		always("source", func(p placed) string { return p.Source }),
		always("job", func(p placed) string { return p.Job }),
		always("load", func(p placed) string { return p.Load }),
		always("kind", func(p placed) string { return p.Kind }),
		unlessZero("basis", func(p placed) string { return strings.Join(p.Basis, " ") }),
		always("valid", func(p placed) bool { return p.Verdict.Valid }),
		always("simulated", func(p placed) bool { return p.Simulated }),
		always("frontier", func(p placed) bool { return p.onFrontier }),
		unlessZero("series", func(p placed) string { return ascii.Replace(p.series) }),
		unlessZero("reasons", func(p placed) string { return findings(p.Verdict.Reasons) }),
		unlessZero("warnings", func(p placed) string { return findings(p.Verdict.Warnings) }),
		unlessZero("model", func(p placed) string { return p.Provenance.Model }),
		unlessZero("engine", func(p placed) string { return p.Provenance.Engine }),
		unlessZero("engine_version", func(p placed) string { return p.Provenance.EngineVersion }),
		unlessZero("image", func(p placed) string { return p.Provenance.Image }),
		unlessZero("gpu", func(p placed) string { return p.Provenance.GPU }),
		optional("started_at", func(p placed) (string, bool) {
			return p.Provenance.StartedAt.UTC().Format(time.RFC3339), !p.Provenance.StartedAt.IsZero()
		}),
		unlessZero("topology", func(p placed) string { return ascii.Replace(strings.Join(report.Topology(p.Deployment), "; ")) }),
		unlessZero("nodes", func(p placed) int { return deployment(p).Nodes }),
		unlessZero("gpus", func(p placed) int { return deployment(p).GPUs }),
		unlessZero("dataset", func(p placed) string { return p.Workload.Dataset }),
		unlessZero("isl", func(p placed) string { return p.Workload.ISL }),
		unlessZero("osl", func(p placed) string { return p.Workload.OSL }),
		unlessZero("concurrency", func(p placed) int { return p.Workload.Concurrency }),
		unlessZero("request_rate", func(p placed) float64 { return p.Workload.Rate }),
		unlessZero("num_prompts", func(p placed) int { return p.Workload.Requests }),
		optional("acceptance_assumed", func(p placed) (bool, bool) { return p.Steps != nil && p.Steps.Acceptance.Assumed, p.Steps != nil }),
		unlessZero("backend", func(p placed) string { return exchange(p).Backend }),
		unlessZero("tokens_per_rank", func(p placed) int { return exchange(p).Tokens }),
	}
}

func findings(all []result.Finding) string {
	var lines []string
	for _, f := range all {
		lines = append(lines, f.Code+": "+f.Message)
	}
	return strings.Join(lines, " | ")
}

// Points has a row for each point: what it is, then its labels, then every metric that any point has.
func Points(set *results.Set) *Sheet {
	labels, metrics := map[string]string{}, result.Metrics{}
	for i := range set.Points {
		maps.Copy(labels, set.Points[i].Labels)
		maps.Copy(metrics, set.Points[i].Metrics)
	}
	columns := pointColumns()
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		columns = append(columns, unlessZero("label_"+name, func(p placed) string { return p.Labels[name] }))
	}
	taken := map[string]bool{"": true}
	for _, c := range columns {
		taken[c.name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		heading := name
		for taken[heading] {
			heading = "metric_" + heading
		}
		taken[heading] = true
		columns = append(columns, optional(heading, func(p placed) (float64, bool) { value, measured := p.Metrics[name]; return value, measured }))
	}
	return sheetOf(columns, func(yield func(placed, error) bool) {
		for _, p := range place(set) {
			if !yield(p, nil) {
				return
			}
		}
	})
}
