package input

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"plateau/internal/plan"
	"plateau/internal/secret"
)

const plain = `name: job
model: m
engine: sim
loads:
  - isl: 1024
    osl: 100-128
    concurrency: [1, 8]
    stream: false
`

func write(tb testing.TB, dir, name, text string) string {
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		tb.Fatal(err)
	}
	return path
}

// try plans a request, and shows its jobs as a user sees them.
func try(request Request) (*Result, error) {
	secrets := &secret.Set{}
	result, err := Plan(&request, secrets)
	for i := 0; err == nil && i < len(result.Jobs); i++ {
		result.Jobs[i] = result.Jobs[i].Shown(secrets)
	}
	return result, err
}

func must(tb testing.TB, request Request) *Result {
	tb.Helper()
	result, err := try(request)
	if err != nil {
		tb.Fatal(err)
	}
	return result
}

func ofText(tb testing.TB, text string, overrides ...string) Request {
	return Request{Files: []string{write(tb, tb.TempDir(), "spec.yaml", text)}, Overrides: overrides}
}

func mustPlan(t *testing.T, text string, overrides ...string) plan.Job {
	t.Helper()
	job := must(t, ofText(t, text, overrides...)).Jobs[0]
	job.Dir, job.Origins = "", nil
	return job
}

func wantRefusal(t *testing.T, request Request, phrases ...string) {
	t.Helper()
	_, err := try(request)
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%v %v: got %v, want %q", request.Cases, request.Overrides, err, phrase)
		}
	}
}

func wantWarning(t *testing.T, result *Result, phrase string) {
	t.Helper()
	if !strings.Contains(strings.Join(result.Warnings, "\n"), phrase) {
		t.Errorf("no warning has %q: %q", phrase, result.Warnings)
	}
}

func TestSpecsAsPeopleSaveAndTypeThem(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for form, text := range map[string]string{
		"CRLF": strings.ReplaceAll(plain, "\n", "\r\n"), "BOM": "\uFEFF" + plain, "UTF-16": wide,
		"blank lines and markers": "\n---\n" + strings.ReplaceAll(plain, "\n", "  \n\n") + "---\n",
		"other case":              strings.NewReplacer("isl", "ISL", "sim", "Sim", "false", "No", "loads", "Loads").Replace(plain),
		"other numbers":           strings.NewReplacer("1024", `"1_024"`, "8]", "8.0]", "100-128", "{min: 100, max: 128}").Replace(plain),
		"a merge":                 strings.Replace(plain, "- isl: 1024", "- <<: [{isl: 1024, stream: true}, {isl: 1}]", 1),
	} {
		if diff := cmp.Diff(mustPlan(t, plain), mustPlan(t, text)); diff != "" {
			t.Errorf("%s:\n%s", form, diff)
		}
	}
}

func TestLoadsExpandToDistinctPoints(t *testing.T) {
	job := mustPlan(t, plain, "loads=[{isl: 8, osl: 4, concurrency: [2, 2], rounds: 3}, {name: chat, isl: 8, osl: 4, rate: [0.5, inf], num_prompts: 5},"+
		"{dataset: sharegpt, concurrency: [1, 2], rounds: 10}]")
	var got []string
	for _, l := range job.Loads {
		got = append(got, fmt.Sprint(l.Name, " ", l.NumPrompts, l.Warmup, l.SkipRows, l.Streams()))
	}
	want := []string{"isl8_osl4_con2 6 2 0 2", "isl8_osl4_con2_2 6 2 0 2", "chat_rate0.5 5 5 0 0", "chat 5 5 0 5", "sharegpt_con1 10 1 0 1", "sharegpt_con2 20 2 10 2"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestSweepsExpandRowsAndExpressions(t *testing.T) {
	var got []string
	for _, job := range must(t, ofText(t, `
name: s
model: m
engine: trtllm
sweep:
  - {tp: [2, 4], size: [1, 3], extra: null}
  - {tp: 1, size: 1e-5, extra: {"yes": on}}
workers:
  server:
    tp: ${tp}
    env: {NOTE: "${tp}-$${HOME}"}
    options:
      a: ${size}
      b: ${size / 2}
      c: ${extra}
      d: "${tp > 2 ? 'no' : nil}"
loads: [{isl: 8, osl: 8, concurrency: "${ceil(tp * size / 5)}"}]`)).Jobs {
		got = append(got, fmt.Sprintln(job.ID, job.Loads[0].Concurrency, job.Processes[0].Env["NOTE"], strings.Fields(job.Files["server.yaml"])))
	}
	want := []string{
		"s-tp2_size1_extranull 1 2-${HOME} [a: 1 b: 0.5 tensor_parallel_size: 2]\n",
		"s-tp2_size3_extranull 2 2-${HOME} [a: 3 b: 1.5 tensor_parallel_size: 2]\n",
		"s-tp4_size1_extranull 1 4-${HOME} [a: 1 b: 0.5 d: \"no\" tensor_parallel_size: 4]\n",
		"s-tp4_size3_extranull 3 4-${HOME} [a: 3 b: 1.5 d: \"no\" tensor_parallel_size: 4]\n",
		"s-tp1_size1e-5_extra1 1 1-${HOME} [a: 1e-5 b: 0.000005 c: {\"yes\": on} tensor_parallel_size: 1]\n",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestExtendsMergesMapsReplacesListsAndDeletesNulls(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "base/data.json", "")
	write(t, dir, "base/base.yaml", `{name: base, model: m, engine: trtllm, workers: {server: {options: {a: [1, 2], b: {c: 1, d: 2}, e: 3}}},
loads: [{dataset: trtllm_custom, dataset_path: data.json, concurrency: 1}]}`)
	job := must(t, Request{Files: []string{write(t, dir, "top.yaml", "extends: base/base.yaml\nworkers: {server: {options: {a: [3], b: {d: 4}, e: null, f: null}}}")}}).Jobs[0]
	if got := job.Files["server.yaml"]; got != "{a: [3], b: {c: 1, d: 4}, f: null}\n" || job.ID != "top" || job.Loads[0].Traffic.DatasetPath != filepath.Join(dir, "base/data.json") {
		t.Errorf("%s has %s and %s", job.ID, got, job.Loads[0].Traffic.DatasetPath)
	}

	write(t, dir, "base/bad.yaml", "extends: base.yaml\n\nsede: 1")
	wantRefusal(t, Request{Files: []string{write(t, dir, "a.yaml", "extends: base/bad.yaml")}}, `bad.yaml:3: unknown key "sede"`)
	write(t, dir, "b.yaml", "extends: c.yaml")
	wantRefusal(t, Request{Files: []string{write(t, dir, "c.yaml", "extends: b.yaml")}}, "b.yaml:1: extends: a cycle")
}

func TestFaultsNameTheirLine(t *testing.T) {
	bomb := "a: &a [1, 1, 1, 1, 1, 1, 1, 1, 1]\n"
	for c := 'b'; c < 'k'; c++ {
		bomb += fmt.Sprintf("%c: &%[1]c [%s]\n", c, strings.Repeat(fmt.Sprintf("*%c, ", c-1), 9))
	}
	for text, want := range map[string]string{
		"":                                     ":1: the file is empty",
		"just words":                           ":1: want keys with values",
		"name:\u00a0a\nmodel: m":               "line 1 has a no-break space",
		plain + "\tseed: 1":                    ":9: not valid YAML",
		plain + "seed: caf\xe9\n":              ":9: not valid YAML",
		plain + "---\nname: other":             ":10: model: is needed",
		plain + "model: n":                     `:9: "model" is already given on line 2`,
		plain + "Model: n":                     `:9: "Model" is already given on line 2`,
		plain + "seed: 1.5":                    ":9: seed: want a whole number",
		plain + "    rate: 1,2":                ":9: loads[0].rate: want a number, found \"1,2\": write a list",
		plain + "    rate: [1, -2]":            ":9: loads[0].rate[1]: must be from",
		plain + "    name: ../../x":            ":9: loads[0].name: names a folder",
		plain + "    rounds: 9999999":          ":9: loads[0].rounds: makes more than the limit",
		plain + "timeouts: {stall: 5 minutes}": ":9: timeouts.stall: want a duration",
		plain + "    goodput: {ttft_ms: 5}":    ":9: loads[0].goodput: a load that does not stream",
		plain + "workers: {server: {command: [a, {port}]}}":                                     "put quotes around",
		plain + "workers: {server: {command: serve --port 1}}":                                  "not given to a shell",
		plain + "workers: {server: {options: {kv_tokens: 9}}}":                                  ":5: loads[0].isl: requests of 1152 tokens do not fit",
		plain + "    mode: gen_only":                                                            ":9: loads[0].mode: gen_only needs workers.decode",
		plain + "sweep: {a: [1]}\nseed: ${b}":                                                   `:10: ${b}: the sweep's row has no "b"`,
		plain + "sweep: {a: [0]}\nseed: ${1 / a}":                                               ":10: ${1 / a}: divides by zero (at a0)",
		plain + "sweep: {a: [1, 1]}":                                                            "there is already a job named",
		plain + "sweep: {a: &l [" + strings.Repeat("1,", 99) + "], b: *l, c: *l, d: *l, e: *l}": ":9: sweep: must make from 1 to the limit of 100000 jobs",
		plain + "site: {time: soon}":                                                            ":9: site.time: want a time limit",
		strings.Replace(plain, "sim", "command", 1):                                             ":3: engine: needs workers.server.command",
		strings.Replace(plain, "sim", "llamacpp", 1):                                            `:3: engine: "llamacpp" is unknown; did you mean "llama.cpp"?`,
		"a: &a [*a]":                     "an alias contains itself",
		bomb:                             "once aliases are expanded",
		strings.Repeat("#", 4<<20) + "x": "larger than the limit",
	} {
		if _, err := try(ofText(t, text)); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "spec.yaml") {
			t.Errorf("%.200q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzSpec(f *testing.F) {
	f.Add(plain, "loads.rate=[1, .inf]")
	f.Add("{model: m, engine: llama.cpp, workers: {server: {options: {a: [1]}}}, loads: &l [{extra_body: {a: {b: *l}}}]}", "loads[0].goodput.e2el_ms=1")
	f.Add(wideEP(f), "site.nvlink_domain=9")
	f.Add(harness, "hardware.compact_packing=true")
	f.Add(aggregated, "server_configs.0.client_configs.isl=9")
	f.Fuzz(func(t *testing.T, text, override string) {
		result, err := try(ofText(t, text, override))
		if err != nil {
			return
		}
		if _, unwritable := json.Marshal(result.Plan); unwritable != nil || len(result.Jobs) == 0 || len(result.Jobs[0].Loads) == 0 {
			t.Errorf("planned %+v: %v", result.Jobs, unwritable)
		}
	})
}

func BenchmarkPlanASweepOf10000Jobs(b *testing.B) {
	var seeds []string
	for i := range 1000 {
		seeds = append(seeds, fmt.Sprint(i))
	}
	request := ofText(b, wideEP(b), "sweep={dep: [8, 16], batch: [1, 2, 4, 8, 16], slots: 256, n: ["+strings.Join(seeds, ",")+"]}", "workers.decode.options.seed=${n}")
	for b.Loop() {
		if jobs := len(must(b, request).Jobs); jobs != 10_000 {
			b.Fatal(jobs)
		}
	}
}

func BenchmarkPlanOneFile(b *testing.B) {
	for request := ofText(b, wideEP(b)); b.Loop(); {
		must(b, request)
	}
}

func TestAModelWithNoFolderIsNamedWithItsLine(t *testing.T) {
	text := strings.Replace(plain, "engine: sim", "engine: vllm\nmodel_dir: M-FP4\nworkers: {server: {tp: 1}}", 1)
	wantWarning(t, must(t, ofText(t, text)), "spec.yaml:2: model: m is in a folder that is not known: give the one that holds M-FP4 with --models")
}
