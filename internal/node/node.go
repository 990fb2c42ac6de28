// Package node looks at the machine that it runs on, before a job's processes start there.
package node

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// driverPatience covers a driver that is loaded only when it is first asked.
const driverPatience = 30 * time.Second

// Question is what a job needs to know of a node.
type Question struct {
	Paths []string `json:"paths,omitempty"`
	// Ports are tried with each of Shifts added.
	Ports  []int `json:"ports,omitempty"`
	Shifts []int `json:"shifts,omitempty"`
	GPUs   bool  `json:"gpus,omitempty"`
}

// Answer is one node's. It is short, since srun breaks lines of over 1,024 bytes.
type Answer struct {
	// Missing says what is wrong with the first path that cannot be used.
	Missing string `json:"missing,omitempty"`
	// Taken are the shifts at which some port is in use.
	Taken  []int    `json:"taken,omitempty"`
	GPUs   []string `json:"gpus,omitempty"`
	Driver string   `json:"driver,omitempty"`
}

// Ask answers for this machine.
func Ask(ctx context.Context, q Question) (a Answer) {
	for _, path := range q.Paths {
		if _, err := os.Stat(path); err != nil {
			a.Missing = fmt.Sprintf("%.400s", strings.TrimPrefix(err.Error(), "stat "))
			break
		}
	}
	for _, shift := range q.Shifts {
		if slices.ContainsFunc(q.Ports, func(port int) bool { return !free(port + shift) }) {
			a.Taken = append(a.Taken, shift)
		}
	}
	if !q.GPUs {
		return a
	}
	ctx, cancel := context.WithTimeout(ctx, driverPatience)
	defer cancel()
	if rows, err := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader").Output(); err == nil {
		for row := range strings.Lines(string(rows)) {
			if name, driver, found := strings.Cut(strings.TrimSpace(row), ", "); found {
				a.GPUs, a.Driver = slices.Compact(append(a.GPUs, name)), driver
			}
		}
	}
	return a
}

func free(port int) bool {
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(port))
	return err == nil && listener.Close() == nil
}

// Hardware names the GPU model and the driver. Where nodes differ it names each, so that such a
// job is never taken for one on either.
func Hardware(answers ...Answer) (gpu, driver string) {
	var gpus, drivers []string
	for _, a := range answers {
		if len(a.GPUs) > 0 {
			gpus, drivers = append(gpus, a.GPUs...), append(drivers, a.Driver)
		}
	}
	distinct := func(names []string) string {
		slices.Sort(names)
		return strings.Join(slices.Compact(names), " + ")
	}
	return distinct(gpus), distinct(drivers)
}
