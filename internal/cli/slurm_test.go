package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"plateau/internal/queue"
	"plateau/internal/result"
	"plateau/internal/testenv"
)

func TestSlurmRunsCorpusConfigs(t *testing.T) {
	corpus := testenv.Corpus(t, "perf-sanity")
	for id, nodes := range map[string]int{
		"disagg-e2e-gb300_deepseek-v4-pro-fp4_8k1k_con666_ctx6_dep4_gen1_dep16_eplb384_mtp3_ccb-NIXL": 10,
		"aggr-deepseek_r1_fp4_v2_2_nodes_grace_blackwell-r1_fp4_v2_tep8_mtp3":                         2,
	} {
		l := logIn(t)
		p := l.plateau("run", "--config-dir", corpus, "--case", id, "--engine", "sim", "--on", "slurm", "--partition", "batch", "--set", "loads.rounds=2", "--json").exits(0).point()
		if from := p.Provenance; len(from.Hosts) != nodes || from.SlurmJob == "" || from.Fingerprint == "" || from.EngineVersion == "" || !p.Simulated {
			t.Errorf("%s: %+v", id, from)
		}
	}
}

func TestSlurmRunsTheWideEPSweep(t *testing.T) {
	l := logIn(t, "spec.yaml", inProcess(t, "init", "wide-ep").stdout)
	points := l.submit("--engine", "sim", "--set", "loads.isl=16", "--set", "loads.osl=64", "--max-jobs", "3", "--json").wait().exits(0, "no --segment").points()
	if len(points) != 13 || slices.ContainsFunc(points, func(p result.Point) bool { return p.Kind != result.KindGenOnly }) {
		t.Errorf("%d points, want 13 that are scored from logs", len(points))
	}
	if diff := cmp.Diff(points, plateau(t, l.dir, "score", "out", "--json").exits(0).points()); diff != "" {
		t.Errorf("the run gives other points when it is scored again:\n%s", diff)
	}
}

func TestSlurmRunsLlamaServer(t *testing.T) {
	l := logIn(t, "spec.yaml", fmt.Sprintf(`{model: tiny.gguf, engine: llama.cpp, workers: {server: {command: [%q], options: {threads: 1}}},
loads: [{isl: 1024, osl: 32, concurrency: 2, rounds: 3}]}`, testenv.Need(t, "PLATEAU_TEST_LLAMA_SERVER")))
	testenv.WriteTinyModel(t, filepath.Join(l.dir, "tiny.gguf"))
	p := l.submit("--json").wait().exits(0).point()
	if p.Simulated || p.Server.Totals[result.TotalOutputTokens] != 6*32 || p.Provenance.EngineVersion == "" || len(p.Provenance.Hosts) != 1 {
		t.Errorf("%+v", p)
	}
}

// recorder stands in for a program: it notes its arguments, and runs those from the one that matches a pattern on.
func recorder(pattern string) string {
	return `#!/bin/bash
printf '%s\n' "${0##*/}" "$@" >> "calls/$SLURM_JOB_ID.$(printenv ROLE).$SLURM_PROCID"
while (($#)) && [[ $1 != ` + pattern + ` ]]; do shift; done
exec "$@"
`
}

func TestSlurmStartsEachRankAsPlanned(t *testing.T) {
	const odd = `a b,'c' "d" $(touch hacked) \e`
	l := logIn(t, "calls/.keep", "", "image.sqsh", "", "engine.whl", "", "model/config.json", "{}",
		"nsys", recorder("numactl"), "numactl", recorder("trtllm-*"), "pip", recorder("nothing"), "enroot", recorder("nothing"),
		"nvidia-smi", "#!/bin/sh\necho 'NVIDIA GB200, 580.65'\n",
		"trtllm-llmapi-launch", "#!/bin/sh\n"+`printf '%s\n' "$(hostname) $CUDA_VISIBLE_DEVICES" "$ODD" "$HF_TOKEN${PLATEAU_SECRETS:-}" > "calls/$ROLE$SLURM_PROCID"
[ "$SLURM_PROCID" = 0 ] || exec sleep 600
exec "$@"`,
		"trtllm-serve", fmt.Sprintf(`#!/bin/bash
if [[ $1 == disaggregated ]]; then exec %[1]q sim --as trtllm --role router --config "$3" --host 0.0.0.0 --port "$(sed -n 's/^port: //p' "$3")"; fi
exec %[1]q sim --as trtllm --role "$ROLE" --step-ms 60 "${@:2}"`, plateauBinary(t)))
	l.write("spec.yaml", fmt.Sprintf(`
model: model
engine: trtllm
packing: compact
site: {gpus_per_node: 4, image: %[1]s/image.sqsh, mounts: ["%[1]s:%[1]s"]}
install: {wheel: "*.whl"}
workers:
  prefill: {tp: 2, env: {ROLE: prefill, ODD: &odd %[2]q}, options: &options {cache_transceiver_config: {backend: UCX}}}
  decode: {tp: 6, attention_dp: true, numa: memory, nsys: 10-20, env: {ROLE: decode, ODD: *odd, HF_TOKEN: hf_s3cr3t}, options: *options}
loads: %[3]s`, l.dir, odd, twoLoads))
	l.usePrograms()
	p := l.submit("--json").wait().exits(0).point()

	from := p.Provenance
	first, second := from.Hosts[0], from.Hosts[1]
	for rank, want := range map[string]string{"decode0": first + " 0", "decode3": first + " 3", "decode5": second + " 1", "prefill1": second + " 2,3"} {
		secret := map[bool]string{true: "hf_s3cr3t"}[strings.HasPrefix(rank, "decode")]
		if diff := cmp.Diff(want+"\n"+odd+"\n"+secret+"\n", read(t, l.dir, "calls", rank)); diff != "" {
			t.Errorf("%s:\n%s", rank, diff)
		}
	}
	for caller, phrases := range map[string][]string{
		".decode.4": {"nsys\nprofile\n", "numactl\n-m\n0,1\n"},
		"..1":       {"pip\ninstall\n" + l.dir + "/engine.whl\n", "enroot\nremove\n"},
	} {
		for _, phrase := range phrases {
			if calls := read(t, l.dir, "calls", from.SlurmJob+caller); !strings.Contains(calls, phrase) {
				t.Errorf("no %q in %q", phrase, calls)
			}
		}
	}
	if steps := read(t, os.Getenv("PLATEAU_TEST_SLURM"), "log/pyxis.jsonl"); !strings.Contains(steps, l.dir+"/image.sqsh") || strings.Contains(steps, "s3cr3t") {
		t.Errorf("pyxis was not given the image, or was given a secret")
	}
	if from.GPU != "NVIDIA GB200" || from.Driver != "580.65" || from.Image != l.dir+"/image.sqsh" || from.Environment["decode"]["HF_TOKEN"] != "***" ||
		from.Environment["decode"]["TLLM_PROFILE_START_STOP"] != "10-20" || from.Environment["decode"]["PATH"] != "" {
		t.Errorf("%+v", from)
	}
	for _, file := range filesUnder(t, filepath.Join(l.dir, "out")) {
		if strings.Contains(read(t, l.dir, "out", file), "hf_s3cr3t") {
			t.Errorf("%s has a secret", file)
		}
	}
}

func TestSlurmTakesOddPathsAndValues(t *testing.T) {
	t.Parallel()
	const odd = `a b,'c' "d" $(touch hacked) 100%j`
	l := logIn(t, odd+"/spec.yaml", simSpec("", twoLoads))
	out := odd + "/" + odd
	l.plateau("run", odd+"/spec.yaml", "--on", "slurm", "--out", out, "--detach", "--sbatch=--comment="+odd, "--sbatch=--hold", "--model", "m"+odd,
		"--sbatch=--export=NONE", "--set", "api_key=s3cr3t-key").exits(0)
	id := l.jobs("%i")[0]
	if comment := l.do("squeue", "--noheader", "--jobs="+id, "--format=%k").stdout; comment != odd+"\n" {
		t.Errorf("Slurm got the comment %q", comment)
	}
	l.do("scontrol", "release", id).exits(0)
	l.plateau("status", out, "--follow").exits(0, "2/2")
	if p := decode[result.Results](t, read(t, l.dir, out, "results.json")).Points[0]; p.Provenance.Model != "m"+odd {
		t.Errorf("the model is %q", p.Provenance.Model)
	}
	if slices.ContainsFunc(filesUnder(t, l.dir), func(file string) bool { return filepath.Base(file) == "hacked" }) {
		t.Error("a name was run as a command")
	}
}

func TestSlurmKeepsToTheCapAndCancelsFromAnotherShell(t *testing.T) {
	t.Parallel()
	l := withFault(t, "")
	l.submit(append(endless, "--set", "sweep=[{n: [1, 2, 3]}]", "--max-jobs", "2", "--detach")...).wait().exits(0)
	l.awaitPoints(2)
	l.wantStates(queue.Measuring, queue.Measuring, queue.Queued)
	l.plateau("resume", "out", "--detach").exits(0)
	if reasons := l.jobs("%r"); !slices.Equal(reasons, []string{"None", "None", "Dependency"}) {
		t.Errorf("want the same three jobs, the last one waiting: %v", reasons)
	}
	l.env = []string{"SCANCEL_PARTITION=other", "SQUEUE_NAMES=other"}
	l.plateau("cancel", "out").exits(0, "cancelled")
	l.env = nil
	l.wantValid("first", "first")
	l.plateau("status", "out").exits(exitInvalid, "missing")
}

func TestSlurmUsesAnAllocationThatExists(t *testing.T) {
	t.Parallel()
	l := withFault(t, "")
	run := []string{plateauBinary(t), "run", "spec.yaml", "--on", "slurm", "--set", "sweep=[{n: [1, 2]}]", "--set", "loads.rounds=1", "--json"}
	l.do(append([]string{"salloc", "--nodes=1"}, run...)...).exits(exitBadInput, "it needs 2 nodes")
	points := l.do(append([]string{"salloc", "--nodes=2", "--gpus-per-node=4"}, run...)...).exits(0).points()
	if len(points) != 4 || points[0].Provenance.SlurmJob == "" || points[0].Provenance.SlurmJob != points[3].Provenance.SlurmJob {
		t.Errorf("want four points from one Slurm job: %+v", points)
	}

	l.plateau("plan", "spec.yaml", "--set", "loads.rounds=1", "--emit", "jobs").exits(0)
	id := strings.TrimSpace(l.do("sbatch", "--parsable", "jobs/job/job.sbatch").exits(0).stdout)
	eventually(t, "the job has ended", func() bool { return len(l.jobs("%i")) == 0 })
	l.plateau("status", "jobs/job/run-"+id).exits(0, "2/2")
}

func TestSlurmSharesALoadAmongClients(t *testing.T) {
	t.Parallel()
	l := withFault(t, "")
	loads := "loads=[{isl: 8-40, osl: 2-5, concurrency: 5, rounds: 3}, {name: open, isl: 8-40, osl: 2-5, rate: 10, num_prompts: 11}]"
	alone := plateau(t, l.dir, "run", "spec.yaml", "--set", loads, "--json").exits(0).points()
	shared := l.submit("--set", loads, "--clients", "2", "--json").wait().exits(0).points()
	for i, p := range alone {
		want := result.Metrics{}
		for _, name := range []string{"completed", "total_input_tokens", "total_output_tokens"} {
			want[name] = p.Metrics[name]
		}
		wantMetrics(t, shared[i], want)
		wantAtLeast(t, shared[i], "median_ttft_ms", 100)
	}
	if a, b := read(t, l.dir, "out/jobs/job/attempt-1/client-0.hosts"), read(t, l.dir, "out/jobs/job/attempt-1/client-1.hosts"); a == b {
		t.Errorf("both clients ran on %s", a)
	}
}

func TestSlurmChecksPathsWhereTheyCanBeSeen(t *testing.T) {
	t.Parallel()
	l := logIn(t, "spec.yaml", "{model: m, engine: vllm, workers: {server: {tp: 1}}, loads: "+twoLoads+"}", "raid/.keep", "")
	model := l.dir + "/raid/model"
	l.submit("--model", model).wait().exits(exitBadInput, model+" does not exist", "node_paths")
	l.submit("--model", model, "--set", "site.node_paths=["+l.dir+"/raid]").wait().exits(exitFailed, "on node", model+": no such file")
	if _, err := os.Stat(filepath.Join(l.dir, "out/jobs/spec/attempt-1/server.log")); err == nil {
		t.Error("the server was started all the same")
	}
	l.env = []string{"SLURM_SANDBOX_PYXIS=0"}
	l.submit("--out", "other", "--image", "registry#image").wait().exits(exitBadInput, "needs pyxis")
}

func TestSlurmCarriesATokenizerToTheNodes(t *testing.T) {
	t.Parallel()
	const snapshot = "cache/models--org--name/snapshots/0123456789012345678901234567890123456789/"
	models := filepath.Join(testenv.Need(t, "PLATEAU_TEST_TOKENIZERS"), "tokenizer-qwen3/models")
	l := logIn(t, snapshot+"tokenizer.json", read(t, models, "tokenizer.json"), snapshot+"tokenizer_config.json", "{}",
		"cache/models--org--name/refs/main", filepath.Base(snapshot),
		"spec.yaml", fmt.Sprintf(`{model: org/name, engine: command, workers: {server: {command: [%q, sim, --host, "{host}", --port, "{port}", --step-ms, 60]}},
loads: [{prompts: text, isl: 16, osl: 2, concurrency: 1, rounds: 2}]}`, plateauBinary(t)))
	l.env = []string{"HF_HUB_CACHE=" + l.dir + "/cache"}
	l.submit("--detach", "--sbatch=--hold").wait().exits(0)
	l.rename("cache", "gone")
	l.do("scontrol", "release", l.jobs("%i")[0]).exits(0)
	l.plateau("status", "out", "--follow").exits(0, "1/1")
}

func TestSlurmStagesTheBuildThatTheNodesNeed(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the nodes are made to look like arm64")
	}
	l := logIn(t, "spec.yaml", simSpec("", twoLoads), "builds/.keep", "")
	scontrol := strings.TrimSpace(l.do("which", "scontrol").exits(0).stdout)
	l.write("scontrol", fmt.Sprintf("#!/bin/sh\n%q \"$@\" | sed s/Arch=x86_64/Arch=aarch64/\n", scontrol))
	l.usePrograms()
	l.submit("--set", "site.binaries=builds").wait().exits(exitBadInput, "the nodes are aarch64", "GOARCH=arm64 go build -o "+l.dir+"/builds/plateau-linux-arm64")

	build := exec.Command("go", "build", "-C", "../..", "-o", l.dir+"/builds/plateau-linux-arm64", "./cmd/plateau")
	build.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	// The job then finds that its nodes are not what Slurm said.
	l.submit("--set", "site.binaries=builds").wait().exits(exitFailed, "an architecture that the run has no plateau for")
	if read(t, l.dir, "out/bin/plateau-aarch64") != read(t, l.dir, "builds/plateau-linux-arm64") {
		t.Error("the run has another build")
	}
}
