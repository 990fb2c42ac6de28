// Package gate answers whether something got slower: against a history, whose noise it measures, or
// against another result. docs/ci.md explains the rule.
package gate

import (
	"slices"

	"plateau/internal/history"
)

// Verdict is the answer for a case or a metric.
type Verdict string

// Verdicts.
const (
	Pass         Verdict = "pass"
	New          Verdict = "new"
	Inconclusive Verdict = "inconclusive"
	Invalid      Verdict = "invalid"
	Regression   Verdict = "regression"
)

var gravity = []Verdict{Pass, New, Inconclusive, Invalid, Regression}

// Worse is the graver of two verdicts, in the order of the exit statuses.
func Worse(a, b Verdict) Verdict {
	return gravity[max(slices.Index(gravity, a), slices.Index(gravity, b), 0)]
}

// Case is the judgement of the runs of one case. Its branch is that of the baseline.
type Case struct {
	history.Key
	Verdict Verdict  `json:"verdict"`
	Runs    int      `json:"runs"`
	Metrics []Metric `json:"metrics"`
	Notes   []string `json:"notes"`
}

// Metric is the judgement of one metric. Percentages are of the baseline.
type Metric struct {
	Name         string  `json:"metric"`
	Unit         string  `json:"unit"`
	Verdict      Verdict `json:"verdict"`
	Value        float64 `json:"value"`
	Baseline     float64 `json:"baseline"`
	BaselineRuns int     `json:"baseline_runs"`
	Change       float64 `json:"change_percent"`
	// Interval holds the true change with 95% confidence.
	Interval [2]float64 `json:"interval_percent,omitzero"`
	// Noise is the standard deviation of one run.
	Noise     float64 `json:"noise_percent,omitzero"`
	Threshold float64 `json:"threshold_percent"`
	// Detectable is the least loss that these runs would show as a regression.
	Detectable float64 `json:"detectable_percent"`
	// Weak marks a pass that cannot rule out a loss of twice the threshold, which repeats could.
	Weak bool `json:"weak,omitempty"`
	// lasting is set where the history's latest level is itself a regression.
	lasting bool
}

// WantsRepeat reports whether another run could change the verdict.
func (c *Case) WantsRepeat() bool {
	return c.Verdict == Inconclusive || c.Verdict == Pass && slices.ContainsFunc(c.Metrics, func(m Metric) bool { return m.Weak })
}

// Limited reports whether noise, and not the threshold, decides what counts as a regression.
func (m *Metric) Limited() bool { return m.Detectable > m.Threshold+0.05 }

// Deciding is the index of the first metric that has the case's verdict, or else of the lead.
func (c *Case) Deciding() int {
	return max(slices.IndexFunc(c.Metrics, func(m Metric) bool { return m.Verdict == c.Verdict }), 0)
}

func verdictOf(metrics []Metric) Verdict {
	verdict := Pass
	for _, m := range metrics {
		verdict = Worse(verdict, m.Verdict)
	}
	return verdict
}
