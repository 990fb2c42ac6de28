package tokenizer

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"plateau/internal/testenv"
)

func checkWords(t *testing.T, tokenizer *Tokenizer, atLeast int) {
	words := tokenizer.Words()
	all := strings.Join(words, "")
	if len(words) < atLeast || !regexp.MustCompile(`^( [A-Za-z]+)*$`).MatchString(all) {
		t.Fatalf("got %d words, want at least %d, each a space and letters", len(words), atLeast)
	}
	ids := tokenizer.Encode(nil, all)
	if len(ids) != len(words) || !slices.IsSorted(ids) {
		t.Fatalf("%d words encode to %d ids, which should ascend", len(words), len(ids))
	}
	testenv.Property(t, func(t *rapid.T) {
		var text strings.Builder
		var want []uint32
		for _, i := range rapid.SliceOf(rapid.IntRange(0, len(words)-1)).Draw(t, "words") {
			text.WriteString(words[i])
			want = append(want, ids[i])
		}
		if got := tokenizer.Encode(nil, text.String()); !slices.Equal(got, want) {
			t.Fatalf("Encode(%q) = %v, want %v", text.String(), got, want)
		}
	})
}

func TestWords(t *testing.T) {
	adding := func(content string) object { return object{"added_tokens": []object{added(idEnd, content, nil)}} }
	for name, c := range map[string]struct {
		changes object
		want    []string
	}{
		"only what merges reach":    {nil, []string{" a", " ab", " c", " bc"}},
		"ignore_merges":             {object{"model.ignore_merges": true}, []string{" a", " ab", " c", " bc", " abc"}},
		"added token within a word": {adding(" b"), []string{" a", " ab", " c"}},
		"added token across words":  {adding("c a"), []string{" a", " ab"}},
		"added token of two spaces": {adding("  "), []string{" a", " ab", " c", " bc"}},
		"pattern that cuts a word":  {preTokenizer(splitBy(` ?\p{L}`)), []string{" a", " c"}},
		"pattern that joins words":  {preTokenizer(splitBy(`[\p{L} ]+`)), nil},
		"nothing keeps words apart": {preTokenizer(), nil},
	} {
		t.Run(name, func(t *testing.T) {
			tokenizer := load(t, writeTokenizer(t, tiny(c.changes)))
			if got := tokenizer.Words(); !slices.Equal(got, c.want) {
				t.Fatalf("Words = %q, want %q", got, c.want)
			}
			if c.want != nil {
				checkWords(t, tokenizer, len(c.want))
			}
		})
	}
}
