package cpu

import (
	"fmt"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"plateau/internal/a2a"
)

func namelessFile() (*os.File, error) {
	descriptor, err := unix.MemfdCreate("plateau-a2a", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(descriptor), "workspace"), nil
}

func preferLargePages(block []byte) { _ = unix.Madvise(block, unix.MADV_HUGEPAGE) } // only advice

// mergePages turns the pages around a part into large ones, on Linux 6.1 and later. It is only advice.
func mergePages(part []byte) {
	start := uintptr(unsafe.Pointer(&part[0]))
	before := start % a2a.LargePage
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, start-before, uintptr(a2a.RoundUp(int(before)+len(part), a2a.LargePage)), unix.MADV_COLLAPSE)
}

const futexWait, futexWake = 0, 1

// sleepWhileSet may return early.
func sleepWhileSet(word *uint32) {
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, 1, 0, 0, 0)
}

func wake(word *uint32) {
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, 1)
}

// timeQueued is how long this thread has been ready to run while its CPU ran something else.
func timeQueued() (queued time.Duration) {
	text, _ := os.ReadFile("/proc/thread-self/schedstat") // without it, nothing is known
	_, _ = fmt.Sscan(string(text), new(int64), &queued)
	return queued
}

// machineID is the same in containers that share CPUs under different host names.
func machineID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, the host's name serves
	return string(id)
}

// allowedCPUs lists one hardware thread of each core, and then their siblings.
func allowedCPUs() []int {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return anyCPUs()
	}
	var firsts, siblings []int
	cores := map[string]bool{}
	for cpu := 0; len(firsts)+len(siblings) < allowed.Count(); cpu++ {
		if !allowed.IsSet(cpu) {
			continue
		}
		if core, err := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu)); err == nil && cores[string(core)] {
			siblings = append(siblings, cpu)
		} else {
			firsts, cores[string(core)] = append(firsts, cpu), true
		}
	}
	return append(firsts, siblings...)
}

func pin(cpu int) {
	var only unix.CPUSet
	only.Set(cpu)
	_ = unix.SchedSetaffinity(0, &only) // unpinned, the figures are only less steady
}
