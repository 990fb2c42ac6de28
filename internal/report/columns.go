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

// Kinds has a title for each kind of point.
var Kinds = map[string]string{result.KindServing: "Serving", result.KindGenOnly: "Gen-only", result.KindA2A: "All-to-all", result.KindAccuracy: "Accuracy"}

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
		{"step", "±95% ms", "ci95_step_time_ms"},
		{"step", "p99 ms", "p99_step_time_ms"},
		{"per gen GPU", "steps/s", "decode_step_throughput_per_gen_gpu"},
		{"accepted", "tok/step", "acceptance_length"},
		{"per gen GPU", "equiv tok/s", "token_equivalent_output_throughput_per_gen_gpu"},
		{"per user", "equiv tok/s", "token_equivalent_throughput_per_user"},
	},
	result.KindA2A: {
		{"dispatch", "mean µs", "dispatch_us"},
		{"combine", "mean µs", "combine_us"},
		{"round trip", "mean µs", "round_trip_us"},
		{"round trip", "median µs", "median_round_trip_us"},
		{"round trip", "p99 µs", "p99_round_trip_us"},
		{"dispatch", "GB/s", "dispatch_gb_per_s"},
		{"combine", "GB/s", "combine_gb_per_s"},
		{"copy", "GB/s", "copy_gb_per_s"},
	},
	result.KindAccuracy: {
		{"accuracy", "0 to 1", "accuracy"},
		{"accuracy", "std error", "accuracy_stderr"},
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
	} else if value == 0 {
		return "0"
	}
	return strconv.FormatFloat(value, 'f', int(min(max(2-math.Floor(math.Log10(math.Abs(value))), 0), 3)), 64)
}
