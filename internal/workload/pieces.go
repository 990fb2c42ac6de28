package workload

import (
	"slices"
	"strconv"
)

// piece is one token, already as it stands in a JSON body. Its last byte is its length, so that
// appending it is a single fixed-size copy.
type piece [16]byte

// alphabet is the set of tokens that random prompts are drawn from.
type alphabet []piece

func (a alphabet) with(text string) alphabet {
	var p piece
	if len(text) >= len(p) {
		return a
	}
	p[len(p)-1] = byte(copy(p[:], text))
	return append(a, p)
}

// wordAlphabet takes words that need no escaping in JSON.
func wordAlphabet(words []string) alphabet {
	a := make(alphabet, 0, len(words))
	for _, word := range words {
		a = a.with(word)
	}
	return a
}

func idAlphabet(ids []uint32) alphabet {
	a := make(alphabet, 0, len(ids))
	for _, id := range ids {
		a = a.with(strconv.Itoa(int(id)) + ",")
	}
	return a
}

// appendRandom appends the first n tokens of a stream.
func (a alphabet) appendRandom(dst []byte, from stream, n int) []byte {
	const batch = 256
	for done := 0; done < n; done += batch {
		end := len(dst)
		room := slices.Grow(dst, batch*len(piece{}))[:end+batch*len(piece{})]
		for i := done; i < min(done+batch, n); i++ {
			p := &a[(from.at(uint64(i))>>32)*uint64(len(a))>>32]
			*(*piece)(room[end:]) = *p
			end += int(p[len(p)-1])
		}
		dst = room[:end]
	}
	return dst
}
