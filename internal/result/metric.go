package result

import "strings"

// Direction is the way in which a metric improves. Times a change, it is positive for a gain.
type Direction int

// Directions. A count or a setting has neither.
const (
	LowerIsBetter  Direction = -1
	Neither        Direction = 0
	HigherIsBetter Direction = 1
)

// Metric is what a metric's name declares.
type Metric struct {
	Unit   string
	Better Direction
}

// metricRules are tried in order, on a name between underscores.
var metricRules = []struct {
	part string
	Metric
}{
	{"_ms_", Metric{"ms", LowerIsBetter}},
	{"_us_", Metric{"us", LowerIsBetter}},
	{"_gb_per_s_", Metric{"GB/s", HigherIsBetter}},
	{"_request_throughput_", Metric{"req/s", HigherIsBetter}},
	{"_goodput_", Metric{"req/s", HigherIsBetter}},
	{"_step_throughput_", Metric{"steps/s", HigherIsBetter}},
	{"_throughput_", Metric{"tok/s", HigherIsBetter}},
	{"_tokens_per_s_", Metric{"tok/s", HigherIsBetter}},
	{"_acceptance_length_", Metric{"tok/step", HigherIsBetter}},
	{"_tokens_per_step_", Metric{"tok/step", HigherIsBetter}},
	{"_accuracy_", Metric{"", HigherIsBetter}},
	{"_request_rate_", Metric{"req/s", Neither}},
	{"_duration_", Metric{"s", Neither}},
	{"_s_", Metric{"s", Neither}},
	{"_bytes_", Metric{"bytes", Neither}},
	{"_tokens_", Metric{"tok", Neither}},
}

// MetricOf reads a metric's unit and better direction from its name.
func MetricOf(name string) (m Metric) {
	name = "_" + name + "_"
	for _, rule := range metricRules {
		if strings.Contains(name, rule.part) {
			m = rule.Metric
			break
		}
	}
	switch {
	case m.Unit == "":
	case strings.HasSuffix(name, "_gpu_"):
		m.Unit += "/GPU"
	case strings.HasSuffix(name, "_per_user_") || name == "_user_throughput_":
		m.Unit += "/user"
	}
	return m
}

// Labels that place a point in a history.
const (
	LabelBranch = "branch"
	LabelCommit = "commit"
	// LabelStage is PreMerge on a point of code that has not been merged.
	LabelStage = "stage"
	PreMerge   = "pre_merge"
	PostMerge  = "post_merge"
)

// Prefixes of a metric's name, for what a perf-sanity record fixes for later runs. A threshold's is followed by the stage.
const (
	SetBaseline  = "set_baseline_"
	SetThreshold = "set_threshold_"
)
