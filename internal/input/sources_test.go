package input

import (
	"strings"
	"testing"
)

const oneLoad = "{model: org/m, site: {gpus_per_node: 4}, loads: [{isl: 1024, osl: 128, concurrency: 8}], "

func TestSGLangIsReadyOnlyWithAllItsWorkers(t *testing.T) {
	job := mustPlan(t, oneLoad+"engine: sglang, workers: {prefill: {count: 2, options: {context_length: 8k}}, decode: {options: {dp: 2}}}}")
	if health := job.Front().Health; health != "/readiness#healthy_workers>=3" || job.GPUsUsed != 4 {
		t.Errorf("%s, with %d GPUs", health, job.GPUsUsed)
	}
}

func TestVLLMGetsOnlyFlagsThatItTakes(t *testing.T) {
	job := mustPlan(t, oneLoad+"engine: vllm, workers: {server: {tp: 4, options: {prefill_context_parallel_size: 2, api_server_count: 2, disable_log_stats: false}}}}")
	if len(job.Processes) != 2 {
		t.Fatalf("want a process on each of two nodes: %+v", job.Processes)
	}
	for i, p := range job.Processes {
		if line := strings.Join(p.Argv, " "); strings.Contains(line, "--api-server-count 2") != (i == 0) || strings.Contains(line, "log-stats") || !strings.Contains(line, "--nnodes 2") {
			t.Error(line)
		}
	}
	wantRefusal(t, ofText(t, oneLoad+"engine: vllm, workers: {server: {tp: 4, numa: local}}}"), "one process for them all")
}

func TestTheHarnessCanPutItsOwnCodeFirst(t *testing.T) {
	job := mustPlan(t, harness, "environment.gen_worker_env_var=TRTLLM_PYTHONPATH_PREPEND=/code")
	if env := job.Processes[1].Env; env["PLATEAU_PYTHONPATH_PREPEND"] != "/code" {
		t.Error(env)
	}
}
