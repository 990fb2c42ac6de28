package secret

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"plateau/internal/testenv"
)

func TestSealedJSONHoldsNoSecretAndOpensWhole(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		long := "§" + rapid.StringOfN(rapid.SampledFrom([]rune(`ab"\<{} é`)), minLength, 20, -1).Draw(t, "secret") + "§"
		around := rapid.StringMatching(`[a-z "{}:]{0,12}`)
		var set Set
		set.AddVariables(map[string]string{"HF_TOKEN": long})
		value := map[string]any{
			"argv": []any{around.Draw(t, "before") + long + around.Draw(t, "after")},
			"file": `key: "` + escaped(long) + `"`,
			"env":  map[string]any{"HF_TOKEN": long, "password": "§"},
		}
		sealed, secrets, err := set.Seal(value)
		if err != nil || strings.Contains(string(sealed), "§") {
			t.Fatalf("%v: %s", err, sealed)
		}
		var later Set
		var opened map[string]any
		err = later.Unseal(sealed, func(name string) (string, bool) { return secrets[name], secrets[name] != "" }, &opened)
		if err != nil || !reflect.DeepEqual(opened, value) || later.Hide(long) != Mask {
			t.Fatalf("%v: got %q, want %q", err, opened, value)
		}
		err = later.Unseal(sealed, func(string) (string, bool) { return "", false }, &opened)
		if missing, _ := errors.AsType[MissingError](err); len(missing) != 2 {
			t.Fatalf("want both secrets named: %v", err)
		}
	})
}
