package cpu

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"
	"time"

	"plateau/internal/a2a/world"
)

// seat is what a rank has of its machine's CPUs.
type seat struct {
	// crowded is set if any machine has more ranks than CPUs for them.
	crowded bool
}

// patience is how long a rank spins before it sleeps. Waking takes tens of microseconds, which is little
// after a millisecond; among too many ranks, spinning only delays the one that is waited for.
func (s seat) patience() time.Duration {
	if s.crowded {
		return 0
	}
	return time.Millisecond
}

// ownCPUs are read once, since pinning narrows them.
var ownCPUs = sync.OnceValue(allowedCPUs)

// takeSeat pins the thread to a CPU that no other rank takes, within what the launcher allows it.
func takeSeat(m *world.Member) seat {
	machine := cmp.Or(machineID(), m.Hosts[m.Index])
	var names []string
	for _, cpu := range ownCPUs() {
		names = append(names, fmt.Sprint(cpu, " ", machine))
	}
	own, _ := m.Allot(names)
	if own >= 0 {
		pin(ownCPUs()[own])
	}
	return seat{crowded: own < 0}
}

// anyCPUs stands in where the system does not tell which they are.
func anyCPUs() (cpus []int) {
	for cpu := range runtime.NumCPU() {
		cpus = append(cpus, cpu)
	}
	return cpus
}
