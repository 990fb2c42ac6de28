package cpu

import (
	"cmp"
	"fmt"

	"golang.org/x/sys/unix"
)

// memory is blocks of whole pages, outside Go's heap. It keeps the first error, so that a series of
// requests needs one check.
type memory struct {
	blocks [][]byte
	err    error
}

func (m *memory) private(size int) []byte {
	return m.mapped(-1, size, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
}

func (m *memory) mapped(descriptor, size, flags int) []byte {
	block, err := unix.Mmap(descriptor, 0, size, unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		m.err = cmp.Or(m.err, fmt.Errorf("map %d bytes: %w", size, err))
		return nil
	}
	preferLargePages(block)
	m.blocks = append(m.blocks, block)
	return block
}

func (m *memory) release() {
	for _, block := range m.blocks {
		_ = unix.Munmap(block) // fails only for what is no mapping
	}
	m.blocks = nil
}
