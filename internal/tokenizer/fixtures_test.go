package tokenizer

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"plateau/internal/testenv"
)

type object = map[string]any

var families = []string{"deepseek_v3", "llama3_1", "qwen3", "gptoss"}

func familyFolder(tb testing.TB, family string) string {
	return filepath.Join(testenv.Need(tb, "PLATEAU_TEST_TOKENIZERS"), "tokenizer-"+family, "models")
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
		return value
	}
}

func load(tb testing.TB, name string) *Tokenizer {
	tb.Helper()
	return must(Load(tb.Context(), name))(tb)
}

// spell writes bytes in the alphabet of tokenizer.json.
func spell(text string) string {
	var spelling []rune
	for _, b := range []byte(text) {
		spelling = append(spelling, rune(slices.Index(alphabet[:], int16(b))))
	}
	return string(spelling)
}

// Ids of the tiny tokenizer. A single byte's id is its value.
const (
	idAB = 256 + iota
	idBC
	idABC // in the vocabulary, but the merges never lead to it
	idSpaceA
	idSpaceAB
	idSpaceC
	idSpaceBC
	idAA
	idSpaceABC // likewise
	idEnd
)

// tiny returns a tokenizer.json in which the given fields, or "model."-prefixed fields, are replaced.
func tiny(changes object) object {
	vocab := object{spell(" abc"): idSpaceABC}
	for b := range 256 {
		vocab[spell(string([]byte{byte(b)}))] = b
	}
	var merges [][]string
	for i, pair := range [][]string{{"a", "b"}, {"b", "c"}, {"a", "bc"}, {" ", "a"}, {" ", "ab"}, {" ", "c"}, {" ", "bc"}, {"a", "a"}} {
		vocab[spell(pair[0]+pair[1])] = idAB + i
		merges = append(merges, []string{spell(pair[0]), spell(pair[1])})
	}
	model := object{"type": "BPE", "vocab": vocab, "merges": merges}
	file := object{
		"model": model, "added_tokens": []object{added(idEnd, "<end>", nil)},
		"pre_tokenizer": byteLevel(true), "decoder": byteLevel(true),
	}
	for key, value := range changes {
		if field, ok := strings.CutPrefix(key, "model."); ok {
			model[field] = value
		} else {
			file[key] = value
		}
	}
	return file
}

func added(id int, content string, changes object) object {
	token := object{
		"id": id, "content": content,
		"special": true, "normalized": false, "single_word": false, "lstrip": false, "rstrip": false,
	}
	maps.Copy(token, changes)
	return token
}

func byteLevel(useRegex bool) object {
	return object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": useRegex}
}

func preTokenizer(steps ...object) object {
	return object{"pre_tokenizer": object{"type": "Sequence", "pretokenizers": append(steps, byteLevel(false))}}
}

func splitBy(pattern string) object {
	return object{"type": "Split", "pattern": object{"Regex": pattern}, "behavior": "Isolated", "invert": false}
}

// writeModel writes a folder of files. Contents other than strings are written as JSON.
func writeModel(tb testing.TB, files object) string {
	folder := tb.TempDir()
	for name, value := range files {
		content, ok := value.(string)
		if !ok {
			content = string(must(json.Marshal(value))(tb))
		}
		if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600); err != nil {
			tb.Fatal(err)
		}
	}
	return folder
}

func writeTokenizer(tb testing.TB, content any) string {
	return filepath.Join(writeModel(tb, object{tokenizerFile: content}), tokenizerFile)
}

type question struct {
	Path          string
	Texts         []string
	IDs           [][]uint32
	Conversations [][]Message
}

type tokenized struct {
	IDs                         [][]uint32
	Seconds                     float64
	Decoded                     []string
	SpecialCount, OrdinaryCount int
}

// askPython runs one task of testdata/reference.py.
func askPython[Answer any](tb testing.TB, task string, q question) Answer {
	tb.Helper()
	python := exec.CommandContext(tb.Context(), testenv.Need(tb, "PLATEAU_TEST_PYTHON"), "testdata/reference.py", task)
	python.Stdin, python.Stderr = bytes.NewReader(must(json.Marshal(q))(tb)), tb.Output()
	var answer Answer
	if err := json.Unmarshal(must(python.Output())(tb), &answer); err != nil {
		tb.Fatal(err)
	}
	return answer
}

// fragments sit on the edges of the split patterns and of NFC.
var fragments = []string{
	" ", " ", "  ", "\n", "\r", "\r\n", "\t", "\v", "\u0085", "\u00a0", "\u2028", "\u3000", "\u200b", "\ufeff", "\x00", "\x1c", "\x7f",
	"'", "'s", "'S", "'ſ", "'t", "'re", "'RE", "'vE", "'m", "'ll", "'Ll", "'d", "’s", "'l", "'r",
	"a", "b", "c", "e", "Z", "the", "The", "HTTP", "camelCase", "ǅ", "ʰ", "ß", "İ", "\u212a", "\u212b", "é", "Ġ",
	"1", "23", "4567", "٣", "½", "Ⅷ", "/", "//", ".", "!", "_", "-", "\"", "\\", "<", "|>", "$", "€", "«", "\ufffd",
	"\u0301", "\u0323", "\u0345", "\u034f", "\u0344", "\u0f73", "\u07fd", "\u093c", "\u0bc6", "\u0bbe", "\u1100", "\u1161", "\u11a8",
	"中", "文字", "龥", "龦", "か", "\u3099", "カ", "・", "ー", "。", "한", "가", "Привет", "λόγος", "مرحبا", "שלום", "नमस्ते", "สวัสดี",
	"😀", "👩‍💻", "\U00010041", "\U00011935", "\U00011930", "\U00010d50", "\U00010d40", "\U0001fae9", "\U00011de0", "\U0010ffff",
}

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func randomTexts(count int, parts []string) []string {
	random := seeded()
	texts := make([]string, count)
	for i := range texts {
		var text strings.Builder
		for range random.IntN(16) {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		texts[i] = text.String()
	}
	return texts
}

// goFiles returns distinct files of the Go distribution, up to a total size.
func goFiles(tb testing.TB, pattern string, size int) []string {
	root := strings.TrimSpace(string(must(exec.CommandContext(tb.Context(), "go", "env", "GOROOT").Output())(tb)))
	var texts []string
	for _, path := range must(filepath.Glob(filepath.Join(root, pattern)))(tb) {
		if content := must(os.ReadFile(path))(tb); len(content) <= size {
			size -= len(content)
			texts = append(texts, string(content))
		}
	}
	if texts == nil {
		tb.Fatalf("no files match %s in %s", pattern, root)
	}
	return texts
}
