package result

// Stability tells how a load that ran until it was stable ended. Its point's figures are those of the
// measured requests, which follow the warm-up's.
type Stability struct {
	Stable bool `json:"stable"`
	// Ended is one of the Ended codes.
	Ended string `json:"ended"`
	// Precision was asked for, and HalfWidth is the widest interval's. Both are shares of the figure.
	Precision float64 `json:"precision"`
	HalfWidth float64 `json:"half_width,omitempty"`

	WarmupRequests   int `json:"warmup_requests"`
	MeasuredRequests int `json:"measured_requests"`
	// ElapsedS is the whole load's time, warm-up included.
	ElapsedS float64 `json:"elapsed_s"`
	// Summary says all this in a line.
	Summary string `json:"summary"`
}

// Why a load that ran until it was stable ended.
const (
	EndedStable       = "stable"
	EndedDecided      = "decided"
	EndedTimeLimit    = "time_limit"
	EndedRequestLimit = "request_limit"
	EndedOverloaded   = "overloaded"
	EndedFailure      = "failure"
)

// NotStable is the code of a point whose load found no steady state.
const NotStable = "not_stable"

// StopTerms say when a load that runs until it is stable may end.
type StopTerms struct {
	Precision float64 `json:"precision"`
	// TimeLimitS is the user's limit, or zero for the default. DeadlineS, if set, cuts either short.
	TimeLimitS float64 `json:"time_limit_s,omitempty"`
	DeadlineS  float64 `json:"deadline_s,omitempty"`
	// Rate is an open loop's, in requests a second.
	Rate float64 `json:"request_rate,omitempty"`
	// SLO is set for a step of a search for these limits. Being well clear of them, or overloaded, is then an answer.
	SLO map[string]float64 `json:"slo,omitempty"`
}

// Stop is where the stop rule ended a load.
type Stop struct {
	// Ended is one of the Ended codes.
	Ended string `json:"ended"`
	// Settled is the number of requests, from the first on, that had all been answered by then.
	Settled int `json:"settled"`
}

// Before a metric's name, these name the ends of its 95% interval. A point that was measured until
// stable has them for output_throughput and mean_tpot_ms.
const (
	IntervalLow  = "ci95_low_"
	IntervalHigh = "ci95_high_"
)

// Interval returns a metric's 95% interval, if it has one.
func (m Metrics) Interval(name string) (low, high float64, known bool) {
	low, known = m[IntervalLow+name]
	return low, m[IntervalHigh+name], known
}

// Search marks a point as one step of a search.
type Search struct {
	// Load is the name of the planned load.
	Load string `json:"load"`
	// Last is set on the step that ends the search.
	Last bool `json:"last,omitempty"`
	// SLO has the limits that are searched for, by metric, and MeetsSLO whether this step kept them all.
	SLO      map[string]float64 `json:"slo,omitempty"`
	MeetsSLO *bool              `json:"meets_slo,omitempty"`
	// Bracket and Summary are on the last step. Summary is the search's answer in a line.
	Bracket *Bracket `json:"bracket,omitempty"`
	Summary string   `json:"summary,omitempty"`
}

// Bracket is the answer to a search for limits.
type Bracket struct {
	// Of is "concurrency" or "request_rate".
	Of string `json:"of"`
	// Meets is the highest value that met the limits, and Misses the lowest above it that did not.
	// Each is nil if there was none.
	Meets  *float64 `json:"meets"`
	Misses *float64 `json:"misses"`
}

// Planned names the load of the plan that a point belongs to, and tells whether the point finishes it.
func (p *Point) Planned() (load string, finishes bool) {
	if p.Search != nil {
		return p.Search.Load, p.Search.Last
	}
	return p.Load, true
}
