// Package mpi is the backend that moves tokens with the installed Open MPI's MPI_Alltoallv.
package mpi

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/ebitengine/purego"

	"plateau/internal/a2a"
	"plateau/internal/a2a/cpu"
	"plateau/internal/a2a/native"
)

type link struct {
	Init       func(argc, argv *byte)                       `c:"MPI_Init"`
	Size       func(comm uintptr, size *int32)              `c:"MPI_Comm_size"`
	Rank       func(comm uintptr, rank *int32)              `c:"MPI_Comm_rank"`
	Contiguous func(count int32, of uintptr, made *uintptr) `c:"MPI_Type_contiguous"`
	Commit     func(datatype *uintptr)                      `c:"MPI_Type_commit"`
	Finalize   func()                                       `c:"MPI_Finalize"`
	calls      native.Calls

	// The timed calls go without reflection. Open MPI's handles are the addresses of its objects.
	alltoall, alltoallv, world, bytes, integer uintptr
	// unit is a type of cpu.Unit bytes, so that MPI's 32-bit counts reach 128 GiB.
	unit uintptr
	// sent and taken are counts, and then displacements.
	sent, taken []int32
}

// Open starts MPI, in ranks that mpirun or srun started.
func Open(p *a2a.Place) (a2a.Transport, error) {
	return cpu.TwoSided(p, "MPI_Alltoall", "MPI_Alltoallv", func(crowded bool) (cpu.Link, error) {
		l := &link{sent: make([]int32, 2*p.Ranks), taken: make([]int32, 2*p.Ranks)}
		if err := p.Member.Agree(l.load(p)); err != nil {
			return nil, err
		}
		if crowded {
			os.Setenv("OMPI_MCA_mpi_yield_when_idle", "1")
		}
		return l, p.Member.Agree(l.start(p))
	})
}

func (l *link) load(p *a2a.Place) error {
	if p.Ranks*p.Capacity*max(p.Layout().Record, p.Layout().Returned)/cpu.Unit >= 1<<31 {
		return errors.New("the buffers are larger than MPI_Alltoallv can address")
	}
	if os.Getenv("PMIX_RANK") == "" && os.Getenv("PMI_RANK") == "" {
		return errors.New("the ranks have no MPI launcher: start them with Open MPI's mpirun, or with srun --mpi=pmix")
	}
	library, err := native.Load("Open MPI", "libmpi.so.40", "libmpi.40.dylib", "libmpi.so")
	if err != nil {
		return err
	}
	for symbol, address := range map[string]*uintptr{
		"MPI_Alltoall": &l.alltoall, "MPI_Alltoallv": &l.alltoallv, "ompi_mpi_comm_world": &l.world, "ompi_mpi_byte": &l.bytes, "ompi_mpi_int": &l.integer,
	} {
		if *address, err = library.Address(symbol); err != nil {
			return fmt.Errorf("only Open MPI is supported: %w", err)
		}
	}
	return l.calls.Bind(library, l, new(func(int32) string { return "failed" }))
}

func (l *link) start(p *a2a.Place) error {
	var size, rank int32
	l.Init(nil, nil)
	l.Size(l.world, &size)
	l.Rank(l.world, &rank)
	l.Contiguous(cpu.Unit, l.bytes, &l.unit)
	l.Commit(&l.unit)
	err := l.calls.Err()
	if err == nil && (int(size) != p.Ranks || int(rank) != p.Local[0]) {
		return fmt.Errorf("MPI takes rank %d of %d for rank %d of %d: under srun, add --mpi=pmix", p.Local[0], p.Ranks, rank, size)
	}
	return err
}

func status(call string, code uintptr) error {
	if int32(code) != 0 {
		return fmt.Errorf("%s failed with error %d", call, int32(code))
	}
	return nil
}

func (l *link) Swap(give, take []int) error {
	for peer, value := range give {
		l.sent[peer] = int32(value)
	}
	code, _, _ := purego.SyscallN(l.alltoall, uintptr(unsafe.Pointer(&l.sent[0])), 1, l.integer, uintptr(unsafe.Pointer(&l.taken[0])), 1, l.integer, l.world)
	for peer := range take {
		take[peer] = int(l.taken[peer])
	}
	return status("MPI_Alltoall", code)
}

func (l *link) Move(from, to [][]byte) error {
	ranks := len(from)
	code, _, _ := purego.SyscallN(l.alltoallv,
		describe(l.sent, from), uintptr(unsafe.Pointer(&l.sent[0])), uintptr(unsafe.Pointer(&l.sent[ranks])), l.unit,
		describe(l.taken, to), uintptr(unsafe.Pointer(&l.taken[0])), uintptr(unsafe.Pointer(&l.taken[ranks])), l.unit, l.world)
	return status("MPI_Alltoallv", code)
}

// describe fills in the counts and displacements of parts, and returns the address that they count from.
func describe(table []int32, parts [][]byte) uintptr {
	address := func(part []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(part))) }
	for peer, part := range parts {
		table[peer], table[len(parts)+peer] = int32(len(part)/cpu.Unit), int32((address(part)-address(parts[0]))/cpu.Unit)
	}
	return address(parts[0])
}

func (l *link) Close() { l.Finalize() }
