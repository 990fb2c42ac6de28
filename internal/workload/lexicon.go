package workload

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"plateau/internal/tokenizer"
)

// DefaultVocabSize keeps random ids inside any model's vocabulary.
const DefaultVocabSize = 1000

// firstPlainID skips the control and byte tokens that many vocabularies begin with.
const firstPlainID = 300

// commonWords are one token each, after a space, in every widely used vocabulary.
const commonWords = `the of and to in is that for it with as was on be by at this have from or one had not but what all were
when we there can an your which their said if do will each about how up out them then she many some so these would other into
has more her two like him see time could no make than first been its who now people my made over did down only way find use may
water long little very after words called just where most know get through back much before go good new write our used me man
too any day same right look think also around another came come work three word must because does part even place well such here
take why things help put years different away again off went old number great tell men say small every found still between name
should home big give air line set own under read last never us left end along while might next sound below saw something thought
both few those always show large often together asked house world going want school important until form food keep children feet`

// Lexicon is what is known of a model's tokens: all of it from a tokenizer, less from a server that
// can count, and otherwise only what holds for most models.
type Lexicon struct {
	tokenizer *tokenizer.Tokenizer
	count     func(text string) (int, error) // nil when nothing can count
	special   int                            // tokens that a server adds to a text prompt
	ids       func() alphabet
	words     func() alphabet
}

// AssumedLexicon has ids below vocabSize, and common English words taken to be one token each.
func AssumedLexicon(vocabSize int) *Lexicon {
	return &Lexicon{
		ids: sync.OnceValue(func() alphabet {
			ids := make([]uint32, 0, vocabSize)
			for id := min(firstPlainID, vocabSize/2); id < vocabSize; id++ {
				ids = append(ids, uint32(id))
			}
			return idAlphabet(ids)
		}),
		words: sync.OnceValue(func() alphabet { return wordAlphabet(spaced(commonWords)) }),
	}
}

// TokenizerLexicon draws on a tokenizer's whole vocabulary.
func TokenizerLexicon(t *tokenizer.Tokenizer) *Lexicon {
	return &Lexicon{
		tokenizer: t,
		count:     func(text string) (int, error) { return t.Count(text), nil },
		special:   t.SpecialCount(),
		ids:       sync.OnceValue(func() alphabet { return idAlphabet(t.OrdinaryIDs()) }),
		words:     sync.OnceValue(func() alphabet { return wordAlphabet(t.Words()) }),
	}
}

// CountedLexicon finds out, by asking, which pieces of text are exactly one token. count must
// include the special tokens that the server adds.
func CountedLexicon(vocabSize int, count func(text string) (int, error)) (*Lexicon, error) {
	// Letters serve a vocabulary that has few words and falls back to bytes.
	for _, candidates := range [][]string{spaced(commonWords), strings.Split("abcdefghijklmnopqrstuvwxyz", "")} {
		one, err := count(candidates[0])
		if err != nil {
			return nil, err
		}
		single, err := singleTokens(candidates[0], one, candidates, count)
		if err != nil {
			return nil, err
		}
		if len(single) < len(candidates)/2 {
			continue
		}
		const sample = 512
		words := wordAlphabet(single)
		total, err := count(string(words.appendRandom(nil, 0, sample)))
		if err != nil {
			return nil, err
		}
		if special := one - 1; total == sample+special {
			l := AssumedLexicon(vocabSize)
			l.special, l.words = special, func() alphabet { return words }
			l.count = func(text string) (int, error) {
				n, err := count(text)
				return max(n-special, 0), err
			}
			return l, nil
		}
	}
	return nil, errors.New("neither common words nor letters are one token each for this server: send token ids instead of text")
}

// singleTokens keeps the candidates that add one token after lead, halving only lists that add more.
func singleTokens(lead string, leadTokens int, candidates []string, count func(string) (int, error)) ([]string, error) {
	n, err := count(lead + strings.Join(candidates, ""))
	switch {
	case err != nil:
		return nil, err
	case n == leadTokens+len(candidates):
		return candidates, nil
	case n >= leadTokens+2*len(candidates) || len(candidates) == 1:
		return nil, nil
	}
	half := len(candidates) / 2
	left, err := singleTokens(lead, leadTokens, candidates[:half:half], count)
	if err != nil {
		return nil, err
	}
	right, err := singleTokens(lead, leadTokens, candidates[half:], count)
	return slices.Concat(left, right), err
}

func spaced(text string) (words []string) {
	for word := range strings.FieldsSeq(text) {
		words = append(words, " "+word)
	}
	return words
}
