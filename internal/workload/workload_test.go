package workload

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"

	"plateau/internal/testenv"
	"plateau/internal/tokenizer"
)

// sent is a request with its prompt: text, or the JSON of its ids.
type sent struct {
	Request
	prompt string
}

func tryDraw(t *testing.T, cfg Config, lexicon *Lexicon, d Draw) (all []sent, err error) {
	var library Library
	defer library.Close()
	source, err := library.Open(t.Context(), cfg, lexicon)
	if err != nil {
		return nil, err
	}
	w, err := source.Draw(d)
	if err != nil {
		return nil, err
	}
	for r := range w.Requests {
		raw, err := w.AppendPrompt(nil, r)
		if err != nil || !json.Valid(raw) {
			return nil, fmt.Errorf("prompt %q: %w", raw, err)
		}
		all = append(all, sent{r, gjson.ParseBytes(raw).String()})
	}
	return all, nil
}

func draw(t *testing.T, cfg Config, lexicon *Lexicon, d Draw) []sent {
	t.Helper()
	all, err := tryDraw(t, cfg, lexicon, d)
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "data.json")
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func words(t *testing.T) *Lexicon {
	lexicon, err := CountedLexicon(1000, func(text string) (int, error) { return len(strings.Fields(text)), nil })
	if err != nil {
		t.Fatal(err)
	}
	return lexicon
}

func conversation(turns ...string) string {
	var values []string
	for _, turn := range turns {
		quoted, _ := json.Marshal(turn)
		values = append(values, `{"from": "x", "value": `+string(quoted)+"}")
	}
	return `{"conversations": [` + strings.Join(values, ",\n") + "]}"
}

func TestRandomIDsAreAFunctionOfSeedSaltAndIndex(t *testing.T) {
	lexicon := AssumedLexicon(1000)
	testenv.Property(t, func(rt *rapid.T) {
		least := rapid.IntRange(8, 600).Draw(rt, "least")
		cfg := Config{
			Dataset: Random, ISL: Range{least, least + rapid.IntRange(0, 50).Draw(rt, "spread")}, OSL: Range{1, 9},
			PrefixLen: rapid.IntRange(0, 20).Draw(rt, "prefix"), Prefixes: 2, Seed: rapid.Int64().Draw(rt, "seed"),
		}
		few, more, salted := draw(t, cfg, lexicon, Draw{Count: 3}), draw(t, cfg, lexicon, Draw{Count: 5}), draw(t, cfg, lexicon, Draw{Count: 3, Salt: "x"})
		ids := func(s sent) []string { return strings.Split(strings.Trim(s.prompt, "[]"), ",") }
		for i, s := range few {
			own := len(ids(s)) - cfg.PrefixLen
			if s != more[i] || s.Request != salted[i].Request || slices.Equal(ids(s)[:8], ids(salted[i])[:8]) ||
				len(ids(s)) != s.PromptTokens || own < cfg.ISL.Min || own > cfg.ISL.Max ||
				!slices.Equal(ids(s)[:cfg.PrefixLen], ids(more[i+2])[:cfg.PrefixLen]) || s.prompt == more[i+2].prompt {
				rt.Fatalf("request %d: %v", i, s)
			}
		}
	})
}

func TestTextHasExactlyItsLength(t *testing.T) {
	root := testenv.Need(t, "PLATEAU_TEST_TOKENIZERS")
	talk := file(t, "["+conversation("Wie spät ist es?\n\n  12345 世界, it's 🙂 late ", "a")+","+conversation(strings.Repeat("def f(x):\n\treturn x  # 1\n", 90), "b")+"]")
	for name, template := range map[string]Template{"deepseek_v3": DeepSeekV4Template, "llama3_1": TokenizerTemplate, "qwen3": TokenizerTemplate, "gptoss": NoTemplate} {
		loaded, err := tokenizer.Load(t.Context(), filepath.Join(root, "tokenizer-"+name, "models"))
		if err != nil {
			t.Fatal(err)
		}
		lexicon := TokenizerLexicon(loaded)
		testenv.Property(t, func(rt *rapid.T) {
			cfg := Config{
				Dataset: Random, Text: true, ISL: Exactly(rapid.IntRange(60, 400).Draw(rt, "isl")), OSL: Exactly(1),
				Template: rapid.SampledFrom([]Template{NoTemplate, template}).Draw(rt, "template"), PrefixLen: rapid.IntRange(0, 9).Draw(rt, "prefix"),
				SpecialOnTop: rapid.Bool().Draw(rt, "on top"), Seed: rapid.Int64().Draw(rt, "seed"),
			}
			if cfg.Chat = cfg.Template == TokenizerTemplate && rapid.Bool().Draw(rt, "chat"); rapid.Bool().Draw(rt, "fitted") {
				cfg.Dataset, cfg.Path = ShareGPTFitted, talk
			}
			for _, s := range draw(t, cfg, lexicon, Draw{Count: 2}) {
				got, want := loaded.Count(s.prompt)+loaded.SpecialCount(), cfg.ISL.Max+cfg.PrefixLen
				if cfg.Chat {
					framed, _ := loaded.Chat([]tokenizer.Message{{Role: "user", Content: s.prompt}})
					got = loaded.Count(framed)
				} else if cfg.SpecialOnTop {
					want += loaded.SpecialCount()
				}
				if got != want || s.PromptTokens != want {
					rt.Fatalf("%s: %d tokens, claimed %d, want %d: %q", name, got, s.PromptTokens, want, s.prompt)
				}
			}
		})
	}
}

func TestArrivals(t *testing.T) {
	const n, rate = 40_000, 50.0
	gapsOf := func(a Arrivals) (gaps []float64) {
		previous := 0.0
		for _, due := range a.times(n, 1) {
			gaps, previous = append(gaps, due.Seconds()-previous), due.Seconds()
		}
		return gaps[1:]
	}
	for _, burstiness := range []float64{0.25, 1, 4, math.Inf(1)} {
		mean, deviation := stat.MeanStdDev(gapsOf(Arrivals{Rate: rate, Burstiness: burstiness}), nil)
		if math.Abs(mean*rate-1) > 0.04 || math.Abs(deviation/mean-1/math.Sqrt(burstiness)) > 0.06 {
			t.Errorf("burstiness %v: gaps of %v with deviation %v", burstiness, mean, deviation)
		}
	}
	if mean := stat.Mean(gapsOf(Arrivals{Rate: rate, Burstiness: 0.25, Exact: true}), nil); math.Abs(mean*rate-1) > 1e-9 {
		t.Errorf("exact gaps average %v", mean)
	}
	for exponential, middle := range map[bool]float64{false: 125, true: 100} {
		gaps := gapsOf(Arrivals{Rate: rate, FinalRate: 200, Burstiness: math.Inf(1), Exponential: exponential})
		if math.Abs(1/gaps[n/2]-middle) > 0.1 || math.Abs(1/gaps[n-2]-200) > 0.1 {
			t.Errorf("a ramp passes %v and ends at %v", 1/gaps[n/2], 1/gaps[n-2])
		}
	}
}

const foreign = "héllo 世界 \"}{\" \\ 🙂"

func sampleRows() map[string][]string {
	quoted, _ := json.Marshal(foreign)
	return map[string][]string{
		ShareGPT: {conversation(foreign, "a b c d e"), conversation("too short", "a b c d"), conversation("one turn only, no reply"), conversation("w x y z", "a b c d")},
		TRTLLMCustom: {
			`{"input": {"messages": [{"content": "system"}, {"content": ` + string(quoted) + `}], "max_tokens": 5}}`,
			`{"input": {"max_tokens": 4.0, "messages": [{}, {"content": "w x y z"}]}}`,
		},
		TRTLLMBench: {`{"prompt": ` + string(quoted) + `, "input_ids": null, "output_tokens": 5}`, `{"prompt": "x", "input_ids": [1, 2, 3, 4], "output_tokens": 4}`},
		Mooncake:    {`{"timestamp": 0, "input_length": 5, "output_length": 5, "hash_ids": [1, 2]}`, `{"timestamp": 9.5, "input_length": 4, "output_length": 4}`},
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for dataset, rows := range sampleRows() {
		lines := strings.Join(rows, "\n")
		for form, content := range map[string]string{
			"plain": lines + "\n", "no last newline": lines, "CRLF": strings.ReplaceAll(lines+"\n", "\n", "\r\n"), "BOM": "\uFEFF" + lines,
			"blank lines": "\n \n" + strings.Join(rows, "\n\n\t\n") + "\n\n", "an array": "[\n" + strings.Join(rows, ",\n") + "\n]\n",
		} {
			cfg := Config{Dataset: dataset, Path: file(t, content), Text: true, InOrder: true, BlockTokens: 4, TimeScale: 1}
			all := draw(t, cfg, words(t), Draw{Count: 2})
			if got := fmt.Sprint(all[0].PromptTokens, all[0].OutputTokens, all[1].PromptTokens, all[1].OutputTokens); got != "5 5 4 4" || dataset != Mooncake && all[0].prompt != foreign {
				t.Errorf("%s, %s: %v", dataset, form, all)
			}
			if _, err := tryDraw(t, cfg, words(t), Draw{Count: 3}); err == nil || !strings.Contains(err.Error(), "has 2 usable rows, but the load needs 3") {
				t.Errorf("%s, %s: a short file gave %v", dataset, form, err)
			}
		}
	}
}

func TestABrokenLineIsNamed(t *testing.T) {
	for _, c := range []struct{ dataset, line, want string }{
		{TRTLLMCustom, `{"input": {"messages": [`, "never closed"},
		{TRTLLMCustom, `{"input": 1,}`, "not valid JSON"},
		{TRTLLMCustom, `{"prompt": "x"}`, "input.messages[1].content"},
		{TRTLLMCustom, "prompt,tokens", `expected a JSON object, found "prompt,tokens"`},
		{TRTLLMBench, `{"prompt": "x", "output_tokens": "9"}`, `output_tokens must be a whole number from 1 to 16777216, not "9"`},
		{TRTLLMBench, `{"prompt": "x"}`, "output_tokens is missing"},
		{TRTLLMBench, `{"input_ids": [1, "a"], "output_tokens": 9}`, "whole numbers"},
		{TRTLLMBench, "{\"prompt\": \"caf\xe9\", \"output_tokens\": 9}", "not UTF-8"},
		{TRTLLMBench, "\xff\xfe{\x00", "not UTF-8"},
		{TRTLLMBench, `{"x": ` + strings.Repeat("[", 20000) + strings.Repeat("]", 20000) + "}", "max depth"},
		{Mooncake, `{"timestamp": 1, "input_length": 9, "output_length": 1, "hash_ids": [1]}`, "3 blocks of 4 tokens, but there are 1"},
		{Mooncake, `{"input_length": 9, "output_length": 1}`, "timestamp is missing"},
		{Mooncake, "[", "ends inside its array"},
	} {
		path := file(t, sampleRows()[c.dataset][0]+"\r\n\r\n"+c.line)
		cfg := Config{Dataset: c.dataset, Path: path, BlockTokens: 4}
		_, err := tryDraw(t, cfg, words(t), Draw{Arrivals: Arrivals{Recorded: c.dataset == Mooncake}})
		if err == nil || !strings.HasPrefix(err.Error(), path+":3: ") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40s: got %v, want line 3 and %q", c.line, err, c.want)
		}
	}
}

func TestLoadsAndWarmUpsTakeDifferentPromptsFromAFile(t *testing.T) {
	var content string
	for i := range 20 {
		content += fmt.Sprintf(`{"prompt": "%d asks %s", "output_tokens": 1}`+"\n", i, strings.Repeat("x", 200))
	}
	cfg, seen := Config{Dataset: TRTLLMBench, Path: file(t, content)}, map[string]bool{}
	for _, d := range []Draw{{Count: 10}, {Count: 10, Skip: 10}, {Count: 10, Warmup: true}} {
		for _, s := range draw(t, cfg, AssumedLexicon(1000), d) {
			if seen[s.prompt[:3]] || s.SharedTokens > shortestPrefix {
				t.Errorf("%+v repeats or shares: %+v", d, s)
			}
			seen[s.prompt[:3]] = !d.Warmup
		}
	}
}

func TestShareGPTIsDownloadedOnce(t *testing.T) {
	const commit = "0123456789012345678901234567890123456789"
	cache := t.TempDir()
	t.Setenv("HF_HUB_CACHE", cache)
	t.Setenv("HF_HUB_OFFLINE", "1")
	cfg := Config{Dataset: ShareGPT, Text: true}
	if _, err := tryDraw(t, cfg, words(t), Draw{Count: 1}); err == nil || !strings.Contains(err.Error(), "give the path of a copy") {
		t.Errorf("offline: %v", err)
	}
	mock := testenv.Serve(t, nil)
	downloads := 0
	mock.Routes.HandleFunc("/datasets/"+shareGPTRepo+"/resolve/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Repo-Commit", commit)
		w.Header().Set("ETag", `"abc"`)
		if fmt.Fprint(w, "["+conversation(foreign, "a b c d")+"]"); r.Method == http.MethodGet {
			downloads++
		}
	})
	t.Setenv("HF_HUB_OFFLINE", "0")
	t.Setenv("HF_ENDPOINT", mock.URL)
	for range 2 {
		if all := draw(t, cfg, words(t), Draw{Count: 1}); all[0].prompt != foreign || downloads != 1 {
			t.Errorf("%d downloads gave %v", downloads, all)
		}
	}
}

func FuzzDataset(f *testing.F) {
	for _, rows := range sampleRows() {
		f.Add(strings.Join(rows, "\n"))
	}
	f.Fuzz(func(t *testing.T, content string) {
		_ = scanObjects(strings.NewReader(content), func(object []byte, at position) error { // refusals are fine
			if !json.Valid(object) || !strings.HasPrefix(content[at.offset:], string(object)) || at.line != 1+strings.Count(content[:at.offset], "\n") {
				t.Errorf("%q at %+v", object, at)
			}
			for _, read := range rowReaders {
				if r, err := read(gjson.ParseBytes(object)); err == nil && r.prompt.size > 0 && !json.Valid(object[r.prompt.offset:][:r.prompt.size]) {
					t.Errorf("the prompt of %q is at %+v", object, r.prompt)
				}
			}
			return nil
		})
	})
}
