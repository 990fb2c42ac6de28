package a2a

import (
	"encoding/binary"

	"plateau/internal/a2a/vector"
	"plateau/internal/result"
)

// ByteConvention says what the byte counts and rates include.
const ByteConvention = "a rank's mean of one row for each distinct (token, rank), its own rank included; expert ids and weights are not counted"

// format is how activations travel: so many bits each, and a byte of scale for each group, if there are groups.
type format struct {
	name        string
	bits, group int
}

var (
	bf16  = format{"bf16", 16, 0}
	fp8   = format{"fp8", 8, 0}
	mxfp8 = format{"mxfp8", 8, 32}
	nvfp4 = format{"nvfp4", 4, 16}
)

// Recipes has the format that TensorRT-LLM's MoE layer dispatches under each quantisation recipe that it takes.
var Recipes = map[string]format{
	"NO_QUANT": bf16, "FP8_BLOCK_SCALES": bf16, "W4A8_AWQ": bf16, "W4A16_MXFP4": bf16, "W8A16": bf16,
	"FP8": fp8, "W4A8_MXFP4_FP8": fp8, "W4A8_MXFP4_MXFP8": mxfp8, "NVFP4": nvfp4,
}

func (f format) bytes(values int) int {
	size := ceilDiv(values*f.bits, 8)
	if f.group > 0 {
		size += ceilDiv(values, f.group)
	}
	return size
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }

// RoundUp rounds to a multiple of a unit.
func RoundUp(n, unit int) int { return ceilDiv(n, unit) * unit }

// Layout is the sizes of things in memory, in bytes.
//
// A token is dispatched as one record: its row with any scales, K int32 expert ids, K float32 weights and
// its int32 index. Records and output rows are padded to whole blocks, so that no kernel has a tail.
type Layout struct {
	result.Payload
	TopK, SlotsPerRank int
	// IDs is the place of a record's expert ids.
	IDs    int
	Record int
	// Output is a bf16 row, and Returned is that row as it travels back.
	Output, Returned int
}

// Layout follows from the shape.
func (s *Settings) Layout() Layout {
	out, back := Recipes[s.Quant], bf16
	if s.FP8Combine {
		back = fp8
	}
	l := Layout{TopK: s.TopK, SlotsPerRank: s.Slots() / s.Ranks,
		Dispatch: out.name, DispatchRowBytes: out.bytes(s.Hidden), Combine: back.name, CombineRowBytes: back.bytes(s.Hidden), Convention: ByteConvention}
	l.IDs = RoundUp(l.DispatchRowBytes, 4)
	l.Record, l.Output = RoundUp(l.index()+4, vector.Block), RoundUp(bf16.bytes(s.Hidden), vector.Block)
	l.Returned = back.bytes(l.Output / 2)
	return l
}

func (l *Layout) weights() int { return l.IDs + 4*l.TopK }
func (l *Layout) index() int   { return l.IDs + 8*l.TopK }

// Targets lists the ranks that own a record's experts, each once, in the room given.
func (l *Layout) Targets(room []int, record []byte) []int {
	var seen [MaxRanks / 64]uint64
	room = room[:0]
	for ids := record[l.IDs:l.weights()]; len(ids) > 0; ids = ids[4:] {
		if rank := binary.LittleEndian.Uint32(ids) / uint32(l.SlotsPerRank); seen[rank/64]>>(rank%64)&1 == 0 {
			seen[rank/64] |= 1 << (rank % 64)
			room = append(room, int(rank))
		}
	}
	return room
}
