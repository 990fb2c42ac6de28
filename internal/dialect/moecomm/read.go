package moecomm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"plateau/internal/result"
)

// Recognizes tells whether a file is meant as a report, or as results without the rest of one.
func Recognizes(data []byte) bool {
	return slices.ContainsFunc(gjson.GetManyBytes(data, "benchmark_metadata", "results.0.dispatch_us", "0.dispatch_us", "dispatch_us"), gjson.Result.Exists)
}

// Points reads a report, whether the script or plateau wrote it. The path is for messages.
func Points(path string, data []byte) ([]result.Point, error) {
	points, err := Read(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return points, nil
}

// Read is Points for a caller that names the file itself.
func Read(data []byte) (points []result.Point, err error) {
	fault := func(offset int, err error) error {
		return fmt.Errorf("at line %d of the report: %w", 1+bytes.Count(data[:min(offset, len(data))], []byte("\n")), err)
	}
	if syntax, bad := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); bad {
		return nil, fault(int(syntax.Offset), syntax)
	}
	root := gjson.ParseBytes(data)
	entries, head := root.Get("results"), root.Get("benchmark_metadata")
	switch {
	case root.IsArray():
		entries = root
	case root.Get("dispatch_us").Exists():
		entries = gjson.Parse("[" + root.Raw + "]")
	case !entries.IsArray():
		return nil, fault(0, errors.New("there is no list of results"))
	}
	var meta Metadata
	if err := json.Unmarshal([]byte(cmp.Or(head.Raw, "{}")), &meta); err != nil {
		return nil, fault(head.Index, err)
	}
	for text := range values(entries) {
		point, err := readEntry(text.Raw, &meta)
		if err != nil {
			return nil, fault(text.Index, err)
		}
		points = append(points, point)
	}
	for text := range values(root.Get("failed")) {
		var point result.Point
		if err := json.Unmarshal([]byte(text.Raw), &point); err != nil || point.Exchange == nil || point.Verdict.Valid {
			return nil, fault(text.Index, cmp.Or(err, errors.New("this is not an invalid all-to-all point")))
		}
		points = append(points, point)
	}
	return points, nil
}

// values yields the members of a list, each with its place in the file.
func values(list gjson.Result) func(func(gjson.Result) bool) {
	return func(yield func(gjson.Result) bool) {
		list.ForEach(func(_, value gjson.Result) bool { return yield(value) })
	}
}

func readEntry(text string, meta *Metadata) (result.Point, error) {
	var e entry
	if err := json.Unmarshal([]byte(text), &e); err != nil {
		return result.Point{}, err
	}
	ranks := cmp.Or(meta.Ranks, len(e.Dispatch))
	switch {
	case e.Backend == "" || e.Tokens <= 0:
		return result.Point{}, errors.New("a result needs a backend and a positive local_batch_size")
	case ranks == 0 || len(e.Dispatch) != ranks || len(e.Combine) != ranks:
		return result.Point{}, fmt.Errorf("dispatch_us has %d ranks and combine_us %d, where ep_size is %d", len(e.Dispatch), len(e.Combine), meta.Ranks)
	case e.Point == nil:
		e.Point = scriptPoint(&e, meta, ranks)
	case e.Point.Exchange == nil || e.Point.Metrics == nil || len(e.Point.Exchange.PerRank) != ranks:
		return result.Point{}, errors.New("the result's point does not describe its exchange")
	}
	e.fill(e.Point)
	return *e.Point, nil
}

// scriptPoint is a result of the script's own, still without its times.
func scriptPoint(e *entry, meta *Metadata, ranks int) *result.Point {
	exchange := &result.Exchange{
		Backend: strings.ToUpper(e.Backend), Tokens: e.Tokens, Device: result.DeviceGPU, CacheFlush: true, PerRank: make([]result.RankFigures, ranks),
		Profile: meta.Profile, Ranks: ranks, Hidden: meta.Hidden, TopK: meta.TopK, Experts: meta.Experts, Quant: meta.Quant,
	}
	point := exchange.Point()
	for word, holds := range map[string]bool{
		result.BasisPerfectRouting: meta.PerfectRouter, result.BasisEager: meta.Graph != nil && !*meta.Graph, result.BasisPDL: meta.PDL,
	} {
		if holds {
			point.Qualify(word)
		}
	}
	point.Provenance.Engine, point.Provenance.Seed = benchName, meta.Seed
	point.Verdict.Warnings = append(point.Verdict.Warnings, result.Finding{Code: "unverified", Message: "bench_moe_comm.py does not check the data that it times"})
	if meta.Warning != "" {
		point.Verdict.Warnings = append(point.Verdict.Warnings, result.Finding{Code: "script_warning", Message: meta.Warning})
	}
	return &point
}

// fill gives a point the times under the script's keys.
func (e *entry) fill(p *result.Point) {
	exchange := p.Exchange
	for rank := range exchange.PerRank {
		figures := &exchange.PerRank[rank]
		figures.Dispatch = result.Times{Mean: e.Dispatch[rank].Mean, Spread: cmp.Or(e.Dispatch[rank].Spread, figures.Dispatch.Spread)}
		figures.Combine = result.Times{Mean: e.Combine[rank].Mean, Spread: cmp.Or(e.Combine[rank].Spread, figures.Combine.Spread)}
	}
	if e.DispatchKernels != nil || e.CombineKernels != nil || e.OtherKernels != nil {
		exchange.Breakdown = &result.Breakdown{Dispatch: ourKernels(e.DispatchKernels), Combine: ourKernels(e.CombineKernels), Other: ourKernels(e.OtherKernels)}
	}
	exchange.Headline(p.Metrics)
	// The script writes zeros where it has no samples.
	if slices.ContainsFunc(exchange.PerRank, func(r result.RankFigures) bool { return r.Dispatch.Mean == 0 || r.Combine.Mean == 0 }) {
		p.Metrics, p.Verdict.Valid = result.Metrics{}, false
		p.Verdict.Reasons = []result.Finding{{Code: "no_samples", Message: "a rank has a time of zero, so it was not measured"}}
	}
}

func ourKernels(theirs []kernel) []result.Kernel {
	ours := make([]result.Kernel, len(theirs))
	for i, k := range theirs {
		ours[i] = result.Kernel{Name: k.Name, Count: k.Count, PerRank: k.PerRank}
	}
	return ours
}
