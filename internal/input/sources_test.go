package input

import (
	"strings"
	"testing"

	"plateau/internal/plan"
)

const oneLoad = "{model: org/m, site: {gpus_per_node: 4}, loads: [{isl: 1024, osl: 128, concurrency: 8}], "

func TestSGLangIsReadyOnlyWithAllItsWorkers(t *testing.T) {
	job := mustPlan(t, oneLoad+"engine: sglang, workers: {prefill: {count: 2, options: {context_length: 8k}}, decode: {options: {dp: 2}}}}")
	if health := job.Front().Health; health != "/readiness#healthy_workers>=3" || job.GPUsUsed != 4 {
		t.Errorf("%s, with %d GPUs", health, job.GPUsUsed)
	}
}

func TestSGLangsRouterListensAtAnAddress(t *testing.T) {
	job := mustPlan(t, oneLoad+"engine: sglang, workers: {prefill: {tp: 1}, decode: {tp: 1}}}")
	for host, want := range map[string]string{"node01": "0.0.0.0", "127.0.0.1": "127.0.0.1"} {
		bound := job.Bound(plan.Binding{Hosts: []string{host, host}, Dir: "/run"})
		if line := strings.Join(bound.Front().Argv, " "); !strings.Contains(line, "--host "+want) {
			t.Error(line)
		}
	}
}

func TestLMEvalFindsTheTokenizerOfAServedName(t *testing.T) {
	job := mustPlan(t, oneLoad+"engine: vllm, served_model_name: s, workers: {server: {tp: 1}}, accuracy: [{task: gsm8k}]}")
	if line := strings.Join(job.Evaluations[0].Argv, " "); !strings.Contains(line, "model=s,tokenizer=org/m,") {
		t.Error(line)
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
