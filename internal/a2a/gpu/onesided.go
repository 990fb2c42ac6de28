package gpu

import (
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"plateau/internal/a2a"
	"plateau/internal/a2a/cuda"
	"plateau/internal/a2a/gpu/kernels"
	"plateau/internal/a2a/world"
)

const instead = "use --backend " + a2a.NCCLAllToAll + " instead"

// openOneSided puts the workspaces of all ranks side by side in each rank's address space. Dispatch
// writes into the peers' and combine reads them.
func openOneSided(t *transport) error {
	t.job.OneSided = 1
	stride, place := t.layOut(false), t.allocate
	if t.Processes() > 1 {
		m, err := t.newMapping()
		if err := t.Member.Agree(err); err != nil {
			return err
		}
		stride, place = a2a.RoundUp(stride, slices.Max(world.Share(t.Member, m.granularity))), m.mapAll
	}
	if err := t.fits(stride); err != nil {
		return err
	}
	base, err := place(stride)
	if err == nil {
		err = t.settle(base, stride)
	}
	t.job.Outgoing, t.job.Returned = t.job.Incoming.Transposed(), t.job.Returning.Transposed()
	t.library, t.dispatch, t.combine = "plateau", func() { t.run(kernels.Scatter) }, t.sum
	return err
}

// mapping shares memory by file descriptors within a node, and by fabric handles across nodes.
type mapping struct {
	*transport
	kind        cuda.Allocation
	granularity int
	base        uint64
	stride      int
}

func (t *transport) newMapping() (*mapping, error) {
	m := &mapping{transport: t, kind: cuda.Allocation{Type: cuda.Pinned, HandleTypes: cuda.AsDescriptor, LocationType: cuda.OnDevice, Device: t.id}}
	needed, lack := int32(cuda.ExportsDescriptors), "%s cannot share its memory with another process: %s"
	if t.Member.AcrossNodes() {
		m.kind.HandleTypes, needed, lack = cuda.AsFabric, cuda.ExportsFabric, "across nodes it needs fabric handles, which %s or its driver lacks: %s"
	}
	if has := t.attribute(needed); t.Err() != nil || has == 0 { // an older driver does not know the attribute
		return nil, fmt.Errorf(lack, t.name, instead)
	}
	t.driver.Granularity(&m.granularity, &m.kind, cuda.BestGranularity)
	return m, explainIMEX(t.Err())
}

func explainIMEX(err error) error {
	if failedWith(err, cuda.NotPermitted) {
		return fmt.Errorf("across nodes it needs an IMEX channel that this user can open, the same on all nodes (%w): see /dev/nvidia-caps-imex-channels, or %s", err, instead)
	}
	return err
}

func (m *mapping) mapAll(stride int) (base uint64, err error) {
	var own uint64
	m.stride = stride
	m.driver.Reserve(&m.base, m.Ranks*stride, m.granularity, 0, 0)
	m.later(func() { m.driver.Unreserve(m.base, m.Ranks*stride) })
	m.driver.Create(&own, stride, &m.kind, 0)
	m.mapOne(m.Local[0], own)
	if m.kind.HandleTypes == cuda.AsFabric {
		return m.base, m.shareByFabric(own)
	}
	return m.base, m.shareByDescriptor(own)
}

func (m *mapping) mapOne(rank int, memory uint64) {
	m.later(func() { m.driver.Release(memory) })
	address := m.base + uint64(rank*m.stride)
	m.driver.Map(address, m.stride, 0, memory, 0)
	m.later(func() { m.driver.Unmap(address, m.stride) })
	m.driver.SetAccess(address, m.stride, &cuda.Access{LocationType: cuda.OnDevice, Device: m.id, Flags: cuda.ReadAndWrite}, 1)
}

func (m *mapping) shareByDescriptor(own uint64) error {
	descriptor := int32(-1)
	m.driver.Export(unsafe.Pointer(&descriptor), own, cuda.AsDescriptor, 0)
	defer unix.Close(int(descriptor))
	if err := m.Member.Agree(m.Err()); err != nil {
		return err
	}
	return m.Member.ShareDescriptor(int(descriptor), func(peer, descriptor int) error {
		if peer != m.Local[0] {
			var memory uint64
			m.driver.ImportDescriptor(&memory, uintptr(descriptor), cuda.AsDescriptor)
			m.mapOne(peer, memory)
		}
		if err := m.Err(); err != nil {
			return fmt.Errorf("its GPU has no peer access to that of rank %d (%w): %s", peer, err, instead)
		}
		return nil
	})
}

func (m *mapping) shareByFabric(own uint64) error {
	var handle cuda.FabricHandle
	m.driver.Export(unsafe.Pointer(&handle), own, cuda.AsFabric, 0)
	if err := m.Member.Agree(explainIMEX(m.Err())); err != nil {
		return err
	}
	for peer, handle := range world.Share(m.Member, handle) {
		if peer != m.Local[0] {
			var memory uint64
			m.driver.ImportFabric(&memory, &handle, cuda.AsFabric)
			m.mapOne(peer, memory)
		}
	}
	return m.Member.Agree(because("the nodes must be in one NVLink domain, with nvidia-imex running", explainIMEX(m.Err())))
}
