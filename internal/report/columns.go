package report

import (
	"maps"
	"math"
	"slices"
	"strconv"

	"plateau/internal/result"
)

// Column is a metric under a heading of two lines.
type Column struct {
	Heading string `json:"heading"`
	Unit    string `json:"unit"`
	Metric  string `json:"metric"`
}

var columnsByKind = map[string][]Column{
	result.KindServing: {
		{"output", "tok/s", "output_throughput"},
		{"per GPU", "tok/s", "output_throughput_per_gpu"},
		{"per user", "tok/s", "output_throughput_per_user"},
		{"goodput", "req/s", "request_goodput"},
		{"TTFT", "mean ms", "mean_ttft_ms"},
		{"TTFT", "p99 ms", "p99_ttft_ms"},
		{"TPOT", "mean ms", "mean_tpot_ms"},
		{"E2E", "mean ms", "mean_e2el_ms"},
	},
	result.KindGenOnly: {
		{"step", "mean ms", "mean_step_time_ms"},
		{"step", "p99 ms", "p99_step_time_ms"},
		{"per gen GPU", "steps/s", "decode_step_throughput_per_gen_gpu"},
		{"accepted", "tok/step", "acceptance_length"},
		{"per gen GPU", "equiv tok/s", "token_equivalent_output_throughput_per_gen_gpu"},
		{"per user", "equiv tok/s", "token_equivalent_throughput_per_user"},
	},
}

// maxColumns keeps a table of metrics that plateau did not choose to a terminal's width.
const maxColumns = 8

// Columns are the headline metrics that some points of one kind have. Where they have none of their
// kind's, any metric that can be better or worse will do.
func Columns(points []*result.Point) []Column {
	shown := slices.DeleteFunc(slices.Clone(columnsByKind[points[0].Kind]), func(c Column) bool {
		return !slices.ContainsFunc(points, func(p *result.Point) bool { _, has := p.Metrics[c.Metric]; return has })
	})
	if len(shown) > 0 {
		return shown
	}
	all := result.Metrics{}
	for _, p := range points {
		maps.Copy(all, p.Metrics)
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if metric := result.MetricOf(name); metric.Better != result.Neither && len(shown) < maxColumns {
			shown = append(shown, Column{name, metric.Unit, name})
		}
	}
	return shown
}

const absent = "-"

// Figure is a metric with at least three significant digits, or a dash if it was not measured.
func Figure(metrics result.Metrics, name string) string {
	value, measured := metrics[name]
	if !measured {
		return absent
	}
	return strconv.FormatFloat(value, 'f', int(min(max(2-math.Floor(math.Log10(math.Abs(value))), 0), 3)), 64)
}
