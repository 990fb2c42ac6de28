package cuda

import (
	"strings"

	"plateau/internal/a2a/native"
)

// NCCL is libnccl.
type NCCL struct {
	ErrorString func(code int32) string                                  `c:"ncclGetErrorString"`
	LastError   func(comm Handle) string                                 `c:"ncclGetLastError"`
	Version     func(version *int32)                                     `c:"ncclGetVersion"`
	NewID       func(id *UniqueID)                                       `c:"ncclGetUniqueId"`
	Join        func(comm *Handle, ranks int32, id UniqueID, rank int32) `c:"ncclCommInitRank"`
	Destroy     func(comm Handle)                                        `c:"ncclCommDestroy"`
	GroupStart  func()                                                   `c:"ncclGroupStart"`
	GroupEnd    func()                                                   `c:"ncclGroupEnd"`

	Send          func(from uint64, count int, datatype, peer int32, comm, stream Handle)          `c:"ncclSend"`
	Receive       func(to uint64, count int, datatype, peer int32, comm, stream Handle)            `c:"ncclRecv"`
	AllGather     func(from, to uint64, count int, datatype int32, comm, stream Handle)            `c:"ncclAllGather"`
	ReduceScatter func(from, to uint64, count int, datatype, operation int32, comm, stream Handle) `c:"ncclReduceScatter"`
}

// UniqueID is ncclUniqueId, which is passed by value.
type UniqueID struct{ Bytes [128]byte }

// Values of NCCL's enumerations.
const (
	Uint8 = 1
	BF16  = 9
	Sum   = 0
)

// LoadNCCL finds the library where the system's loader does.
func LoadNCCL(calls *native.Calls) (*NCCL, error) {
	n := &NCCL{}
	describe := func(code int32) string { return strings.TrimSuffix(n.ErrorString(code)+": "+n.LastError(0), ": ") }
	return n, calls.Load(n, &describe, "NCCL", "libnccl.so.2")
}
