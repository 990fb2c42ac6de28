// Package a2a is the MoE all-to-all benchmark as a rank sees it: the inputs, what a transport must do with
// them, the check that it did, and the order in which it all happens.
package a2a

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"plateau/internal/result"
)

// Limits of a benchmark.
const (
	MaxRanks   = 256
	MaxTopK    = 32
	MaxExperts = 1 << 16
	MaxHidden  = 1 << 20
	MaxTokens  = 1 << 24
	MaxRounds  = 100_000
	MaxSizes   = 4096
	maxSkew    = 4
)

// Settings say what to measure.
type Settings struct {
	result.Shape
	Routing  Routing
	Backends []string
	// Sizes are tokens per rank, rising, and Capacity is how many the buffers hold.
	Sizes         []int
	Capacity      int
	Iters, Warmup int
	Seed          int64

	FP8Combine bool
	// CopyOutput keeps the experts' output apart, so that a one-sided combine must copy it first.
	CopyOutput bool
	Breakdown  bool
	Eager, PDL bool
	// Virtual puts all ranks on one GPU, in one process.
	Virtual bool
}

// Backend is a way to move the tokens.
type Backend struct {
	Name   string
	Device string
	// Native backends load a C library, so they run in plateau-rank.
	Native bool
	// Script backends exist only inside TensorRT-LLM.
	Script bool
}

// The names of plateau's own backends.
const (
	SharedMemory = "SHM_ONE_SIDED"
	TCP          = "TCP"
	MPI          = "MPI"
	CUDAOneSided = "CUDA_ONE_SIDED"
	NCCLAllToAll = "NCCL_ALLTOALL"
	AllGather    = "ALLGATHER"
)

// Backends are all that can be named.
var Backends = []Backend{
	{Name: SharedMemory, Device: result.DeviceCPU},
	{Name: TCP, Device: result.DeviceCPU},
	{Name: MPI, Device: result.DeviceCPU, Native: true},
	{Name: CUDAOneSided, Device: result.DeviceGPU, Native: true},
	{Name: NCCLAllToAll, Device: result.DeviceGPU, Native: true},
	{Name: AllGather, Device: result.DeviceGPU, Native: true},
	{Name: "NVLINK_ONE_SIDED", Device: result.DeviceGPU, Script: true},
	{Name: "NVLINK_TWO_SIDED", Device: result.DeviceGPU, Script: true},
	{Name: "DEEPEP", Device: result.DeviceGPU, Script: true},
	{Name: "DEEPEPLOWLATENCY", Device: result.DeviceGPU, Script: true},
	{Name: "NCCL_EP", Device: result.DeviceGPU, Script: true},
}

// BackendNamed is the zero Backend for a name that is not known.
func BackendNamed(name string) Backend {
	if i := slices.IndexFunc(Backends, func(b Backend) bool { return b.Name == name }); i >= 0 {
		return Backends[i]
	}
	return Backend{}
}

// OnGPU tells whether a backend needs one.
func OnGPU(backend string) bool { return BackendNamed(backend).Device == result.DeviceGPU }

// Slots is the number of places for an expert, over all ranks.
func (s *Settings) Slots() int { return cmp.Or(s.Routing.Slots, s.Experts) }

// Stages tells whether combine begins with a cast of the experts' output, or a copy. A two-sided backend
// sends from wherever that lies, so it never needs the copy.
func (s *Settings) Stages(oneSided bool) bool { return s.FP8Combine || s.CopyOutput && oneSided }

// Processes is the number that hold the ranks.
func (s *Settings) Processes() int {
	if s.Virtual {
		return 1
	}
	return s.Ranks
}

// Check finds the shapes that are impossible. It names values by their flags.
func (s *Settings) Check() error {
	var faults []error
	need := func(holds bool, format string, args ...any) {
		if !holds {
			faults = append(faults, fmt.Errorf(format, args...))
		}
	}
	within := func(flag string, value, least, most int) {
		need(least <= value && value <= most, "--%s is %d, and must be from %d to %d", flag, value, least, most)
	}
	within("ep_size", s.Ranks, 1, MaxRanks)
	within("hidden_size", s.Hidden, 1, MaxHidden)
	within("top_k", s.TopK, 1, MaxTopK)
	within("num_experts", s.Experts, 1, MaxExperts)
	within("iters", s.Iters, 1, MaxRounds)
	within("warmup", s.Warmup, 0, MaxRounds)
	within("max_num_tokens_per_rank", s.Capacity, slices.Max(s.Sizes), MaxTokens)
	if len(faults) > 0 {
		return errors.Join(faults...)
	}
	r := &s.Routing
	need(s.TopK <= s.Experts, "--top_k is %d, and there are only %d experts", s.TopK, s.Experts)
	if r.Slots == 0 {
		need(s.Experts%s.Ranks == 0, "--num_experts (%d) must be divisible by --ep_size (%d)", s.Experts, s.Ranks)
	} else {
		within("num_slots", r.Slots, s.Experts, min(s.Experts*s.Ranks, MaxExperts))
		need(r.Slots%s.Ranks == 0, "--num_slots (%d) must be divisible by --ep_size (%d)", r.Slots, s.Ranks)
	}
	within("empty_ranks", r.EmptyRanks, 0, s.Ranks-1)
	need(0 <= r.Skew && r.Skew <= maxSkew, "--skew is %v, and must be from 0 to %d", r.Skew, maxSkew)
	need(0 <= r.Uneven && r.Uneven <= 1, "--uneven is %v, and must be from 0 to 1", r.Uneven)
	need(!r.Perfect || !r.Distinct && r.Skew == 0, "--perfect_router is a fixed schedule, so it cannot go with --distinct_experts or --skew")
	return errors.Join(faults...)
}
