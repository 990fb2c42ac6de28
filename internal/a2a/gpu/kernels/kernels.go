// Package kernels has the GPU's kernels as PTX, which the driver compiles, and their arguments.
package kernels

import (
	_ "embed"

	"plateau/internal/a2a"
)

//go:generate go run ./generate $PLATEAU_TEST_NVRTC .

var (
	//go:embed compute_70.ptx
	volta string
	//go:embed compute_90.ptx
	hopper string
)

// The first major compute capability that has flags of system scope, and programmatic dependent launch.
const (
	Oldest       = 7
	OldestForPDL = 9
)

// PTX is the newest that a GPU can run.
func PTX(major int) string {
	if major >= OldestForPDL {
		return hopper
	}
	return volta
}

// The kernels' names, by which compare_moe_comm.py finds their roles.
const (
	Scatter = "scatterDispatchKernel"
	Expert  = "expertKernel"
	Stage   = "stagePrepareCombineKernel"
	Sum     = "sumCombineKernel"
	SumFP8  = "sumFP8CombineKernel"
	Flush   = "flushCacheKernel"
)

// Names lists them all.
var Names = []string{Scatter, Expert, Stage, Sum, SumFP8, Flush}

// The shape that the kernels are compiled for. A thread moves Chunk bytes at once.
const (
	Threads     = 256
	BlocksPerSM = 4
	Chunk       = 16
)

// Board is a rank's counters and flags. It starts as zeros, and the host touches only Counts.
type Board struct {
	_ [2][a2a.MaxRanks]uint64
	_ [a2a.MaxRanks]uint32
	Counts
	_ [3]uint32
}

// Counts are a rank's records from each peer, and its own tokens.
type Counts struct {
	Received [a2a.MaxRanks]uint32
	Tokens   uint32
}

// Region is where each rank has something for each peer, in its own memory or in the peer's.
type Region struct{ Base, PerRank, PerPeer uint64 }

// At is an address on the GPU.
func (r Region) At(rank, peer int) uint64 {
	return r.Base + uint64(rank)*r.PerRank + uint64(peer)*r.PerPeer
}

// Transposed is what the peers have for a rank.
func (r Region) Transposed() Region { return Region{r.Base, r.PerPeer, r.PerRank} }

// Job is the argument of all kernels but Flush. Routes has the address of each row that comes back for a
// token. The experts read Incoming and write Produced; combine gives Returning back, and adds up Returned.
type Job struct {
	Boards, Tokens, Routes, Combined                  Region
	Outgoing, Incoming, Produced, Returning, Returned Region
	FirstRank, Ranks, TopK, SlotsPerRank              uint32
	Row, IDs, Record, Output, ReturnedRow             uint32
	OneSided, Gathers, FP8                            uint32
}

// Buffer is the argument of Flush.
type Buffer struct{ Address, Bytes uint64 }
