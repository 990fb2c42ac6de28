// Package trtllm starts TensorRT-LLM's trtllm-serve. Option names are those of release 1.3.
package trtllm

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"plateau/internal/engine"
	"plateau/internal/spec"
	"plateau/internal/yamlfile"
)

// Engine passes a group's options on in a file, with the group's own keys added.
var Engine = engine.Engine{Shape: shape, Worker: worker, Router: router, MPI: true, FillGate: true, LazyLinks: true}

// The variables that make a gen-only benchmark.
const (
	gateVariable        = "TLLM_BENCHMARK_REQ_QUEUES_SIZE"
	noOverlapVariable   = "TRTLLM_DISABLE_KV_CACHE_TRANSFER_OVERLAP"
	noContextVariable   = "TRTLLM_DISAGG_BENCHMARK_GEN_ONLY"
	levelVariable       = "TLLM_LOG_LEVEL"
	mpiTransferVariable = "TRTLLM_USE_MPI_KVCACHE"
)

// PerfectRoutingVariable is 1 to deal tokens to experts evenly, whatever the model would choose.
const PerfectRoutingVariable = "ENABLE_PERFECT_ROUTER"

// The options that planning reads.
const (
	tpKey, ppKey, cpKey, epKey = "tensor_parallel_size", "pipeline_parallel_size", "context_parallel_size", "moe_expert_parallel_size"
	attentionDPKey             = "enable_attention_dp"
	batchKey, tokensKey        = "max_batch_size", "max_num_tokens"
	transceiverKey             = "cache_transceiver_config"
	iterationLogKey            = "print_iter_log"
	mpiLauncher                = "trtllm-llmapi-launch"
)

var (
	draftKeys = []string{"speculative_config.max_draft_len", "speculative_config.num_nextn_predict_layers"}
	// sizingKeys would size a job wrongly if they were mistyped, and the engine would then refuse them.
	sizingKeys = []string{
		tpKey, ppKey, cpKey, epKey, attentionDPKey, batchKey, tokensKey, transceiverKey, iterationLogKey,
		"max_seq_len", "speculative_config", "cuda_graph_config", "kv_cache_config", "stream_interval",
	}
)

func shape(s *spec.Spec, w *spec.Worker) engine.Shape {
	o := engine.Options{File: s.File, Root: w.Options}
	for key := range yamlfile.Pairs(w.Options) {
		if !slices.Contains(sizingKeys, key.Value) {
			if i := slices.IndexFunc(sizingKeys, func(known string) bool { return yamlfile.SameKey(known, key.Value) }); i >= 0 {
				s.File.FaultAt(key, "TensorRT-LLM takes this key only as %q", sizingKeys[i])
			}
			s.File.RefuseSlip(w.Options, key, sizingKeys)
		}
	}
	sh := readShape(o, w)
	sh.Slots = engine.Settle(o, &w.EPLBSlots, slots(s, o), "moe_config.load_balancer")
	if w != s.Workers.Server && s.Workers.Prefill != nil && s.Workers.Decode != nil {
		checkTransceiver(s, w, o)
	}
	return sh
}

func readShape(o engine.Options, w *spec.Worker) engine.Shape {
	tp, pp, cp := o.Size(&w.TP, tpKey), o.Size(&w.PP, ppKey), o.Size(&w.CP, cpKey)
	sh := engine.Shape{
		GPUs: cmp.Or(o.Count(0, "world_size"), tp*pp*cp), TP: tp, PP: pp, CP: cp, DataRanks: 1,
		PerfectRouting: w.Env[PerfectRoutingVariable] == "1",
		MaxBatch:       o.Count(1, batchKey), MaxTokens: o.Count(1, tokensKey), MaxSeqLen: o.Count(0, "max_seq_len"),
		ChunkedPrefill: engine.Read[bool](o, "enable_chunked_prefill"), StreamInterval: o.Count(1, "stream_interval"),
		Draft: engine.Settle(o, &w.MTP, o.Count(0, draftKeys...), draftKeys...),
		EP:    max(engine.Settle(o, &w.EP, engine.Read[int](o, epKey), epKey), 1), // -1 leaves it to the engine
	}
	if engine.Settle(o, &w.AttentionDP, engine.Read[bool](o, attentionDPKey), attentionDPKey) {
		sh.DataRanks = tp
	}
	if engine.Read[bool](o, "cuda_graph_config.enable_padding") {
		sh.GraphSizes = slices.Sorted(slices.Values(engine.Read[[]int](o, "cuda_graph_config.batch_sizes")))
	}
	return sh
}

// slots reads the load balancer's, which is a map or the path of a file that may exist only on the cluster.
func slots(s *spec.Spec, o engine.Options) int {
	_, balancer := o.Find("moe_config.load_balancer")
	if balancer != nil && balancer.Kind == yaml.ScalarNode {
		balancer, _ = s.File.ReadOne(balancer.Value)
	}
	return engine.Options{File: s.File, Root: balancer}.Count(0, "num_slots")
}

func checkTransceiver(s *spec.Spec, w *spec.Worker, o engine.Options) {
	switch _, backend := o.Find(transceiverKey + ".backend"); {
	case backend == nil:
		s.File.Warn(&w.Options, "has no %s.backend, so KV caches cannot move between workers: set it to UCX or NIXL", transceiverKey)
	case strings.EqualFold(backend.Value, "MPI") || strings.EqualFold(backend.Value, "DEFAULT") && w.Env[mpiTransferVariable] == "1":
		s.File.FaultAt(backend, "KV transfer over MPI needs all workers in one MPI world, and each has its own: use UCX or NIXL")
	}
}

func worker(w *engine.Instance) []engine.Process {
	config := engine.WriteFile(w.Spec, w.Files, w.Role+".yaml", func() *yaml.Node { return options(w) })
	p := w.Serving([]string{"trtllm-serve"}, w.Spec.Model, "--host", w.Host(), "--port", engine.Port(w.Port), "--config", config)
	if name := w.Spec.ServedModelName; name != "" {
		p.Argv = append(p.Argv, "--served_model_name", name)
	}
	p.Argv, p.Ranks, p.MPILauncher = append([]string{mpiLauncher}, p.Argv...), w.Shape.GPUs, mpiLauncher
	p.SimArgs = []string{"--as", "trtllm", "--config", config}

	if w.Gate > 0 { // overlap is left on for prefill workers, which have hung without it
		p.Env[gateVariable], p.Env[noOverlapVariable] = strconv.Itoa(w.Gate), "1"
	} else if _, given := p.Env[gateVariable]; given {
		delete(p.Env, gateVariable)
		w.Spec.File.Warn(&w.Env, "%s is left out, since it would hold back requests for ever: a gen-only load sets it for decode workers", gateVariable)
	}
	if level := p.Env[levelVariable]; logsSteps(w) && !slices.Contains(talkativeLevels, strings.ToLower(level)) {
		if p.Env[levelVariable] = "INFO"; level != "" {
			w.Spec.File.Warn(&w.Env, "%s is raised from %s to INFO: a gen-only load is scored from the workers' iteration lines", levelVariable, level)
		}
	}
	if w.Mode == spec.GenOnlyNoContext {
		p.Env[noContextVariable] = "1"
	}
	if w.SharesNode && w.Shape.Slots > 0 {
		p.Env["TRTLLM_EPLB_SHM_NAME"] = "plateau_" + w.Name
	}
	if w.NUMA == spec.NUMALocal {
		p.Env["TLLM_NUMA_AWARE_WORKER_AFFINITY"] = "1"
	}
	if w.Nsys != "" {
		p.Env["TLLM_PROFILE_START_STOP"] = w.Nsys
		p.Env["TLLM_PROFILE_RECORD_GC"], p.Env["TLLM_NVTX_DEBUG"], p.Env["NSYS_MPI_STORE_TEAMS_PER_RANK"] = "1", "1", "1"
	}
	return []engine.Process{p}
}

// talkativeLevels are those at which iteration lines are printed.
var talkativeLevels = []string{"info", "verbose", "debug", "trace"}

// logsSteps is true of prefill workers too: their lines are signs of life while the batch fills.
func logsSteps(w *engine.Instance) bool {
	return w.Mode == spec.GenOnly || w.Mode == spec.GenOnlyNoContext
}

// options are the group's as they were written, and what its own keys and the job's mode add.
func options(w *engine.Instance) *yaml.Node {
	root := w.Options
	add := func(wanted bool, value any, spellings ...string) {
		if _, given := (engine.Options{Root: root}).Find(spellings...); wanted && given == nil {
			root = yamlfile.With(root, yamlfile.Value(value), strings.Split(spellings[0], ".")...)
		}
	}
	add(w.TP > 0, w.TP, tpKey)
	add(w.PP > 0, w.PP, ppKey)
	add(w.CP > 0, w.CP, cpKey)
	add(w.EP > 0, w.EP, epKey)
	add(w.AttentionDP, true, attentionDPKey)
	add(w.MTP > 0, "MTP", "speculative_config.decoding_type")
	add(w.MTP > 0, w.MTP, draftKeys...)
	add(w.EPLBSlots > 0, yamlfile.Map("num_slots", w.EPLBSlots, "layer_updates_per_iter", 1), "moe_config.load_balancer")
	if o := (engine.Options{File: w.Spec.File, Root: root}); logsSteps(w) && !engine.Read[bool](o, iterationLogKey) {
		if _, given := o.Find(iterationLogKey); given != nil {
			w.Spec.File.WarnAt(given, "%s is turned on: a gen-only load is scored from the workers' iteration lines", iterationLogKey)
		}
		root = yamlfile.With(root, yamlfile.Value(true), iterationLogKey)
	}
	if w.Mode == spec.CtxOnly {
		root = yamlfile.Without(root, transceiverKey)
	}
	return root
}

var routersOwn = []string{"hostname", "port", "context_servers.urls", "context_servers.num_instances", "generation_servers.urls", "generation_servers.num_instances"}

func router(r *engine.Routing) engine.Process {
	if key, given := (engine.Options{Root: r.Options}).Find(routersOwn...); given != nil {
		r.Spec.File.FaultAt(given, "the router's %s is set by plateau", key)
	}
	group := func(workers []*engine.Instance) *yaml.Node {
		urls := []string{}
		for _, w := range workers {
			urls = append(urls, w.Address())
		}
		return yamlfile.Map("num_instances", len(urls), "urls", urls)
	}
	config := engine.WriteFile(r.Spec, r.Files, "router.yaml", func() *yaml.Node {
		return yamlfile.Merge(yamlfile.Map(
			"backend", "pytorch", "hostname", engine.Host(r.Node), "port", yamlfile.Plain(engine.Port(r.Port)),
			"context_servers", group(r.Prefill), "generation_servers", group(r.Decode),
		), r.Options)
	})
	start, request := engine.Patience(r.Spec)
	p := r.Serving([]string{"trtllm-serve"}, "disaggregated", "-c", config, "-t", start, "-r", request)
	if p.SimArgs = []string{"--as", "trtllm", "--config", config}; r.Mode == spec.GenOnlyNoContext {
		p.Env[noContextVariable] = "1"
	}
	return p
}
