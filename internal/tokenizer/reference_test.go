package tokenizer

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"plateau/internal/hub"
	"plateau/internal/testenv"
)

func TestRealTokenizers(t *testing.T) {
	for _, family := range families {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			folder := familyFolder(t, family)
			tokenizer := load(t, folder)
			t.Run("words", func(t *testing.T) { checkWords(t, tokenizer, 20_000) })
			t.Run("ids", func(t *testing.T) { checkAgainstPython(t, tokenizer, filepath.Join(folder, tokenizerFile)) })
			if family != "gptoss" { // its package has no template
				t.Run("chat", func(t *testing.T) { checkChat(t, tokenizer, folder) })
			}
		})
	}
}

func TestGPT2FromTheHub(t *testing.T) {
	if testenv.Need(t, "PLATEAU_TEST_HUB") != "1" {
		t.Skip("PLATEAU_TEST_HUB is not 1")
	}
	t.Parallel()
	const model = "openai-community/gpt2"
	tokenizer := load(t, model)
	checkWords(t, tokenizer, 20_000)
	checkAgainstPython(t, tokenizer, must(hub.ModelFile(t.Context(), model, tokenizerFile))(t))
}

func TestUnusualFilesMatchPython(t *testing.T) {
	withoutZ := tiny(nil)["model"].(object)["vocab"].(object)
	withoutZ["unused"] = withoutZ["Z"]
	delete(withoutZ, "Z")
	for name, changes := range map[string]object{
		"byte without a token": {"model.vocab": withoutZ},
		"ignore_merges":        {"model.ignore_merges": true},
		"repeated merge":       {"model.merges": []string{"a b", "b c", "a bc", "a b"}},
		"no split":             preTokenizer(),
		"digits":               preTokenizer(object{"type": "Digits", "individual_digits": true}),
		"general pattern":      preTokenizer(splitBy(`(?<=a)b|\p{Lu}*|[^\s\p{L}]{2}`), splitBy(` ?\p{L}+`)),
		"possessive pattern":   preTokenizer(splitBy(`\p{L}++c|\s?+\s|\p{N}*+`)),
		"literal pattern":      preTokenizer(object{"type": "Split", "pattern": object{"String": ". "}, "behavior": "Isolated", "invert": false}),
		"overlapping added tokens": {"normalizer": object{"type": "NFC"}, "added_tokens": []object{
			added(idEnd, "the", nil), added(idEnd+1, "theZ", nil), added(idAB, "ab", nil),
			added(idEnd+2, "éa", object{"normalized": true}), added(idEnd+3, " t", object{"normalized": true}),
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := writeTokenizer(t, tiny(changes))
			checkAgainstPython(t, load(t, path), path)
		})
	}
}

func checkAgainstPython(t *testing.T, tokenizer *Tokenizer, path string) {
	parts := slices.Clone(fragments)
	for _, tokens := range [][]addedToken{tokenizer.added.raw.tokens, tokenizer.added.normalized.tokens} {
		for _, token := range tokens[max(0, len(tokens)-10):] {
			parts = append(parts, token.Content, strings.ToValidUTF8(token.Content[:len(token.Content)-1], ""))
		}
	}
	q := question{Path: path, Texts: append(randomTexts(1500, parts), goFiles(t, "src/fmt/*.go", 40_000)...)}
	for _, repeated := range []string{"a", " ", "\n ", "中", "\u0301\u0323", "aZbc"} {
		q.Texts = append(q.Texts, "e"+strings.Repeat(repeated, 700)+"x")
	}
	random, ordinary := seeded(), tokenizer.OrdinaryIDs()
	// Tokens of scripts without spaces run together into long pieces, which are cut at seams.
	wide := []string{"中"}
	for _, id := range ordinary {
		if text := tokenizer.vocab.text(id); text[0] >= firstWideByte && utf8.ValidString(text) {
			wide = append(wide, text)
		}
	}
	q.Texts = append(q.Texts, randomTexts(1000, wide)...)
	for i := range 60 {
		// Low ids are single bytes, which make broken characters. The highest are added or unknown.
		limit := []int{256, len(ordinary) + len(tokenizer.added.texts) + 2}[i%2]
		ids := make([]uint32, 100)
		for j := range ids {
			ids[j] = uint32(random.IntN(limit))
		}
		q.IDs, q.Texts = append(q.IDs, ids), append(q.Texts, tokenizer.Decode(ids))
	}

	want := askPython[tokenized](t, "tokenize", q)
	for i, text := range q.Texts {
		if got := tokenizer.Encode(nil, text); !slices.Equal(got, want.IDs[i]) || tokenizer.Count(text) != len(got) {
			t.Fatalf("Encode(%+.200q) (-Python +ours):\n%s", text, cmp.Diff(want.IDs[i], got))
		}
	}
	for i, ids := range q.IDs {
		if got := tokenizer.Decode(ids); got != want.Decoded[i] {
			t.Fatalf("Decode(%v) = %+q, Python gives %+q", ids, got, want.Decoded[i])
		}
	}
	if got := tokenizer.SpecialCount(); got != want.SpecialCount {
		t.Errorf("SpecialCount = %d, Python gives %d", got, want.SpecialCount)
	}
	if len(ordinary) != want.OrdinaryCount || !slices.IsSorted(ordinary) {
		t.Errorf("%d ordinary ids, want %d in ascending order", len(ordinary), want.OrdinaryCount)
	}
}

// everyCharacter formats each code point, many to a text. It leaves out what cannot differ: the
// surrogates, the private and empty planes, and the ideographs and syllables that Go already knows.
func everyCharacter(format string) []string {
	var texts []string
	for block := rune(0); block < 0xE1000; block += 0x1000 {
		var text strings.Builder
		for r := block; r < block+0x1000 && (r < 0x34000 || r >= 0xE0000); r++ {
			if !unicode.In(r, unicode.Cs, unicode.Co, unicode.Unified_Ideograph) && (r < 0xAC40 || r > 0xD780) {
				fmt.Fprintf(&text, format, r)
			}
		}
		if text.Len() > 0 {
			texts = append(texts, text.String())
		}
	}
	return texts
}

func TestEveryCharacterSplitsAsInPython(t *testing.T) {
	// Between them, these neighbours tell all classes apart.
	for name, c := range map[string]struct {
		step   object
		format string
	}{
		"gpt-oss":  {splitBy(gptOSSPattern), "a%[1]cA%[1]c1"},
		"DeepSeek": {splitBy(deepSeekWordPattern), "!%c"},
		"Digits":   {object{"type": "Digits", "individual_digits": false}, "1%c"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			q := question{Path: writeTokenizer(t, tiny(preTokenizer(c.step))), Texts: everyCharacter(c.format)}
			e := encoder{Tokenizer: load(t, q.Path)}
			for i, sizes := range askPython[[][]int](t, "pieces", q) {
				start := 0
				for j, end := range e.split(q.Texts[i]) {
					if end-start != sizes[j] {
						t.Fatalf("the piece %+q has %d bytes in Python", q.Texts[i][start:end], sizes[j])
					}
					start = end
				}
			}
		})
	}
}

func TestEveryCharacterNormalizesAsInPython(t *testing.T) {
	t.Parallel()
	q := question{
		Path:  writeTokenizer(t, tiny(object{"normalizer": object{"type": "NFC"}})),
		Texts: append(everyCharacter("a\u0345%[1]c\u0334%[1]c\u0301"), randomTexts(3000, fragments)...),
	}
	for i, want := range askPython[[]string](t, "normalize", q) {
		if got := toNFC(q.Texts[i]); got != want {
			t.Fatalf("(-Python +ours):\n%s", cmp.Diff([]rune(want), []rune(got)))
		}
	}
}
