// Package socket provides TCP connections that know when their bytes really left and arrived.
// On Linux the times are the kernel's, so they do not depend on when this process gets to run.
package socket

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// ErrInterrupted is returned by a read or write that Interrupt ended.
var ErrInterrupted = errors.New("interrupted")

var epoch = time.Now()

// Now reads the monotonic clock that all stamps are on.
func Now() time.Duration { return time.Since(epoch) }

// Arrival describes the bytes of the latest read.
type Arrival struct {
	// At is when the last of them reached this machine.
	At time.Duration
	// Lag is how long they then waited to be read.
	Lag time.Duration
	// Kernel is false when At is merely the time of the read.
	Kernel bool
}

// resetPatience covers the round trip after which a closed socket's reset comes back.
const resetPatience = 250 * time.Millisecond

// awaitReset reports whether the peer resets the socket, as TCP does when bytes reach a connection
// that has been closed or are left unread at its close.
func awaitReset(fd int) bool {
	for wait := 250 * time.Microsecond; wait < resetPatience; wait *= 2 {
		if code, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR); err == nil && code != 0 {
			return true
		}
		time.Sleep(wait)
	}
	return false
}

func sleep(d time.Duration, done <-chan struct{}) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-done:
		return false
	}
}
