package vector

// Arm's cores notice a run of stores by themselves, so these kernels do not stream.
func native() []Kernels {
	return []Kernels{{"neon", false, scatterNEON, sumNEON, sumFP8NEON, encodeFP8NEON}}
}

// Fence orders streamed stores before later ones.
func Fence() {}

// Pause tells the CPU that it is in a waiting loop.
func Pause()

func scatterNEON(targets [][]byte, row []byte, stream bool)
func sumNEON(sum []byte, rows [][]byte, stream bool)
func sumFP8NEON(sum []byte, rows [][]byte, stream bool)
func encodeFP8NEON(encoded, values []byte)
