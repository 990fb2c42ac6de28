package lead

import (
	"fmt"
	"testing"
	"time"

	"plateau/internal/a2a"
	"plateau/internal/result"
)

// pointOf scores two ranks that each send 3 rows of 1,000 bytes.
func pointOf(timings ...a2a.Timing) result.Point {
	b := &Benchmark{Settings: &a2a.Settings{Ranks: 2, Experts: 2, TopK: 1, Hidden: 500, Quant: "NO_QUANT", Breakdown: true}}
	var reports []a2a.Report
	for rank, timing := range timings {
		reports = append(reports, a2a.Report{Backend: a2a.TCP, Size: 3, Timing: timing, Copies: []float64{float64(1 + rank)}, Ranks: []result.Traffic{{SentRows: 3}}})
	}
	p, _ := b.point(reports, []string{"a", "a"})
	return p
}

func TestRatesAreThoseOfTheSlowestRank(t *testing.T) {
	m := pointOf(a2a.Timing{Dispatch: []float64{3}, Combine: []float64{1}}, a2a.Timing{Dispatch: []float64{1}, Combine: []float64{6}}).Metrics
	if got := fmt.Sprint(m["dispatch_gb_per_s"], m["combine_gb_per_s"], m["copy_gb_per_s"], m["round_trip_us"]); got != "1 0.5 1.5 7" {
		t.Error(got)
	}
}

func TestKernelsAreMergedInOrderOfFirstAppearance(t *testing.T) {
	timing := func(kernels map[string][]float64) a2a.Timing {
		return a2a.Timing{Dispatch: []float64{1}, Combine: []float64{1}, Kernels: [a2a.Scopes]map[string][]float64{kernels}}
	}
	got := ""
	for _, k := range pointOf(timing(map[string][]float64{"a": {1}, "b": {2}}), timing(map[string][]float64{"a": {3, 5}, "c": {9}})).Exchange.Breakdown.Dispatch {
		got += fmt.Sprintln(k.Name, k.Count, k.PerRank[0].Mean, k.PerRank[1].Mean)
	}
	if got != "b 1 2 0\na 2 1 4\nc 1 0 9\n" {
		t.Error(got)
	}
}

func TestAPointSaysWhatHeldItUp(t *testing.T) {
	even := []float64{1, 1, 1}
	for want, timing := range map[string]a2a.Timing{
		"":             {Dispatch: even, Combine: even, Elapsed: time.Second, Queued: time.Millisecond},
		"busy_machine": {Dispatch: even, Combine: even, Elapsed: time.Second, Queued: time.Second / 2},
		"disturbed":    {Dispatch: []float64{1, 9, 1}, Combine: even},
	} {
		got := ""
		for _, warning := range pointOf(a2a.Timing{Dispatch: even, Combine: even}, timing).Verdict.Warnings {
			got += warning.Code
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
