package cpu

import (
	"cmp"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"plateau/internal/a2a"
)

// memory is blocks of whole pages, outside Go's heap. It keeps the first error, so that a series of
// requests needs one check.
type memory struct {
	blocks [][]byte
	err    error
}

const readAndWrite = unix.PROT_READ | unix.PROT_WRITE

// private starts at a large page, and has room to the end of one.
func (m *memory) private(size int) []byte {
	block, err := unix.Mmap(-1, 0, a2a.RoundUp(size, a2a.LargePage)+a2a.LargePage, readAndWrite, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		m.err = cmp.Or(m.err, fmt.Errorf("map %d bytes: %w", size, err))
		return nil
	}
	m.blocks = append(m.blocks, block)
	block = block[-uintptr(unsafe.Pointer(&block[0]))%a2a.LargePage:]
	preferLargePages(block)
	return block[:size]
}

// shared puts a file in the place of a private block.
func (m *memory) shared(descriptor, size int) ([]byte, error) {
	block := m.private(size)
	if block == nil {
		return nil, m.err
	}
	_, err := unix.MmapPtr(descriptor, 0, unsafe.Pointer(&block[0]), uintptr(size), readAndWrite, unix.MAP_SHARED|unix.MAP_FIXED)
	return block, err
}

func (m *memory) release() {
	for _, block := range m.blocks {
		_ = unix.Munmap(block) // fails only for what is no mapping
	}
	m.blocks = nil
}
