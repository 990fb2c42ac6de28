package gpu

import (
	"fmt"
	"slices"
	"unsafe"

	"plateau/internal/a2a"
	"plateau/internal/a2a/gpu/kernels"
	"plateau/internal/a2a/world"
)

type transport struct {
	*device
	job kernels.Job
	// library names what moves the rows, and dispatch and combine queue a phase.
	library           string
	dispatch, combine func()
	// size is the most tokens that a rank has, and sends the records that each sends to each.
	size  int
	sends [][]int
	// undo frees what was taken, the last first.
	undo []func()
}

// alignment of the parts of a workspace.
const alignment = 256

// layOut describes the job, with its places counted from the start of a rank's workspace, and returns the
// size of that. A backend that packs rows needs room for them on both sides.
func (t *transport) layOut(packs bool) (size int) {
	l, j := t.Layout(), &t.job
	j.FirstRank, j.Ranks, j.TopK, j.SlotsPerRank = uint32(t.Local[0]), uint32(t.Ranks), uint32(l.TopK), uint32(l.SlotsPerRank)
	j.Row, j.IDs, j.Record, j.Output, j.ReturnedRow = uint32(l.DispatchRowBytes), uint32(l.IDs), uint32(l.Record), uint32(l.Output), uint32(l.Returned)
	take := func(peers, bytes int) kernels.Region {
		region := kernels.Region{Base: uint64(size), PerPeer: uint64(bytes)}
		size += a2a.RoundUp(peers*bytes, alignment)
		return region
	}
	j.Boards, j.Routes = take(1, int(unsafe.Sizeof(kernels.Board{}))), take(1, t.Capacity*l.TopK*8)
	j.Tokens, j.Combined = take(1, t.Capacity*l.Record), take(1, t.Capacity*l.Output)
	j.Incoming, j.Returning = take(t.Ranks, t.Capacity*l.Record), take(t.Ranks, t.Capacity*l.Returned)
	if j.Produced = j.Returning; t.stages() {
		j.Produced = take(t.Ranks, t.Capacity*l.Output)
	}
	if t.FP8Combine {
		j.FP8 = 1
	}
	if packs {
		j.Outgoing, j.Returned = take(t.Ranks, t.Capacity*l.Record), take(t.Ranks, t.Capacity*l.Returned)
	}
	return size
}

func (t *transport) stages() bool { return t.Stages(t.job.OneSided != 0) }

// fits refuses workspaces that the GPU cannot hold beside the buffers of Copy.
func (t *transport) fits(workspace int) error {
	var free, total int
	t.driver.MemoryInfo(&free, &total)
	need := len(t.Local) * (workspace + 2*t.Capacity*min(t.Ranks, t.TopK)*int(t.job.Row))
	err := t.Err()
	if err == nil && need > free {
		err = fmt.Errorf("it needs %.1f GiB on the GPU, which has %.1f GiB free: lower --maxbatch, --max_num_tokens_per_rank or --ep_size", float64(need)/(1<<30), float64(free)/(1<<30))
	}
	return t.Member.Agree(err)
}

// allocate makes the workspaces of the local ranks, where no other process sees them.
func (t *transport) allocate(workspace int) (base uint64, err error) {
	t.driver.Allocate(&base, len(t.Local)*workspace)
	t.later(func() { t.driver.Free(base) })
	return base, t.Member.Agree(t.Err())
}

// later notes how to free what the last call took, unless it failed.
func (t *transport) later(undo func()) {
	if !t.Failed() {
		t.undo = append(t.undo, undo)
	}
}

// settle puts the job in workspaces that lie a stride apart, and clears the boards of the local ranks.
func (t *transport) settle(base uint64, stride int) error {
	j := &t.job
	for _, region := range []*kernels.Region{&j.Boards, &j.Tokens, &j.Routes, &j.Combined, &j.Outgoing, &j.Incoming, &j.Produced, &j.Returning, &j.Returned} {
		region.Base, region.PerRank = region.Base+base, uint64(stride)
	}
	for _, rank := range t.Local {
		upload(t.device, j.Boards.At(rank, 0), kernels.Board{})
	}
	t.driver.Synchronize()
	return t.Member.Agree(t.Err())
}

func (t *transport) countsOf(rank int) uint64 {
	return t.job.Boards.At(rank, 0) + uint64(unsafe.Offsetof(kernels.Board{}.Counts))
}

// Load tells a two-sided backend what it will receive, since NCCL takes its sizes from the host.
func (t *transport) Load(batches []*a2a.Batch) error {
	t.size, t.sends = batches[0].Size, t.Sends(batches)
	j := &t.job
	if j.Gathers != 0 { // the collectives want the ranks' parts side by side
		size := uint64(t.size)
		j.Incoming.PerPeer, j.Produced.PerPeer, j.Returning.PerPeer = size*uint64(j.Record), size*uint64(j.Output), size*uint64(j.Output)
	}
	tokens := world.Share(t.Member, batches[0].Tokens)
	for i, rank := range t.Local {
		counts := kernels.Counts{Tokens: uint32(batches[i].Tokens)}
		for peer := range t.Ranks {
			if j.Gathers != 0 {
				counts.Received[peer] = uint32(tokens[peer])
			} else if j.OneSided == 0 {
				counts.Received[peer] = uint32(t.sends[peer][rank])
			}
		}
		upload(t.device, t.countsOf(rank), counts)
		upload(t.device, j.Tokens.At(rank, 0), batches[i].Records...)
	}
	t.driver.Synchronize()
	return t.Err()
}

func (t *transport) Inspect(i int) (d a2a.Delivery, err error) {
	j, rank := &t.job, t.Local[i]
	counts := download[kernels.Counts](t.device, t.countsOf(rank), 1)[0]
	for peer, count := range counts.Received[:t.Ranks] {
		d.Received = append(d.Received, download[byte](t.device, j.Incoming.At(rank, peer), min(int(count), t.size)*int(j.Record)))
	}
	d.Combined = download[byte](t.device, j.Combined.At(rank, 0), t.size*int(j.Output))
	return d, t.Err()
}

func (t *transport) Traits() a2a.Traits {
	return a2a.Traits{
		Kernels: t.library, Clock: "cuda-events", GPU: t.name, Driver: fmt.Sprintf("CUDA %d.%d", t.version/1000, t.version%1000/10), Devices: int(t.count),
		CacheFlush: true, DirectOutput: t.job.OneSided != 0 && !t.stages(), Gathers: t.job.Gathers != 0,
	}
}

// Close waits for the peers, which may still be reading this rank's memory.
func (t *transport) Close() {
	t.Member.Barrier()
	t.release()
}

func (t *transport) release() {
	for _, undo := range slices.Backward(t.undo) {
		undo()
		_ = t.Err() // the end of the process frees what this could not
	}
}
