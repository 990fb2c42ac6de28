package engine

import (
	_ "embed"
	"slices"

	"plateau/internal/spec"
)

//go:embed numa_local.sh
var numaLocalScript string

// Wrap puts NUMA binding and the profiler around a worker's process.
func (w *Instance) Wrap(p *Process) {
	switch w.NUMA {
	case spec.NUMAMemory:
		p.Argv = slices.Concat([]string{"numactl", "-m", "0,1"}, p.Argv)
	case spec.NUMALocal:
		if p.Ranks == 1 && len(p.Placement[0].GPUs) > 1 {
			w.Spec.File.Fault(&w.NUMA, "would bind all of a node's GPUs to the first one's NUMA node, since %s has one process for them all", w.Spec.Engine)
		}
		const name = "numa_local.sh"
		w.Files[name], p.Argv = numaLocalScript, slices.Concat([]string{"bash", Dir + "/" + name}, p.Argv)
	}
	if w.Nsys != "" {
		p.Argv = slices.Concat([]string{
			"nsys", "profile", "-o", Dir + "/nsys_" + w.Name + "_%q{SLURM_PROCID}", "-f", "true", "-t", "cuda,nvtx,python-gil",
			"-c", "cudaProfilerApi", "--cuda-graph-trace", "node", "--capture-range-end=stop", "--gpu-metrics-devices=none",
		}, p.Argv)
	}
}
