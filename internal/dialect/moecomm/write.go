package moecomm

import "plateau/internal/result"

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
