package store

import "time"

// The time that rewriting may take: at first, and as one part in so many of all that passes.
const (
	paceAllowance = time.Second
	paceParts     = 20
)

// Pace rations the rewriting of a file that has all results so far, which after each of many quick ones
// would cost more than measuring them. Its owner must write the file once more at the end.
type Pace struct {
	began time.Time
	spent time.Duration
}

// Rewrite calls write, unless the earlier calls have taken more than their share of the time.
func (p *Pace) Rewrite(write func() error) error {
	start := time.Now()
	if p.began.IsZero() {
		p.began = start
	}
	if p.spent > paceAllowance+start.Sub(p.began)/paceParts {
		return nil
	}
	defer func() { p.spent += time.Since(start) }()
	return write()
}
