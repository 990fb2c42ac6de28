package result

// Stability tells how a load that ran until it was stable ended.
type Stability struct{}

// Search marks a point as one step of a search.
type Search struct {
	// Load is the name of the planned load.
	Load string `json:"load"`
	// Last is set on the step that ends the search.
	Last bool `json:"last,omitempty"`
}

// Planned names the load of the plan that a point belongs to, and tells whether the point finishes it.
func (p *Point) Planned() (load string, finishes bool) {
	if p.Search != nil {
		return p.Search.Load, p.Search.Last
	}
	return p.Load, true
}
