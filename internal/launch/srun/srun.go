// Package srun starts each of a job's processes as a step of the Slurm allocation that plateau runs in.
package srun

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os"
	osexec "os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"plateau/internal/engine"
	"plateau/internal/launch/exec"
	"plateau/internal/plan"
	"plateau/internal/store"
)

//go:embed rank.sh
var rankScript string

// ErrNoAllocation is the refusal to work outside one.
var ErrNoAllocation = errors.New("--on slurm runs inside an allocation: write batch scripts with `plateau plan --emit DIR`, and submit them with sbatch")

// Launcher knows the allocation's nodes.
type Launcher struct{ hosts []string }

// New asks Slurm for them.
func New() (*Launcher, error) {
	list := os.Getenv("SLURM_JOB_NODELIST")
	if list == "" {
		return nil, ErrNoAllocation
	}
	names, err := osexec.Command("scontrol", "show", "hostnames", list).Output()
	if err != nil {
		return nil, fmt.Errorf("list the allocation's nodes with scontrol: %w", err)
	}
	return &Launcher{strings.Fields(string(names))}, nil
}

// Check makes sure that the job fits.
func (l *Launcher) Check(job *plan.Job) error {
	if job.Nodes > len(l.hosts) {
		return fmt.Errorf("it needs %d nodes, and the allocation has %d", job.Nodes, len(l.hosts))
	}
	return nil
}

// Bind keeps the planned ports.
func (l *Launcher) Bind(*plan.Job) (plan.Binding, error) { return plan.Binding{Hosts: l.hosts}, nil }

// Command is the srun line of a process. Its variables travel in srun's environment, where they need no
// quoting and stay out of process lists.
func (l *Launcher) Command(job *plan.Job, p *engine.Process, dir string) (exec.Command, error) {
	hosts, devices := l.ranks(p)
	hostFile, script := filepath.Join(dir, p.Name+".hosts"), filepath.Join(dir, "rank.sh")
	err := errors.Join(store.WriteBytes(hostFile, []byte(strings.Join(hosts, "\n")+"\n")), store.WriteBytes(script, []byte(rankScript)))

	mpi := "none" // a process that is no rank must not inherit a rank's variables
	if p.MPILauncher != "" {
		mpi = "pmix"
	}
	argv := []string{
		"srun", "--label", "--overlap", "--kill-on-bad-exit=1", "--export=ALL", "--input=none", "--mpi=" + mpi, "--job-name=" + p.Name,
		"--distribution=arbitrary", "--nodes=" + strconv.Itoa(len(slices.Compact(slices.Clone(hosts)))), "--ntasks=" + strconv.Itoa(len(hosts)),
	}
	if site := &job.Site; site.Image != "" && !job.Simulated() {
		argv = append(argv, "--container-image="+site.Image, "--no-container-mount-home",
			"--container-mounts="+strings.Join(append(slices.Clone(site.Mounts), dir+":"+dir), ","))
		if len(p.Env) > 0 { // or the image's own values would win
			argv = append(argv, "--container-env="+strings.Join(slices.Sorted(maps.Keys(p.Env)), ","))
		}
	}
	argv = slices.Concat(argv, []string{"bash", script, strings.Join(devices, " ")}, p.Argv)
	return exec.Command{Argv: argv, Env: append(exec.Variables(p.Env), "SLURM_HOSTFILE="+hostFile), Dir: job.Dir}, err
}

// ranks lists the host of each rank, and the GPUs that it may see.
func (l *Launcher) ranks(p *engine.Process) (hosts, devices []string) {
	all, uniform := p.Env[plan.VisibleDevices]
	if p.Ranks == 1 {
		return []string{l.hosts[p.Placement[0].Node]}, []string{all}
	}
	for _, share := range p.Placement {
		for _, gpu := range share.GPUs {
			if hosts = append(hosts, l.hosts[share.Node]); uniform {
				devices = append(devices, all)
			} else if len(p.Placement) > 1 {
				devices = append(devices, strconv.Itoa(gpu))
			}
		}
	}
	return hosts, devices
}
