// Package gpu has the backends that run on NVIDIA's GPUs. They share their kernels and their clock, and
// differ only in how rows get from one GPU to another.
package gpu

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"plateau/internal/a2a"
	"plateau/internal/a2a/cuda"
	"plateau/internal/a2a/gpu/kernels"
	"plateau/internal/a2a/native"
)

// Openers are the backends. The first to be opened starts the GPU, which all then share.
func Openers() map[string]a2a.Opener {
	var d *device
	var failure error
	opener := func(open func(*transport) error) a2a.Opener {
		return func(p *a2a.Place) (a2a.Transport, error) {
			if d == nil {
				d = &device{Place: p}
				failure = d.start()
			}
			if failure != nil {
				return nil, failure
			}
			t := &transport{device: d}
			if err := open(t); err != nil {
				t.release()
				return nil, err
			}
			return t, nil
		}
	}
	return map[string]a2a.Opener{a2a.CUDAOneSided: opener(openOneSided), a2a.NCCLAllToAll: opener(openAllToAll), a2a.AllGather: opener(openAllGather)}
}

// device is a process's GPU.
type device struct {
	*a2a.Place
	native.Calls
	driver *cuda.Driver

	id, count, version int32
	name               string
	// resident is how many blocks run at once.
	resident  int
	stream    cuda.Handle
	functions map[string]cuda.Handle
	flushed   kernels.Buffer
	events    []cuda.Handle

	tracer *cuda.Tracer
	// untraced says why there is no tracer, if one was wanted.
	untraced error
}

func (d *device) start() error {
	devices, uuids, err := d.list()
	if err := d.Member.Agree(err); err != nil {
		return err
	}
	own, without := d.Member.Allot(uuids)
	if own < 0 {
		return fmt.Errorf("there are more ranks than GPUs: rank %d on %s has none of its own. Lower --ep_size, or put all ranks on one GPU with --virtual_ranks",
			without, d.Member.Hosts[without])
	}
	d.id = devices[own]
	return d.Member.Agree(d.load())
}

// list finds the GPUs that this process sees. A launcher may show each rank all of a node's, or only its own.
func (d *device) list() (devices []int32, uuids []string, err error) {
	if d.driver, err = cuda.LoadDriver(&d.Calls); err != nil {
		return nil, nil, err
	}
	if d.Breakdown {
		d.tracer, d.untraced = cuda.StartTracer()
	}
	d.driver.Init(0)
	d.driver.Version(&d.version)
	d.driver.DeviceCount(&d.count)
	devices = make([]int32, d.count)
	for i := range d.count {
		var uuid [16]byte
		d.driver.Device(&devices[i], i)
		d.driver.DeviceUUID(&uuid, devices[i])
		uuids = append(uuids, fmt.Sprintf("%x", uuid))
	}
	return devices, uuids, because("the NVIDIA driver has no GPU to give", d.Err())
}

func (d *device) load() error {
	name, major := make([]byte, 256), d.attribute(cuda.MajorCapability)
	d.driver.DeviceName(name, int32(len(name)), d.id)
	d.name, d.resident = unix.ByteSliceToString(name), d.attribute(cuda.Multiprocessors)*kernels.BlocksPerSM
	switch err := d.Err(); {
	case err != nil:
		return err
	case major < kernels.Oldest:
		return fmt.Errorf("the kernels need compute capability %d.0, and %s has %d", kernels.Oldest, d.name, major)
	case major < kernels.OldestForPDL && d.PDL:
		return fmt.Errorf("--pdl needs compute capability %d.0, and %s has %d", kernels.OldestForPDL, d.name, major)
	}
	var context, module cuda.Handle
	d.driver.RetainContext(&context, d.id)
	d.driver.SetContext(context)
	d.driver.CreateStream(&d.stream, cuda.NonBlocking)
	d.driver.LoadModule(&module, kernels.PTX(major))
	d.functions = map[string]cuda.Handle{}
	for _, name := range kernels.Names {
		var function cuda.Handle
		d.driver.Function(&function, module, name)
		d.functions[name] = function
	}
	d.flushed.Bytes = 2 * uint64(d.attribute(cuda.L2Bytes))
	d.driver.Allocate(&d.flushed.Address, int(d.flushed.Bytes))
	return d.Err()
}

func (d *device) attribute(which int32) int {
	var value int32
	d.driver.DeviceAttribute(&value, which, d.id)
	return int(value)
}

// launch queues a kernel, whose one argument is a structure.
func (d *device) launch(name string, grid [3]uint32, argument unsafe.Pointer) {
	how := &cuda.Launch{Grid: grid, Block: [3]uint32{kernels.Threads, 1, 1}, Stream: d.stream}
	if d.PDL {
		how.Attributes, how.AttributeCount = &cuda.LaunchAttribute{ID: cuda.ProgrammaticOrder, Value: 1}, 1
	}
	d.driver.Launch(how, d.functions[name], &argument, 0)
}

func (d *device) flushCache() {
	d.launch(kernels.Flush, [3]uint32{1, uint32(d.resident), 1}, unsafe.Pointer(&d.flushed))
}

// upload is complete only after Synchronize.
func upload[T any](d *device, to uint64, values ...T) {
	if len(values) > 0 {
		d.driver.Upload(to, unsafe.Pointer(&values[0]), len(values)*int(unsafe.Sizeof(values[0])))
	}
}

func download[T any](d *device, from uint64, count int) []T {
	values := make([]T, count)
	if count > 0 {
		d.driver.Download(unsafe.Pointer(&values[0]), from, count*int(unsafe.Sizeof(values[0])))
	}
	return values
}

// because puts what a failure means before it.
func because(meaning string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", meaning, err)
	}
	return nil
}

func failedWith(err error, code int32) bool {
	failure, is := errors.AsType[*native.Failure](err)
	return is && failure.Code == code
}
