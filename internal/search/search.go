// Package search chooses the next load from the points so far: to trace a frontier, or to find the most
// that a server can take within limits. It sends nothing.
package search

import "plateau/internal/result"

// What a search varies.
const (
	Concurrency = "concurrency"
	Rate        = "request_rate"
)

// Terms say what to search for.
type Terms struct {
	Of string `json:"of"`
	// Least and Most bound what is tried. For a rate, zero is no bound.
	Least float64 `json:"least,omitempty"`
	Most  float64 `json:"most,omitempty"`
	// SLO has upper limits by metric. Without any, the search is for the frontier.
	SLO map[string]float64 `json:"slo,omitempty"`
}

// Step is a load to measure: an open loop if it has a rate, and else a closed one.
type Step struct {
	Concurrency int
	Rate        float64
}

// Search is one search under way.
type Search interface {
	// Next is the step to measure. There is one until Tell has marked a step as the last.
	Next() Step
	// Tell takes that step's figures and verdict, and says what it is to the search.
	Tell(result.Metrics, result.Verdict) Progress
}

// Progress is a step's part in a search.
type Progress struct {
	result.Search
	// Objection is set on the last step of a search that has no answer, and Doubt of one whose answer is open-ended.
	Objection, Doubt *result.Finding
}

// New starts a search.
func New(terms Terms) Search {
	if len(terms.SLO) > 0 {
		return newBracket(terms)
	}
	return &frontier{most: int(terms.Most), next: 1}
}

func (p *Progress) conclude(summary string) { p.Last, p.Summary = true, summary }

func (p *Progress) finding(code string) *result.Finding {
	return &result.Finding{Code: code, Message: p.Summary}
}
