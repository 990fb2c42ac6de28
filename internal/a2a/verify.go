package a2a

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"plateau/internal/result"
)

// Codes of wrong data.
const (
	wrongDispatch = "dispatch_mismatch"
	wrongCombine  = "combine_mismatch"
)

// verify checks what a round left with a rank, and describes the first thing that is wrong.
func (in *Inputs) verify(rank int, d Delivery, gathers bool) *result.Finding {
	for source := range in.Ranks {
		if err := in.verifyRecords(rank, source, d.Received[source], gathers); err != nil {
			return &result.Finding{Code: wrongDispatch, Message: fmt.Sprintf("dispatch from rank %d to rank %d: %v", source, rank, err)}
		}
	}
	if err := in.verifySums(rank, d.Combined, gathers); err != nil {
		return &result.Finding{Code: wrongCombine, Message: fmt.Sprintf("combine at rank %d: %v", rank, err)}
	}
	return nil
}

// verifyRecords wants each token that is routed here exactly once, bit for bit, and no other.
func (in *Inputs) verifyRecords(rank, source int, records []byte, gathers bool) error {
	l, due := &in.layout, make([]bool, in.Tokens(source))
	var room [MaxTopK]int
	for token := range due {
		due[token] = gathers || slices.ContainsFunc(in.Route(room[:], source, token), func(slot int) bool { return slot/l.SlotsPerRank == rank })
	}
	want := make([]byte, l.Record)
	for got := range slices.Chunk(records, l.Record) {
		token := int(binary.LittleEndian.Uint32(got[l.index():]))
		if token >= len(due) || !due[token] {
			return fmt.Errorf("token %d came twice, or was not routed there", token)
		}
		due[token] = false
		if in.fill(want, source, token); !bytes.Equal(got, want) {
			at := 0
			for got[at] == want[at] {
				at++
			}
			return fmt.Errorf("byte %d of token %d is %#02x, and %#02x was sent", at, token, got[at], want[at])
		}
	}
	if token := slices.Index(due, true); token >= 0 {
		return fmt.Errorf("token %d never came", token)
	}
	return nil
}

// verifySums adds the experts' rows again in float64, with none of the kernels' code. A sum must be that
// one rounded to bf16, unless the backend rounds after each term.
func (in *Inputs) verifySums(rank int, combined []byte, roundsEachTerm bool) error {
	l := &in.layout
	// An expert's value is told by its sign and its low byte.
	var terms [512]float64
	for i := range terms {
		if terms[i] = fromBF16(uint16(i>>8<<15 | 0x3f00 | i&0xff)); in.FP8Combine {
			terms[i] = roundTo(4, terms[i])
		}
	}
	var room [MaxTopK]int
	record, output, sums := make([]byte, l.Record), make([]byte, l.Output), make([]float64, in.Hidden)
	for token := range in.Tokens(rank) {
		in.fill(record, rank, token)
		clear(sums)
		targets := l.Targets(room[:], record)
		for _, target := range targets {
			l.Expert(output, record, target)
			for i := range sums {
				sums[i] += terms[int(output[2*i+1]>>7)<<8|int(output[2*i])]
			}
		}
		tolerance := 0.0
		if n := float64(len(targets)); roundsEachTerm {
			tolerance = n * (n + 1) * 0x1p-8 // the i-th partial sum is below 2i, and loses at most 2^-8 of itself
		}
		row := Row(combined, token, l.Output)
		for i, sum := range sums {
			if got, want := fromBF16(binary.LittleEndian.Uint16(row[2*i:])), roundTo(8, sum); !(math.Abs(got-want) <= tolerance) {
				return fmt.Errorf("value %d of token %d is %v, and the reference sum is %v", i, token, got, want)
			}
		}
	}
	return nil
}

func fromBF16(bits uint16) float64 { return float64(math.Float32frombits(uint32(bits) << 16)) }

// roundTo keeps so many significant bits, and on a tie the even value.
func roundTo(bits int, value float64) float64 {
	raw, dropped := math.Float64bits(value), 53-bits
	return math.Float64frombits((raw + 1<<(dropped-1) - 1 + raw>>dropped&1) >> dropped << dropped)
}
