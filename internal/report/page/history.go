package page

import (
	"slices"
	"strings"
	"time"

	"plateau/internal/gate"
	"plateau/internal/history"
	"plateau/internal/result"
)

// judgedRuns is how many of a series' latest runs show what the gate said of them.
const judgedRuns = 30

// trend is a case's verdict with its past, where it has either.
type trend struct {
	history.Key
	Simulated bool         `json:"simulated"`
	Verdict   gate.Verdict `json:"verdict,omitempty"`
	// Judged has the figures behind the verdict, and Deciding names the metric that gave it.
	Judged   []gate.Metric `json:"judged,omitempty"`
	Deciding string        `json:"deciding,omitempty"`
	Notes    []string      `json:"notes,omitempty"`
	// Runs are the latest. The indexes in a metric's levels count the Earlier ones too.
	Runs    []pastRun          `json:"runs,omitempty"`
	Earlier int                `json:"earlier"`
	Metrics []gate.MetricTrend `json:"metrics,omitempty"`
}

type pastRun struct {
	Time    time.Time    `json:"time"`
	Run     string       `json:"run"`
	Commit  string       `json:"commit,omitempty"`
	Verdict gate.Verdict `json:"verdict,omitempty"`
	// Shown is set on a run that is among the report's results.
	Shown bool `json:"shown,omitempty"`
}

// trends has the cases of some points or, given none, every series of the history.
func trends(g *gate.Gate, points []result.Point) []trend {
	cases, shown := g.Judge(points), map[string]bool{}
	for i := range points {
		shown[history.ID(&points[i])] = true
	}
	if len(points) == 0 {
		for _, key := range g.History.Keys() {
			cases = append(cases, gate.Case{Key: key})
		}
	}
	all := make([]trend, len(cases))
	inParallel(len(cases), func(i int) {
		c, t := &cases[i], &all[i]
		*t = trend{Key: c.Key, Simulated: isSimulated(c.Key), Verdict: c.Verdict, Judged: c.Metrics, Notes: c.Notes}
		if len(c.Metrics) > 0 {
			t.Deciding = c.Metrics[c.Deciding()].Name
		}
		if g.History.Find(c.Key) != nil {
			t.addPast(gate.TrendOf(g.History, c.Key, g.Thresholds), shown, shareOf(8*len(cases)))
		}
	})
	return all
}

func isSimulated(key history.Key) bool {
	return slices.Contains(strings.Split(key.Case, "/"), result.BasisSimulated)
}

func (t *trend) addPast(past *gate.Trend, shown map[string]bool, most int) {
	t.Earlier, t.Metrics = max(len(past.Entries)-most, 0), past.Metrics
	verdicts := past.Verdicts(min(judgedRuns, most))
	for i := t.Earlier; i < len(past.Entries); i++ {
		e := &past.Entries[i]
		t.Runs = append(t.Runs, pastRun{e.Time.UTC().Truncate(time.Second), e.Run, e.Commit, verdicts[i], shown[e.ID]})
	}
	for i := range t.Metrics {
		m := &t.Metrics[i]
		m.Values = m.Values[t.Earlier:]
		for run, value := range m.Values {
			m.Values[run] = result.Rounded(value, curveDigits)
		}
		m.Levels = slices.DeleteFunc(m.Levels, func(l gate.Level) bool { return l.Last < t.Earlier })
	}
	for _, accepted := range past.Acceptances {
		t.Notes = append(t.Notes, "a new level was accepted on "+accepted.Time.UTC().Format(time.DateOnly)+": "+accepted.Reason)
	}
}
