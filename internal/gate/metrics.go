package gate

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"plateau/internal/glob"
	"plateau/internal/history"
	"plateau/internal/result"
	"plateau/internal/suggest"
)

// DefaultThreshold is the loss that is tolerated, as a share of the baseline.
const DefaultThreshold = 0.05

// usualMetrics are gated without being asked for, by kind of point. The first that a point has leads.
var usualMetrics = map[string][]string{
	result.KindServing: {
		"output_throughput", "total_token_throughput", "request_throughput",
		"mean_tpot_ms", "median_tpot_ms", "p99_tpot_ms", "mean_ttft_ms", "median_ttft_ms", "p99_ttft_ms",
		"mean_e2el_ms", "median_e2el_ms", "p99_e2el_ms", "mean_itl_ms", "median_itl_ms", "p99_itl_ms",
		"mean_step_time_ms", "median_step_time_ms", "acceptance_length",
	},
	result.KindGenOnly:  {"mean_step_time_ms", "median_step_time_ms", "p99_step_time_ms", "decode_step_throughput", "acceptance_length"},
	result.KindA2A:      {"median_round_trip_us", "median_dispatch_us", "median_combine_us", "round_trip_us", "dispatch_us", "combine_us"},
	result.KindAccuracy: {"accuracy"},
}

// Threshold is one --threshold. A share of zero turns the metric off.
type Threshold struct {
	Case, Metric string
	Share        float64
}

// Thresholds are applied from the most general to the most specific, and else in order.
type Thresholds []Threshold

// Set parses [[CASE:]METRIC=]PERCENT, as a flag's value.
func (ts *Thresholds) Set(text string) (err error) {
	t := Threshold{Case: "*", Metric: "*"}
	if at := strings.LastIndexByte(text, '='); at >= 0 {
		t.Metric, text = strings.TrimSpace(text[:at]), text[at+1:]
		if at = strings.LastIndexByte(t.Metric, ':'); at >= 0 {
			t.Case, t.Metric = t.Metric[:at], t.Metric[at+1:]
		}
	}
	if !strings.ContainsAny(t.Metric, "*?[") && !history.Keeps(t.Metric) {
		return fmt.Errorf("%q is no metric that can be gated; %s (for a whole case, write 'CASE:*=10%%')", t.Metric, suggest.Hint(t.Metric, usualMetrics[result.KindServing]))
	}
	if t.Share, err = parseShare(strings.TrimSpace(text)); err == nil {
		*ts = append(*ts, t)
		slices.SortStableFunc(*ts, func(a, b Threshold) int { return a.specificity() - b.specificity() })
	}
	return err
}

func (*Thresholds) String() string { return "" }

// Type names the value in a command's help.
func (*Thresholds) Type() string { return "rule" }

func (t Threshold) specificity() (n int) {
	if t.Case != "*" {
		n += 2
	}
	if t.Metric != "*" {
		n++
	}
	return n
}

func parseShare(text string) (float64, error) {
	if strings.EqualFold(text, "off") {
		return 0, nil
	}
	number, isPercent := strings.CutSuffix(text, "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	switch {
	case err != nil || !(value > 0 && value < 100):
		return 0, fmt.Errorf("want a percentage between 0 and 100, such as 5%%, or off, not %q", text)
	case isPercent || value >= 1:
		return value / 100, nil
	case value >= 0.5:
		return 0, fmt.Errorf("%s may mean %[1]s%% or %g%%: add the sign", text, 100*value)
	}
	return value, nil
}

// of is a metric's threshold in a case, and whether a rule names it outright.
func (ts Thresholds) of(key, metric string, usual float64) (share float64, named bool) {
	share = usual
	for _, t := range ts {
		if glob.MatchCase(t.Case, key) && glob.Match(t.Metric, metric) {
			share, named = t.Share, named || t.Metric == metric
		}
	}
	return share, named
}

// Unused lists the rules that apply to no metric of any point, which may be slips.
func (ts Thresholds) Unused(points []result.Point) (unused []string) {
	for _, t := range ts {
		if t.specificity() > 0 && !slices.ContainsFunc(points, func(p result.Point) bool {
			return glob.MatchCase(t.Case, p.Key) && slices.ContainsFunc(slices.Collect(maps.Keys(p.Metrics)), func(name string) bool { return glob.Match(t.Metric, name) })
		}) {
			unused = append(unused, t.Case+":"+t.Metric)
		}
	}
	return unused
}

// gated chooses among the metrics of a case.
func (ts Thresholds) gated(key, kind string, has result.Metrics) (names []string) {
	candidates := slices.Clone(usualMetrics[kind])
	if has["median_round_trip_us"] > 0 {
		candidates = candidates[:min(3, len(candidates))] // the means are much noisier
	}
	for _, t := range ts {
		if _, named := ts.of(key, t.Metric, DefaultThreshold); named && !slices.Contains(candidates, t.Metric) && history.Keeps(t.Metric) {
			candidates = append(candidates, t.Metric)
		}
	}
	for _, name := range candidates {
		if share, _ := ts.of(key, name, DefaultThreshold); share > 0 && has[name] > 0 {
			names = append(names, name)
		}
	}
	return names
}

func (ts Thresholds) newSample(key, metric string) *sample {
	share, _ := ts.of(key, metric, DefaultThreshold)
	return &sample{name: metric, better: result.MetricOf(metric).Better, threshold: share}
}
