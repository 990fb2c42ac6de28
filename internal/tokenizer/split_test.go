package tokenizer

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"plateau/internal/testenv"
)

var awkwardText = rapid.Map(
	rapid.SliceOf(rapid.OneOf(rapid.SampledFrom(fragments), rapid.SampledFrom(fragments), rapid.StringN(1, 2, -1))),
	func(parts []string) string { return strings.Join(parts, "") },
)

// splitterCheck returns a function that compares every hand-written splitter with its pattern.
func splitterCheck(tb testing.TB) func(t rapid.TB, text string) {
	fillClasses()
	pairs := map[string][2]splitter{}
	for pattern := range handWritten {
		pairs[pattern] = [2]splitter{must(newSplitter(pattern))(tb), must(newPatternSplitter(pattern))(tb)}
	}
	return func(t rapid.TB, text string) {
		const before = "a " // a splitter must not look behind its start
		for pattern, pair := range pairs {
			got, want := pair[0](nil, before+text, len(before)), pair[1](nil, before+text, len(before))
			if !slices.Equal(got, want) {
				t.Fatalf("%+q is cut at %v, but at %v by %q", before+text, got, want, pattern)
			}
		}
	}
}

func TestHandWrittenSplittersFollowTheirPatterns(t *testing.T) {
	t.Parallel()
	check := splitterCheck(t)
	for _, text := range randomTexts(3000, fragments) {
		check(t, text)
	}
	testenv.Property(t, func(t *rapid.T) { check(t, awkwardText.Draw(t, "text")) })
}

func FuzzEncode(f *testing.F) {
	for _, text := range append(randomTexts(20, fragments), "a\xff\xe4\xb8<end>") {
		f.Add(text)
	}
	checkSplitters := splitterCheck(f)
	plain := load(f, writeTokenizer(f, tiny(nil)))
	f.Fuzz(func(t *testing.T, text string) {
		valid := string([]rune(text))
		checkSplitters(t, valid)
		if got := plain.Decode(plain.Encode(nil, text)); got != valid {
			t.Fatalf("%+q comes back as %+q", text, got)
		}
		if once := toNFC(valid); toNFC(once) != once {
			t.Fatalf("normalizing %+q twice changes it again", valid)
		}
	})
}
