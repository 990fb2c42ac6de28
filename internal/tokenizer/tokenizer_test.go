package tokenizer

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"plateau/internal/testenv"
)

func TestEncode(t *testing.T) {
	tokenizer := load(t, writeTokenizer(t, tiny(nil)))
	for text, want := range map[string][]uint32{
		"":          {},
		"abc":       {idAB, 'c'},
		"aaa":       {idAA, 'a'},
		"bc ab  c":  {idBC, idSpaceAB, ' ', idSpaceC},
		"a<end><en": {'a', idEnd, '<', 'e', 'n'},
		"\xff":      {0xEF, 0xBF, 0xBD},
	} {
		for range 2 { // the second time comes from the cache
			if got := tokenizer.Encode([]uint32{7}, text); got[0] != 7 || !slices.Equal(got[1:], want) {
				t.Errorf("Encode([7], %q) = %v, want 7 and %v", text, got, want)
			}
		}
	}
}

func TestDecodeReplacesBrokenCharacters(t *testing.T) {
	got := load(t, writeTokenizer(t, tiny(nil))).Decode([]uint32{0xF0, 0x9F, 0x98, idAB, 0x80, 0x80, 9999, idEnd, 0xE4})
	if want := "\uFFFDab\uFFFD\uFFFD<end>\uFFFD"; got != want {
		t.Errorf("Decode = %+q, want %+q", got, want)
	}
}

// A quadratic step would keep this test from ever finishing.
func TestVeryLongPieces(t *testing.T) {
	t.Parallel()
	const size = 1 << 20
	tokenizer := load(t, writeTokenizer(t, tiny(object{"normalizer": object{"type": "NFC"}})))
	for unit, want := range map[string]int{"a": size / 2, " ": size, "\u0301\u0323": size} {
		if got := tokenizer.Count(strings.Repeat(unit, size/len(unit))); got != want {
			t.Errorf("a megabyte of %+q has %d tokens, want %d", unit, got, want)
		}
	}
}

func TestMergerAgreesWithTheDefinition(t *testing.T) {
	table := load(t, writeTokenizer(t, tiny(nil))).merges
	var m merger
	testenv.Property(t, func(t *rapid.T) {
		piece := rapid.StringOfN(rapid.RuneFrom([]rune("aabc ")), 1, 200, -1).Draw(t, "piece")
		var want []uint32
		for _, b := range []byte(piece) {
			want = append(want, uint32(b))
		}
		for {
			best, at := uint32(noRank), 0
			for i := range len(want) - 1 {
				if rank := table.rank(want[i], want[i+1]); rank < best {
					best, at = rank, i
				}
			}
			if best == noRank {
				break
			}
			want = slices.Replace(want, at, at+2, table.results[best])
		}
		if got := m.merge(table, piece); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestConcurrentUse(t *testing.T) {
	path := writeTokenizer(t, tiny(nil))
	shared, texts := load(t, path), randomTexts(300, fragments)
	var workers sync.WaitGroup
	for range 4 {
		private := load(t, path)
		workers.Go(func() {
			for _, text := range append(shared.Words(), texts...) {
				if got, want := shared.Encode(nil, text), private.Encode(nil, text); !slices.Equal(got, want) {
					t.Errorf("Encode(%+q) = %v, want %v", text, got, want)
				}
			}
		})
	}
	workers.Wait()
}
