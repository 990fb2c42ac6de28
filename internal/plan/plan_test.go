package plan

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"plateau/internal/spec"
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

func planText(t *testing.T, text string, overrides ...string) ([]Job, error) {
	path := filepath.Join(t.TempDir(), "spec.yaml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	s, err := spec.Read(path, overrides)
	if err != nil {
		return nil, err
	}
	s.Dir = ""
	return Make(s, "")
}

func mustPlan(t *testing.T, text string, overrides ...string) Job {
	t.Helper()
	jobs, err := planText(t, text, overrides...)
	if err != nil {
		t.Fatal(err)
	}
	return jobs[0]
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
		"{dataset: sharegpt, concurrency: [1, 2]}]")
	var got []string
	for _, l := range job.Loads {
		got = append(got, fmt.Sprint(l.Name, " ", l.NumPrompts, l.Warmup, l.SkipRows, l.Streams()))
	}
	want := []string{"isl8_osl4_con2 6 2 0 2", "isl8_osl4_con2_2 6 2 0 2", "chat_rate0.5 5 5 0 0", "chat 5 5 0 5", "sharegpt_con1 10 1 0 1", "sharegpt_con2 20 2 10 2"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestLlamaServerIsSizedToItsLoads(t *testing.T) {
	job := mustPlan(t, plain, "engine=llama.cpp", "model=org/model", "workers.server.options={t: 2, flash_attn: on, mmap: false, mlock: true}")
	want := "llama-server --hf-repo {model} --alias org/model --host {host} --port {port} --metrics -t 2 --flash-attn on --no-mmap --mlock --parallel 8 --ctx-size 11264"
	if got := strings.Join(job.Processes[0].Argv, " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	bomb := "a: &a [1, 1, 1, 1, 1, 1, 1, 1, 1]\n"
	for c := 'b'; c < 'k'; c++ {
		bomb += fmt.Sprintf("%c: &%[1]c [%s]\n", c, strings.Repeat(fmt.Sprintf("*%c, ", c-1), 9))
	}
	for text, want := range map[string]string{
		"":                                     ":1: the file is empty",
		"just words":                           ":1: want keys with values",
		plain + "\tseed: 1":                    ":9: not valid YAML",
		plain + "seed: caf\xe9\n":              ":9: not valid YAML",
		plain + "---\nname: other":             ":9: a second document",
		plain + "model: n":                     `:9: "model" is already given on line 2`,
		plain + "Model: n":                     `:9: "Model" is already given on line 2`,
		plain + "seed: 1.5":                    ":9: seed: want a whole number",
		plain + "    rate: 1,2":                ":9: loads[0].rate: want a number, found \"1,2\": write a list",
		plain + "    rate: [1, -2]":            ":9: loads[0].rate[1]: must be from",
		plain + "    name: ../../x":            ":9: loads[0].name: names a folder",
		plain + "    rounds: 9999999":          ":9: loads[0].rounds: makes more than the limit",
		plain + "timeouts: {stall: 5 minutes}": ":9: timeouts.stall: want a duration",
		plain + "    goodput: {ttft_ms: 5}":    ":9: loads[0].goodput: a load that does not stream",
		plain + "workers: {server: {command: [a, {port}]}}":    "put quotes around",
		plain + "workers: {server: {command: serve --port 1}}": "not given to a shell",
		plain + "workers: {server: {options: {kv_tokens: 9}}}": ":5: loads[0].isl: requests of 1152 tokens do not fit",
		strings.Replace(plain, "sim", "command", 1):            ":3: engine: needs workers.server.command",
		strings.Replace(plain, "sim", "llamacpp", 1):           `:3: engine: "llamacpp" is unknown; did you mean "llama.cpp"?`,
		strings.Replace(plain, "sim", "llama.cpp", 1):          `:2: model: there is no file "m"`,
		"a: &a [*a]":                     "an alias contains itself",
		bomb:                             "once aliases are expanded",
		strings.Repeat("#", 4<<20) + "x": "larger than the limit",
	} {
		if _, err := planText(t, text); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "spec.yaml") {
			t.Errorf("%.200q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzSpec(f *testing.F) {
	f.Add(plain, "loads.rate=[1, .inf]")
	f.Add("{model: m, engine: llama.cpp, workers: {server: {options: {a: [1]}}}, loads: &l [{extra_body: {a: {b: *l}}}]}", "loads[0].goodput.e2el_ms=1")
	f.Fuzz(func(t *testing.T, text, override string) {
		jobs, err := planText(t, text, override)
		if _, unwritable := json.Marshal(jobs); err == nil && (unwritable != nil || len(jobs[0].Loads) == 0) {
			t.Errorf("planned %+v: %v", jobs, unwritable)
		}
	})
}
