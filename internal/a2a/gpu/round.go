package gpu

import (
	"math"
	"slices"
	"unsafe"

	"plateau/internal/a2a"
	"plateau/internal/a2a/cuda"
	"plateau/internal/a2a/gpu/kernels"
)

// marksInRound are the two ends of each phase.
const marksInRound = 4

// run queues a kernel over the job, with no more blocks than run at once where rows can share one.
func (t *transport) run(name string) {
	across := 1
	if name != kernels.Scatter {
		across = a2a.RoundUp(int(t.job.Output)/kernels.Chunk, kernels.Threads) / kernels.Threads
	}
	lanes := min(max(t.resident/(across*len(t.Local)), 1), t.size)
	t.launch(name, [3]uint32{uint32(across), uint32(lanes), uint32(len(t.Local))}, unsafe.Pointer(&t.job))
}

func (t *transport) sum() {
	if t.FP8Combine {
		t.run(kernels.SumFP8)
	} else {
		t.run(kernels.Sum)
	}
}

// queueRound records the events, if there are any, around the phases. As in bench_moe_comm.py, nothing
// but the phases themselves keeps the ranks in step.
func (t *transport) queueRound(events []cuda.Handle, flags uint32) {
	mark := func(i int) {
		if events != nil {
			t.driver.Record(events[i], t.stream, flags)
		}
	}
	t.flushCache()
	mark(0)
	t.dispatch()
	mark(1)
	t.run(kernels.Expert)
	mark(2)
	if t.stages() {
		t.run(kernels.Stage)
	}
	t.combine()
	mark(3)
}

// Prepare lets NCCL make its connections outside a graph.
func (t *transport) Prepare() error {
	t.queueRound(nil, 0)
	t.driver.Synchronize()
	return t.Err()
}

// Run captures all its rounds in one graph, which it launches once.
func (t *transport) Run(warmup, iters int) (timing a2a.Timing, err error) {
	events := t.takeEvents(marksInRound * iters)
	queue := func(flags uint32) {
		for range warmup {
			t.queueRound(nil, flags)
		}
		for round := range slices.Chunk(events, marksInRound) {
			t.queueRound(round, flags)
		}
	}
	start := func() { queue(0) }
	var graph, executable cuda.Handle
	if !t.Eager {
		t.driver.BeginCapture(t.stream, cuda.ThreadLocal)
		queue(cuda.ExternalEvent) // other events of a graph have no time
		t.driver.EndCapture(t.stream, &graph)
		t.driver.Instantiate(&executable, graph, 0)
		t.driver.UploadGraph(executable, t.stream)
		start = func() { t.driver.LaunchGraph(executable, t.stream) }
	}
	ids := t.identify(events)
	t.driver.Synchronize()
	if err := t.Err(); err != nil {
		return timing, err
	}
	t.Member.Barrier()
	start()
	t.driver.Synchronize()
	for round := range slices.Chunk(events, marksInRound) {
		timing.Dispatch, timing.Combine = append(timing.Dispatch, t.between(round[0], round[1])), append(timing.Combine, t.between(round[2], round[3]))
	}
	if err := t.breakDown(&timing, ids); err != nil {
		timing.Warning = err.Error()
	}
	if !t.Eager {
		t.driver.DestroyExecutable(executable)
		t.driver.DestroyGraph(graph)
	}
	return timing, t.Err()
}

// Copy times the driver's copy within the GPU's own memory.
func (t *transport) Copy(bytes, iters int) (samples []float64, err error) {
	var buffer uint64
	bytes *= len(t.Local)
	apart := a2a.RoundUp(bytes, alignment)
	t.driver.Allocate(&buffer, 2*apart)
	events := t.takeEvents(2 * (1 + iters))
	for pair := range slices.Chunk(events, 2) {
		t.flushCache()
		t.driver.Record(pair[0], t.stream, 0)
		t.driver.Copy(buffer+uint64(apart), buffer, bytes, t.stream)
		t.driver.Record(pair[1], t.stream, 0)
	}
	t.driver.Synchronize()
	for pair := range slices.Chunk(events[2:], 2) {
		samples = append(samples, t.between(pair[0], pair[1]))
	}
	t.driver.Free(buffer)
	return samples, t.Err()
}

func (d *device) takeEvents(count int) []cuda.Handle {
	for len(d.events) < count {
		var event cuda.Handle
		d.driver.CreateEvent(&event, 0)
		d.events = append(d.events, event)
	}
	return d.events[:count]
}

// between is in microseconds, to the nanosecond.
func (d *device) between(start, end cuda.Handle) float64 {
	var milliseconds float32
	d.driver.Elapsed(&milliseconds, start, end)
	return math.Round(float64(milliseconds)*1e6) / 1e3
}
