package inferencex

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"plateau/internal/testenv"
)

func sample(tb testing.TB, path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

func readText(tb testing.TB, in revision, text string) (*Master, error) {
	path := filepath.Join(tb.TempDir(), "master.yaml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		tb.Fatal(err)
	}
	return ReadMaster([]string{path}, filepath.Join("testdata", string(in), "runners.yaml"))
}

func sweep(m *Master, q Query) (string, error) {
	q.Command, q.Step = FullSweep, max(q.Step, DefaultStep)
	matrix, err := m.Matrix(&q)
	if err != nil {
		return "", err
	}
	var text bytes.Buffer
	err = matrix.Write(&text)
	return text.String(), err
}

func TestFaultsNameTheirLineAndCause(t *testing.T) {
	for in, cases := range map[revision][][3]string{
		offlineRevision: {
			{"  precision: fp8\n", "", ":2: small-fp8-h200-vllm.precision: is needed"},
			{"multinode: false", "multinod: false", `:8: unknown key "small-fp8-h200-vllm.multinod"; did you mean "multinode"?`},
			{"tp: 2,", "tp: two,", `:14: small-fp8-h200-vllm.scenarios.fixed-seq-len[0].search-space[0].tp: want a whole number`},
			{"tp: 2,", "tp: 2, pp: 2,", "pp: belongs to the main revision"},
			{"tp: 2,", "tp: 2, conc-list: [1],", "needs either conc-list, or conc-start with conc-end"},
			{"conc-end: 128}", "conc-end: 2}", "conc-end: must be from 4"},
			{"[256, 64]", "[256, 0]", ":15: "},
			{"multinode: true", "multinode: false", "prefill: needs multinode: true"},
			{"multinode: false", "multinode: true", "tp: goes in prefill and decode"},
			{"{num-worker: 1, tp: 4, ep: 4,", "{num-worker: 1, tp: 4,", "prefill.ep: is needed"},
			{"offloading: cpu", "offloading: gpu", `did you mean "cpu"?`},
			{"large-fp4-gb200-trt:", "large*:", `:25: "large*" has a *`},
			{"large-fp4-gb200-trt:", "empty:\nlarge:", ":25: empty: want an entry"},
		},
		mainRevision: {
			{"spec-decoding: mtp", "spec-decoding: offline", "belongs to the offline revision"},
			{"dcp-size: 2", "dcp-size: 3", "must divide tp"},
			{"  kv-p2p-transfer: nixl\n", "", "kv-p2p-transfer: is needed when disagg is true"},
			{"{tp: 2, pp: 2,", "{tp: 2, router: {name: a, version: b},", "router: is already given on the entry"},
			{`version: "1.2"`, "version: image:1", "not an image"},
			{"hardware: gb200, ", "", "on both prefill and decode"},
			{"runner: cluster:gb200-east", "runner: h200", `must start with "cluster:"`},
			{"runner: cluster:gb200-east", "runner: cluster:west", `has no hardware for the runner "cluster:west"`},
			{"dram-utilization: 0.85", "dram-utilization: 85", "at most 1"},
			{"kv-offload-backend: {name: hicache}, ", "", "kv-offload-backend: is needed"},
			{"{tp: 2, kv-offloading", "{tp: 8, kv-offloading", ":37: kv-offloading: a server of 8 GPUs does not fit a node of 4"},
			{"tp: 4, pp: 2,", "tp: 3, pp: 2,", "6 GPUs do not fill nodes of 4 evenly"},
		},
	} {
		for _, c := range cases {
			m, err := readText(t, in, strings.Replace(sample(t, "testdata", string(in), "master.yaml"), c[0], c[1], 1))
			if err == nil {
				_, err = sweep(m, Query{})
			}
			if err == nil || !strings.Contains(err.Error(), c[2]) {
				t.Errorf("%s: %q for %q: got %v, want %q", in, c[1], c[0], err, c[2])
			}
		}
	}
	const twice = "testdata/main/master.yaml"
	if _, err := ReadMaster([]string{twice, twice}, ""); err == nil || !strings.Contains(err.Error(), "is already given at "+twice+":1") {
		t.Errorf("a key in two files: got %v", err)
	}
}

func TestAPatternCrossesASlashAndHeedsCase(t *testing.T) {
	if !matches("dsr1*", "dsr1/old") || matches("DSR1*", "dsr1-fp4") || matches("dsr[1]", "dsr1") {
		t.Error("a key is not matched as upstream matches it")
	}
}

func TestAMatrixHasALimit(t *testing.T) {
	m, err := readText(t, offlineRevision, strings.Replace(sample(t, "testdata/offline/master.yaml"), "[256, 64]", "["+strings.Repeat("1,", MaxJobs)+"1]", 1))
	if err != nil {
		t.Fatal(err)
	}
	if _, err = sweep(m, Query{}); err == nil || !strings.Contains(err.Error(), "more than the limit") {
		t.Errorf("got %v", err)
	}
}

// measurements names each concurrency of each job.
func measurements(m *Matrix) map[string]bool {
	all := map[string]bool{}
	for _, j := range m.jobs {
		for _, conc := range j.concurrencies {
			all[fmt.Sprintf("%p ep %d conc %d", j.row, j.ep, conc)] = true
		}
	}
	return all
}

func breaksFilters(j *job, q *Query) bool {
	single := !j.entry.Multinode
	return above(j.highest(), q.MaxConc) || single && (above(j.ep, q.MaxEP) || above(j.row.TP, q.MaxTP)) ||
		q.SingleNode != q.MultiNode && single != q.SingleNode || j.fixed == nil && len(q.Shapes) > 0
}

func TestStrictOnlySelects(t *testing.T) {
	for _, in := range []string{"offline", "main"} {
		m, err := ReadMaster([]string{filepath.Join("testdata", in, "master.yaml")}, "")
		if err != nil {
			t.Fatal(err)
		}
		whole, _ := m.Matrix(&Query{Command: FullSweep, Step: DefaultStep})
		listed := measurements(whole)
		testenv.Property(t, func(t *rapid.T) {
			limit := func(name string, most int) *int { return rapid.Ptr(rapid.IntRange(1, most), true).Draw(t, name) }
			q := Query{
				Command: FullSweep, Step: 1 << rapid.IntRange(1, 3).Draw(t, "step"), SingleNode: rapid.Bool().Draw(t, "single"), MultiNode: rapid.Bool().Draw(t, "multi"),
				MinConc: limit("min", 300), MaxConc: limit("max", 300), MaxTP: limit("tp", 8), MaxEP: limit("ep", 8),
				Shapes: rapid.SliceOfN(rapid.SampledFrom(shapeNames), 0, 2).Draw(t, "shapes"),
			}
			if q.Check() != nil {
				t.Skip()
			}
			loose, _ := m.Matrix(&q)
			q.Strict = true
			strict, _ := m.Matrix(&q)
			for _, j := range strict.jobs {
				if breaksFilters(j, &q) {
					t.Fatalf("the row at %s passed the filters", j.row.where)
				}
			}
			selected := measurements(strict)
			for name := range selected {
				if !listed[name] {
					t.Fatalf("%s is invented", name)
				}
			}
			for name := range measurements(loose) {
				if !selected[name] && len(loose.Warnings) == 0 {
					t.Fatalf("%s is not selected, and nothing says so", name)
				}
			}
		})
	}
}

func FuzzMaster(f *testing.F) {
	f.Add(sample(f, "testdata/main/master.yaml"), true)
	f.Add(sample(f, "testdata/offline/master.yaml"), false)
	f.Fuzz(func(t *testing.T, text string, inMain bool) {
		m, err := readText(t, map[bool]revision{true: mainRevision, false: offlineRevision}[inMain], text)
		if err != nil {
			return
		}
		_, _ = m.Matrix(&Query{Command: RunnerModelSweep, Step: DefaultStep, RunnerTypes: []string{"h200"}})
		for _, q := range []Query{{MinConc: new(3), MaxConc: new(20)}, {AllEvals: true}, {EvalsOnly: true}} {
			if text, err := sweep(m, q); err == nil && !json.Valid([]byte(text)) {
				t.Errorf("not JSON: %s", text)
			}
		}
	})
}
