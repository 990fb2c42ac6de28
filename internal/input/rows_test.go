package input

import (
	"path/filepath"
	"strings"
	"testing"
)

const harnessConfig = `slurm: {partition: theirs}
benchmark: {mode: e2e, concurrency_list: "8 16 32", input_length: 1024, output_length: 128, use_nv_sa_benchmark: true, benchmark_ratio: 0.8}
hardware: {gpus_per_node: 4, num_ctx_servers: 1, num_gen_servers: 1}
environment: {container_image: /images/old.sqsh, model_path: /models/Large}
worker_config:
  ctx: {tensor_parallel_size: 4, moe_expert_parallel_size: 4, enable_attention_dp: true}
  gen: {tensor_parallel_size: 8, moe_expert_parallel_size: 8, enable_attention_dp: true, print_iter_log: true, max_batch_size: 8}
`

const matrixRow = `{"image": "registry.example#trtllm:2", "model": "example/Large", "model-prefix": "large", "precision": "fp4", "framework": "trt",
"runner": "gb300-east_1", "isl": 1024, "osl": 128, "spec-decoding": "none", "conc": [8, 32], "exp-name": "large", "disagg": true, "run-eval": false,
"prefill": {"num-worker": 1, "tp": 4, "ep": 4, "dp-attn": true, "additional-settings": ["CONFIG_FILE=configs/large.yaml"]},
"decode": {"num-worker": 1, "tp": 8, "ep": 8, "dp-attn": true}}`

// ofRows puts rows and their config in a checkout, with each pair of texts replaced in both.
func ofRows(tb testing.TB, rows string, changes ...string) Request {
	dir, change := tb.TempDir(), strings.NewReplacer(changes...)
	write(tb, dir, "configs/large.yaml", change.Replace(harnessConfig))
	return Request{Files: []string{write(tb, dir, "out/rows.json", change.Replace(rows))}}
}

func TestARowChoosesItsLoadsImageAndLabels(t *testing.T) {
	job := must(t, ofRows(t, "["+matrixRow+"]")).Jobs[0]
	if len(job.Loads) != 2 || job.Loads[1].Concurrency != 32 || job.Site.Image != "registry.example#trtllm:2" || job.Site.Partition != "theirs" {
		t.Errorf("got %+v on %+v", job.Loads, job.Site)
	}
	if l := job.Labels; l["hw"] != "gb300-east_1" || l["model"] != "example/Large" || l["isl"] != "1024" || l["source_config"] != "large.yaml" {
		t.Errorf("got %v", l)
	}

	const imported = "/images/registry.example_trtllm_2.sqsh"
	job = must(t, ofRows(t, matrixRow, "/images/old.sqsh", imported)).Jobs[0]
	if job.Site.Image != imported || job.Labels["image"] != "registry.example#trtllm:2" {
		t.Errorf("the row's own image, imported: got %s, labelled %s", job.Site.Image, job.Labels["image"])
	}

	request := ofRows(t, matrixRow, "/models/Large", "/models/Small")
	request.SiteFlags = map[string]SiteFlag{"image": {"--image", "other:1"}}
	result := must(t, request)
	wantWarning(t, result, "the workers load /models/Small")
	if wantWarning(t, result, "other:1 takes the place"); result.Jobs[0].Labels["image"] != "other:1" {
		t.Errorf("an image that is not run is in the labels: %v", result.Jobs[0].Labels)
	}
}

func TestAnOfflineRowCountsDecodeSteps(t *testing.T) {
	load := must(t, ofRows(t, matrixRow, "e2e", "gen_only", `"none"`, `"offline"`, "[8, 32]", "[16]", `"osl": 128`, `"osl": 64`)).Jobs[0].Loads[0]
	if load.Name != "con16_isl1024_steps64" || load.Traffic.DecodeSteps != 64 || load.NumPrompts != 16 {
		t.Errorf("got %+v", load)
	}
}

func TestARowOfTheMainRevisionKeepsItsComponents(t *testing.T) {
	labels := must(t, ofRows(t, matrixRow, `"tp": 4,`, `"tp": 4, "pp": 1,`, `"disagg"`, `"router": {"name": "r", "version": "1"}, "kv-p2p-transfer": "nixl", "disagg"`)).Jobs[0].Labels
	if _, found := labels["recipe_fingerprint"]; !found || labels["router_version"] != "1" || labels["kv_p2p_transfer"] != "nixl" {
		t.Errorf("got %v", labels)
	}
}

func TestARowMayNameASpec(t *testing.T) {
	request := ofRows(t, matrixRow, "configs/large.yaml", "anywhere/own.yaml", `"trt"`, `"vllm"`, `"decode": {"num-worker": 1`, `"decode": {"num-worker": 0`)
	request.ConfigDirs = []string{t.TempDir()}
	write(t, request.ConfigDirs[0], "own.yaml", "engine: vllm\nworkers: {server: {tp: 4, ep: 4, attention_dp: true}}\nloads: [{isl: 1024, osl: 128, concurrency: [4, 8, 32]}]\n")
	if job := must(t, request).Jobs[0]; job.ID != "own" || job.Client.Model != "example/Large" || len(job.Loads) != 2 {
		t.Errorf("got %+v", job)
	}
}

func TestARowIsHeldAgainstItsConfig(t *testing.T) {
	for _, c := range [][3]string{
		{`"tp": 8`, `"tp": 16`, "rows.json:4: decode.tp: the row says 16, but its job from large.yaml has 8 (row 1)"},
		{`"ep": 4`, `"ep": 1`, "prefill.ep: the row says 1"},
		{`"tp": 8`, `"tp": 8, "pp": 2`, "decode.pp: the row says 2"},
		{`"dp-attn": true}`, `"dp-attn": false}`, "decode.dp-attn: the row says false"},
		{"num_ctx_servers: 1", "num_ctx_servers: 2", "prefill.num-worker: the row says 1"},
		{"[8, 32]", "[8, 64]", "conc: large.yaml has no load at [64] (row 1)"},
		{"[8, 32]", "[64]", "conc: the row says [64]"},
		{"[8, 32]", "[]", "conc: is needed"},
		{`"isl": 1024`, `"isl": 8192`, "isl: the row says 8192"},
		{`"osl": 128`, `"osl": 1024`, "osl: the row says 1024"},
		{`"none"`, `"mtp"`, "has 0 draft tokens"},
		{`"none"`, `"offline"`, "one decode worker and one concurrency"},
		{"e2e", "gen_only", "which means the mode e2e"},
		{`"trt"`, `"dynamo-trt"`, "framework: the row says dynamo-trt"},
		{`"precision": "fp4",`, "", "precision: is needed"},
		{`"run-eval"`, `"eval-only": true, "run-eval"`, "does not test accuracy"},
		{`"run-eval"`, `"scenario-type": "agentic-coding", "run-eval"`, "does not replay"},
		{`"osl": 128`, `"osl": 0`, "osl: must be from 1"},
		{"gb300-east_1", "", "runner: is needed"},
		{`"conc": [8, 32],`, "", "conc: is needed"},
		{`"disagg": true`, `"disagg": false`, "disagg: the row says false"},
		{"CONFIG_FILE", "NODES", "no CONFIG_FILE"},
		{"configs/large", "recipes/large", "srt-slurm recipe"},
		{"configs/large", "other/large", "other/large.yaml is not found: name the checkout"},
		{"worker_config", "backend", "is neither a config"},
	} {
		wantRefusal(t, ofRows(t, "["+matrixRow+"]", c[0], c[1]), c[2])
	}
	wantRefusal(t, ofRows(t, "["+matrixRow+`, {"runner": "h200", "conc": 4, "tp": 8}]`), "a single-node row", "(row 2)")
	wantRefusal(t, ofRows(t, "[]"), "no job passes")
	wantRefusal(t, ofRows(t, "["+matrixRow+", null]"), "the row is empty (row 2)")
	wantRefusal(t, ofText(t, "key: {runner: h200, scenarios: {}}"), "is a master config")
	overridden := ofRows(t, matrixRow)
	overridden.Overrides = []string{"hardware.num_ctx_servers=3"}
	wantRefusal(t, overridden, "prefill.num-worker: the row says 1, but its job from large.yaml has 3")
}

func TestRowsOfOneConfigGetJobsOfTheirOwn(t *testing.T) {
	if jobs := must(t, ofRows(t, "["+strings.Repeat(matrixRow+",", 4)+matrixRow+"]")).Jobs; len(jobs) != 5 {
		t.Errorf("got %d jobs", len(jobs))
	}
}

func TestARowTakesItsRunnersSite(t *testing.T) {
	sites := t.TempDir()
	write(t, sites, "gb300-east.yaml", "partition: east\n")
	write(t, sites, "gb300-east_2.yml", "partition: node\n")
	write(t, sites, "GB200-west.yaml", "partition: west\n")
	on := func(runners ...string) Request {
		var rows []string
		for _, runner := range runners {
			rows = append(rows, strings.Replace(matrixRow, "gb300-east_1", runner, 1))
		}
		request := ofRows(t, "["+strings.Join(rows, ",")+"]")
		request.SiteFile, request.SiteFlags = sites, map[string]SiteFlag{"account": {"--account", "ours"}}
		return request
	}
	var got []string
	for _, job := range must(t, on("gb300-east_1", "gb300-east_2", "cluster:gb200-west")).Jobs {
		got = append(got, job.ID, job.Site.Partition, job.Site.Account)
	}
	if want := "large east ours large-gb300-east_2 node ours large-cluster_gb200-west west ours"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
	wantRefusal(t, on("../h200_0"), "runner: there is no ../h200.yaml in "+sites+", which has gb200-west, gb300-east")

	shared := on("gb300-east_1", "cluster:gb200-west")
	shared.SiteFile = filepath.Join(sites, "gb300-east.yaml")
	wantRefusal(t, shared, "cannot share a site")

	noRow := ofText(t, plain)
	noRow.SiteFile = sites
	wantRefusal(t, noRow, "only a matrix row chooses among the sites")
}

func FuzzMatrixRows(f *testing.F) {
	f.Add("[" + matrixRow + "]")
	f.Add(strings.Replace(matrixRow, `"none"`, `"offline"`, 1))
	f.Fuzz(func(t *testing.T, rows string) {
		if result, err := try(ofRows(t, rows)); err == nil && len(result.Jobs) == 0 {
			t.Error("no job and no fault")
		}
	})
}
