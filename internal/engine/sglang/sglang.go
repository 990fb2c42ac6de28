// Package sglang starts SGLang, aggregated or behind its router. Flags are those of release 1.0.
package sglang

import (
	"slices"
	"strconv"

	"plateau/internal/engine"
	"plateau/internal/spec"
)

// Engine turns options into flags.
var Engine = engine.Engine{Shape: shape, Worker: worker, Router: router}

var (
	tpKeys = []string{"tp_size", "tensor_parallel_size", "tp"}
	ppKeys = []string{"pp_size", "pipeline_parallel_size"}
	epKeys = []string{"ep_size", "expert_parallel_size", "ep"}

	workerSpeller = engine.Speller{
		Ours: []string{
			"host", "port", "model", "model-path", "served-model-name", "nnodes", "node-rank", "dist-init-addr",
			"disaggregation-mode", "disaggregation-bootstrap-port",
		},
		Handled: slices.Concat(tpKeys, ppKeys, epKeys, []string{"enable-metrics"}),
	}
	routerSpeller = engine.Speller{Ours: []string{"host", "port", "prefill", "decode", "pd-disaggregation", "prometheus-port", "prometheus-host"}}
)

// derivedPorts is how many ports after that of --dist-init-addr SGLang takes under attention DP.
const derivedPorts = 6

func shape(s *spec.Spec, w *spec.Worker) engine.Shape {
	engine.RefuseKeys(s, &w.CP, &w.Nsys)
	o := engine.Options{File: s.File, Root: w.Options}
	tp, dp := o.Size(&w.TP, tpKeys...), max(o.Count(1, "dp_size", "data_parallel_size", "dp"), 1)
	sh := engine.Shape{
		GPUs: tp * o.Size(&w.PP, ppKeys...), DataRanks: max(o.Count(1, "attn_dp_size", "attention_data_parallel_size"), dp), MaxSeqLen: o.Length("context_length"),
		ChunkedPrefill: true, EP: o.Size(&w.EP, epKeys...), Slots: w.EPLBSlots, StreamInterval: o.Count(1, "stream_interval"),
		Draft: engine.Settle(o, &w.MTP, o.Count(0, "speculative_num_steps"), "speculative_num_steps"),
	}
	if !engine.Read[bool](o, "enable_dp_attention") { // else the DP ranks are the TP ranks
		sh.GPUs *= dp
	}
	if w.AttentionDP {
		sh.DataRanks = tp
	}
	if running := o.Count(1, "max_running_requests"); running > 0 {
		sh.MaxBatch = max(running/sh.DataRanks, 1)
	}
	return sh
}

func worker(w *engine.Instance) (processes []engine.Process) {
	s, o := w.Spec, engine.Options{File: w.Spec.File, Root: w.Options}
	tp, pp := o.Size(&w.TP, tpKeys...), o.Size(&w.PP, ppKeys...)
	// The address is given even on one node, since the ports that it would derive otherwise are not ours to deal.
	common := engine.Args{"--model-path", s.Model, "--tp-size", strconv.Itoa(tp), "--enable-metrics", "--dist-init-addr", w.Host() + ":" + engine.Port(w.SparePorts)}
	_, speculates := o.Find("speculative_num_steps")
	common.AddIf(s.ServedModelName != "", "--served-model-name", s.ServedModelName)
	common.AddIf(pp > 1, "--pp-size", strconv.Itoa(pp))
	common.AddIf(w.Shape.EP > 1, "--ep-size", strconv.Itoa(w.Shape.EP))
	common.AddIf(w.AttentionDP, "--attn-dp-size", strconv.Itoa(tp))
	common.AddIf(w.MTP > 0 && speculates == nil, "--speculative-algorithm", "EAGLE", "--speculative-num-steps", strconv.Itoa(w.MTP),
		"--speculative-eagle-topk", "1", "--speculative-num-draft-tokens", strconv.Itoa(w.MTP+1))
	if w.EPLBSlots > 0 {
		common = append(common, "--enable-eplb", "--ep-num-redundant-experts", strconv.Itoa(engine.RedundantExperts(s, w.Worker)))
	}
	common.AddIf(w.Role != spec.Server, "--disaggregation-mode", w.Role)
	common.AddIf(w.Role == spec.Prefill, "--disaggregation-bootstrap-port", engine.Port(bootstrapPort(w)))
	common = append(common, workerSpeller.Flags(o)...)

	for i, share := range w.Shares {
		own := []string{"--host", engine.Host(share.Node), "--port", engine.Port(w.Port)} // the later nodes answer only for health
		if len(w.Shares) > 1 {
			own = append(own, "--nnodes", strconv.Itoa(len(w.Shares)), "--node-rank", strconv.Itoa(i))
		}
		processes = append(processes, w.OnNode(i, []string{"python3", "-m", "sglang.launch_server"}, slices.Concat(common, own)...))
	}
	first := &processes[0]
	for port := w.SparePorts; port <= bootstrapPort(w); port++ {
		first.OtherPorts = append(first.OtherPorts, port)
	}
	first.CacheReset = "/flush_cache"
	return processes
}

func bootstrapPort(w *engine.Instance) int { return w.SparePorts + derivedPorts + 1 }

func router(r *engine.Routing) engine.Process {
	start, request := engine.Patience(r.Spec)
	host, o := engine.Listen(r.Node), engine.Options{File: r.Spec.File, Root: r.Options}
	args := []string{
		"--pd-disaggregation", "--host", host, "--port", engine.Port(r.Port), "--prometheus-host", host, "--prometheus-port", engine.Port(r.SparePorts),
		"--worker-startup-timeout-secs", start, "--request-timeout-secs", request,
	}
	for _, w := range r.Prefill {
		args = append(args, "--prefill", "http://"+w.Address(), engine.Port(bootstrapPort(w)))
	}
	for _, w := range r.Decode {
		args = append(args, "--decode", "http://"+w.Address())
	}
	args = append(args, routerSpeller.Flags(o)...)
	p := r.Serving([]string{"python3", "-m", "sglang_router.launch_router"}, args...)
	p.OtherPorts = []int{r.SparePorts}
	// It serves as soon as one worker of each role has joined, and looks for the others only now and then.
	if !engine.Read[bool](o, "mini_lb") {
		p.Health = "/readiness#healthy_workers>=" + strconv.Itoa(len(r.Prefill)+len(r.Decode))
	}
	return p
}
