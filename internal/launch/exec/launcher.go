package exec

import (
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
	"plateau/internal/plan"
)

const loopback = "127.0.0.1"

// Launcher runs all of a job's processes on this machine, on loopback.
type Launcher struct{}

// Check finds out, without starting anything, whether a job could be started.
func (l Launcher) Check(job *plan.Job) error {
	if job.Nodes > 1 && !job.Simulated() {
		return fmt.Errorf("it needs %d nodes: submit the batch script that `plateau plan --emit` writes, or rehearse it here with --engine sim", job.Nodes)
	}
	if _, err := l.Bind(job); err != nil {
		return err
	}
	for i := range job.Processes {
		c, err := l.Command(job, &job.Processes[i], "")
		if err != nil {
			return err
		}
		program := c.Argv[0]
		if strings.Contains(program, "/") && !filepath.IsAbs(program) {
			program = filepath.Join(c.Dir, program)
		}
		if _, err := osexec.LookPath(program); err != nil && c.Argv[0] != engine.Plateau {
			return fmt.Errorf("%w; install it, or give its path in workers.%s.command", err, job.Processes[i].Role)
		}
	}
	return nil
}

// Bind trades each planned port for a free one. A fixed port must be free, since whatever already
// listens there would be measured in the server's place.
func (Launcher) Bind(job *plan.Job) (plan.Binding, error) {
	b := plan.Binding{Hosts: slices.Repeat([]string{loopback}, job.Nodes), Ports: map[int]int{}}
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
				return b, fmt.Errorf("port %d is not free: %w", wanted, err)
			}
			defer listener.Close() // held until all are chosen, so that none is chosen twice
			b.Ports[planned] = listener.Addr().(*net.TCPAddr).Port
		}
	}
	return b, nil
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
