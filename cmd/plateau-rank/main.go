// Plateau-rank is a rank of `plateau a2a` for the backends that load MPI, CUDA or NCCL. It is a program of
// its own so that plateau stays static.
package main

import (
	"fmt"
	"maps"
	"os"

	"plateau/internal/a2a"
	"plateau/internal/a2a/cpu"
	"plateau/internal/a2a/gpu"
	"plateau/internal/a2a/mpi"
)

func main() {
	openers := cpu.Openers()
	maps.Copy(openers, gpu.Openers())
	openers[a2a.MPI] = mpi.Open
	if err := a2a.Serve(openers); err != nil {
		fmt.Fprintln(os.Stderr, "plateau-rank:", err)
		os.Exit(1)
	}
}
