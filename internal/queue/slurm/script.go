package slurm

import (
	_ "embed"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"

	"plateau/internal/plan"
	"plateau/internal/queue"
	"plateau/internal/store"
)

const scriptFile, jobLog = "job.sbatch", "job.log"

// The exit statuses of a job that could not leave its own account.
const (
	ExitUnrecorded   = 74
	exitNoFiles      = 75
	exitArchitecture = 76
	ExitWithdrawn    = 77
)

var exitMeanings = map[int]string{
	ExitUnrecorded:   "the job could not read or write the run",
	exitNoFiles:      "the job's first node never saw the run: it must be on a file system that all nodes share",
	exitArchitecture: "the job got nodes of an architecture that the run has no plateau for: choose one kind with --sbatch=--constraint=FEATURE, and resume",
}

// accountedStatuses are plateau's own: done, failed, and points invalid or missing.
var accountedStatuses = []int{0, 1, 3}

//go:embed batch.sh
var batchBody string

// batchScript runs one attempt of a stored job. Its options are in sbatch's command line, which beats
// the SBATCH_ variables of a login shell, and are repeated here only for a reader.
func batchScript(run *store.Run, id string, attempt *store.Attempt, architectures []string, options string) string {
	_, body, _ := strings.Cut(batchBody, "\n")
	arguments := append([]string{strconv.Itoa(int(queue.LateFiles.Seconds())), run.Dir, id, strconv.Itoa(attempt.Number)}, architectures...)
	return fmt.Sprintf("#!/usr/bin/env bash\n# Submitted with %q\nset -- %s\n%s", options, shellquote.Join(arguments...), body)
}

// Script is for the user to submit. It asks for a job's allocation, and in it calls plateau again: in the
// folder cwd, with the given arguments. The run and Slurm's own log go into dir.
func Script(job *plan.Job, cwd string, argv []string, dir string) string {
	var script strings.Builder
	script.WriteString("#!/usr/bin/env bash")
	for _, option := range append(safeguards(job), Options(job, dir)...) {
		if strings.HasPrefix(option, "-") { // anything else is the value of the option before
			script.WriteString("\n#SBATCH")
		}
		if strings.ContainsAny(option, " \t\"'#\\") {
			option = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(option) + `"`
		}
		script.WriteString(" " + option)
	}
	argv = append(slices.Clone(argv), "--job", job.ID, "--on", "slurm", "--out")
	fmt.Fprintf(&script, "\n\ncd %s || exit\nexec %s %s\"$SLURM_JOB_ID\"\n", shellquote.Join(cwd), shellquote.Join(argv...), shellquote.Join(filepath.Join(dir, "run-")))
	return script.String()
}
