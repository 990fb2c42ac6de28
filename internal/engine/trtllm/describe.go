package trtllm

import (
	"plateau/internal/engine"
	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/yamlfile"
)

// Describe reads a worker's topology from its options alone, for a run that another tool made.
func Describe(o engine.Options) result.Group {
	sh := readShape(o, &spec.Worker{})
	return result.Group{
		GPUs: sh.GPUs, TP: sh.TP, PP: sh.PP, CP: sh.CP, EP: sh.EP, MTP: sh.Draft, MaxBatch: sh.MaxBatch,
		AttentionDP: engine.Read[bool](o, attentionDPKey), EPLBSlots: o.Count(0, "moe_config.load_balancer.num_slots"),
	}
}

// Unpadded reports whether the options rule out that a batch is padded to a CUDA graph's size.
func Unpadded(o engine.Options) bool {
	spellings := []string{"cuda_graph_config.enable_padding", "cuda_graph_config.padding_enabled", "cuda_graph_padding_enabled"}
	if _, given := o.Find(spellings...); given != nil {
		return !engine.Read[bool](o, spellings...)
	}
	graphs := yamlfile.Lookup(o.Root, "cuda_graph_config")
	return graphs != nil && yamlfile.IsNull(graphs)
}
