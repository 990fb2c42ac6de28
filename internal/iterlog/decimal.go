package iterlog

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

// ones has a one in each byte of a word.
const ones = 0x0101010101010101

// mostDigits always fit in a word.
const mostDigits = 19

// parseDecimal gives what strconv.ParseFloat gives, several times as fast for digits around one dot. The
// text starts with a digit or a dot.
func parseDecimal(text []byte) (value float64, ok bool) {
	digits, scale, i := uint64(0), uint64(1), 0
	for ; i < len(text) && text[i]-'0' <= 9; i++ {
		digits = digits*10 + uint64(text[i]-'0')
	}
	if i < len(text) && text[i] == '.' {
		for i++; i+8 <= len(text); i += 8 {
			word := binary.LittleEndian.Uint64(text[i:]) ^ '0'*ones
			if (word|(word+118*ones))&(0x80*ones) != 0 {
				break
			}
			word = (word*10 + word>>8) & 0x00ff00ff00ff00ff
			word = (word*100 + word>>16) & 0x0000ffff0000ffff
			digits, scale = digits*1e8+(word*1e4+word>>32)&math.MaxUint32, scale*1e8
		}
		for ; i < len(text) && text[i]-'0' <= 9; i++ {
			digits, scale = digits*10+uint64(text[i]-'0'), scale*10
		}
	}
	if i < len(text) || i > mostDigits || digits == 0 {
		value, err := strconv.ParseFloat(string(text), 64)
		return value, err == nil
	}
	// The quotient has over 60 bits, and its last tells of any remainder, so that it is rounded just once.
	up, down := bits.LeadingZeros64(digits), bits.LeadingZeros64(scale)
	quotient, remainder := bits.Div64(digits<<up>>1, digits<<up<<63, scale<<down)
	quotient = quotient>>1 | min(quotient&1|remainder, 1)
	return float64(int64(quotient)) * math.Float64frombits(uint64(1023+down-up-62)<<52), true
}

func inNumber(c byte) bool { return c-'0' <= 9 || c == '.' }

// numberEnd skips digits and dots.
func numberEnd(text []byte, i int) int {
	for ; i+8 <= len(text); i += 8 {
		word := binary.LittleEndian.Uint64(text[i : i+8])
		// Each sum sets the top bit of a byte that is no digit, or no dot, and carries nothing to the next.
		low := word & (0x7f * ones)
		if others := (word | (low^'0'*ones+118*ones)&(low^'.'*ones+127*ones)) & (0x80 * ones); others != 0 {
			return i + bits.TrailingZeros64(others)/8
		}
	}
	for i < len(text) && inNumber(text[i]) {
		i++
	}
	return i
}
