package pyjson

import (
	"encoding/json"
	"testing"

	"pgregory.net/rapid"

	"plateau/internal/testenv"
)

func TestTextIsPythons(t *testing.T) {
	var o Object
	o.Set("b", 1, "whole", 2.0, "small", 1e-5, "large", 1e16, "text", "é\n\"😀<\x7f", "none", nil, "lists", []Object{{{"a", []int{1, 2}}}, {}})
	o.Set("b", true)
	const want = `{"b": true, "whole": 2.0, "small": 1e-05, "large": 1e+16, "text": "\u00e9\n\"\ud83d\ude00<\u007f", "none": null, "lists": [{"a": [1, 2]}, {}]}`
	if got := string(Append(nil, o)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestValuesReadBack(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		text, number := rapid.String().Draw(t, "text"), rapid.Float64().Draw(t, "number")
		var got map[string]float64
		if err := json.Unmarshal(Append(nil, Object{{text, number}}), &got); err != nil || len(got) != 1 || got[text] != number {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}
