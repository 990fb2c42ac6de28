package queue

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"plateau/examples"
	"plateau/internal/engine"
	"plateau/internal/input"
	"plateau/internal/plan"
	"plateau/internal/secret"
	"plateau/internal/spec"
	"plateau/internal/testenv"
)

// A Slurm job and a resumed one run from the stored plan, so it must lose nothing.
func TestAStoredJobIsTheJobThatWasPlanned(t *testing.T) {
	check := func(t *testing.T, paths []string) {
		for _, path := range paths {
			for _, options := range []plan.Options{{}, {Engine: "sim", MaxStreams: 1 << 16}} {
				var secrets secret.Set
				p, err := input.Plan(&input.Request{Files: []string{path}, Options: options, Overrides: []string{"api_key=s3cr3t-key"}}, &secrets)
				if err != nil {
					continue // other tests judge what can be planned
				}
				for _, job := range p.Jobs {
					var stored plan.Job
					sealed, _, err := secrets.Seal(job)
					if err == nil {
						err = new(secret.Set).Unseal(sealed, secrets.Lookup, &stored)
					}
					planningOnly := cmp.Options{cmpopts.IgnoreFields(engine.Process{}, "SimArgs"), cmpopts.IgnoreFields(spec.Site{}, "ModelPaths")}
					if diff := cmp.Diff(job, stored, cmpopts.EquateEmpty(), planningOnly); diff != "" || err != nil {
						t.Fatalf("%s: %v\n%s", path, err, diff)
					}
				}
			}
		}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, examples.Files); err != nil {
		t.Fatal(err)
	}
	names, _ := fs.Glob(examples.Files, "*.yaml")
	for i := range names {
		names[i] = filepath.Join(dir, names[i])
	}
	check(t, names)
	t.Run("corpus", func(t *testing.T) {
		paths, _ := filepath.Glob(filepath.Join(testenv.Corpus(t, "perf-sanity"), "*.yaml"))
		more, _ := filepath.Glob(filepath.Join(testenv.Corpus(t, "gen-only"), "configs/*.yaml"))
		check(t, append(paths, more...))
	})
}
