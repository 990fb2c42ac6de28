// Package slurm hands jobs to Slurm, and asks it what became of them.
package slurm

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// Slurm's commands take options from these variables. The first group would hide jobs from squeue and
// scancel, or make sbatch wait. The second describes an allocation, and must not reach another.
var (
	commandVariables    = regexp.MustCompile(`^(SQUEUE_|SCANCEL_|SACCT_|SBATCH_(WAIT|ARRAY_INX|CLUSTERS)=|SLURM_CLUSTERS=)`)
	allocationVariables = regexp.MustCompile(`^(PMIX?_|SLURM_(JOB|STEP|N[NOPT]|MEM_|CPU|GPU|TASK|TRES|DISTRIBUTION|HOSTFILE|PROCID|LOCALID|PMI|EXPORT_ENV|RESTART))`)
)

// call is one of Slurm's commands.
type call struct {
	argv  []string
	env   []string
	stdin string
}

// refusal is the failure of a command that ran.
type refusal struct{ program, said string }

func (r *refusal) Error() string {
	if strings.HasPrefix(r.said, r.program+": ") {
		return r.said
	}
	return r.program + ": " + r.said
}

func (c call) run(ctx context.Context) (stdout, stderr string, err error) {
	cmd := exec.CommandContext(ctx, c.argv[0], c.argv[1:]...)
	inAllocation := os.Getenv(jobVariable) != ""
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return commandVariables.MatchString(variable) || inAllocation && allocationVariables.MatchString(variable)
	})
	cmd.Env = append(append(cmd.Env, "SLURM_TIME_FORMAT=%s"), c.env...)
	var out, complaints bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.stdin), &out, &complaints
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // a terminal's signal must not lose a job's id
	err = cmd.Run()
	stdout, stderr = out.String(), strings.TrimSpace(complaints.String())
	switch {
	case err != nil && ctx.Err() != nil:
		err = context.Cause(ctx)
	case err != nil && cmd.ProcessState == nil:
		err = fmt.Errorf("this takes Slurm's commands, as on a cluster's login node: %w", err)
	case err != nil:
		err = &refusal{c.argv[0], cmp.Or(stderr, strings.TrimSpace(stdout), err.Error())}
	}
	return stdout, stderr, err
}

func ask(ctx context.Context, argv ...string) (string, error) {
	stdout, _, err := call{argv: argv}.run(ctx)
	return stdout, err
}
