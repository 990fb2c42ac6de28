package socket

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// stampOptions ask for software stamps both ways. A send stamp comes on the error queue, numbered
// by the last byte that it covers (see the kernel's Documentation/networking/timestamping.rst).
const stampOptions = unix.SOF_TIMESTAMPING_SOFTWARE | unix.SOF_TIMESTAMPING_RX_SOFTWARE |
	unix.SOF_TIMESTAMPING_TX_SOFTWARE | unix.SOF_TIMESTAMPING_OPT_ID | unix.SOF_TIMESTAMPING_OPT_TSONLY

// controlBuffer is aligned room for a stamp and an extended error with an IPv6 address.
type controlBuffer [16]uint64

// receive is recvmsg without the allocations and scheduler hand-off of the library's: it runs once
// for every event, and never blocks.
func receive(fd int, p []byte, control *controlBuffer, flags uintptr) (n int, messages []byte, errno unix.Errno) {
	vector := unix.Iovec{Base: unsafe.SliceData(p)}
	vector.SetLen(len(p))
	header := unix.Msghdr{Iov: &vector, Iovlen: 1, Control: (*byte)(unsafe.Pointer(control))}
	header.SetControllen(int(unsafe.Sizeof(*control)))
	size, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&header)), flags|unix.MSG_DONTWAIT)
	if errno != 0 {
		return 0, nil, errno
	}
	return int(size), unsafe.Slice((*byte)(unsafe.Pointer(control)), header.Controllen), 0
}

// parseStamp finds the wall-clock stamp among control messages and, for a send stamp, its byte.
func parseStamp(messages []byte) (wallNs int64, lastByte uint32) {
	for len(messages) >= unix.SizeofCmsghdr {
		header, data, rest, err := unix.ParseOneSocketControlMessage(messages)
		if err != nil {
			break
		}
		payload := unsafe.Pointer(unsafe.SliceData(data))
		switch {
		case header.Level == unix.SOL_SOCKET && header.Type == unix.SCM_TIMESTAMPING:
			wallNs = (*unix.Timespec)(payload).Nano()
		case header.Level == unix.SOL_IP && header.Type == unix.IP_RECVERR,
			header.Level == unix.SOL_IPV6 && header.Type == unix.IPV6_RECVERR:
			lastByte = (*unix.SockExtendedErr)(payload).Data
		}
		messages = rest
	}
	return wallNs, lastByte
}

// fromWallClock moves a kernel stamp onto the monotonic clock by its age. A step of the wall clock
// can then spoil only a stamp that was waiting at that instant, and no further than its bounds.
func fromWallClock(wallNs int64, earliest time.Duration) (at, now time.Duration) {
	t := time.Now()
	now = t.Sub(epoch)
	if wallNs == 0 {
		return now, now
	}
	age := time.Duration(t.UnixNano() - wallNs)
	return min(max(now-age, earliest), now), now
}
