package input

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"plateau/examples"
	"plateau/internal/plan"
	"plateau/internal/testenv"
)

func wideEP(tb testing.TB) string {
	text, err := examples.Files.ReadFile("wide-ep.yaml")
	if err != nil {
		tb.Fatal(err)
	}
	return string(text)
}

func TestTheWideEPSweepHasUpstreamsJobs(t *testing.T) {
	result := must(t, ofText(t, wideEP(t)))
	var got []string
	for _, job := range result.Jobs {
		options := strings.Join(strings.Fields(job.Files["decode.yaml"]), " ")
		_, slots, _ := strings.Cut(options, "num_slots: ")
		_, memory, _ := strings.Cut(options, "fraction: ")
		got = append(got, fmt.Sprintf("%d %d %d %.3s %.3s", job.Nodes, len(job.Processes)-2, job.Gate, memory, slots))
	}
	want := []string{
		"3 1 8 0.8 ", "3 1 512 0.8 ", "4 2 8192 0.8 ",
		"5 1 16 0.7 ", "5 1 16 0.7 256", "5 1 16 0.7 288", "5 1 1024 0.7 ", "5 1 1024 0.7 256", "5 1 1024 0.7 288",
		"7 3 16384 0.7 ", "7 3 16384 0.7 256", "7 3 16384 0.7 288", "11 3 16384 0.7 288",
	}
	if diff := cmp.Diff(want, got); diff != "" || len(result.Warnings) > 0 {
		t.Error(diff, result.Warnings)
	}
	for override, phrase := range map[string]string{
		"workers.decode.eplb_slots=260":                               "260 EPLB slots cannot be dealt evenly to 8",
		"workers.decode.mtp=1":                                        "can never fill",
		"workers.decode.options.tensor_parallel_size=4":               "but the option tensor_parallel_size is 4",
		"workers.decode.options.cache_transceiver_config.backend=MPI": "use UCX or NIXL",
		"workers.prefill.options.max_seq_len=1000":                    "requests of 1024 tokens do not fit the prefill worker's",
		"workers.prefill.options.max_num_token=1":                     "", // it has the real key too, so this one is the engine's
		"loads.concurrency=24":                                        "not one of the CUDA graph sizes",
		"loads.warmup=1":                                              "would use up the fill gate",
		"site.nvlink_domain=7":                                        "needs 8 nodes, and an NVLink domain has 7",
		"engine=sglang":                                               "needs a fill gate",
	} {
		if request := ofText(t, wideEP(t), override); phrase == "" {
			must(t, request)
		} else {
			wantRefusal(t, request, phrase)
		}
	}
}

func TestCommandLines(t *testing.T) {
	const head = "{model: org/m, site: {gpus_per_node: 4}, loads: [{isl: 1024, osl: 128, concurrency: 8}], "
	for text, want := range map[string][]string{
		"engine: llama.cpp, workers: {server: {options: {t: 2, flash_attn: on, mmap: false, mlock: true}}}": {
			"llama-server --hf-repo org/m --alias org/m --host {node0} --port 8000 --metrics -t 2 --flash-attn on --no-mmap --mlock --parallel 8 --ctx-size 11264",
		},
		"engine: trtllm, workers: {server: {tp: 8, numa: memory, nsys: 1-2}}": {
			"nsys profile -o {dir}/nsys_server_%q{SLURM_PROCID} -f true -t cuda,nvtx,python-gil -c cudaProfilerApi --cuda-graph-trace node --capture-range-end=stop " +
				"--gpu-metrics-devices=none numactl -m 0,1 trtllm-llmapi-launch trtllm-serve org/m --host {node0} --port 8000 --config {dir}/server.yaml",
		},
		"engine: vllm, workers: {server: {tp: 8, mtp: 2, options: {enable_prefix_caching: false, compilation_config: {mode: 3}}}}": {
			`vllm serve org/m --tensor-parallel-size 8 --speculative-config {"method":"mtp","num_speculative_tokens":2} --no-enable-prefix-caching --compilation-config {"mode":3} ` +
				"--host {node0} --port 8000 --nnodes 2 --node-rank 0 --master-addr {node0} --master-port 20016",
			`vllm serve org/m --tensor-parallel-size 8 --speculative-config {"method":"mtp","num_speculative_tokens":2} --no-enable-prefix-caching --compilation-config {"mode":3} ` +
				"--headless --nnodes 2 --node-rank 1 --master-addr {node0} --master-port 20016",
		},
		"engine: vllm, workers: {server: {tp: 8, ep: 8, attention_dp: true}}": {
			"vllm serve org/m --tensor-parallel-size 1 --data-parallel-size 8 --enable-expert-parallel --host {node0} --port 8000 " +
				"--data-parallel-address {node0} --data-parallel-rpc-port 20017 --data-parallel-size-local 4",
			"vllm serve org/m --tensor-parallel-size 1 --data-parallel-size 8 --enable-expert-parallel --headless " +
				"--data-parallel-address {node0} --data-parallel-rpc-port 20017 --data-parallel-size-local 4 --data-parallel-start-rank 4",
		},
		"engine: sglang, workers: {prefill: {tp: 2}, decode: {tp: 4, ep: 4, attention_dp: true, eplb_slots: 288, experts: 256}}": {
			"python3 -m sglang.launch_server --model-path org/m --tp-size 2 --enable-metrics --dist-init-addr {node0}:20016 " +
				"--disaggregation-mode prefill --disaggregation-bootstrap-port 20023 --host {node0} --port 8000",
			"python3 -m sglang.launch_server --model-path org/m --tp-size 4 --enable-metrics --dist-init-addr {node1}:20032 --ep-size 4 --attn-dp-size 4 " +
				"--enable-eplb --ep-num-redundant-experts 32 --disaggregation-mode decode --host {node1} --port 8001",
			"python3 -m sglang_router.launch_router --pd-disaggregation --host {listen1} --port 8333 --prometheus-host {listen1} --prometheus-port 20000 " +
				"--worker-startup-timeout-secs 7200 --request-timeout-secs 7200 --prefill http://{node0}:8000 20023 --decode http://{node1}:8001",
		},
	} {
		var got []string
		for _, process := range mustPlan(t, head+text+"}").Processes {
			got = append(got, strings.Join(process.Argv, " "))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", text, diff)
		}
	}
}

// sameToPyYAML reports whether PyYAML finds the second text at a path of keys in the first, types and all.
func sameToPyYAML(t *testing.T, whole, part string, keys ...string) bool {
	const script = `import functools, json, sys, yaml
whole, part = map(yaml.safe_load, sys.argv[1:3])
print(json.dumps(functools.reduce(dict.get, sys.argv[3:], whole), sort_keys=True) == json.dumps(part, sort_keys=True))`
	output, err := exec.Command(testenv.Need(t, "PLATEAU_TEST_PYTHON"), append([]string{"-c", script, whole, part}, keys...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(output) == "True\n"
}

func TestOptionsReachPyYAMLUnchanged(t *testing.T) {
	const text = `
model: m
engine: trtllm
loads: [{isl: 8, osl: 8, concurrency: 1}]
workers:
  server:
    options:
      base: &base {x: 1, y: 2}
      merged: {y: 3, <<: *base}
      numbers: [1e-5, 1.0e-05, 2.0, 0755, 0x10, 1_000, 171798691840, .inf, 4:00:00, 03:00:00]
      words: [yes, "yes", On, 'no', ~, null, "", "1.10", !!str 5, !!float 5, é]
      empty:
      none: null
      folded: one
        two
      block: |
        a: b
          c
      time: 12:00:00
`
	if options := mustPlan(t, text).Files["server.yaml"]; !sameToPyYAML(t, text, options, "workers", "server", "options") {
		t.Errorf("PyYAML reads these differently:\n%s", options)
	}
}

func TestNoGPUOrPortIsDealtTwice(t *testing.T) {
	path := write(t, t.TempDir(), "spec.yaml", "{model: m, loads: [{isl: 8, osl: 8, concurrency: 1}]}")
	testenv.Property(t, func(t *rapid.T) {
		engine := rapid.SampledFrom([]string{"trtllm", "sglang"}).Draw(t, "engine")
		perNode, domain := rapid.IntRange(1, 8).Draw(t, "per node"), rapid.SampledFrom([]int{0, 5, 18}).Draw(t, "domain")
		request := Request{Files: []string{path}, Packing: rapid.SampledFrom([]string{"whole-node", "compact"}).Draw(t, "packing")}
		request.Overrides = []string{"engine=" + engine, fmt.Sprintf("site={gpus_per_node: %d, nvlink_domain: %d}", perNode, domain)}
		gpus, ownNodes := 0, 0
		for _, role := range []string{"prefill", "decode"} {
			count, tp := rapid.IntRange(1, 9).Draw(t, "count"), rapid.IntRange(1, 5*perNode).Draw(t, "tp")
			nodes := (tp + perNode - 1) / perNode
			if engine == "sglang" {
				tp = (tp + nodes - 1) / nodes * nodes
			}
			request.Overrides = append(request.Overrides, fmt.Sprintf("workers.%s={count: %d, tp: %d}", role, count, tp))
			gpus, ownNodes = gpus+count*tp, ownNodes+count*nodes
		}
		result, err := try(request)
		if err != nil {
			t.Fatal(err)
		}
		job := result.Jobs[0]
		dealt := dealtOnce(t, job, perNode, domain)
		fewest := ownNodes
		if request.Packing == "compact" {
			fewest = (gpus + perNode - 1) / perNode
		}
		tight := domain == 0 && (engine == "trtllm" || request.Packing == "whole-node")
		if dealt != gpus || job.GPUsUsed != gpus || job.Nodes < fewest || tight && job.Nodes != fewest || job.Segment > domain || job.Nodes%max(job.Segment, 1) != 0 {
			t.Fatalf("%d GPUs of %d dealt, on %d nodes of at least %d, in segments of %d", dealt, gpus, job.Nodes, fewest, job.Segment)
		}
	})
}

// dealtOnce checks the GPUs, segments and ports of a job's processes, and returns the number of GPUs.
func dealtOnce(t *rapid.T, job plan.Job, perNode, domain int) int {
	dealt, ports, segments := map[[2]int]bool{}, map[int]bool{}, map[string]int{}
	for _, p := range job.Processes {
		worker, _, _ := strings.Cut(p.Name, "-node")
		ranks := 0
		for _, share := range p.Placement {
			for _, gpu := range share.GPUs {
				if ranks++; dealt[[2]int{share.Node, gpu}] || gpu >= perNode || share.Node >= job.Nodes {
					t.Fatalf("%s got GPU %d of node %d", p.Name, gpu, share.Node)
				}
				dealt[[2]int{share.Node, gpu}] = true
			}
			if segment, met := segments[worker]; domain > 0 && met && segment != share.Node/job.Segment {
				t.Fatalf("%s crosses segments of %d", worker, job.Segment)
			}
			segments[worker] = share.Node / max(job.Segment, 1)
		}
		for _, port := range slices.Concat([]int{p.Port}, p.OtherPorts) {
			if port != 0 && ports[port] || p.MPILauncher != "" && ranks != p.Ranks {
				t.Fatalf("%s has port %d again, or %d GPUs for %d ranks", p.Name, port, ranks, p.Ranks)
			}
			ports[port] = true
		}
	}
	return len(dealt)
}
