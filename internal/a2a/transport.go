package a2a

import (
	"time"

	"plateau/internal/a2a/world"
)

// Place is a process's part in a benchmark.
type Place struct {
	*Settings
	Member *world.Member
	// Local lists the ranks that it holds: one, unless they are virtual.
	Local []int
}

// Opener readies a backend. It gives every process the same error, which is then a reason to skip it.
type Opener func(*Place) (Transport, error)

// Transport is one process's end of a backend. All processes call each method together, except Inspect.
type Transport interface {
	Traits() Traits
	// Load takes the batch of each local rank, for all rounds until the next Load.
	Load([]*Batch) error
	// Prepare is called once for each size, after a Load. It may do rounds of its own.
	Prepare() error
	// Run does untimed rounds and then timed ones with no pause. A round is dispatch, Expert and combine.
	Run(warmup, iters int) (Timing, error)
	// Inspect shows what the last round left with the i-th local rank.
	Inspect(i int) (Delivery, error)
	// Copy times plain copies of so many bytes for each local rank, in microseconds.
	Copy(bytes, iters int) ([]float64, error)
	Close()
}

// Traits are what a reader must know of a transport to judge its figures.
type Traits struct {
	Kernels, Clock, GPU, Driver string
	Devices                     int
	CacheFlush, DirectOutput    bool
	// Crowded is set when there are more ranks than CPUs for them.
	Crowded bool
	// Gathers is set when every token goes to every rank, and the sum is rounded after each term.
	Gathers bool
}

// Timing has a sample in microseconds for each timed round.
type Timing struct {
	Dispatch, Combine []float64
	// Elapsed is the time that all rounds took on a CPU, and Queued how much of it the rank was kept off that.
	Elapsed, Queued time.Duration
	// Kernels has the durations by scope and name, if a breakdown was asked for.
	Kernels [Scopes]map[string][]float64
	// Warning says why there are none.
	Warning string
}

// Delivery is the outcome of a round at one rank.
type Delivery struct {
	// Received has the records from each rank, in any order.
	Received [][]byte
	// Combined has an output row for each of the rank's own tokens.
	Combined []byte
}
