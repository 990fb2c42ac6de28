// Package cuda binds what the benchmark uses of NVIDIA's driver, NCCL and CUPTI. A test holds each
// signature, structure and constant against their headers.
package cuda

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"plateau/internal/a2a/native"
)

// Handle is any of the libraries' opaque pointers.
type Handle uintptr

// Driver is libcuda. Addresses on the GPU are uint64.
type Driver struct {
	ErrorString func(code int32, text **byte) int32 `c:"cuGetErrorString"`
	Init        func(flags uint32)                  `c:"cuInit"`
	Version     func(version *int32)                `c:"cuDriverGetVersion"`

	DeviceCount     func(count *int32)                          `c:"cuDeviceGetCount"`
	Device          func(device *int32, ordinal int32)          `c:"cuDeviceGet"`
	DeviceName      func(name []byte, size, device int32)       `c:"cuDeviceGetName"`
	DeviceUUID      func(uuid *[16]byte, device int32)          `c:"cuDeviceGetUuid_v2"`
	DeviceAttribute func(value *int32, attribute, device int32) `c:"cuDeviceGetAttribute"`
	RetainContext   func(context *Handle, device int32)         `c:"cuDevicePrimaryCtxRetain"`
	SetContext      func(context Handle)                        `c:"cuCtxSetCurrent"`
	Synchronize     func()                                      `c:"cuCtxSynchronize"`
	LoadModule      func(module *Handle, ptx string)            `c:"cuModuleLoadData"`
	Function        func(found *Handle, of Handle, name string) `c:"cuModuleGetFunction"`

	MemoryInfo func(free, total *int)                          `c:"cuMemGetInfo_v2"`
	Allocate   func(address *uint64, bytes int)                `c:"cuMemAlloc_v2"`
	Free       func(address uint64)                            `c:"cuMemFree_v2"`
	Upload     func(to uint64, from unsafe.Pointer, bytes int) `c:"cuMemcpyHtoD_v2"`
	Download   func(to unsafe.Pointer, from uint64, bytes int) `c:"cuMemcpyDtoH_v2"`
	Copy       func(to, from uint64, bytes int, stream Handle) `c:"cuMemcpyDtoDAsync_v2"`

	Granularity      func(bytes *int, of *Allocation, option int32)                         `c:"cuMemGetAllocationGranularity"`
	Create           func(memory *uint64, bytes int, as *Allocation, flags uint64)          `c:"cuMemCreate"`
	Release          func(memory uint64)                                                    `c:"cuMemRelease"`
	Export           func(to unsafe.Pointer, memory uint64, handleType int32, flags uint64) `c:"cuMemExportToShareableHandle"`
	ImportDescriptor func(memory *uint64, descriptor uintptr, handleType int32)             `c:"cuMemImportFromShareableHandle"`
	ImportFabric     func(memory *uint64, handle *FabricHandle, handleType int32)           `c:"cuMemImportFromShareableHandle"`
	Reserve          func(address *uint64, bytes, alignment int, hint, flags uint64)        `c:"cuMemAddressReserve"`
	Unreserve        func(address uint64, bytes int)                                        `c:"cuMemAddressFree"`
	Map              func(address uint64, bytes, offset int, memory, flags uint64)          `c:"cuMemMap"`
	Unmap            func(address uint64, bytes int)                                        `c:"cuMemUnmap"`
	SetAccess        func(address uint64, bytes int, access *Access, count int)             `c:"cuMemSetAccess"`

	CreateStream func(stream *Handle, flags uint32)                                           `c:"cuStreamCreate"`
	Launch       func(how *Launch, function Handle, arguments *unsafe.Pointer, extra uintptr) `c:"cuLaunchKernelEx"`
	CreateEvent  func(event *Handle, flags uint32)                                            `c:"cuEventCreate"`
	Record       func(event, stream Handle, flags uint32)                                     `c:"cuEventRecordWithFlags"`
	Elapsed      func(milliseconds *float32, start, end Handle)                               `c:"cuEventElapsedTime_v2,cuEventElapsedTime"`

	BeginCapture      func(stream Handle, mode int32)                      `c:"cuStreamBeginCapture_v2"`
	EndCapture        func(stream Handle, graph *Handle)                   `c:"cuStreamEndCapture"`
	Instantiate       func(executable *Handle, graph Handle, flags uint64) `c:"cuGraphInstantiateWithFlags"`
	UploadGraph       func(executable, stream Handle)                      `c:"cuGraphUpload"`
	LaunchGraph       func(executable, stream Handle)                      `c:"cuGraphLaunch"`
	DestroyExecutable func(executable Handle)                              `c:"cuGraphExecDestroy"`
	DestroyGraph      func(graph Handle)                                   `c:"cuGraphDestroy"`
}

// Attributes of a device.
const (
	Multiprocessors    = 16
	L2Bytes            = 38
	MajorCapability    = 75
	ExportsDescriptors = 103
	ExportsFabric      = 128
)

// Values of the driver's enumerations.
const (
	NotPermitted = 800

	Pinned            = 1
	OnDevice          = 1
	ReadAndWrite      = 3
	AsDescriptor      = 1
	AsFabric          = 8
	BestGranularity   = 1
	NonBlocking       = 1
	ThreadLocal       = 1
	ExternalEvent     = 1
	ProgrammaticOrder = 6
)

// Allocation is CUmemAllocationProp.
type Allocation struct {
	Type, HandleTypes    int32
	LocationType, Device int32
	_                    [2]uint64
}

// Access is CUmemAccessDesc.
type Access struct{ LocationType, Device, Flags int32 }

// FabricHandle is CUmemFabricHandle.
type FabricHandle [64]byte

// Launch is CUlaunchConfig.
type Launch struct {
	Grid, Block    [3]uint32
	SharedBytes    uint32
	Stream         Handle
	Attributes     *LaunchAttribute
	AttributeCount uint32
}

// LaunchAttribute is CUlaunchAttribute, with an int for its value.
type LaunchAttribute struct {
	ID    int32
	_     int32
	Value int32
	_     int32
	_     [7]uint64
}

// LoadDriver does not start it.
func LoadDriver(calls *native.Calls) (*Driver, error) {
	d := &Driver{}
	describe := func(code int32) string {
		var text *byte
		d.ErrorString(code, &text) // it stays nil for a code that is not known
		return unix.BytePtrToString(text)
	}
	return d, calls.Load(d, &describe, "the NVIDIA driver", "libcuda.so.1")
}
