package vector

import "golang.org/x/sys/cpu"

func native() (sets []Kernels) {
	if cpu.X86.HasAVX512BW && cpu.X86.HasAVX512DQ {
		sets = append(sets, Kernels{"avx512", true, scatterAVX512, sumAVX512, sumFP8AVX512, encodeFP8AVX2})
	}
	if cpu.X86.HasAVX2 {
		sets = append(sets, Kernels{"avx2", true, scatterAVX2, sumAVX2, sumFP8AVX2, encodeFP8AVX2})
	}
	return sets
}

// Fence orders streamed stores before later ones.
func Fence()

// Pause tells the CPU that it is in a waiting loop.
func Pause()

func scatterAVX2(targets [][]byte, row []byte, stream bool)
func scatterAVX512(targets [][]byte, row []byte, stream bool)
func sumAVX2(sum []byte, rows [][]byte, stream bool)
func sumAVX512(sum []byte, rows [][]byte, stream bool)
func sumFP8AVX2(sum []byte, rows [][]byte, stream bool)
func sumFP8AVX512(sum []byte, rows [][]byte, stream bool)
func encodeFP8AVX2(encoded, values []byte)
