// Package vllm starts `vllm serve`, aggregated, on one node or several. Flags are those of release 0.36.
package vllm

import (
	"fmt"
	"slices"
	"strconv"

	"plateau/internal/engine"
	"plateau/internal/spec"
)

// Engine turns options into flags.
var Engine = engine.Engine{Shape: shape, Worker: worker}

const tpKey, ppKey, dpKey = "tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size"

// frontendsKey is refused on a headless node.
const frontendsKey = "api_server_count"

var speller = engine.Speller{
	Ours: []string{
		"host", "port", "model", "served-model-name", "nnodes", "node-rank", "master-addr", "master-port", "headless",
		"data-parallel-size-local", "data-parallel-start-rank", "data-parallel-address", "data-parallel-rpc-port",
	},
	Handled: []string{tpKey, ppKey, dpKey, frontendsKey},
	Negates: true, Plain: []string{"disable-log-stats", "aggregate-engine-logging", "grpc"},
}

// sizes are vLLM's degrees of parallelism. It spells attention DP over n ranks as DP n with TP 1.
func sizes(s *spec.Spec, w *spec.Worker) (tp, pp, dp int) {
	o := engine.Options{File: s.File, Root: w.Options}
	if w.AttentionDP {
		return max(o.Count(1, tpKey), 1), o.Size(&w.PP, ppKey), o.Size(&w.TP, dpKey)
	}
	return o.Size(&w.TP, tpKey), o.Size(&w.PP, ppKey), max(o.Count(1, dpKey), 1)
}

func shape(s *spec.Spec, w *spec.Worker) engine.Shape {
	engine.RefuseKeys(s, &w.CP, &w.Nsys)
	o := engine.Options{File: s.File, Root: w.Options}
	tp, pp, dp := sizes(s, w)
	if ranks := tp * contextRanks(o) * dp; w.EP > 1 && w.EP != ranks {
		s.File.Fault(&w.EP, "must be 1 or %d: vLLM spreads experts over all of a worker's TP and DP ranks", ranks)
	}
	const draftKey = "speculative_config.num_speculative_tokens"
	return engine.Shape{
		GPUs: tp * pp * contextRanks(o) * dp, DataRanks: dp, MaxSeqLen: o.Length("max_model_len"),
		MaxBatch: o.Count(1, "max_num_seqs"), ChunkedPrefill: true, EP: max(w.EP, 1), Slots: w.EPLBSlots,
		Draft: engine.Settle(o, &w.MTP, o.Count(0, draftKey), draftKey), StreamInterval: o.Count(1, "stream_interval"),
	}
}

// contextRanks multiplies a replica's GPUs, which decode context parallelism does not.
func contextRanks(o engine.Options) int { return o.Size(new(int), "prefill_context_parallel_size") }

func worker(w *engine.Instance) (processes []engine.Process) {
	s, o := w.Spec, engine.Options{File: w.Spec.File, Root: w.Options}
	tp, pp, dp := sizes(s, w.Worker)
	common := engine.Args{s.Model, "--tensor-parallel-size", strconv.Itoa(tp)}
	_, speculates := o.Find("speculative_config")
	common.AddIf(s.ServedModelName != "", "--served-model-name", s.ServedModelName)
	common.AddIf(pp > 1, "--pipeline-parallel-size", strconv.Itoa(pp))
	common.AddIf(dp > 1, "--data-parallel-size", strconv.Itoa(dp))
	common.AddIf(w.EP > 1, "--enable-expert-parallel")
	common.AddIf(w.MTP > 0 && speculates == nil, "--speculative-config", fmt.Sprintf(`{"method":"mtp","num_speculative_tokens":%d}`, w.MTP))
	if w.EPLBSlots > 0 {
		common = append(common, "--enable-eplb", "--eplb-config", fmt.Sprintf(`{"num_redundant_experts":%d}`, engine.RedundantExperts(s, w.Worker)))
	}
	common = append(common, speller.Flags(o)...)

	for i := range w.Shares {
		own := engine.Args{"--host", w.Host(), "--port", engine.Port(w.Port)}
		frontends := o.Count(1, frontendsKey)
		own.AddIf(frontends > 0, "--api-server-count", strconv.Itoa(frontends))
		if i > 0 {
			own = []string{"--headless"}
		}
		processes = append(processes, w.OnNode(i, []string{"vllm", "serve"}, slices.Concat(common, own, acrossNodes(w, i, tp*pp*contextRanks(o), dp))...))
	}
	if first := &processes[0]; len(w.Shares) > 1 {
		first.OtherPorts = []int{w.SparePorts, w.SparePorts + 1}
	}
	if w.Env["VLLM_SERVER_DEV_MODE"] == "1" {
		processes[0].CacheReset = "/reset_prefix_cache"
	}
	return processes
}

// acrossNodes are the flags by which a worker's i-th node finds the others.
func acrossNodes(w *engine.Instance, i, replica, dp int) (args []string) {
	nodes, local := len(w.Shares), len(w.Shares[0].GPUs)/replica
	if nodes == 1 {
		return nil
	}
	if dp > 1 {
		args = []string{"--data-parallel-address", w.Host(), "--data-parallel-rpc-port", engine.Port(w.SparePorts + 1)}
	}
	if local*nodes != dp { // a replica spans nodes
		return append(args, "--nnodes", strconv.Itoa(nodes), "--node-rank", strconv.Itoa(i), "--master-addr", w.Host(), "--master-port", engine.Port(w.SparePorts))
	}
	if args = append(args, "--data-parallel-size-local", strconv.Itoa(local)); i > 0 { // on the first node, a start rank would mean another kind of load balancing
		args = append(args, "--data-parallel-start-rank", strconv.Itoa(i*local))
	}
	return args
}
