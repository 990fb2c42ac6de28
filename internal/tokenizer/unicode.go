package tokenizer

import (
	"sync"
	"unicode"

	"golang.org/x/text/unicode/rangetable"
)

// The reference splits text by Unicode 16, while Go has Unicode 17. The tests compare every code point with the reference.

type runeRange struct{ first, last rune }

// categories are the general categories that split patterns may use.
var categories = map[string]class{
	"Lu": upper, "Lt": upper, "Ll": lower, "Lm": uncased, "Lo": uncased, "M": mark, "N": number, "P": symbolic, "S": symbolic,
}

// unassignedInUnicode16 covers all that Unicode 17 added.
var unassignedInUnicode16 = []runeRange{
	{0x88F, 0x88F}, {0xC5C, 0xC5C}, {0xCDC, 0xCDC}, {0x1ACF, 0x1AEB}, {0x20C1, 0x20C1}, {0x2B96, 0x2B96}, {0xA7CE, 0xA7CF},
	{0xA7D2, 0xA7D2}, {0xA7D4, 0xA7D4}, {0xA7F1, 0xA7F1}, {0xFBC3, 0xFBD2}, {0xFD90, 0xFD91}, {0xFDC8, 0xFDCE},
	{0x10940, 0x10959}, {0x10EC5, 0x10EFB}, {0x11B60, 0x11B67}, {0x11DB0, 0x11DE9}, {0x16EA0, 0x16ED3}, {0x16FF2, 0x16FF6},
	{0x187F8, 0x187FF}, {0x18D09, 0x18DF2}, {0x1CCFA, 0x1CCFC}, {0x1CEBA, 0x1CEF0}, {0x1E6C0, 0x1E6FF}, {0x1F6D8, 0x1F6D8},
	{0x1F777, 0x1F77A}, {0x1F8D0, 0x1F8D8}, {0x1FA54, 0x1FA57}, {0x1FA8A, 0x1FA8E}, {0x1FAC8, 0x1FACD}, {0x1FAEA, 0x1FAEF},
	{0x1FBFA, 0x1FBFA}, {0x2B73A, 0x2B73F}, {0x2CEA2, 0x2CEAD}, {0x323B0, 0x33479},
}

// lowerInUnicode16 is the one character that Unicode 17 moved to another category.
const lowerInUnicode16 = 'ʕ'

// categoryRanges has the members of each of the categories, as of Unicode 16.
var categoryRanges = sync.OnceValue(func() map[string][]runeRange {
	members := map[string][]runeRange{}
	for name := range categories {
		var ranges []runeRange
		newer := unassignedInUnicode16
		rangetable.Visit(unicode.Categories[name], func(r rune) {
			for len(newer) > 0 && newer[0].last < r {
				newer = newer[1:]
			}
			switch last := len(ranges) - 1; {
			case r == lowerInUnicode16 || len(newer) > 0 && newer[0].first <= r:
			case last >= 0 && ranges[last].last == r-1:
				ranges[last].last = r
			default:
				ranges = append(ranges, runeRange{r, r})
			}
		})
		members[name] = ranges
	}
	members["Ll"] = append(members["Ll"], runeRange{lowerInUnicode16, lowerInUnicode16})
	return members
})
