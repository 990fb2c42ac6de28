package cpu

import (
	"encoding/json"
	"flag"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"plateau/internal/a2a"
	"plateau/internal/a2a/world"
	"plateau/internal/testenv"
)

// measure runs each rank on a goroutine, and returns the reports of all.
func measure(t *testing.T, s *a2a.Settings, openers map[string]a2a.Opener) (reports []a2a.Report) {
	hub, err := world.NewHub(s.Ranks, false)
	if err != nil {
		t.Fatal(err)
	}
	defer hub.Close()
	var ranks sync.WaitGroup
	for rank := range s.Ranks {
		ranks.Go(func() {
			if err := a2a.Take(hub.Invitation, rank, openers, func() {}); err != nil {
				t.Error(err)
			}
		})
	}
	err = hub.Serve(t.Context(), world.Host{Orders: s, StepLimit: time.Minute, Joined: func() {}, Reports: func(texts []json.RawMessage) error {
		for _, text := range texts {
			var more []a2a.Report
			if err := json.Unmarshal(text, &more); err != nil {
				return err
			}
			reports = append(reports, more...)
		}
		return nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	ranks.Wait()
	return reports
}

func anySettings(t *rapid.T) *a2a.Settings {
	ranks, size := rapid.IntRange(1, 5).Draw(t, "ranks"), rapid.IntRange(2, 40).Draw(t, "size")
	experts := ranks * rapid.IntRange(1, 4).Draw(t, "experts per rank")
	return &a2a.Settings{
		Ranks: ranks, Experts: experts, TopK: rapid.IntRange(1, experts).Draw(t, "top k"), Hidden: rapid.IntRange(1, 300).Draw(t, "hidden"),
		Quant: rapid.SampledFrom(slices.Sorted(maps.Keys(a2a.Recipes))).Draw(t, "quant"),
		Routing: a2a.Routing{
			Skew: rapid.Float64Range(0, 3).Draw(t, "skew"), Uneven: rapid.Float64Range(0, 1).Draw(t, "uneven"), EmptyRanks: rapid.IntRange(0, ranks-1).Draw(t, "empty"),
		},
		Sizes: []int{1, size}, Capacity: size + rapid.IntRange(0, 2).Draw(t, "spare"), Iters: rapid.IntRange(1, 3).Draw(t, "iters"),
		FP8Combine: rapid.Bool().Draw(t, "fp8"), CopyOutput: rapid.Bool().Draw(t, "copy"), Breakdown: rapid.Bool().Draw(t, "breakdown"),
	}
}

func TestAnyShapeAndRoutingIsDelivered(t *testing.T) {
	if checks := flag.Lookup("rapid.checks"); checks.Value.String() == checks.DefValue {
		_ = checks.Value.Set("25") // each starts a world
	}
	testenv.Property(t, func(r *rapid.T) {
		s := anySettings(r)
		s.Backends = []string{a2a.SharedMemory, a2a.TCP}
		reports := measure(t, s, Openers())
		if len(reports) != 2*len(s.Sizes)*s.Ranks {
			r.Fatalf("there are %d reports", len(reports))
		}
		for _, report := range reports {
			if report.Fault != nil || report.Skipped != "" || len(report.Timing.Combine) != s.Iters {
				r.Fatalf("%s at %d tokens: %v %s, with %d samples", report.Backend, report.Size, report.Fault, report.Skipped, len(report.Timing.Combine))
			}
		}
	})
}

// lazy stops working after so many runs, and leaves what the last one delivered.
type lazy struct {
	a2a.Transport
	runs int
}

func (l *lazy) Run(warmup, iters int) (a2a.Timing, error) {
	if l.runs--; l.runs < 0 {
		return a2a.Timing{}, nil
	}
	return l.Transport.Run(warmup, iters)
}

func TestABackendThatLeavesOldDataIsFoundOutAndTheOthersGoOn(t *testing.T) {
	for runs := range 2 {
		openers := Openers()
		openers[a2a.SharedMemory] = func(p *a2a.Place) (a2a.Transport, error) {
			transport, err := OpenShared(p)
			return &lazy{transport, runs}, err
		}
		s := &a2a.Settings{
			Ranks: 2, Experts: 4, TopK: 2, Hidden: 64, Quant: "NO_QUANT",
			Backends: []string{a2a.SharedMemory, a2a.TCP}, Sizes: []int{3}, Capacity: 3, Iters: 2, Routing: a2a.Routing{Perfect: true},
		}
		reports := measure(t, s, openers)
		if len(reports) != 4 || slices.ContainsFunc(reports, func(r a2a.Report) bool { return (r.Fault != nil) != (r.Backend == a2a.SharedMemory) }) {
			t.Errorf("after %d runs: %+v", runs, reports)
		}
	}
}
