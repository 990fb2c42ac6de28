package tokenizer

import (
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// BenchmarkEncode encodes each text once with a newly loaded tokenizer, as Python does beside it.
func BenchmarkEncode(b *testing.B) {
	for _, corpus := range []struct{ name, pattern string }{
		{"code", "src/net/http/*.go"},
		{"prose", "src/testdata/*.txt"},
	} {
		for _, family := range families {
			b.Run(corpus.name+"/"+family, func(b *testing.B) {
				benchmarkEncode(b, familyFolder(b, family), goFiles(b, corpus.pattern, 2<<20))
			})
		}
	}
}

func benchmarkEncode(b *testing.B, folder string, files []string) {
	var texts []string
	for lines := range slices.Chunk(strings.SplitAfter(strings.Join(files, ""), "\n"), 100) {
		texts = append(texts, strings.Join(lines, ""))
	}
	python := askPython[tokenized](b, "tokenize", question{Path: filepath.Join(folder, tokenizerFile), Texts: texts})
	size := len(strings.Join(texts, ""))
	b.SetBytes(int64(size))
	var ids []uint32
	for b.Loop() {
		b.StopTimer()
		tokenizer := load(b, folder)
		runtime.GC()
		b.StartTimer()
		for _, text := range texts {
			ids = tokenizer.Encode(ids[:0], text)
		}
	}
	b.ReportMetric(float64(size)/1e6/python.Seconds, "python-MB/s")
	b.ReportMetric(python.Seconds*float64(b.N)/b.Elapsed().Seconds(), "x-python")
}

func BenchmarkLoad(b *testing.B) {
	for _, family := range families {
		b.Run(family, func(b *testing.B) {
			folder, before := familyFolder(b, family), liveMegabytes()
			b.ReportAllocs()
			var tokenizer *Tokenizer
			for b.Loop() {
				tokenizer = load(b, folder)
			}
			b.ReportMetric(liveMegabytes()-before, "live-MB")
			runtime.KeepAlive(tokenizer)
		})
	}
}

func liveMegabytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6
}

// BenchmarkWords times the first call, which is the slow one.
func BenchmarkWords(b *testing.B) {
	for _, family := range families {
		b.Run(family, func(b *testing.B) {
			var words []string
			for b.Loop() {
				b.StopTimer()
				tokenizer := load(b, familyFolder(b, family))
				b.StartTimer()
				words = tokenizer.Words()
			}
			b.ReportMetric(float64(len(words)), "words")
		})
	}
}
