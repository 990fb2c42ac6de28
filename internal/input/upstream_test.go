package input

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"plateau/internal/plan"
	"plateau/internal/queue/slurm"
	"plateau/internal/testenv"
	"plateau/internal/yamlfile"
)

const harness = `slurm:
  partition: theirs
  account: theirs
  job_time: 12:00:00
  script_file: x.slurm
benchmark:
  mode: gen_only
  streaming: false
  concurrency_list: '4'
  input_length: 1000
  output_length: 100
  dataset_file: /data/sets/prompts.json
hardware: {gpus_per_node: 4, num_ctx_servers: 1, num_gen_servers: 1}
environment:
  model_path: /data/models/M
  container_image: <container_image>
  worker_env_var: A=1 "B=x y" A=2
worker_config:
  ctx:
    tensor_parallel_size: 2
    max_seq_len: 1000
    cache_transceiver_config: &t {backend: UCX}
  gen:
    tensor_parallel_size: 4
    max_batch_size: 8
    max_num_tokens: 16
    max_seq_len: 1100
    speculative_config: {decoding_type: MTP, num_nextn_predict_layers: 1}
    cache_transceiver_config: *t
`

const aggregated = `metadata: {model_name: gpt_oss_120b_fp4, precision: fp4}
server_configs:
  - name: a-1
    gpus: 2
    tensor_parallel_size: 2
    cuda_graph_config: null
    speculative_config: {speculative_model: drafts/d}
    client_configs:
      - {concurrency: 2, random_range_ratio: 0.2}
      - {concurrency: 4, random_range_ratio: 0.2, use_nv_sa_benchmark: true}
      - {concurrency: 8, dataset_file: sets/d.json}
  - client_configs: [{}]
`

func readJSON[T any](t *testing.T, path ...string) (value T) {
	if err := json.Unmarshal([]byte(readText(t, path...)), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func readText(t *testing.T, path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestEveryPerfSanityCaseHasItsExpectedSize(t *testing.T) {
	type client struct {
		Name                  string
		Concurrency, ISL, OSL int
		NumPrompts            int `json:"num_prompts"`
	}
	type sized struct {
		ID, Mode  string
		Nodes     int
		PerNode   *int `json:"gpus_per_node"`
		TotalGPUs int  `json:"total_gpus"`
		GPUsUsed  int  `json:"gpus_used"`
		Clients   []client
	}
	dir := testenv.Corpus(t, "perf-sanity")
	cases := readJSON[struct{ Cases []sized }](t, dir, "expected.json").Cases
	for _, want := range cases {
		uploaded := "perf/test_perf_sanity.py::test_e2e[" + strings.Replace(want.ID, "-", "_upload-", 1) + "]"
		job := must(t, Request{Cases: []string{uploaded}, ConfigDirs: []string{dir}}).Jobs[0]
		got := sized{job.ID, job.Mode, job.Nodes, job.GPUsPerNode, job.TotalGPUs, job.GPUsUsed, nil}
		for _, l := range job.Loads {
			got.Clients = append(got.Clients, client{l.Name, l.Concurrency, l.ISL, l.OSL, l.NumPrompts})
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
	if len(cases) != 33 {
		t.Errorf("%d cases", len(cases))
	}
}

func TestEveryGenOnlyConfigHasItsExpectedLayout(t *testing.T) {
	type layout struct {
		Nodes, Ntasks, Concurrency int
		Gate                       int      `json:"req_queues_size"`
		Tokens                     int      `json:"timed_max_tokens"`
		Ctx                        []string `json:"ctx_urls"`
		Gen                        []string `json:"gen_urls"`
		Router                     string
	}
	dir := testenv.Corpus(t, "gen-only")
	for name, want := range readJSON[map[string]layout](t, dir, "expected.json") {
		job := must(t, Request{Files: []string{filepath.Join(dir, "configs", name)}}).Jobs[0]
		addresses := map[string][]string{}
		for _, p := range job.Processes {
			addresses[p.Role] = append(addresses[p.Role], fmt.Sprintf("<node%d_placeholder>:%d", p.Placement[0].Node, p.Port))
		}
		got := layout{job.Nodes, job.TotalGPUs, job.Loads[0].Concurrency, job.Gate, job.Loads[0].OSL, addresses["prefill"], addresses["decode"], addresses["router"][0]}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestFilesEnvironmentAndSbatchAgreeWithUpstreamsDryRun(t *testing.T) {
	dir := testenv.Corpus(t, "gen-only")
	goldens, _ := filepath.Glob(filepath.Join(dir, "dry-run/*"))
	for _, golden := range goldens {
		job := must(t, Request{Files: []string{filepath.Join(dir, "configs", filepath.Base(golden)+".yaml")}}).Jobs[0]
		for ours, theirs := range map[string]string{"prefill.yaml": "ctx_config.yaml", "decode.yaml": "gen_config.yaml", "router.yaml": "server_config_base.yaml"} {
			if text := strings.NewReplacer("{node", "<node", "}:", "_placeholder>:", `}"`, `_placeholder>"`).Replace(job.Files[ours]); !sameToPyYAML(t, readText(t, golden, theirs), text) {
				t.Errorf("%s is not %s:\n%s", ours, theirs, text)
			}
		}
		env := readJSON[map[string]map[string]string](t, golden, "env_vars.json")
		for _, p := range job.Processes {
			want := env["server_env_var"]
			if own := map[string]string{"prefill": "ctx", "decode": "gen"}[p.Role]; own != "" {
				want = map[string]string{"CUDA_VISIBLE_DEVICES": "0,1,2,3", "UCX_TLS": "cuda_ipc,cuda_copy,sm,self,tcp"}
				maps.Copy(want, env["worker_env_var"])
				if maps.Copy(want, env[own+"_worker_env_var"]); own == "ctx" {
					delete(want, "TRTLLM_DISABLE_KV_CACHE_TRANSFER_OVERLAP") // it has hung ctx workers
				}
			}
			if diff := cmp.Diff(want, p.Env); diff != "" {
				t.Errorf("%s:\n%s", p.Name, diff)
			}
		}
		theirs, _, _ := strings.Cut(readText(t, golden, "sbatch.txt"), " /opt/")
		want := slices.DeleteFunc(strings.Fields(theirs)[1:], func(option string) bool { return strings.HasPrefix(option, "--error") })
		if diff := cmp.Diff(want, slurm.Options(&job, "/data/run")); diff != "" {
			t.Error(diff)
		}
	}
}

func TestAnyConfigPlansTheSameAsItsPrintedSpec(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(testenv.Corpus(t, "perf-sanity"), "*.yaml"))
	more, _ := filepath.Glob(filepath.Join(testenv.Corpus(t, "gen-only"), "configs/*.yaml"))
	for _, path := range append(paths, more...) {
		original := must(t, Request{Files: []string{path}, SiteFlags: map[string]SiteFlag{"models": {"--models", "/m"}}})
		text, err := yamlfile.Text(original.Documents...)
		if err != nil {
			t.Fatal(err)
		}
		incidental := func(p cmp.Path) bool { return slices.Contains([]string{"Dir", "Origins", "CannotRun"}, p.String()) }
		if diff := cmp.Diff(original.Jobs, must(t, ofText(t, text)).Jobs, cmp.FilterPath(incidental, cmp.Ignore())); diff != "" {
			t.Errorf("%s:\n%s", path, diff)
		}
	}
}

func TestAnAggregatedConfig(t *testing.T) {
	request := ofText(t, aggregated)
	request.SiteFlags = map[string]SiteFlag{"models": {"--models", "/m"}}
	result := must(t, request)
	wantWarning(t, result, "unused: metadata.precision, server_configs[0].gpus")
	job := result.Jobs[0]
	var got []string
	for _, l := range job.Loads {
		got = append(got, fmt.Sprintln(l.Name, l.Traffic.ISL, l.Traffic.Prompts, l.Traffic.DatasetPath))
	}
	want := []string{"con2_iter1_isl1024_osl1024 {819 1228} ids \n", "con4_iter1_isl1024_osl1024 {204 1024} text \n", "con8_iter1_isl1024_osl1024 {0 0} text /m/sets/d.json\n"}
	if diff := cmp.Diff(want, got); diff != "" || job.Client.Model != "/m/gpt_oss/gpt-oss-120b" ||
		job.Files["server.yaml"] != "tensor_parallel_size: 2\ncuda_graph_config: null\nspeculative_config: {speculative_model: /m/drafts/d}\n" ||
		result.Jobs[1].ID != "aggr-spec-gpt_oss_120b_fp4_tp1_ep1_pp1_cp1_bs512_attnTRTLLM_moe" {
		t.Error(diff, job.Client.Model, job.Files, result.Jobs[1].ID)
	}
	if job = must(t, ofText(t, aggregated)).Jobs[0]; len(job.CannotRun) != 2 {
		t.Errorf("without a folder of models, a run lacks %q", job.CannotRun)
	}
	for id, phrase := range map[string]string{
		"aggr-spec-a-2": `did you mean "a-1"?`, "aggr-spek": `did you mean "spec"?`, "disagg-e2e-spec": "this is an aggregated config",
		"disagg-gen_olny-spec": `did you mean "gen_only"?`, "spec": "is no test id",
	} {
		wantRefusal(t, Request{Files: request.Files, Cases: []string{id}}, phrase)
	}
	wantRefusal(t, ofText(t, strings.NewReplacer("concurrency: 2", "concurency: 2", "tensor_parallel", "tensor_parallal").Replace(aggregated)),
		`:9: unknown key "concurency"; did you mean "concurrency"?`, `:5: unknown key "tensor_parallal_size"`)
}

func TestTheHarnessesDefectsAreNotReproduced(t *testing.T) {
	result := must(t, ofText(t, harness))
	job := result.Jobs[0]
	if env := job.Processes[0].Env; job.Loads[0].Traffic.Stream || job.TimeLimit().String() != "12:00:00" || env["A"] != "2" || env["B"] != "x y" {
		t.Errorf("stream %v, time %v, environment %v", job.Loads[0].Traffic.Stream, job.TimeLimit(), env)
	}
	wantWarning(t, result, ":16: environment.container_image: <container_image> is a placeholder")

	for _, list := range []string{"'4,8'", "'4 8'", "[4, 8]", "4,8"} {
		jobs := must(t, ofText(t, strings.Replace(harness, "'4'", list, 1))).Jobs
		if len(jobs) != 2 || jobs[0].Gate != 4 || jobs[1].Gate != 8 || jobs[1].Loads[0].NumPrompts != 8 || jobs[1].Loads[0].Warmup != 0 {
			t.Errorf("%s: %+v", list, jobs)
		}
	}
	for packing, want := range map[string]string{"whole-node": "[{0 [0 1]}] [{1 [0 1 2 3]}]", "compact": "[{1 [0 1]}] [{0 [0 1 2 3]}]"} {
		request := ofText(t, strings.Replace(harness, "'4'", "4", 1))
		request.Packing = packing
		if processes := must(t, request).Jobs[0].Processes; fmt.Sprint(processes[0].Placement, processes[1].Placement) != want {
			t.Errorf("%s: %+v", packing, processes)
		}
	}

	faulty := strings.NewReplacer("gen_only", "gen-only", "output_length: 100", "output_length: 101", "num_gen_servers", "num_gen_server").Replace(harness)
	wantRefusal(t, ofText(t, faulty), `:7: benchmark.mode: "gen-only" is unknown; did you mean "gen_only"?`,
		":10: benchmark.input_length: requests of 1101 tokens do not fit the decode worker's max_seq_len of 1100", `:13: unknown key "num_gen_server"`)
	wantRefusal(t, ofText(t, harness, "worker_config.gen.max_num_tokens=7"), ":9: benchmark.concurrency_list: 4 requests are more than a decode worker's capacity of 3")
}

func TestAConcurrencyAboveCapacityIsCappedOnlyInPerfSanity(t *testing.T) {
	wantRefusal(t, ofText(t, harness, "benchmark.concurrency_list=9"), "can never fill")
	result := must(t, ofText(t, "metadata: {model_name: m}\n"+harness, "benchmark.concurrency_list=9"))
	if wantWarning(t, result, "the fill gate is capped"); result.Jobs[0].Gate != 8 || result.Jobs[0].Loads[0].Concurrency != 9 {
		t.Errorf("%+v", result.Jobs[0])
	}
}

func TestFlagsBeatTheSiteFileWhichBeatsTheConfig(t *testing.T) {
	request := ofText(t, harness)
	request.SiteFile = write(t, t.TempDir(), "site.yaml", "partition: site\naccount: site\nmodels: /m\ndatasets: /d\n")
	request.SiteFlags = map[string]SiteFlag{"partition": {"--partition", "flag"}}
	job := must(t, request).Jobs[0]
	got := fmt.Sprintln(job.Site.Partition, job.Site.Account, job.Client.Model, job.Loads[0].Traffic.DatasetPath,
		job.Origins["partition"], filepath.Base(job.Origins["account"]), filepath.Base(job.Origins["time"]))
	if want := "flag site /m/M /d/prompts.json --partition site.yaml:2 spec.yaml:4\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestARehearsalKeepsTheTopologyAndSaysWhatItChanged(t *testing.T) {
	request := ofText(t, wideEP(t))
	request.Options = plan.Options{Engine: "sim", MaxStreams: 10_000}
	jobs := must(t, request).Jobs
	kept, capped := jobs[2], jobs[12]
	if len(kept.Processes) != 4 || kept.Gate != 8192 || capped.Gate != 10_000 || capped.Loads[0].NumPrompts != 16384 ||
		!strings.Contains(strings.Join(capped.Rehearsal, "\n"), "concurrency 10000") || capped.Processes[3].Env["TLLM_BENCHMARK_REQ_QUEUES_SIZE"] != "10000" {
		t.Errorf("%+v\n%+v", kept, capped)
	}
}
