package moecomm

import (
	"strings"

	"plateau/internal/a2a"
	"plateau/internal/result"
)

// NewMetadata describes a benchmark. external is set if its ranks were started by srun or mpirun.
func NewMetadata(s *a2a.Settings, external bool) Metadata {
	m := Metadata{
		Bench: benchName, Launcher: "spawn", Profile: s.Profile, Ranks: s.Ranks, Hidden: s.Hidden, Sizes: s.Sizes, TopK: s.TopK,
		Dtype: "torch.bfloat16", Quant: s.Quant, PerfectRouter: s.Routing.Perfect, ExpertsPerRank: s.Slots() / s.Ranks, Experts: s.Experts,
		Capacity: s.Capacity, Seed: s.Seed, Graph: new(!s.Eager), PDL: s.PDL,
	}
	if external {
		m.Launcher = "external_mpi"
	}
	if len(s.Backends) == 1 {
		m.Backend = &s.Backends[0]
	}
	var warnings []string
	if s.Virtual {
		warnings = append(warnings, "the ranks are virtual, on one GPU")
	}
	if len(s.Backends) > 1 {
		warnings = append(warnings, "there are several backends, and compare_moe_comm.py shows only the last")
	}
	m.Warning = strings.Join(warnings, "; ")
	return m
}

// NewReport has no results yet.
func NewReport(metadata Metadata, skipped []result.Skip) *Report {
	return &Report{Metadata: metadata, Results: []entry{}, Skipped: skipped}
}

// Add puts a point in the report. With iterStats, each rank has five statistics in place of its mean.
func (r *Report) Add(p result.Point, iterStats bool) {
	exchange := *p.Exchange
	if len(exchange.PerRank) == 0 {
		r.Failed = append(r.Failed, p)
		return
	}
	shown := func(t result.Times) result.Times {
		if !iterStats {
			t.Spread = nil
		}
		return t
	}
	theirKernels := func(ours []result.Kernel) []kernel {
		theirs := make([]kernel, len(ours))
		for i, k := range ours {
			theirs[i] = kernel{Name: k.Name, Count: k.Count}
			for _, times := range k.PerRank {
				theirs[i].PerRank = append(theirs[i].PerRank, shown(times))
			}
		}
		return theirs
	}
	e := entry{Backend: exchange.Backend, Tokens: exchange.Tokens, Point: &p}
	for _, rank := range exchange.PerRank {
		e.Dispatch, e.Combine = append(e.Dispatch, shown(rank.Dispatch)), append(e.Combine, shown(rank.Combine))
	}
	if b := exchange.Breakdown; b != nil {
		e.DispatchKernels, e.CombineKernels, e.OtherKernels = theirKernels(b.Dispatch), theirKernels(b.Combine), theirKernels(b.Other)
	}
	exchange.Breakdown, p.Exchange = nil, &exchange
	r.Results = append(r.Results, e)
}
