package iterlog

import (
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"plateau/internal/testenv"
)

func checkDecimal(t failer, text string) {
	end := len(text) - len(strings.TrimLeft(text, "0123456789."))
	if got := numberEnd([]byte(text), 0); got != end {
		t.Fatal(text, "has a number up to", end, "and not", got)
	}
	want, err := strconv.ParseFloat(text, 64)
	if got, ok := parseDecimal([]byte(text)); ok != (err == nil) || got != want {
		t.Fatal(text, "is", want, "and not", got)
	}
}

func TestDecimalsAreRoundedAsTheLibraryRoundsThem(t *testing.T) {
	for _, text := range []string{"", ".", "0.0", "1.2.3", "9007199254740993", "9007199254740993.01", "4503599627370497.5", "9999999999999999999", ".000000000000000001", "1e-05"} {
		checkDecimal(t, text)
	}
	testenv.Property(t, func(t *rapid.T) {
		for range 50 {
			checkDecimal(t, rapid.StringMatching(`\d{0,6}\.?\d{0,20}`).Draw(t, "digits"))
			checkDecimal(t, strconv.FormatFloat(rapid.Float64Range(0, 1e4).Draw(t, "value"), 'f', -1, 64))
		}
	})
}

func FuzzDecimal(f *testing.F) {
	f.Add("18.612345695495605")
	f.Fuzz(func(t *testing.T, text string) {
		if text != "" && inNumber(text[0]) {
			checkDecimal(t, text)
		}
	})
}
