package vector

import (
	"encoding/binary"
	"math"
)

var portable = Kernels{Name: "portable", Scatter: scatter, Sum: sum, SumFP8: sumFP8, EncodeFP8: encodeFP8}

// fp8Scale is the ratio of the two exponent biases: the bits of an e4m3 value, moved to their places in a
// float32, are that value divided by it. This holds for subnormal values too.
const fp8Scale = 0x1p120

func scatter(targets [][]byte, row []byte, _ bool) {
	for _, target := range targets {
		copy(target, row)
	}
}

func sum(sum []byte, rows [][]byte, _ bool) {
	for at := 0; at < len(sum); at += 4 {
		var even, odd float32
		for _, row := range rows {
			pair := binary.LittleEndian.Uint32(row[at:])
			even, odd = even+math.Float32frombits(pair<<16), odd+math.Float32frombits(pair&^0xffff)
		}
		binary.LittleEndian.PutUint32(sum[at:], round(even, 16)|round(odd, 16)<<16)
	}
}

func sumFP8(sum []byte, rows [][]byte, _ bool) {
	for i := range len(sum) / 2 {
		var total float32
		for _, row := range rows {
			total += math.Float32frombits(uint32(int32(int8(row[i]))<<20) & 0x87f00000)
		}
		binary.LittleEndian.PutUint16(sum[2*i:], uint16(round(total*fp8Scale, 16)))
	}
}

func encodeFP8(encoded, values []byte) {
	const largest = 0x43e0 // 448
	for i := range len(values) / 2 {
		value := binary.LittleEndian.Uint16(values[2*i:])
		magnitude := math.Float32frombits(uint32(min(value&0x7fff, largest)) << 16)
		encoded[i] = byte(round(magnitude/fp8Scale, 20)) | byte(value>>8)&0x80
	}
}

// round drops a value's low bits, to the nearest and on a tie to even.
func round(value float32, dropped int) uint32 {
	bits := math.Float32bits(value)
	return (bits + 1<<(dropped-1) - 1 + bits>>dropped&1) >> dropped
}
