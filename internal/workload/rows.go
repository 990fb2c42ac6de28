package workload

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"
)

// ShareGPT's customary filter, which keeps results comparable with other clients'.
const (
	shareGPTMinTokens   = 4
	shareGPTMaxPrompt   = 1024
	ShareGPTMaxSequence = 2048
)

const shortestPrefix = 16

// chosenRow is a row with its lengths worked out.
type chosenRow struct {
	*row
	Request
	usable bool
	// prefixes has a hash of the prompt's first 16, 32, 64... bytes, to find what prompts share.
	prefixes []uint64
}

// filePrompts sends the prompts of a file as they stand.
type filePrompts struct {
	*Source
	rows             []chosenRow
	opening, closing []byte
	warmup           bool
}

func (s *Source) drawRows(d Draw) (*filePrompts, error) {
	if s.cfg.Dataset == ShareGPT && s.lexicon.count == nil {
		return nil, errors.New("ShareGPT needs a tokenizer, to count its prompts and answers")
	}
	rows, err := s.choose(d, s.measureRow)
	if err != nil {
		return nil, err
	}
	markShared(rows, s.frame.shared)
	p := &filePrompts{Source: s, rows: rows, warmup: d.Warmup}
	p.opening, p.closing = s.frame.brackets()
	return p, nil
}

// choose takes the first usable rows in shuffled order, starting after those that earlier loads used.
func (s *Source) choose(d Draw, measure func(*chosenRow) error) ([]chosenRow, error) {
	order := make([]int, len(s.file.rows))
	for i := range order {
		order[i] = i
	}
	if !s.cfg.InOrder {
		shuffle := rand.New(rand.NewPCG(uint64(newStream(s.cfg.Seed, "order")), 0))
		shuffle.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	}
	want := d.Skip + d.Count
	if d.Count == 0 {
		want = len(order)
	}
	var usable []chosenRow
	for len(usable) < want && len(order) > 0 {
		batch := make([]chosenRow, min(want-len(usable), len(order)))
		err := inParallel(len(batch), func(i int) error {
			batch[i].row = &s.file.rows[order[i]]
			return measure(&batch[i])
		})
		if err != nil {
			return nil, err
		}
		order = order[len(batch):]
		usable = append(usable, slices.DeleteFunc(batch, func(c chosenRow) bool { return !c.usable })...)
	}
	if d.Least > 0 {
		d.Count = max(min(d.Count, len(usable)), d.Least)
	}
	if len(usable) == 0 || len(usable) < d.Count && !d.Warmup {
		return nil, s.file.tooShort(len(usable), d.Count)
	}
	if d.Count == 0 {
		return usable, nil
	}
	chosen := make([]chosenRow, d.Count)
	for i := range chosen {
		chosen[i] = usable[(d.Skip+i)%len(usable)]
	}
	return chosen, nil
}

// measureRow counts a row's tokens, and decides whether it is sent.
func (s *Source) measureRow(c *chosenRow) (err error) {
	if c.ids && (s.cfg.Chat || s.cfg.Template != NoTemplate) {
		return fmt.Errorf("%s:%d: token ids can be neither a chat message nor put in a chat template", s.file.path, c.line)
	}
	if err := s.hashPrefixes(c); err != nil {
		return err
	}
	own, output := c.input, c.output
	if c.PromptTokens = own; !c.ids && s.lexicon.count != nil {
		if own, err = s.countSpan(c.prompt); err != nil {
			return err
		}
		c.PromptTokens = own + s.frame.tokens
	}
	fixedOutput := s.cfg.OSL.Max > 0
	if fixedOutput {
		output = newStream(s.cfg.Seed, "osl").pick(s.cfg.OSL, c.line)
	}
	if c.usable = true; output == 0 && s.cfg.Dataset != ShareGPT {
		return fmt.Errorf("%s:%d: output_tokens is missing, and the load gives no output length", s.file.path, c.line)
	}
	if s.cfg.Dataset == ShareGPT {
		if c.usable = own >= shareGPTMinTokens && own <= shareGPTMaxPrompt; c.usable && !fixedOutput {
			output, err = s.countSpan(c.answer)
			c.usable = output >= shareGPTMinTokens
		}
		c.usable = c.usable && own+output <= ShareGPTMaxSequence
	}
	c.OutputTokens = output
	return err
}

func (s *Source) countSpan(at span) (int, error) {
	text, err := s.file.text(at)
	if err != nil {
		return 0, err
	}
	return s.lexicon.count(text)
}

// inParallel calls do for 0 to n-1 on all cores.
func inParallel(n int, do func(i int) error) error {
	var group errgroup.Group
	workers := runtime.GOMAXPROCS(0)
	for first := range workers {
		group.Go(func() (err error) {
			for i := first; i < n && err == nil; i += workers {
				err = do(i)
			}
			return err
		})
	}
	return group.Wait()
}

var prefixSeed = maphash.MakeSeed()

func (s *Source) hashPrefixes(c *chosenRow) error {
	raw, err := s.file.appendSpan(nil, c.prompt)
	for size := shortestPrefix; size < 2*len(raw); size *= 2 {
		c.prefixes = append(c.prefixes, maphash.Bytes(prefixSeed, raw[:min(size, len(raw))]))
	}
	return err
}

// markShared bounds the prefix that each prompt shares with another: cache hits that the file asks for.
func markShared(rows []chosenRow, framed int) {
	seen := map[uint64]int{}
	for _, c := range rows {
		for _, hash := range c.prefixes {
			seen[hash]++
		}
	}
	for i := range rows {
		c := &rows[i]
		differsWithin := shortestPrefix
		for _, hash := range c.prefixes {
			if seen[hash] > 1 {
				differsWithin *= 2
			}
		}
		// A token takes at least one byte.
		c.SharedTokens, c.prefixes = framed+min(differsWithin, c.prompt.size), nil
	}
}

func (p *filePrompts) len() int { return len(p.rows) }

func (p *filePrompts) request(i int) Request { return p.rows[i].Request }

func (p *filePrompts) AppendPrompt(dst []byte, r Request) ([]byte, error) {
	c := p.rows[r.Index]
	inner := span{c.prompt.offset + 1, c.prompt.size - 2}
	if c.ids {
		start := len(dst) + 1
		dst, err := p.file.appendSpan(dst, c.prompt)
		if err == nil && p.warmup {
			first := start + bytes.IndexAny(dst[start:], ",]")
			dst = slices.Replace(dst, start, first, strconv.AppendInt(nil, firstPlainID, 10)...)
		}
		return dst, err
	}
	dst = append(dst, p.opening...)
	if p.warmup {
		dst = append(dst, '~')
	}
	dst, err := p.file.appendSpan(dst, inner)
	return append(dst, p.closing...), err
}
