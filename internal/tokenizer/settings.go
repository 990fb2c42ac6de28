package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
)

// settings is tokenizer.json without its vocabulary and merges.
type settings struct {
	Truncation    any          `json:"truncation"`
	Padding       any          `json:"padding"`
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    *component   `json:"normalizer"`
	PreTokenizer  *component   `json:"pre_tokenizer"`
	PostProcessor *component   `json:"post_processor"`
	Decoder       *component   `json:"decoder"`
}

type modelSettings struct {
	Type         string  `json:"type"`
	Dropout      float64 `json:"dropout"`
	UnknownToken *string `json:"unk_token"`
	Prefix       string  `json:"continuing_subword_prefix"`
	Suffix       string  `json:"end_of_word_suffix"`
	ByteFallback bool    `json:"byte_fallback"`
	IgnoreMerges bool    `json:"ignore_merges"`
}

// component has the fields of every supported normalizer, pre-tokenizer, processor and decoder.
type component struct {
	Type          string      `json:"type"`
	Normalizers   []component `json:"normalizers"`
	PreTokenizers []component `json:"pretokenizers"`
	Processors    []component `json:"processors"`
	Decoders      []component `json:"decoders"`

	Pattern          struct{ Regex, String string } `json:"pattern"`
	Behavior         string                         `json:"behavior"`
	Invert           bool                           `json:"invert"`
	IndividualDigits bool                           `json:"individual_digits"`
	AddPrefixSpace   bool                           `json:"add_prefix_space"`
	UseRegex         *bool                          `json:"use_regex"`

	Single        []struct{ SpecialToken *struct{ ID string } } `json:"single"`
	SpecialTokens map[string]struct{ IDs []uint32 }             `json:"special_tokens"`
}

// steps flattens nested sequences.
func (c *component) steps() []component {
	if c == nil {
		return nil
	}
	if c.Type != "Sequence" {
		return []component{*c}
	}
	var steps []component
	for _, child := range slices.Concat(c.Normalizers, c.PreTokenizers, c.Processors, c.Decoders) {
		steps = append(steps, child.steps()...)
	}
	return steps
}

// parse builds a tokenizer, without its chat template, from a tokenizer.json.
func parse(source io.Reader) (*Tokenizer, error) {
	f, err := readFile(source)
	if err != nil {
		return nil, err
	}
	var s settings
	var model modelSettings
	delete(f.modelSettings, "merges")
	if err := cmp.Or(decodeFields(f.settings, &s), decodeFields(f.modelSettings, &model)); err != nil {
		return nil, err
	}
	if model.Type != "BPE" && model.Type != "" { // early files leave the type out
		return nil, &UnsupportedError{"model " + model.Type}
	}
	if f.merges == nil {
		return nil, errors.New("the file has no model with a vocabulary and merges")
	}
	t := &Tokenizer{vocab: f.vocab, merges: f.merges, ignoreMerges: model.IgnoreMerges}
	err = cmp.Or(
		t.setNormalizer(s.Normalizer.steps()),
		t.setPreTokenizer(s.PreTokenizer.steps()),
		t.setPostProcessor(s.PostProcessor.steps()),
		checkDecoder(s.Decoder.steps()),
		refuse(s.Truncation != nil, "truncation"),
		refuse(s.Padding != nil, "padding"),
		refuse(model.Dropout != 0, "BPE dropout"),
		refuse(model.Prefix != "", "BPE continuing_subword_prefix"),
		refuse(model.Suffix != "", "BPE end_of_word_suffix"),
		refuse(f.merges.hasGaps && model.ByteFallback, "BPE byte_fallback"),
		refuse(f.merges.hasGaps && model.UnknownToken != nil, "BPE unk_token for bytes that have no token"),
		f.badMerge,
		t.setAddedTokens(s.AddedTokens),
	)
	if err != nil {
		return nil, err
	}
	return t, nil
}

func decodeFields(fields map[string]json.RawMessage, target any) error {
	object, err := json.Marshal(fields)
	if err != nil {
		return fmt.Errorf("invalid JSON: %w", errors.Unwrap(err))
	}
	return json.Unmarshal(object, target)
}

func refuse(present bool, name string) error {
	if present {
		return &UnsupportedError{name}
	}
	return nil
}

func (t *Tokenizer) setNormalizer(steps []component) error {
	for _, step := range steps {
		if step.Type != "NFC" {
			return &UnsupportedError{"normalizer " + step.Type}
		}
		t.composes = true
	}
	return nil
}

func (t *Tokenizer) setPreTokenizer(steps []component) error {
	fillClasses()
	for _, step := range steps {
		pattern, err := step.splitPattern()
		if err != nil {
			return err
		}
		if pattern == "" {
			continue
		}
		split, err := newSplitter(pattern)
		if err != nil {
			return err
		}
		t.splitters = append(t.splitters, split)
	}
	byteLevel := slices.IndexFunc(steps, func(step component) bool { return step.Type == "ByteLevel" })
	return refuse(byteLevel < 0 || byteLevel != len(steps)-1, "pre_tokenizer without one ByteLevel as its last step")
}

// splitPattern returns the pattern whose matches a pre-tokenizer isolates, or "" if it cuts nothing.
func (c *component) splitPattern() (string, error) {
	switch c.Type {
	case "Split":
		pattern := cmp.Or(c.Pattern.Regex, regexp.QuoteMeta(c.Pattern.String))
		return pattern, cmp.Or(
			refuse(c.Behavior != "Isolated", "Split behavior "+c.Behavior),
			refuse(c.Invert, "Split invert"),
			refuse(pattern == "", "Split with an empty pattern"),
		)
	case "Digits":
		if c.IndividualDigits {
			return digitPattern, nil
		}
		return digitPattern + "+", nil
	case "ByteLevel":
		err := refuse(c.AddPrefixSpace, "ByteLevel add_prefix_space")
		if c.UseRegex != nil && !*c.UseRegex {
			return "", err
		}
		return gpt2Pattern, err
	}
	return "", &UnsupportedError{"pre_tokenizer " + c.Type}
}

func (t *Tokenizer) setPostProcessor(steps []component) error {
	for _, step := range steps {
		if step.Type != "ByteLevel" && step.Type != "TemplateProcessing" {
			return &UnsupportedError{"post_processor " + step.Type}
		}
		for _, part := range step.Single {
			if part.SpecialToken != nil {
				t.specialCount += len(step.SpecialTokens[part.SpecialToken.ID].IDs)
			}
		}
	}
	return nil
}

func checkDecoder(steps []component) error {
	for _, step := range steps {
		if step.Type != "ByteLevel" {
			return &UnsupportedError{"decoder " + step.Type}
		}
	}
	return refuse(len(steps) != 1, "decoder other than one ByteLevel")
}
