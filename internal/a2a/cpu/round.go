package cpu

import (
	"slices"
	"time"

	"plateau/internal/a2a"
	"plateau/internal/a2a/vector"
)

// stepsInRound is the most spans that a round leaves.
const stepsInRound = 7

// Run starts each phase at a barrier that is not timed, so that a rank's wait is for its peers' work in
// that phase, and not for their experts.
func (t *transport) Run(warmup, iters int) (timing a2a.Timing, err error) {
	marks := make([]int64, 4*(warmup+iters))
	if t.Breakdown {
		t.spans = make([]a2a.Span, 0, stepsInRound*(warmup+iters))
	}
	start, queued := time.Now(), timeQueued()
	for round := range slices.Chunk(marks, 4) {
		if round[0], round[1], err = t.phase(t.dispatch); err != nil {
			return timing, err
		}
		t.runExperts()
		if round[2], round[3], err = t.phase(t.combine); err != nil {
			return timing, err
		}
	}
	timing.Queued = timeQueued() - queued
	timing.Elapsed = time.Since(start)
	marks = marks[4*warmup:]
	for round := range slices.Chunk(marks, 4) {
		timing.Dispatch, timing.Combine = append(timing.Dispatch, microseconds(round[1]-round[0])), append(timing.Combine, microseconds(round[3]-round[2]))
	}
	timing.Attribute(t.spans, marks)
	return timing, nil
}

func (t *transport) phase(work func() error) (start, end int64, err error) {
	if err := t.barrier(); err != nil {
		return 0, 0, err
	}
	start = t.now()
	t.lapped = start
	err = work()
	return start, t.now(), err
}

func (t *transport) barrier() error { return t.link.Swap(t.sent, t.unused) }

func (t *transport) now() int64 { return int64(time.Since(t.began)) }

func microseconds(ns int64) float64 { return float64(ns) / 1e3 }

// lap ends a step of the breakdown.
func (t *transport) lap(name string) {
	if t.spans != nil {
		now := t.now()
		t.spans, t.lapped = append(t.spans, a2a.Span{Name: name, Start: t.lapped, End: now}), now
	}
}

// dispatch routes anew in every round, as a model does.
func (t *transport) dispatch() error {
	var ranks [a2a.MaxTopK]int
	clear(t.sent)
	for token := range t.batch.Tokens {
		record, sources := a2a.Row(t.batch.Records, token, t.Record), t.sourcesOf(token)
		targets := t.from[:0]
		for i, peer := range t.Targets(ranks[:], record) {
			targets, sources[i] = append(targets, a2a.Row(t.outgoing[peer], t.sent[peer], t.Record)), a2a.Row(t.returned[peer], t.sent[peer], t.Returned)
			t.sent[peer]++
		}
		t.kernels.Scatter(targets, record, t.streamRecords)
		t.terms[token] = uint8(len(targets))
	}
	vector.Fence()
	t.lap(t.steps.scatter)
	err := t.link.Swap(t.sent, t.received)
	if t.lap(t.steps.swap); err == nil && !t.oneSided {
		err = t.link.Move(filled(t.from, t.outgoing, t.sent, t.Record), filled(t.to, t.incoming, t.received, t.Record))
		t.lap(t.steps.send)
	}
	return err
}

func (t *transport) sourcesOf(token int) [][]byte { return t.sources[token*t.TopK:] }

func (t *transport) runExperts() {
	t.lapped = t.now()
	for source, count := range t.received {
		for i := range count {
			t.Expert(a2a.Row(t.produced[source], i, t.Output), a2a.Row(t.incoming[source], i, t.Record), t.Local[0])
		}
	}
	t.lap("expertKernel")
}

func (t *transport) combine() (err error) {
	sum := t.kernels.Sum
	if t.Stages(t.oneSided) {
		for source, rows := range filled(t.from, t.produced, t.received, t.Output) {
			if t.FP8Combine {
				t.kernels.EncodeFP8(t.returning[source], rows)
				sum = t.kernels.SumFP8
			} else {
				copy(t.returning[source], rows)
			}
		}
		t.lap("stagePrepareCombineKernel")
	}
	if t.oneSided {
		err = t.barrier()
	} else {
		err = t.link.Move(filled(t.from, t.returning, t.received, t.Returned), filled(t.to, t.returned, t.sent, t.Returned))
	}
	t.lap(t.steps.giveBack)
	for token, terms := range t.terms {
		sum(a2a.Row(t.combined, token, t.Output), t.sourcesOf(token)[:terms], t.streamSums)
	}
	vector.Fence()
	t.lap("sumCombineKernel")
	return err
}
