package workload

import "errors"

// speller writes generated prompts, as text or as ids, from runs of random tokens.
type speller struct {
	alphabet
	opening, closing []byte
	trim             int // the comma after the last id
}

func (s *Source) newSpeller() (speller, error) {
	if !s.cfg.Text {
		return speller{alphabet: s.lexicon.ids(), opening: []byte("["), closing: []byte("]"), trim: 1}, nil
	}
	sp := speller{alphabet: s.lexicon.words()}
	if len(sp.alphabet) == 0 {
		return sp, errors.New("the tokenizer has no whole words to make text from: send token ids instead")
	}
	sp.opening, sp.closing = s.frame.brackets()
	return sp, nil
}

func (sp speller) finish(dst []byte) []byte { return append(dst[:len(dst)-sp.trim], sp.closing...) }

// randomPrompts draws lengths from the seed alone, so that the points of a sweep do the same work,
// and content from the salt as well, so that they share no prefix.
type randomPrompts struct {
	*Source
	speller
	count                            int
	inputs, outputs, content, prefix stream
}

func (s *Source) drawRandom(d Draw) (*randomPrompts, error) {
	sp, err := s.newSpeller()
	if err != nil {
		return nil, err
	}
	return &randomPrompts{
		Source: s, speller: sp, count: d.Count,
		inputs: newStream(s.cfg.Seed, "isl"), outputs: newStream(s.cfg.Seed, "osl"),
		content: newStream(s.cfg.Seed, "content "+d.Salt), prefix: newStream(s.cfg.Seed, "prefix "+d.Salt),
	}, s.frame.checkRoom(s.cfg, s.cfg.ISL.Max)
}

func (p *randomPrompts) len() int { return p.count }

func (p *randomPrompts) request(i int) Request {
	own := max(p.frame.drawnLength(p.cfg, p.inputs.pick(p.cfg.ISL, i)), 1)
	return Request{
		PromptTokens: p.frame.tokens + p.cfg.PrefixLen + own,
		OutputTokens: p.outputs.pick(p.cfg.OSL, i),
		SharedTokens: p.frame.shared + p.cfg.PrefixLen,
	}
}

// appendOpening appends all that comes before a prompt's own tokens.
func (p *randomPrompts) appendOpening(dst []byte, i int) []byte {
	return p.appendRandom(append(dst, p.opening...), p.prefix.child(uint64(i%max(p.cfg.Prefixes, 1))), p.cfg.PrefixLen)
}

func (p *randomPrompts) AppendPrompt(dst []byte, r Request) ([]byte, error) {
	dst = p.appendOpening(dst, r.Index)
	dst = p.appendRandom(dst, p.content.child(uint64(r.Index)), r.PromptTokens-p.frame.tokens-p.cfg.PrefixLen)
	return p.finish(dst), nil
}
