package gpu

import (
	"errors"
	"fmt"
	"time"

	"plateau/internal/a2a/cuda"
	"plateau/internal/a2a/gpu/kernels"
	"plateau/internal/a2a/world"
)

// failureGrace is how far apart the ranks may fail to join NCCL, for a backend to be skipped and the run to go on.
const failureGrace = 4 * time.Second

// communicator is a backend's end of NCCL.
type communicator struct {
	*cuda.NCCL
	handle cuda.Handle
}

// connect gives a backend a communicator and a workspace of its own.
func (t *transport) connect(packs bool) (c communicator, err error) {
	var id cuda.UniqueID
	var version int32
	if c.NCCL, err = cuda.LoadNCCL(&t.Calls); err == nil {
		if c.Version(&version); t.Local[0] == 0 {
			c.NewID(&id)
		}
		err = t.Err()
	}
	if err := t.Member.Agree(err); err != nil {
		return c, err
	}
	t.library = fmt.Sprintf("NCCL %d.%d.%d", version/10000, version%10000/100, version%100)
	workspace := t.layOut(packs)
	if err := t.fits(workspace); err != nil {
		return c, err
	}
	base, err := t.allocate(workspace)
	if err != nil {
		return c, err
	}
	c.Join(&c.handle, int32(t.Ranks), world.Share(t.Member, id)[0], int32(t.Local[0]))
	t.later(func() { c.Destroy(c.handle) })
	failure := t.Err()
	if failure != nil { // unless all have failed, the others wait inside NCCL for ever
		defer time.AfterFunc(failureGrace, func() { t.Member.Fail(failure) }).Stop()
	}
	if err := t.Member.Agree(failure); err != nil {
		return c, err
	}
	return c, t.settle(base, 0)
}

// openAllToAll packs records by peer, and moves exactly those with one group of sends and receives.
func openAllToAll(t *transport) error {
	c, err := t.connect(true)
	j, rank := &t.job, t.Local[0]
	exchange := func(from, to kernels.Region, row uint32, rows func(source, target int) int) {
		c.GroupStart()
		for peer := range t.Ranks {
			if count := rows(rank, peer); count > 0 {
				c.Send(from.At(rank, peer), count*int(row), cuda.Uint8, int32(peer), c.handle, t.stream)
			}
			if count := rows(peer, rank); count > 0 {
				c.Receive(to.At(rank, peer), count*int(row), cuda.Uint8, int32(peer), c.handle, t.stream)
			}
		}
		c.GroupEnd()
	}
	t.dispatch = func() {
		t.run(kernels.Scatter)
		exchange(j.Outgoing, j.Incoming, j.Record, func(source, target int) int { return t.sends[source][target] })
	}
	t.combine = func() {
		exchange(j.Returning, j.Returned, j.ReturnedRow, func(source, target int) int { return t.sends[target][source] })
		t.sum()
	}
	return err
}

// openAllGather gives every rank every token, and adds up the output with a reduce-scatter.
func openAllGather(t *transport) error {
	if t.FP8Combine {
		return errors.New("it has no low-precision combine, since NCCL would add in FP8")
	}
	c, err := t.connect(false)
	j, rank := &t.job, t.Local[0]
	j.Gathers = 1
	t.dispatch = func() {
		c.AllGather(j.Tokens.At(rank, 0), j.Incoming.At(rank, 0), t.size*int(j.Record), cuda.Uint8, c.handle, t.stream)
	}
	t.combine = func() {
		c.ReduceScatter(j.Returning.At(rank, 0), j.Combined.At(rank, 0), t.size*int(j.Output)/2, cuda.BF16, cuda.Sum, c.handle, t.stream)
	}
	return err
}
