// Package srun starts each of a job's processes as a step of the Slurm allocation that plateau runs in.
package srun

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"plateau/internal/engine"
	"plateau/internal/launch/exec"
	"plateau/internal/plan"
)

//go:embed rank.sh
var rankScript string

// imexVariable names the channels through which GPUs on different nodes map each other's memory.
const imexVariable = "NVIDIA_IMEX_CHANNELS"

// transportsVariable is set by some clusters and images for MPI's sake, and would keep KV caches off NVLink.
const transportsVariable = "UCX_TLS"

// Launcher knows the allocation.
type Launcher struct {
	JobID string
	Hosts []string
	// Program is plateau, on a file system that the nodes share.
	Program string
}

// Allocation says where the job runs.
func (l *Launcher) Allocation(job *plan.Job) (slurmJob string, hosts []string) {
	return l.JobID, l.Hosts[:min(job.Nodes, len(l.Hosts))]
}

// Check makes sure that the job fits.
func (l *Launcher) Check(job *plan.Job) error {
	if job.Nodes > len(l.Hosts) {
		return fmt.Errorf("it needs %d nodes, and Slurm job %s has %d; with --detach it gets an allocation of its own", job.Nodes, l.JobID, len(l.Hosts))
	}
	return nil
}

// Command is the srun line of a process. Its variables travel in srun's environment, where they need no
// quoting and stay out of process lists.
func (l *Launcher) Command(job *plan.Job, p *engine.Process, dir string) (exec.Command, error) {
	hosts, devices := l.ranks(p)
	hostFile := filepath.Join(dir, p.Name+".hosts")
	if err := os.WriteFile(hostFile, []byte(strings.Join(hosts, "\n")+"\n"), 0o666); err != nil {
		return exec.Command{}, err
	}
	argv := []string{ // the host file gives the nodes: Slurm 23.11 refuses --nodes beside this distribution
		"srun", "--overlap", "--kill-on-bad-exit=1", "--disable-status", "--export=ALL", "--job-name=" + p.Name,
		"--distribution=arbitrary", "--ntasks=" + strconv.Itoa(len(hosts)),
	}
	if p.MPILauncher != "" {
		argv = append(argv, "--mpi=pmix", "--wait=5") // a rank that leaves with status 0 is missed too
	} else { // a process that is no rank must not inherit a rank's variables, or be held to one core
		argv = append(argv, "--mpi=none", "--cpu-bind=none", "--wait=0")
	}
	if p.Role != engine.ClientRole {
		argv = append(argv, "--label", "--input=none")
	}
	if job.InContainer() && !p.Uncontained {
		options, err := containerOptions(job, p, dir)
		if err != nil {
			return exec.Command{}, err
		}
		argv = append(argv, options...)
	}

	argv = append(argv, "bash", "-c", rankScript, "rank", strings.Join(devices, " "), strings.Join(unwanted(p), " "))
	if p.Uncontained {
		argv = append(argv, l.Program)
	} else {
		for _, name := range slices.Sorted(maps.Keys(job.Files)) {
			argv = append(argv, filepath.Join(dir, name))
		}
	}
	env := maps.Clone(p.Env)
	delete(env, plan.VisibleDevices) // a rank finds Slurm's value there, and takes its own from it
	command := exec.Command{Argv: slices.Concat(argv, []string{"--"}, p.Argv), Env: append(exec.Variables(env), "SLURM_HOSTFILE="+hostFile), Dir: job.Dir, Relay: step(hosts)}
	if _, err := os.Stat(job.Dir); err != nil { // the spec's folder may be the login node's own
		command.Dir = dir
	}
	return command, nil
}

// unwanted names the variables that a process must not find in its step.
func unwanted(p *engine.Process) []string {
	if p.MPILauncher == "" {
		// Open MPI aborts in a step that has no PMIx, and merely importing TensorRT-LLM starts it.
		return []string{"SLURM_STEP_ID", "SLURM_STEPID"}
	}
	if _, given := p.Env[transportsVariable]; given {
		return nil
	}
	return []string{transportsVariable}
}

// ranks lists the host of each rank, and the GPUs that it may see.
func (l *Launcher) ranks(p *engine.Process) (hosts, devices []string) {
	all, uniform := p.Env[plan.VisibleDevices]
	if p.Ranks == 1 {
		return []string{l.Hosts[p.Placement[0].Node]}, []string{all}
	}
	for _, share := range p.Placement {
		if len(share.GPUs) == 0 {
			hosts = append(hosts, l.Hosts[share.Node])
		}
		for _, gpu := range share.GPUs {
			if hosts = append(hosts, l.Hosts[share.Node]); uniform {
				devices = append(devices, all)
			} else if len(p.Placement) > 1 {
				devices = append(devices, strconv.Itoa(gpu))
			}
		}
	}
	return hosts, devices
}

func containerOptions(job *plan.Job, p *engine.Process, dir string) ([]string, error) {
	mount, err := MountFor(dir)
	// Without --container-env the image's own values would win.
	variables := append(slices.Sorted(maps.Keys(p.Env)), imexVariable)
	options := []string{
		"--container-image=" + job.Site.Image, "--no-container-mount-home", "--container-env=" + strings.Join(variables, ","),
		"--container-writable", // engines compile kernels into their home, and enroot's default is read-only
		"--container-mounts=" + strings.Join(append(slices.Clone(job.Site.Mounts), mount), ","),
	}
	// Only a named container keeps what one step installs for the next. Without no_exec, a step would join
	// the mounts of one that is running, which lack its own PMIx folder.
	if len(job.Setup) > 0 {
		options = append(options, "--container-name="+containerName(dir)+":no_exec")
	}
	return options, err
}

// MountFor is a mount that makes a folder visible in a container. Pyxis has no quoting, so it may be that of a parent.
func MountFor(dir string) (string, error) {
	parent := dir
	for strings.ContainsAny(parent, ",:\\\"'#$ \t") {
		parent = filepath.Dir(parent)
	}
	if parent == "/" {
		return "", fmt.Errorf("%s cannot be mounted in a container: choose a folder with no blank, comma, colon or quote in its first name", dir)
	}
	return parent + ":" + parent, nil
}

// containerName is an attempt's own, since pyxis would reuse another's container whatever its image.
func containerName(dir string) string { return fmt.Sprintf("plateau-%.6x", sha256.Sum256([]byte(dir))) }

// Cleanup removes the named container, which a cluster may otherwise keep on each node for ever.
func (l *Launcher) Cleanup(job *plan.Job, dir string) []engine.Process {
	if len(job.Setup) == 0 {
		return nil
	}
	// Pyxis puts the job's id in the name, or not, as its container_scope says.
	remove := plan.Step("cleanup", job.Nodes, "bash", "-c", `for name; do enroot remove --force "$name"; done; true`, "remove",
		"pyxis_"+containerName(dir), "pyxis_"+l.JobID+"_"+containerName(dir))
	remove.Uncontained = true
	return []engine.Process{remove}
}
