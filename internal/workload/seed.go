package workload

import "hash/fnv"

// stream is a random sequence with random access. Each use of randomness derives its own, so that
// changing one, such as the rate, leaves the others as they were.
type stream uint64

func newStream(seed int64, purpose string) stream {
	h := fnv.New64a()
	h.Write([]byte(purpose))
	return stream(h.Sum64()).child(uint64(seed))
}

// at is the SplitMix64 generator's i-th output.
func (s stream) at(i uint64) uint64 {
	z := uint64(s) + (i+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

func (s stream) child(i uint64) stream { return stream(s.at(i)) }

// pick draws the i-th length, uniformly.
func (s stream) pick(r Range, i int) int {
	return r.Min + int(s.at(uint64(i))%uint64(r.Max-r.Min+1))
}
