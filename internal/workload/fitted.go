package workload

import (
	"errors"
	"strconv"
	"strings"
	"unicode"
)

// fittedPrompts repeats or cuts ShareGPT's first turns to drawn lengths: real text at a chosen size.
type fittedPrompts struct {
	*randomPrompts
	rows []chosenRow
	fits []fit
}

// fit makes a text prompt exact: so many bytes of the repeated turn, then so many single-token words.
type fit struct{ bytes, padding int }

func (s *Source) drawFitted(d Draw) (*fittedPrompts, error) {
	if s.lexicon.tokenizer == nil {
		return nil, errors.New("fitting ShareGPT to a length needs the model's tokenizer files")
	}
	lengths, err := s.drawRandom(d)
	if err != nil {
		return nil, err
	}
	p := &fittedPrompts{randomPrompts: lengths}
	if d.Warmup {
		return p, nil // random prompts of the same lengths leave the file's out of the cache
	}
	if p.rows, err = s.choose(d, s.measureTurn); err != nil {
		return nil, err
	}
	p.count = len(p.rows)
	markShared(p.rows, 0)
	if !s.cfg.Text {
		return p, nil
	}
	p.fits = make([]fit, len(p.rows))
	return p, inParallel(len(p.rows), func(i int) (err error) {
		p.fits[i], err = p.fit(i)
		return err
	})
}

func (s *Source) measureTurn(c *chosenRow) error {
	c.usable = true
	return s.hashPrefixes(c)
}

func (p *fittedPrompts) request(i int) Request {
	r := p.randomPrompts.request(i)
	if p.rows != nil {
		if c := p.rows[i]; c.SharedTokens < c.prompt.size {
			r.SharedTokens += c.SharedTokens
		} else {
			r.SharedTokens = r.PromptTokens // the same turn, repeated the same way
		}
	}
	return r
}

// ownTokens is the part of request i that the turn has to fill.
func (p *fittedPrompts) ownTokens(i int) int {
	return p.randomPrompts.request(i).PromptTokens - p.frame.tokens - p.cfg.PrefixLen
}

// turn is the text to repeat. Its leading space keeps it from merging with what comes before.
func (p *fittedPrompts) turn(i int) (string, error) {
	text, err := p.file.text(p.rows[i].prompt)
	return " " + strings.TrimSpace(text), err
}

func (p *fittedPrompts) fit(i int) (fit, error) {
	turn, err := p.turn(i)
	if err != nil {
		return fit{}, err
	}
	t, want := p.lexicon.tokenizer, p.ownTokens(i)
	ids := t.Encode(nil, turn)
	size := want/len(ids)*len(turn) + min(len(t.Decode(ids[:want%len(ids)])), len(turn))
	// Tokens merge and split at the seams, so count, and cut further until padding can make it exact.
	for step := 1; ; step *= 2 {
		text := strings.TrimRightFunc(strings.ToValidUTF8(repeatTo(turn, size), ""), unicode.IsSpace)
		n := t.Count(text)
		if n <= want {
			return fit{len(text), want - n}, nil
		}
		size = max(len(text)-step*(n-want), 0)
	}
}

func repeatTo(text string, size int) string { return strings.Repeat(text, size/len(text)+1)[:size] }

func (p *fittedPrompts) AppendPrompt(dst []byte, r Request) ([]byte, error) {
	if p.rows == nil {
		return p.randomPrompts.AppendPrompt(dst, r)
	}
	turn, err := p.turn(r.Index)
	if err != nil {
		return nil, err
	}
	dst = p.appendOpening(dst, r.Index)
	if p.cfg.Text {
		f := p.fits[r.Index]
		dst = appendEscaped(dst, repeatTo(turn, f.bytes))
		return p.finish(p.appendRandom(dst, p.content.child(uint64(r.Index)), f.padding)), nil
	}
	ids := p.lexicon.tokenizer.Encode(nil, turn)
	for i := range p.ownTokens(r.Index) {
		dst = append(strconv.AppendUint(dst, uint64(ids[i%len(ids)]), 10), ',')
	}
	return p.finish(dst), nil
}
