package a2a

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
)

// freeMemory is the bytes that this process and its children can have: what the machine has available, or
// the limit of a control group that they are in. It is infinite where the system does not tell.
func freeMemory() float64 {
	free := math.Inf(1)
	lower := func(path string, pattern *regexp.Regexp, unit float64) {
		text, _ := os.ReadFile(path) // no file, no limit
		if found := pattern.FindSubmatch(text); found != nil {
			n, _ := strconv.ParseFloat(string(found[1]), 64) // they are digits
			free = min(free, n*unit)
		}
	}
	lower("/proc/meminfo", regexp.MustCompile(`MemAvailable: *(\d+) kB`), 1024)
	groups, _ := os.ReadFile("/proc/self/cgroup")
	bytes := regexp.MustCompile(`^(\d+)`)
	for _, group := range regexp.MustCompile(`(?m)^\d+:(|memory):(/.*)$`).FindAllStringSubmatch(string(groups), -1) {
		for dir, below := group[2], ""; dir != below; dir, below = filepath.Dir(dir), dir {
			for _, file := range []string{"memory.max", "memory.limit_in_bytes"} {
				lower(filepath.Join("/sys/fs/cgroup", group[1], dir, file), bytes, 1)
			}
		}
	}
	return free
}

// LargePage is the size of those that the CPU's backends ask for.
const LargePage = 2 << 20

// hostBytes estimates the memory that one rank uses on its host. Only the pages that routing can reach are
// counted, since one that is never touched costs nothing.
func (s *Settings) hostBytes() float64 {
	l := s.Layout()
	tokens, ranks := float64(s.Capacity), float64(s.Ranks)
	rows := tokens * float64(min(s.Ranks, 2*s.TopK))
	byPeer := func(row int) float64 {
		return min(ranks*tokens*float64(row), rows*float64(row)+ranks*LargePage) + LargePage
	}
	const program = 16 << 20
	record := float64(l.Record)
	need, scratch := program+2*tokens*record, 0.0
	for _, name := range s.Backends {
		switch need += tokens * float64(l.Output); name {
		case SharedMemory, TCP, MPI:
			sides := map[bool]float64{true: 1, false: 2}[name == SharedMemory]
			if need += sides * (byPeer(l.Record) + byPeer(l.Returned)); s.Stages(name == SharedMemory) {
				need += byPeer(l.Output)
			}
			scratch = max(scratch, 2*rows*record)
		case AllGather:
			scratch = max(scratch, tokens*ranks*record)
		default:
			scratch = max(scratch, rows*record*float64(s.Processes())/ranks)
		}
	}
	return need + scratch
}

// CheckMemory refuses a benchmark whose ranks on this node would not fit in its memory.
func (s *Settings) CheckMemory(ranks int) error {
	need := s.hostBytes()
	if free := freeMemory(); need*float64(ranks) > free {
		return fmt.Errorf("%d ranks need about %.1f GiB of memory on this node, which has %.1f GiB free: lower --maxbatch, --max_num_tokens_per_rank or --ep_size",
			ranks, need*float64(ranks)/(1<<30), free/(1<<30))
	}
	return nil
}
