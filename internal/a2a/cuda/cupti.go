package cuda

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/ianlancetaylor/demangle"
	"golang.org/x/sys/unix"

	"plateau/internal/a2a"
	"plateau/internal/a2a/native"
)

type cupti struct {
	ErrorString      func(code int32, text **byte) int32                        `c:"cuptiGetResultString"`
	Register         func(requested, completed uintptr)                         `c:"cuptiActivityRegisterCallbacks"`
	Enable           func(kind int32)                                           `c:"cuptiActivityEnable"`
	EnableEventTimes func(enable uint8)                                         `c:"cuptiActivityEnableCudaEventDeviceTimestamps"`
	Flush            func(flags uint32)                                         `c:"cuptiActivityFlushAll"`
	Next             func(buffer *byte, size int, record *unsafe.Pointer) int32 `c:"cuptiActivityGetNextRecord"`
	Dropped          func(context Handle, stream uint32, count *int)            `c:"cuptiActivityGetNumDroppedRecords"`
}

const (
	kernelKind  = 10
	eventKind   = 36
	forcedFlush = 1
	bufferBytes = 8 << 20
)

// kernelRecord is the start of CUpti_ActivityKernel9 and its successors.
type kernelRecord struct {
	_          [16]byte
	Start, End int64
	_          [72]byte
	Name       *byte
}

// eventRecord is the start of CUpti_ActivityCudaEvent2.
type eventRecord struct {
	_    [16]byte
	ID   uint32
	_    [20]byte
	Time int64
}

// Tracer collects when kernels ran and events were recorded, by the GPU's clock.
type Tracer struct {
	cupti
	calls native.Calls

	// CUPTI takes and returns buffers on threads of its own.
	mu   sync.Mutex
	lent map[*byte]bool
	full [][]byte
}

// Mark is the time of an event, in nanoseconds. An event keeps its ID.
type Mark struct {
	ID   uint32
	Time int64
}

// StartTracer must come before there is a context, or no event is ever traced.
func StartTracer() (*Tracer, error) {
	t := &Tracer{lent: map[*byte]bool{}}
	describe := func(code int32) string {
		var text *byte
		t.ErrorString(code, &text) // it stays nil for a code that is not known
		return unix.BytePtrToString(text)
	}
	if err := t.calls.Load(&t.cupti, &describe, "CUPTI 13", "libcupti.so.13", "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so.13"); err != nil {
		return nil, err
	}
	t.Register(purego.NewCallback(t.lend), purego.NewCallback(t.takeBack))
	t.Enable(kernelKind)
	t.Enable(eventKind)
	t.EnableEventTimes(1)
	if err := t.calls.Err(); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Tracer) lend(buffer *uintptr, size, mostRecords *int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	start := &make([]byte, bufferBytes)[0]
	t.lent[start] = true
	*buffer, *size, *mostRecords = uintptr(unsafe.Pointer(start)), bufferBytes, 0
}

func (t *Tracer) takeBack(_ Handle, _ uint32, buffer *byte, _, valid int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.lent, buffer)
	if valid > 0 {
		t.full = append(t.full, unsafe.Slice(buffer, valid))
	}
}

// Collect returns what has happened since it was last called. The GPU must be idle.
func (t *Tracer) Collect() (spans []a2a.Span, marks []Mark, err error) {
	dropped := 0
	t.Flush(forcedFlush)
	t.Dropped(0, 0, &dropped)
	t.mu.Lock()
	full := t.full
	t.full = nil
	t.mu.Unlock()
	names := map[*byte]string{}
	for _, buffer := range full {
		for record := unsafe.Pointer(nil); t.Next(&buffer[0], len(buffer), &record) == 0; {
			switch kernel, event := (*kernelRecord)(record), (*eventRecord)(record); *(*int32)(record) {
			case eventKind:
				marks = append(marks, Mark{event.ID, event.Time})
			case kernelKind:
				if names[kernel.Name] == "" {
					names[kernel.Name] = demangle.Filter(unix.BytePtrToString(kernel.Name))
				}
				if spans = append(spans, a2a.Span{Name: names[kernel.Name], Start: kernel.Start, End: kernel.End}); kernel.End == 0 {
					dropped++ // it had no memory on the GPU for the times
				}
			}
		}
	}
	if err = t.calls.Err(); err == nil && dropped > 0 {
		err = fmt.Errorf("CUPTI lost %d records: lower --iters", dropped)
	}
	return spans, marks, err
}
