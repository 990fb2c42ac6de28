//go:build !amd64 && !arm64

package vector

func native() []Kernels { return nil }

// Fence orders streamed stores before later ones.
func Fence() {}

// Pause tells the CPU that it is in a waiting loop.
func Pause() {}
