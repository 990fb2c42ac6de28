package workload

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// DefaultBlockTokens is the block size of the published Mooncake traces.
const DefaultBlockTokens = 512

// tracePrompts replays a Mooncake trace. A block id always expands to the same random tokens, so
// requests share exactly the prefixes that they shared when the trace was taken.
type tracePrompts struct {
	*Source
	speller
	rows          []row
	uses          map[uint64]int
	blocks, loose stream
}

func (s *Source) drawTrace(d Draw) (*tracePrompts, error) {
	sp, err := s.newSpeller()
	if err != nil {
		return nil, err
	}
	rows := slices.Clone(s.file.rows)
	for _, r := range rows {
		if blocks := (r.input + s.cfg.BlockTokens - 1) / s.cfg.BlockTokens; len(r.blocks) > 0 && len(r.blocks) != blocks {
			return nil, fmt.Errorf("%s:%d: input_length %d makes %d blocks of %d tokens, but there are %d hash_ids: is the block size right?",
				s.file.path, r.line, r.input, blocks, s.cfg.BlockTokens, len(r.blocks))
		}
		if d.Arrivals.Recorded && math.IsNaN(r.timestampMs) {
			return nil, fmt.Errorf("%s:%d: timestamp is missing, so the trace cannot keep its own timing", s.file.path, r.line)
		}
	}
	if len(rows) == 0 || len(rows) < d.Count && !d.Warmup {
		return nil, s.file.tooShort(len(rows), d.Count)
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.timestampMs, b.timestampMs) })
	count := cmp.Or(d.Count, len(rows))
	p := &tracePrompts{
		Source: s, speller: sp, rows: slices.Repeat(rows, (count-1)/len(rows)+1)[:count], uses: map[uint64]int{},
		blocks: newStream(s.cfg.Seed, "blocks "+d.Salt), loose: newStream(s.cfg.Seed, "content "+d.Salt),
	}
	for _, r := range p.rows {
		for _, id := range r.blocks {
			p.uses[id]++
		}
	}
	return p, nil
}

func (p *tracePrompts) len() int { return len(p.rows) }

func (p *tracePrompts) request(i int) Request {
	r := p.rows[i]
	own := max(p.frame.drawnLength(p.cfg, r.input), 1)
	shared := slices.IndexFunc(r.blocks, func(id uint64) bool { return p.uses[id] == 1 })
	if shared < 0 {
		shared = len(r.blocks)
	}
	request := Request{
		Due:          duration((r.timestampMs - p.rows[0].timestampMs) * p.cfg.TimeScale / 1000),
		PromptTokens: p.frame.tokens + own,
		OutputTokens: r.output,
		SharedTokens: p.frame.shared + min(shared*p.cfg.BlockTokens, own),
	}
	if p.cfg.OSL.Max > 0 {
		request.OutputTokens = newStream(p.cfg.Seed, "osl").pick(p.cfg.OSL, i)
	}
	return request
}

func (p *tracePrompts) AppendPrompt(dst []byte, r Request) ([]byte, error) {
	dst = append(dst, p.opening...)
	left := r.PromptTokens - p.frame.tokens
	for _, id := range p.rows[r.Index].blocks {
		size := min(left, p.cfg.BlockTokens)
		dst = p.appendRandom(dst, p.blocks.child(id), size)
		left -= size
	}
	return p.finish(p.appendRandom(dst, p.loose.child(uint64(r.Index)), left)), nil
}
