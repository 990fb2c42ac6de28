package lead

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"

	"plateau/internal/a2a"
	"plateau/internal/result"
	"plateau/internal/score"
	"plateau/internal/version"
)

// Rounds are the samples of a point, by rank.
type Rounds []score.Rounds

// Beyond these, a point gets a warning: how far the mean round trip lies above the median, and the share
// of the time that a rank waits for its CPU.
const disturbed, busy = 1.5, 0.1

// take deals with what all processes report together: the skips, or every backend at one size.
func (b *Benchmark) take(texts []json.RawMessage, hosts []string) error {
	byProcess := make([][]a2a.Report, len(texts))
	for i, text := range texts {
		if err := json.Unmarshal(text, &byProcess[i]); err != nil {
			return fmt.Errorf("the report of rank %d: %w", i, err)
		}
	}
	var points []result.Point
	var rounds []Rounds
	for i, first := range byProcess[0] {
		if first.Skipped != "" {
			b.Skipped = append(b.Skipped, result.Skip{Backend: first.Backend, Reason: first.Skipped})
			continue
		}
		reports := make([]a2a.Report, len(byProcess))
		for process := range reports {
			reports[process] = byProcess[process][i]
		}
		point, samples := b.point(reports, hosts)
		points, rounds, b.Devices = append(points, point), append(rounds, samples), max(b.Devices, first.Traits.Devices)
	}
	if len(points) == 0 {
		return nil
	}
	return b.add(points, rounds)
}

// point scores one backend at one size, from the report of each process.
func (b *Benchmark) point(reports []a2a.Report, hosts []string) (result.Point, Rounds) {
	first, payload := &reports[0], b.Layout().Payload
	traits := &first.Traits
	e := &result.Exchange{
		Backend: first.Backend, Shape: b.Shape, Tokens: first.Size, Device: a2a.BackendNamed(first.Backend).Device, Kernels: traits.Kernels,
		Verified: first.Fault == nil, Iters: b.Iters, Warmup: b.Warmup, CacheFlush: traits.CacheFlush, DirectOutput: traits.DirectOutput, Payload: &payload,
	}
	hosts = slices.Compact(slices.Sorted(slices.Values(hosts)))
	p := e.Point(b.basis(e, traits, len(hosts))...)
	b.stamp(&p)
	p.Provenance.StartedAt, p.Provenance.Clock = first.Started, traits.Clock
	p.Provenance.GPU, p.Provenance.Driver, p.Provenance.Hosts = traits.GPU, traits.Driver, hosts
	if first.Fault != nil {
		p.Verdict.Valid, p.Verdict.Reasons = false, []result.Finding{*first.Fault}
		return p, nil
	}

	var rounds Rounds
	var timings []*a2a.Timing
	for i := range reports {
		timing := &reports[i].Timing
		for _, traffic := range reports[i].Ranks {
			e.PerRank = append(e.PerRank, result.RankFigures{Dispatch: score.Times(timing.Dispatch), Combine: score.Times(timing.Combine), Traffic: &traffic})
			rounds, timings = append(rounds, score.Rounds{Dispatch: timing.Dispatch, Combine: timing.Combine}), append(timings, timing)
		}
	}
	e.Headline(p.Metrics)
	for rank, count := range score.Slowest(p.Metrics, rounds) {
		e.PerRank[rank].SlowestRounds = count
	}
	addRates(p.Metrics, e, reports)
	if b.Breakdown {
		e.Breakdown = &result.Breakdown{Dispatch: kernels(timings, a2a.InDispatch), Combine: kernels(timings, a2a.InCombine), Other: kernels(timings, a2a.Elsewhere)}
	}
	b.warn(&p, traits, timings)
	return p, rounds
}

func (b *Benchmark) stamp(p *result.Point) {
	p.Provenance.Plateau, p.Provenance.Seed, p.Provenance.SlurmJob = version.String(), b.Seed, os.Getenv("SLURM_JOB_ID")
	p.Provenance.Host, _ = os.Hostname() // it is empty if not known
}

func (b *Benchmark) basis(e *result.Exchange, traits *a2a.Traits, nodes int) []string {
	words, onGPU := b.Routing.Basis(), e.Device == result.DeviceGPU
	for word, holds := range map[string]bool{
		result.BasisVirtualRanks: b.Virtual, result.BasisOversubscribed: traits.Crowded, result.BasisDirectOutput: traits.DirectOutput,
		result.BasisFP8Combine: b.FP8Combine, result.BasisEager: onGPU && b.Eager, result.BasisPDL: onGPU && b.PDL,
		result.BasisTraced: onGPU && b.Breakdown, fmt.Sprintf("nodes-%d", nodes): nodes > 1,
	} {
		if holds {
			words = append(words, word)
		}
	}
	return words
}

// addRates divides a rank's mean bytes by the median time of the slowest rank.
func addRates(m result.Metrics, e *result.Exchange, reports []a2a.Report) {
	rows := 0.0
	for _, rank := range e.PerRank {
		rows += float64(rank.SentRows)
	}
	rows /= float64(e.Ranks)
	m["dispatch_bytes"], m["combine_bytes"] = rows*float64(e.Payload.DispatchRowBytes), rows*float64(e.Payload.CombineRowBytes)
	copies := slices.Clone(reports[0].Copies)
	for _, r := range reports {
		for i, us := range r.Copies {
			copies[i] = max(copies[i], us)
		}
	}
	rate := func(name string, bytes, us float64) {
		if us > 0 {
			m[name+"_gb_per_s"] = bytes / us / 1e3
		}
	}
	rate("dispatch", m["dispatch_bytes"], m["median_dispatch_us"])
	rate("combine", m["combine_bytes"], m["median_combine_us"])
	rate("copy", m["dispatch_bytes"], score.Times(copies).Median)
}

// kernels merges the ranks' lists as the script does: each rank's longest first, in order of first appearance.
func kernels(timings []*a2a.Timing, scope int) []result.Kernel {
	merged := []result.Kernel{}
	for rank, timing := range timings {
		times := map[string]result.Times{}
		for name, durations := range timing.Kernels[scope] {
			times[name] = score.Times(durations)
		}
		for _, name := range slices.SortedFunc(maps.Keys(times), func(a, b string) int { return cmp.Or(cmp.Compare(times[b].Mean, times[a].Mean), cmp.Compare(a, b)) }) {
			i := slices.IndexFunc(merged, func(k result.Kernel) bool { return k.Name == name })
			if i < 0 {
				i, merged = len(merged), append(merged, result.Kernel{Name: name, PerRank: slices.Repeat([]result.Times{score.Times(nil)}, len(timings))})
			}
			merged[i].PerRank[rank], merged[i].Count = times[name], max(merged[i].Count, len(timing.Kernels[scope][name]))
		}
	}
	return merged
}

func (b *Benchmark) warn(p *result.Point, traits *a2a.Traits, timings []*a2a.Timing) {
	warn := func(code, format string, args ...any) {
		p.Verdict.Warnings = append(p.Verdict.Warnings, result.Finding{Code: code, Message: fmt.Sprintf(format, args...)})
	}
	queued := 0.0
	for _, t := range timings {
		queued = max(queued, float64(t.Queued)/float64(max(t.Elapsed, 1)))
	}
	switch ratio := p.Metrics["mean_round_trip_us"] / p.Metrics["median_round_trip_us"]; {
	case traits.Crowded:
		warn("oversubscribed", "there are more ranks than CPUs for them, so these are mostly the scheduler's times: lower --ep_size")
	case queued > busy:
		warn("busy_machine", "other programs kept a rank off its CPU for %.0f%% of the time: measure again on an idle machine", 100*queued)
	case ratio > disturbed:
		warn("disturbed", "the mean round trip is %.1f times the median, so something held a rank up: trust the medians", ratio)
	}
	if b.Virtual {
		warn("virtual_ranks", "the %d ranks are virtual and share one GPU, so this measures its memory and no link", b.Ranks)
	}
	if rank := slices.IndexFunc(timings, func(t *a2a.Timing) bool { return t.Warning != "" }); rank >= 0 {
		warn("no_breakdown", "rank %d: %s", rank, timings[rank].Warning)
	}
}
