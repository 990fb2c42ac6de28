package tokenizer

const (
	seamBits    = 22
	seamContext = 3
	// firstWideByte and above begin a character of three or four bytes.
	firstWideByte = 0xE0
)

// seams is a Bloom filter of the bytes around the joint of each merge whose right side begins a
// wide character. Scripts without spaces make long pieces that never repeat; cut where no merge
// can cross, they fall into short runs that are mostly in the vocabulary or the cache.
type seams [1 << seamBits / 64]uint64

func (s *seams) add(left, right string) {
	if right == "" || right[0] < firstWideByte {
		return
	}
	before, after := uint64(1), uint64(1)
	for i := range min(len(left), seamContext) {
		before = before<<8 | uint64(left[len(left)-1-i])
	}
	for i := range min(len(right), seamContext) {
		after = after<<8 | uint64(right[i])
	}
	bit := seamBit(before, after)
	s[bit/64] |= 1 << (bit % 64)
}

// seamBit hashes the bytes on each side, nearest first, behind a 1 that marks how many there are.
func seamBit(before, after uint64) uint64 {
	return (before<<32 | after) * hashMultiplier >> (64 - seamBits)
}

// firstRun returns the size of a prefix of piece that no merge can join to the rest.
func (s *seams) firstRun(piece string) int {
	for at := seamContext; at+seamContext <= len(piece); at++ {
		if piece[at] >= firstWideByte && !s.mayCross(piece[at-seamContext:at+seamContext]) {
			return at
		}
	}
	return len(piece)
}

// mayCross tries every length of context, since either side of a merge may be a short token.
func (s *seams) mayCross(window string) bool {
	before, found := uint64(1), uint64(0)
	for i := range seamContext {
		before = before<<8 | uint64(window[seamContext-1-i])
		after := uint64(1)
		for j := range seamContext {
			after = after<<8 | uint64(window[seamContext+j])
			bit := seamBit(before, after)
			found |= s[bit/64] >> (bit % 64)
		}
	}
	return found&1 != 0
}
