package socket

import (
	"fmt"
	"syscall"
)

// spareDescriptors covers logs, result files and connections that are being dialled.
const spareDescriptors = 64

// MaxConnections is the most that ReserveDescriptors would allow.
func MaxConnections() int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // ReserveDescriptors reports a failure
	return max(int(min(limit.Cur, 1<<30))-2*spareDescriptors, 1)
}

// ReserveDescriptors raises the limit on open files, for this process and those that it starts, and
// checks that the given number of connections fits under it.
func ReserveDescriptors(connections int) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return fmt.Errorf("read the descriptor limit: %w", err)
	}
	// The Go runtime has already raised our soft limit as far as it goes, but gives children the
	// original one unless the program sets a limit itself.
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return fmt.Errorf("set the descriptor limit: %w", err)
	}
	if need := uint64(connections + spareDescriptors); need > limit.Cur {
		return fmt.Errorf("%d connections need %d open files, but the descriptor limit is %d: raise the hard limit (ulimit -n) or lower the concurrency",
			connections, need, limit.Cur)
	}
	return nil
}
