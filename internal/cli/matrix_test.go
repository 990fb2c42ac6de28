package cli

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"plateau/internal/testenv"
)

func matrixOf(tb testing.TB, master, query string) outcome {
	return inProcess(tb, append(strings.Fields("matrix "+query), "--config-files", master)...)
}

func sampleMaster(revision string) string {
	return filepath.Join("../dialect/inferencex/testdata", revision, "master.yaml")
}

func TestMatrixHasUpstreamsHashes(t *testing.T) {
	corpus := testenv.Corpus(t, "inferencex")
	type counts struct {
		Queries []struct {
			Args, SHA256 string
			Jobs         int
		}
	}
	queries := decode[counts](t, read(t, corpus, "matrix-counts.json")).Queries
	if len(queries) < 18 {
		t.Fatalf("only %d queries", len(queries))
	}
	for _, q := range queries {
		jobs := decode[[]any](t, matrixOf(t, filepath.Join(corpus, "nvidia-master.yaml"), q.Args).exits(0).stdout)
		sorted, _ := json.Marshal(jobs)
		if hash := fmt.Sprintf("%x", sha256.Sum256(sorted)); len(jobs) != q.Jobs || hash != q.SHA256 {
			t.Errorf("%s: %d jobs with hash %s, want %d with %s", q.Args, len(jobs), hash, q.Jobs, q.SHA256)
		}
	}
}

// The hashes are of what each revision's generate_sweep_configs.py prints for the samples.
func TestMatrixIsUpstreamsToTheByte(t *testing.T) {
	for _, c := range [][3]string{
		{"main", "full-sweep", "382b1279fad81e5b"},
		{"main", "full-sweep --no-evals --multi-node", "fb4650168cc2cdf1"},
		{"main", "full-sweep --evals-only", "424f4f5ac53fc0dd"},
		{"main", "full-sweep --all-evals --runner-node-filter east", "d9935b36c328955e"},
		{"main", "full-sweep --min-conc 10 --max-conc 40 --max-ep 2 --step-size 3", "b39000a533811340"},
		{"main", "test-config --config-keys large* small-fp?-h200-vllm --conc 16 64 --runner-node-filter gb200", "7b5c6b366c531145"},
		{"offline", "full-sweep", "1d24ac2541d4754e"},
		{"offline", "full-sweep --min-conc 10 --max-conc 100 --single-node", "2dd53f388ad466a6"},
		{"offline", "full-sweep --precision fp4 --prec fp8 --max-conc 2", "a8f99d21d9864940"},
		{"offline", "runner-model-sweep --runner-type h200", "ba1c789870c8467b"},
		{"offline", "runner-model-sweep --runner-type gb200 --conc 3", "9913b4fb9604e3a1"},
		{"offline", "test-config --config-keys [!s]* --seq-lens 8k256", "53279e830befc79f"},
	} {
		got := matrixOf(t, sampleMaster(c[0]), c[1]).exits(0).stdout
		if hash := fmt.Sprintf("%x", sha256.Sum256([]byte(got))); !strings.HasPrefix(hash, c[2]) {
			t.Errorf("%s: %s: got %s", c[0], c[1], got)
		}
	}
}

func TestMatrixSaysWhatAFilterInventsOrLetsThrough(t *testing.T) {
	for query, want := range map[string]struct {
		warning      string
		jobs, strict int
	}{
		"full-sweep --precision fp8 --min-conc 10 --max-conc 100":              {"invents a concurrency that the config does not list, in 8 of 11 jobs", 11, 8},
		"full-sweep --precision fp4 --max-conc 2":                              {"invents a concurrency", 2, 0},
		"full-sweep --scenario-type fixed-seq-len --max-ep 2":                  {"lowering ep, in 2 of 14 jobs", 14, 12},
		"full-sweep --multi-node":                                              {"--multi-node lets through", 5, 3},
		"full-sweep --seq-lens 8k256":                                          {"--seq-lens lets through", 4, 1},
		"full-sweep --precision fp8 --max-tp 2":                                {"--max-tp or --max-ep lets through", 8, 6},
		"test-config --config-keys large* --seq-lens 1k1k":                     {"--seq-lens lets through", 2, 1},
		"runner-model-sweep --runner-type h200 --conc 3":                       {"--conc invents", 2, 0},
		"runner-model-sweep --runner-type h200 --scenario-type agentic-coding": {"--scenario-type lets through", 2, 0},
	} {
		loose, strict := matrixOf(t, sampleMaster("offline"), query).exits(0, want.warning, "--strict"), matrixOf(t, sampleMaster("offline"), query+" --strict").exits(0)
		if jobs, kept := len(decode[[]any](t, loose.stdout)), len(decode[[]any](t, strict.stdout)); jobs != want.jobs || kept != want.strict || strings.Contains(strict.stderr, "upstream") {
			t.Errorf("%s: %d jobs and %d if strict, want %d and %d\n%s", query, jobs, kept, want.jobs, want.strict, strict.stderr)
		}
	}
	if o := matrixOf(t, sampleMaster("offline"), "full-sweep --min-conc 8 --precision fp8").exits(0); o.stderr != "" {
		t.Errorf("a filter that only selected says %q", o.stderr)
	}
	matrixOf(t, sampleMaster("main"), "full-sweep --precision fp16").exits(0, "[]", "no job passes")
	matrixOf(t, sampleMaster("main"), "runner-model-sweep --runner-type h200").exits(0, `"tp": 2, "pp": 2`, "small_test")
}

func TestMatrixNamesARunnerThatItsFileLacks(t *testing.T) {
	runners := filepath.Join(folder(t, "runners.yaml", "h200: [h200-east_0]\n"), "runners.yaml")
	for _, flag := range []string{"--strict", "--runner-node-filter east"} {
		matrixOf(t, sampleMaster("offline"), "full-sweep "+flag+" --runner-config "+runners).exits(0, `does not list "gb200", the runner of large-fp4-gb200-trt`)
	}
}

func TestMatrixRefusesBadFlags(t *testing.T) {
	for query, phrase := range map[string]string{
		"full-swep":                                 "unknown command",
		"full-sweep --step-size 1":                  "greater than 1",
		"full-sweep --step-size 3 --strict":         "power of 2",
		"full-sweep --min-conc 9 --max-conc 8":      "must not be greater",
		"full-sweep --max-conc many":                "want a whole number",
		"full-sweep --max 4":                        "could be any of",
		"full-sweep --no-evals --all-evals":         "does not go with",
		"full-sweep --seq-lens 1k8k":                "--seq-lens",
		"full-sweep --precision":                    "at least one value",
		"full-sweep --runner-type h20":              `did you mean "h200"`,
		"full-sweep --runner-config none.yaml":      "none.yaml",
		"test-config":                               "--config-keys is needed",
		"test-config --config-keys large-fp4-gb200": "large-fp4-gb200-trt",
		"runner-model-sweep":                        "--runner-type is needed",
		"runner-model-sweep --runner-type h200 --runner-node-filter north": "no node of h200",
	} {
		if o := matrixOf(t, sampleMaster("offline"), query).exits(2, phrase); o.stdout != "" {
			t.Errorf("%s printed %s", query, o.stdout)
		}
	}
	inProcess(t, "matrix").exits(2, "needs a command")
	inProcess(t, "matrix", "full-sweep").exits(2, "--config-files is needed")
	inProcess(t, "matrix", "full-sweep", "--help").exits(0, "Examples:")
}

// BenchmarkMatrix times whole processes. PLATEAU_BENCH_INFERENCEX names upstream's generate_sweep_configs.py.
func BenchmarkMatrix(b *testing.B) {
	corpus := testenv.Corpus(b, "inferencex")
	query := []string{"full-sweep", "--config-files", filepath.Join(corpus, "nvidia-master.yaml"), "--runner-config", filepath.Join(corpus, "runners.yaml")}
	for _, program := range [][3]string{{"plateau", plateauBinary(b), "matrix"}, {"upstream", "python3", os.Getenv("PLATEAU_BENCH_INFERENCEX")}} {
		b.Run(program[0], func(b *testing.B) {
			if program[2] == "" {
				b.Skip("PLATEAU_BENCH_INFERENCEX is not set")
			}
			cpu := 0.0
			for b.Loop() {
				process := exec.Command(program[1], append([]string{program[2]}, query...)...)
				if err := process.Run(); err != nil {
					b.Fatal(err)
				}
				cpu += (process.ProcessState.UserTime() + process.ProcessState.SystemTime()).Seconds()
			}
			b.ReportMetric(1000*cpu/float64(b.N), "cpu-ms/op")
		})
	}
}
