package tokenizer

// alphabet maps the characters in which tokenizer.json spells tokens to bytes, or to -1. A
// visible Latin-1 character stands for its own byte; the other bytes follow in order from U+0100.
var alphabet = func() (table [0x144]int16) {
	shifted := 0x100
	for b := range int16(0x100) {
		table[b] = b
		if b <= ' ' || 0x7F <= b && b <= 0xA0 || b == 0xAD {
			table[b], table[shifted] = -1, b
			shifted++
		}
	}
	return table
}()

// appendTokenBytes appends the bytes that a token's spelling stands for. A spelling with any
// character outside the alphabet is appended as it is, and ok is false.
func appendTokenBytes(dst, spelling []byte) (_ []byte, ok bool) {
	start := len(dst)
	for i := 0; i < len(spelling); i++ {
		r := int(spelling[i])
		if r >= 0x80 {
			if i++; r < 0xC2 || i == len(spelling) || spelling[i]&0xC0 != 0x80 {
				return append(dst[:start], spelling...), false
			}
			r = (r-0xC0)<<6 | int(spelling[i]&0x3F)
		}
		if r >= len(alphabet) || alphabet[r] < 0 {
			return append(dst[:start], spelling...), false
		}
		dst = append(dst, byte(alphabet[r]))
	}
	return dst, true
}
