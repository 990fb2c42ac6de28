package yamlfile

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestJSONMayEscapeACharacterAsAPair(t *testing.T) {
	roots, err := new(Report).parse(origin{path: "f"}, []byte(`["a\ud83d\uDE00\n", "\\ud83d\\ude00"]`))
	if err != nil {
		t.Fatal(err)
	}
	if items := Items(roots[0]); items[0].Value != "a😀\n" || items[1].Value != `\ud83d\ude00` {
		t.Errorf("read %q and %q", items[0].Value, items[1].Value)
	}
}

func TestASyntaxErrorNamesItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		"```yaml\na: 1\n```\n":     "Markdown",
		"{\"a\": 1}\n{\"a\": 2}\n": "several JSON values",
		"a:\n\tb: 1\n":             "not tabs",
	} {
		if _, err := new(Report).parse(origin{path: "f"}, []byte(text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzJoiningSurrogatesKeepsTheMeaningOfJSON(f *testing.F) {
	f.Add(`{"\ud83d\ude00": ["\\\ud83d\ude00", "\ud83d", "\u0022"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var want, got any
		if json.Unmarshal([]byte(text), &want) != nil {
			return
		}
		if err := json.Unmarshal(joinSurrogates([]byte(text)), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v: %v", got, want, err)
		}
	})
}
