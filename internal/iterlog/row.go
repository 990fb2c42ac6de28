// Package iterlog reads the line that TensorRT-LLM prints for each iteration of its executor. Fields are
// found by name, so every layout so far is read, behind any prefix and among any other output.
package iterlog

import (
	"math"
	"regexp"
)

// Absent is the value of a count that a row does not have.
const Absent = -1

// Row is one iteration of one rank. It must not be changed, and is valid only until the next row is read.
type Row struct {
	Iter, GlobalRank, Rank int
	// RankFetched and Fetched count all requests so far, of the rank and of its worker.
	RankFetched, Fetched int
	// Scheduled counts real requests. GenerationTokens includes drafts and padding.
	Scheduled, ContextRequests, ContextTokens, GenerationTokens int
	// Host is the wall time of this iteration, and Device the GPU's time for the one before.
	Host, Device Time

	// Line counts from 1.
	Line int
	Text []byte
}

var timestamp = regexp.MustCompile(`timestamp = (\d[-\d:. T]*)`)

// Timestamp is the worker's local time, as it was printed, or empty.
func (r *Row) Timestamp() string {
	if match := timestamp.FindSubmatch(r.Text); match != nil {
		return string(match[1])
	}
	return ""
}

// Unit is a number of ticks in a second.
type Unit float64

// The units of times in a log.
const (
	Seconds      Unit = 1
	Milliseconds Unit = 1000
)

// Time is a duration as it was printed. Parsing is left until it is wanted.
type Time struct {
	number []byte
	unit   Unit
}

// Printed reports whether the row has the field, even if only as N/A.
func (t Time) Printed() bool { return t.unit != 0 }

// In returns the time in a unit, if it is a number.
func (t Time) In(unit Unit) (value float64, ok bool) {
	value, ok = parseDecimal(t.number)
	if t.unit != unit {
		value = value * float64(unit) / float64(t.unit)
	}
	return value, ok && value < math.MaxFloat32
}

// field names a number in a row.
type field uint8

const (
	unknown field = iota
	iter
	globalRank
	rank
	rankFetched
	fetched
	scheduled
	contextRequests
	contextTokens
	generationTokens
	hostTime
	deviceTime
	fields
)

func fieldNamed(name []byte) field {
	switch string(name) {
	case "iter":
		return iter
	case "global_rank":
		return globalRank
	case "rank":
		return rank
	case "currank_total_requests":
		return rankFetched
	case "num_scheduled_requests":
		return scheduled
	case "num_ctx_requests":
		return contextRequests
	case "num_ctx_tokens":
		return contextTokens
	case "num_generation_tokens":
		return generationTokens
	case "elapsed_time", "host_step_time":
		return hostTime
	case "prev_device_step_time":
		return deviceTime
	}
	return unknown
}

func (r *Row) count(f field) *int {
	switch f {
	case iter:
		return &r.Iter
	case globalRank:
		return &r.GlobalRank
	case rank:
		return &r.Rank
	case rankFetched:
		return &r.RankFetched
	case fetched:
		return &r.Fetched
	case scheduled:
		return &r.Scheduled
	case contextRequests:
		return &r.ContextRequests
	case contextTokens:
		return &r.ContextTokens
	}
	return &r.GenerationTokens
}

func (r *Row) time(f field) *Time {
	if f == hostTime {
		return &r.Host
	}
	return &r.Device
}

// set stores a run of digits and dots, and reports whether it suits the field.
func (r *Row) set(f field, number []byte) bool {
	if f >= hostTime {
		r.time(f).number = number
		return true
	}
	n := 0
	for _, c := range number {
		if n = n*10 + int(c-'0'); c == '.' || n > math.MaxInt32 {
			return false
		}
	}
	*r.count(f) = n
	return true
}
