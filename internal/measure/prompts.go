package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"plateau/internal/plan"
	"plateau/internal/spec"
	"plateau/internal/tokenizer"
	"plateau/internal/workload"
)

// InputError is a fault in what the user gave, such as a dataset or a tokenizer.
type InputError struct{ error }

func (e InputError) Unwrap() error { return e.error }

// Shelf keeps datasets and tokenizers open, so that each is read once for all jobs.
type Shelf struct {
	workload.Library
	tokenizers map[string]*workload.Lexicon
}

// counting says who can count a load's tokens.
type counting int

const (
	nobody counting = iota
	tokenizerFiles
	theServer
	theServerIfAble
)

// counter picks the least that a load needs, so that a tokenizer is only loaded when it must be.
func (m *Meter) counter(t *spec.Traffic) counting {
	named, generated := m.Client.Tokenizer, t.Dataset == workload.Random || t.Dataset == workload.Mooncake
	switch {
	case named != "" && named != spec.ServerTokenizer, t.ChatTemplate != "", t.Dataset == workload.ShareGPTFitted:
		return tokenizerFiles
	case t.Prompts == spec.AsIDs, !generated && t.Dataset != workload.ShareGPT:
		return nobody
	case named == spec.ServerTokenizer, m.Client.ServerCounts:
		return theServer
	case t.API == spec.Chat && generated:
		return theServerIfAble
	}
	return tokenizerFiles
}

func (m *Meter) lexicon(ctx context.Context, who counting) (lexicon *workload.Lexicon, err error) {
	if lexicon = m.lexicons[who]; lexicon != nil {
		return lexicon, nil
	}
	switch who {
	case tokenizerFiles:
		if lexicon, err = m.loadTokenizer(ctx); err != nil {
			return nil, InputError{err}
		}
	case theServer, theServerIfAble:
		lexicon, err = workload.CountedLexicon(m.Client.VocabSize, func(text string) (int, error) {
			return m.Server.CountTokens(ctx, m.servedName(), text)
		})
		if err != nil && who == theServer {
			return nil, fmt.Errorf("count tokens with the server: %w", err)
		}
	}
	if m.lexicons[who] = lexicon; lexicon == nil {
		m.lexicons[who] = workload.AssumedLexicon(m.Client.VocabSize)
	}
	return m.lexicons[who], nil
}

func (m *Meter) tokenizerName() string { return cmp.Or(m.Client.Tokenizer, m.Client.Model) }

func (m *Meter) loadTokenizer(ctx context.Context) (*workload.Lexicon, error) {
	if m.Client.Tokenizer == spec.ServerTokenizer {
		return nil, errors.New("a chat template and fitted ShareGPT need the model's tokenizer files, not the server's /tokenize")
	}
	if lexicon := m.Shelf.tokenizers[m.tokenizerName()]; lexicon != nil {
		return lexicon, nil
	}
	t, err := tokenizer.Load(ctx, m.tokenizerName())
	if err != nil {
		return nil, fmt.Errorf("%w\nname a tokenizer's folder or Hub repository, or the tokenizer %q to count with the server's /tokenize", err, spec.ServerTokenizer)
	}
	if m.Shelf.tokenizers == nil {
		m.Shelf.tokenizers = map[string]*workload.Lexicon{}
	}
	m.Shelf.tokenizers[m.tokenizerName()] = workload.TokenizerLexicon(t)
	return m.Shelf.tokenizers[m.tokenizerName()], nil
}

// drawn is the requests of a load and of its warm-up.
type drawn struct {
	timed, warmup *workload.Workload
}

// drawing names a load's requests, which move on in a file by the rows that earlier loads turn out to use.
type drawing struct {
	load     string
	skipRows int
}

// Prepare readies the prompts of all loads, as far as that takes no server, so that a bad dataset or
// tokenizer is found before one is started.
func (m *Meter) Prepare(ctx context.Context, loads []plan.Load) error {
	m.prepared = map[drawing]drawn{}
	for i := range loads {
		l := &loads[i]
		who := m.counter(&l.Traffic)
		err := m.generate(ctx, &l.Traffic)
		switch {
		case err != nil:
		case who == nobody || who == tokenizerFiles:
			m.prepared[drawing{l.Name, l.SkipRows}], err = m.draw(ctx, l, who)
		case l.Traffic.Dataset == workload.ShareGPT:
			_, err = m.Shelf.Open(ctx, l.Traffic.Workload(&m.Client), workload.AssumedLexicon(m.Client.VocabSize))
		default:
			_, err = m.draw(ctx, l, nobody)
		}
		if err != nil {
			return InputError{err}
		}
	}
	return nil
}

// Workload returns the timed requests of a load that has been prepared.
func (m *Meter) Workload(ctx context.Context, l *plan.Load) (*workload.Workload, error) {
	d, err := m.requests(ctx, l)
	return d.timed, err
}

func (m *Meter) requests(ctx context.Context, l *plan.Load) (drawn, error) {
	if d, ready := m.prepared[drawing{l.Name, l.SkipRows}]; ready {
		return d, nil
	}
	return m.draw(ctx, l, m.counter(&l.Traffic))
}

func (m *Meter) draw(ctx context.Context, l *plan.Load, who counting) (d drawn, err error) {
	lexicon, err := m.lexicon(ctx, who)
	if err != nil {
		return d, err
	}
	source, err := m.Shelf.Open(ctx, l.Traffic.Workload(&m.Client), lexicon)
	if err != nil {
		return d, InputError{err}
	}
	// All that tells one point of a sweep from the next, whether a spec or a shell loop makes the sweep.
	t := &l.Traffic
	salt := fmt.Sprint(l.Name, l.Concurrency, l.Rate, l.NumPrompts, t.ISL, t.OSL, t.PrefixLen, t.Arrivals, t.Burstiness, t.API, t.Stream)
	least, most := l.Requests()
	d.timed, err = source.Draw(workload.Draw{Count: most, Least: least, Salt: salt, Skip: l.SkipRows, Arrivals: t.Schedule(l.Rate)})
	if err == nil && l.Warmup > 0 && l.Search == nil {
		d.warmup, err = source.Draw(workload.Draw{Count: l.Warmup, Salt: "warm-up " + salt, Skip: l.SkipRows, Warmup: true})
	}
	if err != nil {
		return d, InputError{err}
	}
	return d, nil
}
