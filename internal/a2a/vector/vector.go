// Package vector has the CPU's kernels: one copy to many places, sums of bf16 and FP8 rows, and the
// cast between the two. All sets of kernels give the same bits.
package vector

// Block is the bytes that a kernel takes at a time. The length of every bf16 row is a multiple of it.
const Block = 128

// Kernels is one set. With stream, stores pass the cache by: their target must be aligned to 64 bytes,
// and Fence must be called before another CPU is told to look.
type Kernels struct {
	Name string
	// Streams is set if stream makes a difference.
	Streams bool
	// Scatter copies a row to each target.
	Scatter func(targets [][]byte, row []byte, stream bool)
	// Sum adds one or more bf16 rows in float32, and rounds once to bf16.
	Sum func(sum []byte, rows [][]byte, stream bool)
	// SumFP8 is Sum for e4m3 rows, which are half as long.
	SumFP8 func(sum []byte, rows [][]byte, stream bool)
	// EncodeFP8 rounds bf16 values to the nearest e4m3, and saturates.
	EncodeFP8 func(encoded, values []byte)
}

// Available lists the sets that this CPU can run, the fastest first.
func Available() []Kernels { return append(native(), portable) }
