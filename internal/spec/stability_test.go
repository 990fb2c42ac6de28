package spec

import "testing"

func FuzzAShareIsInRangeAndReadsBackTheSame(f *testing.F) {
	for _, text := range []string{"1%", " 0.5 % ", "0.01", "1", "nan", "-1%"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var share, again Share
		if share.Set(text) != nil {
			return
		}
		if err := again.Set(share.String()); err != nil || again != share || share < minPrecision || share > maxPrecision {
			t.Errorf("%q is %v, and then %v: %v", text, share, again, err)
		}
	})
}
