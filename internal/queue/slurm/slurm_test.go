package slurm

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"plateau/internal/plan"
	"plateau/internal/spec"
)

func TestTheSitesOwnOptionsAreRespected(t *testing.T) {
	for own, want := range map[string]struct{ has, lacks string }{
		"":                          {"--dependency=afterany:7 --exclusive --no-requeue --gpus-per-node=4", "--export=" + secretsVariable},
		"-d afterok:3":              {"--dependency=afterok:3,afterany:7", ""},
		"-dsingleton":               {"--dependency=singleton,afterany:7", ""},
		"--export=NONE":             {"--export=" + secretsVariable, ""},
		"--export PATH,A=1":         {"--export=PATH,A=1," + secretsVariable, ""},
		"--requeue --oversubscribe": {"", "--no-requeue --exclusive"},
		"--gres=gpu:4":              {"", "--gpus-per-node=4"},
		"--gres-flags=enforce":      {"--gpus-per-node=4", ""},
	} {
		options := submission(&plan.Job{ID: "j", Nodes: 2, TotalGPUs: 8, Site: spec.Site{Sbatch: strings.Fields(own)}}, "7", true)
		given := func(option string) bool { return slices.Contains(options, option) }
		if slices.ContainsFunc(strings.Fields(want.has), func(o string) bool { return !given(o) }) || slices.ContainsFunc(strings.Fields(want.lacks), given) {
			t.Errorf("%q: %v", own, options)
		}
	}
}

func FuzzQueue(f *testing.F) {
	f.Add("/a|b/job.sbatch", uint8(3), "12|x\n|||||\n")
	f.Fuzz(func(t *testing.T, script string, code uint8, noise string) {
		parseQueue(noise)
		if strings.ContainsAny(script, "\r\n") {
			return
		}
		want := row{id: "5", state: "FAILED", script: script, exitCode: int(code), submitted: time.Unix(99, 0)}
		for _, exit := range []string{fmt.Sprint(int(code) << 8), fmt.Sprint(code, ":0")} { // of Slurm 22.05, and of later ones
			if got := parseQueue("5|FAILED|" + exit + "|99|None|" + script + "\n"); len(got) != 1 || got[0] != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
	})
}
