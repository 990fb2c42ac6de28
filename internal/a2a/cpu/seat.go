package cpu

import (
	"cmp"
	"runtime"
	"slices"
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

// offer is the CPUs that a rank may use, the best first.
type offer struct {
	Machine string
	CPUs    []int
}

// ownOffer is read once, since pinning narrows it.
var ownOffer = sync.OnceValue(func() offer { return offer{machineID(), allowedCPUs()} })

// takeSeat pins the thread to a CPU that no other rank takes, within what the launcher allows it.
func takeSeat(m *world.Member) (s seat) {
	type place struct {
		machine string
		cpu     int
	}
	taken, own := map[place]bool{}, -1
	for i, o := range world.Share(m, ownOffer()) {
		o.Machine = cmp.Or(o.Machine, m.Hosts[i])
		free := slices.IndexFunc(o.CPUs, func(cpu int) bool { return !taken[place{o.Machine, cpu}] })
		if free < 0 {
			return seat{crowded: true}
		}
		if taken[place{o.Machine, o.CPUs[free]}] = true; i == m.Index {
			own = o.CPUs[free]
		}
	}
	pin(own)
	return s
}

// anyCPUs stands in where the system does not tell which they are.
func anyCPUs() (cpus []int) {
	for cpu := range runtime.NumCPU() {
		cpus = append(cpus, cpu)
	}
	return cpus
}
