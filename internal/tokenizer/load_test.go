package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"plateau/internal/hub"
)

func TestRefusals(t *testing.T) {
	split := func(key string, value any) object {
		step := splitBy("a")
		step[key] = value
		return preTokenizer(step)
	}
	adding := func(changes object) object { return object{"added_tokens": []object{added(idEnd, "<end>", changes)}} }
	onlyA := object{"a": 0}
	cases := map[string]object{
		"model Unigram":             {"model": object{"type": "Unigram", "vocab": [][]any{{"a", -1.5}}}},
		"model WordPiece":           {"model": object{"type": "WordPiece", "vocab": onlyA}},
		"normalizer NFKC":           {"normalizer": object{"type": "Sequence", "normalizers": []object{{"type": "NFKC"}}}},
		"pre_tokenizer Metaspace":   {"pre_tokenizer": object{"type": "Metaspace"}, "model.merges": []string{"▁ a"}},
		"without one ByteLevel":     {"pre_tokenizer": nil},
		"as its last step":          preTokenizer(byteLevel(true)),
		"add_prefix_space":          {"pre_tokenizer": object{"type": "ByteLevel", "add_prefix_space": true}},
		"Split behavior Removed":    split("behavior", "Removed"),
		"Split invert":              split("invert", true),
		"RobertaProcessing":         {"post_processor": object{"type": "RobertaProcessing"}},
		"decoder Fuse":              {"decoder": object{"type": "Fuse"}},
		"other than one ByteLevel":  {"decoder": nil},
		"truncation":                {"truncation": object{"max_length": 8}},
		"padding":                   {"padding": object{"pad_id": 0}},
		"dropout":                   {"model.dropout": 0.1},
		"continuing_subword_prefix": {"model.continuing_subword_prefix": "##"},
		"end_of_word_suffix":        {"model.end_of_word_suffix": "</w>"},
		"byte_fallback":             {"model.byte_fallback": true, "model.vocab": onlyA},
		"unk_token":                 {"model.unk_token": "a", "model.vocab": onlyA},
		"token ids from":            {"model.vocab": object{"a": 1 << 40}},
		"lstrip":                    adding(object{"lstrip": true}),
		"rstrip":                    adding(object{"rstrip": true}),
		"single_word":               adding(object{"single_word": true}),
		"out of sequence":           adding(object{"id": 5000}),
		"empty or repeated":         adding(object{"content": ""}),
	}
	for _, pattern := range []string{"a$", "^a", "[a&&b]", "[a[b]]", "a{1,3}+", "a{2}?", "a{,2}", "(?i)a", "(?i:ss)", "(a"} {
		cases[pattern] = preTokenizer(splitBy(pattern))
	}
	cases["{Han}"], cases[`\w`] = preTokenizer(splitBy(`\p{Han}`)), preTokenizer(splitBy(`\w`))
	for want, changes := range cases {
		_, err := Load(t.Context(), writeTokenizer(t, tiny(changes)))
		if unsupported, ok := errors.AsType[*UnsupportedError](err); !ok || !strings.Contains(unsupported.Component, want) {
			t.Errorf("Load = %v, want an UnsupportedError that names %s", err, want)
		}
	}
}

func TestBrokenFiles(t *testing.T) {
	whole := must(json.Marshal(tiny(nil)))(t)
	for size := range whole {
		if size%13 == 0 || size > len(whole)-100 {
			if _, err := parse(bytes.NewReader(whole[:size])); err == nil {
				t.Fatalf("the first %d of %d bytes load", size, len(whole))
			}
		}
	}
	for want, content := range map[string]any{
		"expected '{' at byte 0": "version https://git-lfs.github.com/spec/v1",
		"the end of the file":    string(whole) + "x",
		"invalid JSON":           `{"decoder": nul}`,
		"no model":               "{}",
		"a token id":             tiny(object{"model.vocab": object{"a": -1}}),
		"to two tokens":          tiny(object{"model.vocab": object{"a": 0, "b": 0}}),
		"twice":                  `{"model": {"vocab": {"a": 0, "a": 1}}}`,
		"vocabulary lacks":       tiny(object{"model.merges": []string{"x y"}}),
		"two parts":              tiny(object{"model.merges": []string{"ab"}}),
	} {
		path := writeTokenizer(t, content)
		if _, err := Load(t.Context(), path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("Load = %v, want the path and %q", err, want)
		}
	}
}

func TestSpellingsOfOneFile(t *testing.T) {
	compact := string(must(json.Marshal(tiny(nil)))(t))
	for name, content := range map[string]string{
		"BOM":             "\uFEFF" + compact,
		"escapes":         strings.ReplaceAll(compact, "Ġ", `\u0120`),
		"CRLF":            strings.ReplaceAll(string(must(json.MarshalIndent(tiny(nil), "", "\t"))(t)), "\n", "\r\n"),
		"very long value": `{"note": "` + strings.Repeat(`\"}`, 100_000) + `",` + compact[1:],
	} {
		got := load(t, writeTokenizer(t, content)).Encode(nil, " ab<end>")
		if want := []uint32{idSpaceAB, idEnd}; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(must(json.Marshal(tiny(nil)))(f))
	f.Add([]byte(`{"decoder":{"type":"ByteLevel"},"pre_tokenizer":{"type":"ByteLevel"},"model":{"vocab":{"a":0,"aa":1},"merges":["a a"]}}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		tokenizer, err := parse(bytes.NewReader(content))
		if err != nil {
			t.Skip()
		}
		const text = "aaa abc<end>é"
		if ids := tokenizer.Encode(nil, text); len(ids) > len(text) {
			t.Fatalf("%d bytes give %d tokens", len(text), len(ids))
		}
	})
}

func TestMissingPathsAreNotHubNames(t *testing.T) {
	t.Setenv("HF_HUB_OFFLINE", "1")
	for _, name := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent"), "./absent", "absent/tokenizer.json"} {
		if _, err := Load(t.Context(), name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Load(%q) = %v, want a missing file", name, err)
		}
	}
}

func TestLoadFromTheHubThenOffline(t *testing.T) {
	folder := writeModel(t, object{tokenizerFile: tiny(nil), configFile: object{"chat_template": "{{ messages[0].content }}!"}})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, err := os.ReadFile(filepath.Join(folder, path.Base(r.URL.Path)))
		if err != nil {
			w.WriteHeader(http.StatusNotFound) // as a mirror does, which leaves no record in the cache
			return
		}
		w.Header().Set("X-Repo-Commit", "c0ffee")
		w.Header().Set("Etag", path.Base(r.URL.Path))
		_, _ = w.Write(content)
	}))
	defer server.Close()
	t.Setenv("HF_ENDPOINT", server.URL)
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	t.Setenv("HF_HUB_OFFLINE", "0")
	t.Setenv("HF_TOKEN", "unused")
	chat := func() (string, error) { return load(t, "owner/model").Chat([]Message{{"user", "hi"}}) }
	for _, state := range []string{"online", "offline"} {
		if got, err := chat(); got != "hi!" || err != nil {
			t.Fatalf("%s: Chat = %q, %v", state, got, err)
		}
		server.Close()
	}

	if err := os.Remove(must(hub.ModelFile(t.Context(), "owner/model", configFile))(t)); err != nil {
		t.Fatal(err)
	}
	if _, err := chat(); !errors.Is(err, hub.ErrOffline) {
		t.Errorf("without a cached config, Chat = %v, want ErrOffline", err)
	}
}
