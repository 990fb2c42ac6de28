package plan

import (
	"cmp"
	"math"
	"slices"

	"plateau/internal/engine"
	"plateau/internal/spec"
)

const maxJobGPUs = 1 << 16

func (p *planner) checkGroup(w *spec.Worker) {
	sh := p.shapes[w]
	// A fault is reported at the key if there is one, and else at the options, which then say it.
	at := func(key any) any {
		if p.File.Given(key) {
			return key
		}
		return &w.Options
	}
	switch {
	case sh.GPUs > maxJobGPUs || sh.GPUs*w.Count > maxJobGPUs:
		p.File.Fault(at(&w.TP), "the group needs more than the limit of %d GPUs", maxJobGPUs)
	case sh.EP > 0 && sh.GPUs%sh.EP != 0:
		p.File.Fault(at(&w.EP), "expert parallelism of %d does not divide the worker's %d GPUs", sh.EP, sh.GPUs)
	case sh.Slots > 0 && sh.EP > 0 && sh.Slots%sh.EP != 0:
		p.File.Fault(at(&w.EPLBSlots), "%d EPLB slots cannot be dealt evenly to %d expert-parallel ranks; try %d", sh.Slots, sh.EP, ceilDiv(sh.Slots, sh.EP)*sh.EP)
	case sh.Slots > 0 && sh.Slots < w.Experts:
		p.File.Fault(at(&w.EPLBSlots), "%d EPLB slots cannot hold %d experts", sh.Slots, w.Experts)
	}
	if w != p.Workers.Prefill && sh.MaxTokens > 0 && sh.MaxBatch*(sh.Draft+1) > sh.MaxTokens {
		record := p.File.Warn
		if sh.MaxTokens <= sh.Draft {
			record = p.File.Fault
		}
		record(&w.Options, "a batch of %d x (%d draft tokens + 1) is more than max_num_tokens, %d, so at most %d requests decode at once",
			sh.MaxBatch, sh.Draft, sh.MaxTokens, sh.MaxTokens/(sh.Draft+1))
	}
	if w != p.Workers.Server && p.engine.Router == nil {
		p.File.Fault(&p.Spec.Engine, "%s has no prefill and decode workers here: use workers.server", p.Spec.Engine)
	}
}

func (p *planner) checkLoad(l *spec.Load) {
	gated := l.Gated() && p.Workers.Decode != nil && p.Workers.Decode.Count > 0
	if gated {
		p.settleSteps(l)
	}
	for role, w := range p.Workers.All() {
		if role == spec.Prefill && l.Mode == spec.GenOnlyNoContext || role == spec.Decode && l.Mode == spec.CtxOnly {
			continue
		}
		p.checkLengths(l, role, p.shapes[w])
	}
	if !gated {
		return
	}
	if !p.engine.FillGate {
		p.File.Fault(&l.Mode, "%s needs a fill gate, which %s does not have", l.Mode, p.Spec.Engine)
		return
	}
	for i := range l.Concurrency {
		p.checkBatch(&l.Concurrency[i], l.ExactBatch)
	}
}

// checkLengths refuses a load whose usual request does not fit a worker, and doubts one whose longest does not.
func (p *planner) checkLengths(l *spec.Load, role string, sh engine.Shape) {
	at := any(&l.ISL)
	if l.Nominal.ISL > 0 {
		at = &l.Nominal.ISL
	}
	prompt, output := l.PrefixLen+cmp.Or(l.Nominal.ISL, l.ISL.Max), cmp.Or(l.Nominal.OSL, l.OSL.Max)
	if l.DecodeSteps > 0 {
		at, output = &l.DecodeSteps, l.OSL.Max
	}
	longestPrompt, longestOutput := max(prompt, l.PrefixLen+l.ISL.Max), max(output, l.OSL.Max)
	if role == spec.Prefill {
		output, longestOutput = 0, 0
	}
	switch limit := sh.MaxSeqLen; {
	case limit > 0 && prompt+output > limit:
		p.File.Fault(at, "requests of %d tokens do not fit the %s worker's max_seq_len of %d", prompt+output, role, limit)
	case limit > 0 && longestPrompt+longestOutput > limit:
		p.File.Warn(at, "the longest requests, of %d tokens, do not fit the %s worker's max_seq_len of %d", longestPrompt+longestOutput, role, limit)
	}
	if limit := sh.MaxTokens; role != spec.Decode && !sh.ChunkedPrefill && limit > 0 && longestPrompt > limit {
		p.File.Warn(at, "prompts of %d tokens are more than the %s worker's max_num_tokens of %d, and chunked prefill is off", longestPrompt, role, limit)
	}
}

// capacity is the most requests that one decode worker can hold.
func (p *planner) capacity() int {
	sh := p.shapes[p.Workers.Decode]
	perRank := cmp.Or(sh.MaxBatch, math.MaxInt32)
	if sh.MaxTokens > 0 {
		perRank = min(perRank, sh.MaxTokens/(sh.Draft+1))
	}
	return perRank * sh.DataRanks
}

// checkBatch makes sure that the fill gate opens and, if that is asked, that it opens on exactly one full batch.
func (p *planner) checkBatch(concurrency *int, exact bool) {
	workers, sh := p.Workers.Decode.Count, p.shapes[p.Workers.Decode]
	record, remedy := p.File.Warn, ", so the fill gate is capped at that"
	if exact {
		record, remedy = p.File.Fault, ", so the batch can never fill"
	}
	ranks := workers * max(sh.DataRanks, 1)
	switch batch := *concurrency / ranks; {
	case *concurrency < workers:
		p.File.Fault(concurrency, "%d requests cannot fill %d decode workers", *concurrency, workers)
	case *concurrency/workers > p.capacity():
		record(concurrency, "%d requests are more than a decode worker's capacity of %d (max_batch_size %d, max_num_tokens %d at %d a request, %d ranks)%s",
			*concurrency/workers, p.capacity(), sh.MaxBatch, sh.MaxTokens, sh.Draft+1, sh.DataRanks, remedy)
	case *concurrency%ranks != 0:
		record(concurrency, "%d requests do not divide evenly among %d decode ranks, so no batch is a full one", *concurrency, ranks)
	case len(sh.GraphSizes) > 0 && !slices.Contains(sh.GraphSizes, batch):
		record(concurrency, "a batch of %d on each rank is not one of the CUDA graph sizes %v, so its steps would be padded or ungraphed", batch, sh.GraphSizes)
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
