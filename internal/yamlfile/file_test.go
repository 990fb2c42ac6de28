package yamlfile

import (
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
