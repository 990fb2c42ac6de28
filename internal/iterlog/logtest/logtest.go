// Package logtest prints iteration lines for tests, in each layout that TensorRT-LLM has had.
package logtest

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Layouts are named from the oldest on. A has no count of requests, A and B have no device time, and E has
// fields after its states.
const Layouts = "ABCDE"

// Step is what a line says. A time below zero is printed as N/A.
type Step struct {
	Iter, Rank, Fetched             int
	Requests, Tokens, ContextTokens int
	HostMs, DeviceMs                float64
}

// Line has no prefix and no end.
func (s Step) Line(layout byte) string {
	number := func(v float64) string { return strconv.FormatFloat(v, 'g', -1, 64) }
	times := "host_step_time = " + number(s.HostMs) + "ms, prev_device_step_time = " + number(s.DeviceMs) + "ms"
	if layout <= 'B' {
		times = "elapsed_time = " + number(s.HostMs/1000) + "s"
	} else if s.DeviceMs < 0 {
		times = "host_step_time = " + number(s.HostMs) + "ms, prev_device_step_time = N/A"
	}
	stamp := time.Date(2026, 7, 7, 11, 40, s.Iter/50, 0, time.UTC).Format(time.DateTime)
	head := fmt.Sprintf("iter = %d, global_rank = %d, rank = %d, ", s.Iter, s.Rank, s.Rank)
	middle := fmt.Sprintf("currank_total_requests = %d/%d, %s, timestamp = %s, ", s.Fetched/2, s.Fetched, times, stamp)
	states := fmt.Sprintf("states = {'num_ctx_requests': %d, 'num_ctx_tokens': %d, 'num_generation_tokens': %d", min(s.ContextTokens, 1), s.ContextTokens, s.Tokens)
	switch layout {
	case 'A':
		return head + middle + states + "}"
	case 'B', 'C':
		return fmt.Sprintf("%s%snum_scheduled_requests: %d, %s}", head, middle, s.Requests, states)
	}
	line := fmt.Sprintf("%snum_scheduled_requests = %d, kv_cache_util = 0.125, %s%s, 'cached_kv_tokens': %d, 'cached_kv_tokens_per_req': [7, 0, %d]}",
		head, s.Requests, middle, states, 8192+s.Iter*s.Tokens, s.Iter)
	if layout == 'E' {
		line += fmt.Sprintf(", num_active = %d, num_fetched = 0, num_dummy = 0, num_unscheduled = 0", s.Requests)
	}
	return line
}

// Prefix is that of a line which has come through srun.
const Prefix = " 0: [07/07/2026-11:40:02] [TRT-LLM] [RANK 0] [I] "

// Log prints a line for each step.
func Log(layout byte, steps ...Step) string {
	var log strings.Builder
	for _, s := range steps {
		log.WriteString(Prefix + s.Line(layout) + "\n")
	}
	return log.String()
}

// Repeat makes n steps like one, with the iterations that follow its own.
func Repeat(n int, first Step) []Step {
	steps := make([]Step, n)
	for i := range steps {
		steps[i] = first
		steps[i].Iter += i
	}
	return steps
}
