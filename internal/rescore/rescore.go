// Package rescore computes a stored point again from the raw files beside it.
package rescore

import (
	"io"
	"path/filepath"

	"plateau/internal/iterlog"
	"plateau/internal/result"
	"plateau/internal/score"
	"plateau/internal/steps"
	"plateau/internal/store"
)

// Point scores a stored point again, in place. A gen-only point's terms may be changed first, and only
// such a point has rows to return. Points that no load made are left as they are.
func Point(s *store.Stored, change func(*result.StepTerms) error) (*steps.Scored, error) {
	if s.Kind == result.KindA2A || s.Kind == result.KindAccuracy {
		return nil, nil
	}
	trace, err := s.Trace()
	if err != nil {
		return nil, err
	}
	if trace.Steps == nil {
		s.Metrics, s.Verdict = score.Serving(trace)
		return nil, nil
	}
	if err := change(trace.Steps); err != nil {
		return nil, err
	}
	return steps.ScoreLoad(&s.Point, trace, func(name string) (io.ReadCloser, error) {
		return iterlog.Open(filepath.Join(s.Dir, filepath.Base(name)))
	}), nil
}

// StepSeries gives each decode worker's step times, with the dropped rows marked. It is nil for a point that is not gen-only.
func StepSeries(s *store.Stored) ([]result.StepSeries, error) {
	if s.Kind != result.KindGenOnly {
		return nil, nil
	}
	again := *s
	scored, err := Point(&again, func(*result.StepTerms) error { return nil })
	if scored == nil {
		return nil, err
	}
	return scored.Series(), nil
}
