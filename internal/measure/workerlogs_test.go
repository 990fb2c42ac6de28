package measure

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"plateau/internal/iterlog/logtest"
	"plateau/internal/result"
	"plateau/internal/spec"
)

func TestLogsAreCutAtTheCohortsBoundaryEvenWhenLinesComeLate(t *testing.T) {
	rows := func(fetched int) string {
		return logtest.Log('D', logtest.Repeat(3, logtest.Step{Fetched: fetched, Requests: 4, Tokens: 4})...)
	}
	prefill := logtest.Log('D', logtest.Step{ContextTokens: 99})
	for protocol, want := range map[string]struct {
		timed    string
		boundary int
	}{result.OneCohort: {rows(4) + rows(8), 4}, result.TwoCohorts: {rows(8), 7}} {
		dir := t.TempDir()
		m := &Meter{Logs: []WorkerLog{{Role: spec.Prefill, Path: filepath.Join(dir, "p")}, {Role: spec.Decode, Path: filepath.Join(dir, "d")}}}
		write := func(texts ...string) {
			for i, text := range texts {
				if err := os.WriteFile(m.Logs[i].Path, []byte(text), 0o644); err != nil {
					t.Fatal(err)
				}
			}
		}
		logs, terms, before := m.watchLogs(), &result.StepTerms{Protocol: protocol, Requests: 4}, " 3: loading\n"+rows(4)
		write(prefill, before)
		logs.markBoundary()
		write(prefill+rows(4)+prefill, before+rows(4)+rows(8))
		logs.look()
		stored := map[string]string{}
		for name, content := range logs.cut(terms).files() {
			var text strings.Builder
			if err := content(&text); err != nil {
				t.Fatal(err)
			}
			stored[name] = text.String()
		}
		if w := terms.Workers[0]; stored[w.Timed] != want.timed || w.Boundary != want.boundary || stored["ctx_only_0.txt"] != prefill[1:] ||
			protocol == result.TwoCohorts && stored[w.Whole] != before+rows(4) {
			t.Errorf("%s: %+v, %q", protocol, w, stored)
		}
	}
}
