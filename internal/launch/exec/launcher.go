package exec

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	osexec "os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"plateau/internal/engine"
	"plateau/internal/node"
	"plateau/internal/plan"
)

const loopback = "127.0.0.1"

// Launcher runs all of a job's processes on this machine, on loopback.
type Launcher struct{}

// Check finds out, without starting anything, whether a job could be started.
func (l Launcher) Check(job *plan.Job) error {
	if job.Nodes > 1 && !job.Simulated() {
		return fmt.Errorf("it needs %d nodes: submit it with --on slurm, or rehearse it here with --engine sim", job.Nodes)
	}
	if len(job.Setup) > 0 {
		return errors.New("it installs into a container, which takes --on slurm; to use the engine that is here, add --set install=null")
	}
	if _, err := freePorts(job); err != nil {
		return err
	}
	processes := slices.Clone(job.Processes)
	for i := range job.Evaluations {
		processes = append(processes, job.Evaluations[i].Process)
	}
	for i := range processes {
		c, err := l.Command(job, &processes[i], "")
		if err != nil {
			return err
		}
		program := c.Argv[0]
		if strings.Contains(program, "/") && !filepath.IsAbs(program) {
			program = filepath.Join(c.Dir, program)
		}
		if _, err := osexec.LookPath(program); err != nil && c.Argv[0] != engine.Plateau {
			return fmt.Errorf("%w; install it, or give its path as the command of %s", err, processes[i].Role)
		}
	}
	return nil
}

// Allocation is this machine.
func (Launcher) Allocation(*plan.Job) (slurmJob string, hosts []string) {
	host, _ := os.Hostname() // it is only for the record
	return "", []string{host}
}

// Bind puts every node of the job on loopback.
func (Launcher) Bind(ctx context.Context, job *plan.Job, _ string) (b plan.Binding, answers []node.Answer, err error) {
	answers = []node.Answer{node.Ask(ctx, node.Question{GPUs: !job.Simulated()})}
	b.Hosts = slices.Repeat([]string{loopback}, job.Nodes)
	if b.Plateau, err = os.Executable(); err == nil {
		b.Ports, err = freePorts(job)
	}
	return b, answers, err
}

// Cleanup has nothing to do.
func (Launcher) Cleanup(*plan.Job, string) []engine.Process { return nil }

// freePorts trades each planned port for a free one. A fixed port must be free, since whatever already
// listens there would be measured in the server's place.
func freePorts(job *plan.Job) (map[int]int, error) {
	ports := map[int]int{}
	for _, p := range job.Processes {
		for _, planned := range append([]int{p.Port}, p.OtherPorts...) {
			wanted := 0
			if planned == 0 {
				continue
			} else if job.FixedPort && planned == p.Port {
				wanted = planned
			}
			listener, err := net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(wanted)))
			if err != nil {
				return nil, fmt.Errorf("port %d is not free: %w", wanted, err)
			}
			defer listener.Close() // held until all are chosen, so that none is chosen twice
			ports[planned] = listener.Addr().(*net.TCPAddr).Port
		}
	}
	return ports, nil
}

// Command leaves out the MPI launcher, since an engine starts its own ranks on one machine, and takes
// planned GPUs from among those that plateau itself may use.
func (Launcher) Command(job *plan.Job, p *engine.Process, _ string) (Command, error) {
	argv := slices.DeleteFunc(slices.Clone(p.Argv), func(word string) bool { return word != "" && word == p.MPILauncher })
	env := maps.Clone(p.Env)
	if allowed := os.Getenv(plan.VisibleDevices); allowed != "" && !job.Simulated() && env[plan.VisibleDevices] == plan.Devices(p.Placement[0].GPUs) {
		ours, theirs := strings.Split(allowed, ","), []string{}
		for _, gpu := range p.Placement[0].GPUs {
			if gpu >= len(ours) {
				return Command{}, fmt.Errorf("%s needs more GPUs than the %d in %s", p.Name, len(ours), plan.VisibleDevices)
			}
			theirs = append(theirs, ours[gpu])
		}
		if len(theirs) > 0 {
			env[plan.VisibleDevices] = strings.Join(theirs, ",")
		}
	}
	return Command{Argv: argv, Env: Variables(env), Dir: job.Dir}, nil
}

// Variables lists an environment in order.
func Variables(env map[string]string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}
