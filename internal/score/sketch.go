package score

import (
	"plateau/internal/result"
)

// sketchBins divides by many numbers, so that a sketch can be coarsened evenly.
const sketchBins = 120

// Sketch reduces a trace to the curves that a report draws. Its time starts at the first write, as
// that of the saturated window does.
func Sketch(trace *result.Trace) *result.Sketch {
	s := newScorer(trace)
	axis, endNs := bins{startNs: s.startNs}, s.endNs
	if endNs <= axis.startNs {
		return &result.Sketch{}
	}
	axis.perNs = sketchBins / float64(endNs-axis.startNs)
	sketch := &result.Sketch{Percentiles: map[string][]float64{}, DurationS: seconds(endNs - axis.startNs)}
	for name, d := range map[string]distribution{"ttft_ms": s.sample(TTFT), "tpot_ms": s.sample(TPOT), "e2el_ms": s.sample(E2EL), "itl_ms": gapDistribution(s.good)} {
		if d.size() == 0 {
			continue
		}
		for _, rank := range result.SketchRanks {
			sketch.Percentiles[name] = append(sketch.Percentiles[name], d.percentile(rank))
		}
	}

	var tokens, inFlight, sendLag, readLag [sketchBins]float64
	binsPerSecond := axis.perNs * 1e9
	for i := range trace.Records {
		r := &trace.Records[i]
		axis.spread(&inFlight, r.WriteNs, r.EndNs, float64(r.EndNs-r.WriteNs)*axis.perNs)
		axis.keepWorst(&sendLag, r.WriteNs, millis(r.WriteNs-r.ReadyNs))
		axis.keepWorst(&readLag, r.FirstTokenNs, millis(r.Reads.FirstLagNs))
	}
	for _, r := range s.answered {
		before := r.SentNs
		for at, count := range arrivalsOfTokens(r) {
			axis.spread(&tokens, before, at, count*binsPerSecond)
			before = at
		}
	}
	sketch.OutputThroughput, sketch.InFlight, sketch.SendLagMs, sketch.ReadLagMs = tokens[:], inFlight[:], sendLag[:], readLag[:]
	return sketch
}

// bins cuts a load's duration into equal parts.
type bins struct {
	startNs int64
	perNs   float64
}

// place gives a moment's bin, and its position counted in bins.
func (b bins) place(ns int64) (bin int, position float64) {
	position = float64(max(ns-b.startNs, 0)) * b.perNs
	return min(int(position), sketchBins-1), position
}

// spread shares an amount among bins by how much of a span each covers.
func (b bins) spread(sums *[sketchBins]float64, fromNs, toNs int64, amount float64) {
	bin, from := b.place(fromNs)
	last, to := b.place(toNs)
	for ; bin < last; bin++ {
		edge := float64(bin + 1)
		share := amount * (edge - from) / (to - from)
		sums[bin] += share
		from, amount = edge, amount-share
	}
	sums[last] += amount
}

func (b bins) keepWorst(worst *[sketchBins]float64, ns int64, value float64) {
	bin, _ := b.place(ns)
	worst[bin] = max(worst[bin], value)
}
