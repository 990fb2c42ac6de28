package a2a

import "sort"

// The scopes of a kernel.
const (
	InDispatch = iota
	InCombine
	Elsewhere
	Scopes
)

// Span is the time that a kernel ran, in nanoseconds.
type Span struct {
	Name       string
	Start, End int64
}

// Attribute gives each kernel to the phase whose window holds all of it, ends included, and any other to
// neither. The marks are the four ends of each timed round's windows, in order. Kernels that end before
// the first are warm-up, and are left out.
func (t *Timing) Attribute(spans []Span, marks []int64) {
	for _, span := range spans {
		if span.End < marks[0] || span.End == marks[0] && span.Start < span.End {
			continue
		}
		scope := Elsewhere
		window := sort.Search(len(marks)/2, func(w int) bool { return marks[2*w+1] >= span.End })
		if window < len(marks)/2 && marks[2*window] <= span.Start {
			scope = window % 2
		}
		t.note(scope, span.Name, float64(span.End-span.Start)/1e3)
	}
}

func (t *Timing) note(scope int, name string, durations ...float64) {
	if t.Kernels[scope] == nil {
		t.Kernels[scope] = map[string][]float64{}
	}
	t.Kernels[scope][name] = append(t.Kernels[scope][name], durations...)
}

// extend adds later rounds.
func (t *Timing) extend(more Timing) {
	t.Dispatch, t.Combine, t.Warning = append(t.Dispatch, more.Dispatch...), append(t.Combine, more.Combine...), more.Warning
	t.Elapsed, t.Queued = t.Elapsed+more.Elapsed, t.Queued+more.Queued
	for scope, kernels := range more.Kernels {
		for name, durations := range kernels {
			t.note(scope, name, durations...)
		}
	}
}
