package srun

import (
	osexec "os/exec"
	"slices"
	"strings"
	"testing"

	"plateau/internal/engine"
	"plateau/internal/launch/exec"
	"plateau/internal/plan"
	"plateau/internal/spec"
)

func command(t *testing.T, job *plan.Job, p *engine.Process) exec.Command {
	c, err := (&Launcher{JobID: "7", Hosts: []string{"a", "b"}}).Command(job, p, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestOptionsSuitSlurmAndPyxis(t *testing.T) {
	step := plan.Step("install", 2, "true")
	for _, setup := range [][]engine.Process{nil, {step}} {
		argv := command(t, &plan.Job{Site: spec.Site{Image: "/image.sqsh"}, Setup: setup}, &step).Argv
		options := strings.Join(argv[:slices.Index(argv, "bash")], " ")
		if strings.Contains(options, "--nodes") || !strings.Contains(options, "--container-writable") || strings.HasSuffix(options, ":no_exec") != (setup != nil) {
			t.Error(options)
		}
	}
}

// asRank runs what srun would, in an environment that Slurm and the image might give it.
func asRank(t *testing.T, p *engine.Process, env ...string) string {
	srun := command(t, &plan.Job{}, p)
	rank := osexec.Command("bash", srun.Argv[slices.Index(srun.Argv, "bash")+1:]...)
	rank.Env = slices.Concat(rank.Environ(), env, srun.Env, []string{"SLURM_PROCID=0"})
	output, err := rank.CombinedOutput()
	if err != nil {
		t.Errorf("%v: %s", err, output)
	}
	return strings.TrimSuffix(string(output), "\n")
}

func TestTheImagesSearchPathIsKept(t *testing.T) {
	p := plan.Step("server", 1, "printenv", "PYTHONPATH")
	p.Env = map[string]string{"PLATEAU_PYTHONPATH_PREPEND": "/my code"}
	for images, want := range map[string]string{"": "/my code", "/opt": "/my code:/opt"} {
		if got := asRank(t, &p, "PYTHONPATH="+images); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWhatARankFinds(t *testing.T) {
	const show = `echo "$CUDA_VISIBLE_DEVICES ${UCX_TLS--} ${SLURM_STEP_ID--}"`
	for name, c := range map[string]struct{ launcher, devices, transports, granted, want string }{
		"Slurm knows no GPUs":     {"mpi", "2,3", "", "", "2,3 - 1"},
		"the node is shared":      {"mpi", "2,3", "", "4,5,6,7", "6,7 - 1"},
		"the spec has its own":    {"mpi", "GPU-1f", "sm", "0,1", "GPU-1f sm 1"},
		"the process is no rank":  {"", "0,1", "", "0,1,2,3", "0,1 tcp -"},
		"the process has no GPUs": {"", "", "", "0,1", "0,1 tcp -"},
	} {
		p := plan.Step("server", 1, "sh", "-c", show)
		p.MPILauncher, p.Env = c.launcher, map[string]string{plan.VisibleDevices: c.devices}
		if c.transports != "" {
			p.Env[transportsVariable] = c.transports
		}
		if got := asRank(t, &p, "SLURM_STEP_ID=1", "UCX_TLS=tcp", plan.VisibleDevices+"="+c.granted); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
