package cuda

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unsafe"

	"plateau/internal/a2a/native"
	"plateau/internal/testenv"
)

// A parameter is described by its size, and by that of what it points at: zero if C does not say, and -1 if it is no pointer.
const preamble = `
#include <cuda.h>
#include <cupti_activity.h>
#include <nccl.h>
#include <cstddef>
#include <tuple>
#include <type_traits>
template <class T> constexpr int pointee = -1;
template <class T> constexpr int pointee<T *> = 0;
template <class T> requires(sizeof(T) > 0 && !std::is_function_v<T>) constexpr int pointee<T *> = sizeof(T);
template <class F> struct signature;
template <class R, class... P> struct signature<R(P...)> {
  using result = R;
  static constexpr int count = sizeof...(P);
  template <int i> using parameter = std::tuple_element_t<i, std::tuple<P...>>;
};
`

type assertions struct{ strings.Builder }

func (a *assertions) equal(expression string, value any) {
	fmt.Fprintf(a, "static_assert((%s) == %d, %q);\n", expression, value, fmt.Sprint(expression, " is ", value, " in Go"))
}

func (a *assertions) functions(library reflect.Type) {
	for field := range library.Fields() {
		symbol, _, _ := strings.Cut(field.Tag.Get("c"), ",")
		of := "signature<decltype(" + symbol + ")>::"
		// A name that the header maps to a later version would be a macro.
		fmt.Fprintf(a, "#ifdef %s\n#error %[1]s has a later version\n#endif\n", symbol)
		a.equal(of+"count", field.Type.NumIn())
		if field.Type.NumOut() > 0 && field.Type.Out(0).Kind() == reflect.String {
			a.equal("pointee<"+of+"result>", 1)
		} else {
			a.equal("sizeof("+of+"result)", 4)
		}
		for i := range field.Type.NumIn() {
			parameter, in := fmt.Sprintf("%sparameter<%d>", of, i), field.Type.In(i)
			switch in.Kind() {
			case reflect.String, reflect.Slice:
				a.equal("pointee<"+parameter+"> == 0 || pointee<"+parameter+"> == 1", 1)
			case reflect.Pointer:
				a.equal(fmt.Sprintf("pointee<%s> == 0 || pointee<%[1]s> == %d", parameter, in.Elem().Size()), 1)
			default:
				a.equal("sizeof("+parameter+")", in.Size())
			}
		}
	}
}

func TestBindingsAgreeWithTheHeaders(t *testing.T) {
	var a assertions
	for _, library := range []any{Driver{}, NCCL{}, cupti{}} {
		a.functions(reflect.TypeOf(library))
	}
	for name, value := range map[string]int{
		"CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT":                        Multiprocessors,
		"CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE":                               L2Bytes,
		"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR":                    MajorCapability,
		"CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED": ExportsDescriptors,
		"CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED":                ExportsFabric,

		"CUDA_ERROR_NOT_PERMITTED": NotPermitted, "CU_MEM_ALLOCATION_TYPE_PINNED": Pinned, "CU_MEM_LOCATION_TYPE_DEVICE": OnDevice,
		"CU_MEM_ACCESS_FLAGS_PROT_READWRITE": ReadAndWrite, "CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR": AsDescriptor,
		"CU_MEM_HANDLE_TYPE_FABRIC": AsFabric, "CU_MEM_ALLOC_GRANULARITY_RECOMMENDED": BestGranularity, "CU_STREAM_NON_BLOCKING": NonBlocking,
		"CU_STREAM_CAPTURE_MODE_THREAD_LOCAL": ThreadLocal, "CU_EVENT_RECORD_EXTERNAL": ExternalEvent,
		"CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION": ProgrammaticOrder, "ncclUint8": Uint8, "ncclBfloat16": BF16, "ncclSum": Sum,
		"CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL": kernelKind, "CUPTI_ACTIVITY_KIND_CUDA_EVENT": eventKind, "CUPTI_ACTIVITY_FLAG_FLUSH_FORCED": forcedFlush,
		"sizeof(CUmemFabricHandle)": len(FabricHandle{}), "sizeof(CUlaunchAttribute)": int(unsafe.Sizeof(LaunchAttribute{})),
	} {
		a.equal(name, value)
	}
	for _, layout := range []struct {
		structure any
		// in has the structure's name in C, and then those of its fields.
		in string
	}{
		{Allocation{}, "CUmemAllocationProp type requestedHandleTypes location.type location.id"},
		{Access{}, "CUmemAccessDesc location.type location.id flags"},
		{Launch{}, "CUlaunchConfig gridDimX blockDimX sharedMemBytes hStream attrs numAttrs"},
		{LaunchAttribute{}, "CUlaunchAttribute id value.programmaticStreamSerializationAllowed"},
		{kernelRecord{}, "CUpti_ActivityKernel9 start end name"},
		{kernelRecord{}, "CUpti_ActivityKernel10 start end name"},
		{kernelRecord{}, "CUpti_ActivityKernel11 start end name"},
		{eventRecord{}, "CUpti_ActivityCudaEvent2 eventId deviceTimestamp"},
	} {
		structure, fields, _ := strings.Cut(layout.in, " ")
		for field := range reflect.TypeOf(layout.structure).Fields() {
			if field.IsExported() {
				var name string
				name, fields, _ = strings.Cut(fields, " ")
				a.equal("offsetof("+structure+", "+name+")", field.Offset)
			}
		}
	}
	compile := exec.Command("g++", append(testenv.CUDAFlags(t), "-fsyntax-only", "-x", "c++", "-")...)
	compile.Stdin = strings.NewReader(preamble + a.String())
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestTheRealLibrariesHaveEverySymbol(t *testing.T) {
	root := testenv.Need(t, "PLATEAU_TEST_CUDA")
	var calls native.Calls
	var driver Driver
	var nccl NCCL
	for file, functions := range map[string]any{
		"targets/x86_64-linux/lib/stubs/libcuda.so": &driver, "lib/libnccl.so.2": &nccl, "targets/x86_64-linux/lib/libcupti.so.13": &cupti{},
	} {
		if err := calls.Load(functions, new(func(int32) string { return "failed" }), "it", filepath.Join(root, file)); err != nil {
			t.Fatal(err)
		}
	}
	var version, skipped int32
	nccl.Version(&version)
	driver.Init(0)
	nccl.Version(&skipped)
	if err := calls.Err(); fmt.Sprint(err) != "cuInit: failed (error 34)" || version < 21800 || skipped != 0 || calls.Failed() {
		t.Errorf("NVIDIA's stub gave %v; NCCL's version was %d before that, and %d after", err, version, skipped)
	}
}
