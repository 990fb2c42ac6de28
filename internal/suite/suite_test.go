package suite

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"plateau/internal/testenv"
)

func write(tb testing.TB, name, text string) string {
	path := filepath.Join(tb.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		tb.Fatal(err)
	}
	return path
}

func listOf(tb testing.TB, name, text string) []Test {
	tests, err := ReadLists([]string{write(tb, name, text)})
	if err != nil {
		tb.Fatal(err)
	}
	return tests
}

func waivesOf(tb testing.TB, text string) []Line {
	waives, err := ReadWaives([]string{write(tb, "waives.txt", text)})
	if err != nil {
		tb.Fatal(err)
	}
	return waives
}

// selected describes each test by its id, whether it uploads, and its marker.
func selected(tb testing.TB, s Selection, all []Test) string {
	tests, err := s.Apply(all)
	if err != nil {
		tb.Fatal(err)
	}
	var words []string
	for _, t := range tests {
		words = append(words, t.ID+map[bool]string{true: "^"}[t.Upload]+t.Marker)
	}
	return strings.Join(words, " ")
}

func TestLinesAsPeopleTypeThem(t *testing.T) {
	const name = function + "[aggr-f-s]"
	for text, want := range map[string]Line{
		name:                                   {},
		"  - aggr-f-s # SKIP (no)":             {},
		name + " TIMEOUT (90) ISOLATION":       {Minutes: 90},
		name + "\ttimeout(90)":                 {Minutes: 90},
		name + "\u00a0TIMEOUT 90":              {Minutes: 90},
		name + " SKIP # (why)":                 {Marker: Skip},
		name + " Skip (bug (x) at h://b/#1)":   {Marker: Skip, Reason: "bug (x) at h://b/#1"},
		name + " SKIP (XFAIL soon)":            {Marker: Skip, Reason: "XFAIL soon"},
		name + " SKIP (a) XFAIL (b)":           {Marker: ExpectFailure, Reason: "b"},
		"full:sm100/" + name + " UNSTABLE":     {Marker: Unstable, Scope: "sm100"},
		"tests/integration/defs/" + name + " ": {},
	} {
		want.Name, want.ID = name, "aggr-f-s"
		if got, err := parseLine(text, ""); err != nil || *got != want {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
}

func TestBadListsNameTheirLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"\naggr-f SKIP flaky":                       "l:2: a reason goes in parentheses",
		"aggr-f SKPI (x)":                           `l:1: "SKPI" is no marker; did you mean "SKIP"`,
		"aggr-f SKIP (open":                         "l:1: want a marker",
		"aggr-f TIMEOUT (soon)":                     "l:1: want a number of minutes",
		"aggr_uplaod-f":                             `did you mean "aggr_upload"`,
		"disagg-genonly-f":                          `did you mean "gen_only"`,
		"perf/test_perf_sanity.py::test_e2e[aggr-f": "l:1: want perf/",
		"perf/test_perf_sanity.py::test_e2[aggr-f]": "l:1: want perf/",
		"% if x:":                                                 "l:1: this is Mako",
		"c:\n- tests:\n  - aggr-f SKIP (a: b)":                    "l:3: want a test's name",
		"c:\n- conditions: {}\n  tests: []":                       `did you mean "condition"`,
		"c:\n- condition: {terms: {stge: pre_merge}}":             `l:2: "stge" is no fact`,
		"c:\n- condition: {terms: {stage: premerge}}":             `did you mean "pre_merge"`,
		"c:\n- condition: {ranges: {system_gpu_count: {min: 4}}}": "l:2:",
		"tests: [aggr-f]":                                         "l:1:",
	} {
		if _, err := ReadLists([]string{write(t, "l", text)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %s", text, err, want)
		}
	}
}

const blocks = `version: 0.0.1
l0:
- condition:
    ranges: {system_gpu_count: {gte: 4, lte: 4}}
    wildcards: {gpu: ['*gb200*', '*gb300*'], cpu: aarch64}
    terms: {stage: pre_merge, backend: pytorch, supports_fp8: true}
  tests:
  - aggr-f-a
- condition:
    ranges: {system_gpu_count: {gt: 4}}
    wildcards: {gpu: '*h200*'}
    terms: {stage: post_merge}
  tests:
  - aggr_upload-f-b TIMEOUT (90)
- condition: {terms: {backend: autodeploy}}
  tests:
  # - aggr-f-off
`

func TestConditions(t *testing.T) {
	for _, text := range []string{blocks, "\uFEFF" + strings.ReplaceAll(blocks, "\n", "\r\n")} {
		all := listOf(t, "l0.yml", text)
		for _, c := range []struct {
			facts Facts
			want  string
		}{
			{nil, "aggr-f-a aggr_upload-f-b^"}, {Facts{FactStage: "Pre-Merge"}, "aggr-f-a"}, {Facts{FactGPU: "NVIDIA GB300"}, "aggr-f-a"},
			{Facts{FactGPUCount: "8"}, "aggr_upload-f-b^"}, {Facts{"supports_fp8": "false"}, "aggr_upload-f-b^"}, {Facts{FactGPU: "gb200", "cpu": "x86_64"}, ""},
		} {
			if got := selected(t, Selection{Facts: c.facts}, all); got != c.want {
				t.Errorf("%v: %q, want %q", c.facts, got, c.want)
			}
		}
	}
}

func TestACaseListedTwiceRunsOnce(t *testing.T) {
	for text, want := range map[string]string{
		"aggr-f-a\naggr-f-b\n" + function + "[aggr-f-a] XFAIL": "aggr-f-aXFAIL aggr-f-b",
		"aggr-f-a\r\naggr_upload-f-a\r\n":                      "aggr-f-a^",
		"aggr-f-a\raggr-f\raggr-g-a":                           "aggr-f aggr-g-a",
		"aggr-f SKIP\naggr-f-a":                                "aggr-fSKIP aggr-f-a",
		"disagg-e2e-f\ndisagg-gen_only-f\ns.yaml\n./s.yaml":    "disagg-e2e-f disagg-gen_only-f s",
	} {
		if got := selected(t, Selection{}, listOf(t, "l.txt", text)); got != want {
			t.Errorf("%q: %q, want %q", text, got, want)
		}
	}
}

func TestWaives(t *testing.T) {
	all := listOf(t, "l0.yml", blocks)
	for text, want := range map[string]string{
		"aggr-f-a XFAIL\naggr-f-a SKIP (last)\nx.py::y -k \"z\" SKIP w": "aggr-f-aSKIP aggr_upload-f-b^",
		"aggr-f SKIP\naggr-f-b SKIP":                                    "aggr-f-a aggr_upload-f-b^",
		"full:B200/aggr-f-a SKIP\nfull:DGX_H200/aggr_upload-f-b SKIP":   "aggr-f-a aggr_upload-f-b^SKIP",
		"full:sm100/aggr-f-a SKIP\nfull:sm100/aggr_upload-f-b SKIP":     "aggr-f-aSKIP aggr_upload-f-b^",
	} {
		if got := selected(t, Selection{Waives: waivesOf(t, text)}, all); got != want {
			t.Errorf("%q: %q, want %q", text, got, want)
		}
	}
	stale := StaleWaives(waivesOf(t, "aggr-f-a SKIP\nx.py::y SKIP\naggr-f-b SKIP\naggr-f-a"), all)
	if len(stale) != 2 || !strings.HasSuffix(stale[0], `waives.txt:3: stale waive: these lists have no aggr-f-b; did you mean "aggr_upload-f-b"?`) || !strings.Contains(stale[1], "no marker") {
		t.Error(stale)
	}
}

func TestUpstreamsList(t *testing.T) {
	corpus := testenv.Corpus(t, "perf-sanity")
	var expected struct {
		Lists []struct {
			File, Stage string
			GPUs        int `json:"system_gpu_count"`
			Tests       []struct {
				ID      string
				Minutes float64 `json:"timeout_minutes"`
			}
		}
	}
	data, _ := os.ReadFile(filepath.Join(corpus, "expected.json"))
	if err := json.Unmarshal(data, &expected); err != nil || len(expected.Lists) == 0 {
		t.Fatal(err)
	}
	for _, want := range expected.Lists {
		all, err := ReadLists([]string{filepath.Join(corpus, want.File)})
		tests, _ := (&Selection{Facts: Facts{FactStage: want.Stage, FactGPUCount: fmt.Sprint(want.GPUs), FactGPU: "GB200"}}).Apply(all)
		if err != nil || len(tests) != len(want.Tests) {
			t.Fatal(len(tests), err)
		}
		for i, test := range tests {
			if test.ID != want.Tests[i].ID || test.Minutes != want.Tests[i].Minutes {
				t.Errorf("%+v, want %+v", test.Line, want.Tests[i])
			}
		}
	}
}

func TestShardsShareOutEveryTestOnce(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		var tests []Test
		for i, seconds := range rapid.SliceOf(rapid.Ptr(rapid.Float64Range(0, 1e4), true)).Draw(t, "seconds") {
			tests = append(tests, Test{Name: fmt.Sprintf("%04d", i), Seconds: seconds})
		}
		var all []string
		for _, group := range Split(tests, rapid.IntRange(1, 9).Draw(t, "groups")) {
			if all = append(all, namesOf(group)...); !slices.IsSorted(namesOf(group)) {
				t.Fatal("a group is out of order")
			}
		}
		if slices.Sort(all); !slices.Equal(all, namesOf(tests)) {
			t.Fatal(all)
		}
	})
}

func TestBadDurationsNameTheirLine(t *testing.T) {
	for _, text := range []string{"{\n\"a\": null}", "{\n\"a\": -1}", "{\n\"a\": \"7\"}", "{\"a\": 1,\n}"} {
		if _, err := ReadDurations(write(t, "d.json", text)); err == nil || !strings.Contains(err.Error(), "d.json:2:") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func namesOf(tests []Test) (names []string) {
	for _, t := range tests {
		names = append(names, t.Name)
	}
	return names
}

func TestShardsAgreeWithPytestSplit(t *testing.T) {
	pytest := testenv.Need(t, "PLATEAU_TEST_PYTEST")
	for seed, known := range []float64{0, 0.6, 1} {
		r, dir, durations := rand.New(rand.NewPCG(uint64(seed), 1)), t.TempDir(), Durations{"another test": 1e6}
		var ids []string
		for _, i := range r.Perm(40) { // ids that begin others, and many ties
			id := fmt.Sprintf("aggr-f-%s%d", []string{"s", "S", "s_", "s1"}[i%4], i/4)
			if ids = append(ids, id); r.Float64() < known {
				durations[function+"["+id+"]"] = float64(r.IntN(6)) * 100.25
			}
		}
		quoted, _ := json.Marshal(ids)
		saved, _ := json.Marshal(durations)
		source := fmt.Sprintf("import pytest\n@pytest.mark.parametrize('case', %s)\ndef test_e2e(case): pass\n", quoted)
		if err := os.Rename(filepath.Dir(write(t, "test_perf_sanity.py", source)), filepath.Join(dir, "perf")); err != nil {
			t.Fatal(err)
		}
		tests, path := listOf(t, "l.txt", strings.Join(ids, "\n")), write(t, "durations.json", string(saved))
		read, err := ReadDurations(path)
		if err != nil {
			t.Fatal(err)
		}
		read.Apply(tests)
		for i, group := range Split(tests, 3) {
			command := exec.Command(pytest, "--collect-only", "-q", "--rootdir=.", "--splitting-algorithm=least_duration", "--splits=3", fmt.Sprint("--group=", i+1), "--durations-path="+path)
			command.Dir = dir
			output, err := command.Output()
			theirs := slices.DeleteFunc(strings.Fields(string(output)), func(word string) bool { return !strings.HasPrefix(word, function) })
			if diff := cmp.Diff(theirs, namesOf(group)); diff != "" || err != nil {
				t.Errorf("known %v, group %d: %v\n%s", known, i+1, err, diff)
			}
		}
	}
}

func FuzzParseLine(f *testing.F) {
	f.Add("full:GB200/" + function + "[aggr_upload-f-s] SKIP (a (b)) TIMEOUT (90) # c")
	f.Add("- specs/a.yaml xfail")
	f.Fuzz(func(t *testing.T, text string) {
		l, err := parseLine(text, "")
		if err != nil || l == nil || l.ID == "" || l.Spec != "" || strings.ContainsAny(l.ID, "[]") {
			return
		}
		if again, err := parseLine(l.Name+" "+l.Marker, ""); err != nil || again.ID != l.ID || again.Marker != l.Marker {
			t.Errorf("%+v became %+v, %v", l, again, err)
		}
	})
}
