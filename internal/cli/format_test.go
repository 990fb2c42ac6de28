package cli

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"plateau/internal/result"
)

// The files in testdata/format1 never change. They are a simulated run on Slurm that crashed and was
// resumed, an all-to-all run, and a history of both and of a made-up series with an accepted level.
func TestWhatFormat1StoredOpensWhole(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	for run, count := range map[string]int{"run": 4, "a2a": 1} {
		stored := decode[result.Results](t, read(t, run, "results.json")).Points
		scored := say(t, "score --json "+run).exits(0).points()
		if diff := cmp.Diff(stored, scored, cmpopts.EquateApprox(1e-9, 1e-9)); diff != "" || len(stored) != count {
			t.Errorf("%s has %d points, and scores differently now:\n%s", run, len(stored), diff)
		}
	}
	say(t, "status run").exits(0, "demo-e2e    done   3/3    0        2", "demo-steps  done   1/1")
	say(t, "resume run").exits(0, "Every point is there")
	say(t, "export run --requests").exits(0, "fixed_con2")
	say(t, "history list --history history").exits(0, "demo-steps/steps/", "shm_one_sided", "changed by -20.0%", "a slower kernel, for accuracy")
	say(t, "history add run a2a --history history").exits(0, "Added 0 points")
	say(t, "report run a2a --history history").exits(0)
}
