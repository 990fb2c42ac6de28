package steps

import (
	"cmp"
	"math"

	"plateau/internal/iterlog"
	"plateau/internal/result"
)

// reason is why a row is dropped, in one byte.
type reason uint8

const (
	kept reason = iota
	noTime
	context
	partial
	oversize
	otherTokens
	repeated
	warmup
	cooldown
	afterIdle
	outlier
	reasons
)

var reasonNames = [reasons]string{
	"", result.DropNoTime, result.DropContext, result.DropPartial, result.DropOversize, result.DropTokens,
	result.DropRepeated, result.DropWarmup, result.DropCooldown, result.DropAfterIdle, result.DropOutlier,
}

// row is what the rules need of a line, in 16 bytes.
type row struct {
	time    float64
	iter    uint32
	rank    uint16
	dropped reason
	// misfit is how its batch differs from a full one. Rules drop such rows at different stages.
	misfit reason
}

// rowList grows without copying, which would hold a long log in memory twice.
type rowList struct {
	chunks [][]row
	size   int
}

const chunkRows = 1 << 12

func (l *rowList) add(r row) {
	if l.size%chunkRows == 0 {
		l.chunks = append(l.chunks, make([]row, 0, chunkRows))
	}
	last := &l.chunks[len(l.chunks)-1]
	*last = append(*last, r)
	l.size++
}

func (l *rowList) at(i int) *row { return &l.chunks[uint(i)/chunkRows][uint(i)%chunkRows] }

// kept yields the rows that have not been dropped, with their places.
func (l *rowList) kept(yield func(int, *row) bool) {
	for n, chunk := range l.chunks {
		for i := range chunk {
			if r := &chunk[i]; r.dropped == kept && !yield(n*chunkRows+i, r) {
				return
			}
		}
	}
}

// batch is the size of a step on one rank.
type batch struct{ requests, tokens int32 }

// sample is one log under one rule.
type sample struct {
	*rule
	terms *result.StepTerms
	file  string
	iterlog.Summary
	rows rowList
	// clock is the one that was used, which is the host's where a log has no other.
	clock string
	// requests and tokens make a full batch.
	requests, tokens int
	meanMs           float64
	evidence

	// The commonest rule needs every row's batch and, by rank, the latest iteration if it was empty.
	batches   []batch
	idleAt    map[int]int
	sawTokens bool
}

// evidence explains a log that cannot be scored, and tells its cohorts apart.
type evidence struct {
	// fits counts the timed decode steps by their misfit.
	fits [reasons]int
	// largest is the most requests in a step, and otherTokens an example of that misfit.
	largest, otherTokens int
	// unsized counts the lines that do not say how many requests they have.
	unsized int
	// leastSeen and mostSeen bound how many requests the worker had fetched by its full steps.
	leastSeen, mostSeen int
}

func newSample(file string, terms *result.StepTerms) *sample {
	s := &sample{rule: ruleOf(terms), terms: terms, file: file, leastSeen: math.MaxInt, idleAt: map[int]int{}}
	s.requests, s.tokens = fullBatch(terms)
	return s
}

// add takes a row if it has all that the rule needs.
func (s *sample) add(line *iterlog.Row) bool {
	rank := line.GlobalRank
	if rank == iterlog.Absent {
		rank = max(line.Rank, 0)
	}
	r := row{iter: uint32(line.Iter), rank: uint16(rank)}
	if rank > math.MaxUint16 || s.commonest && !s.admitAny(line, &r) || !s.commonest && !s.admitExact(line, &r) {
		return false
	}
	if s.clock == "" {
		if s.clock = s.rule.clock; !line.Device.Printed() {
			s.clock = result.HostTime
		}
	}
	time, timed := &line.Device, false
	if s.clock == result.HostTime {
		time = &line.Host
	}
	if r.time, timed = time.In(s.unit); !timed {
		r.dropped = noTime
	}
	if r.dropped == kept {
		s.note(line, r.misfit)
	}
	s.rows.add(r)
	return true
}

func (s *sample) admitExact(line *iterlog.Row, r *row) bool {
	if line.GenerationTokens == iterlog.Absent || line.ContextTokens == iterlog.Absent {
		return false
	}
	requests := line.Scheduled
	if requests == iterlog.Absent {
		// Tokens alone tell the requests only where no smaller batch is padded to a full one's.
		if s.requests > 1 && !s.terms.Unpadded {
			s.unsized++
			return false
		}
		requests = line.GenerationTokens / (s.terms.MTP + 1)
	}
	if line.ContextTokens == 0 {
		s.largest = max(s.largest, requests)
	}
	switch {
	case line.ContextTokens > 0:
		r.dropped = context
	case requests < s.requests:
		r.misfit = partial
	case requests > s.requests:
		r.misfit = oversize
	case line.GenerationTokens != s.tokens:
		r.misfit = otherTokens
	}
	return true
}

func (s *sample) admitAny(line *iterlog.Row, r *row) bool {
	idleAt, wasIdle := s.idleAt[int(r.rank)]
	if line.Scheduled == 0 {
		s.idleAt[int(r.rank)] = line.Iter
	} else if wasIdle {
		delete(s.idleAt, int(r.rank))
	}
	if line.GenerationTokens == iterlog.Absent && (s.sawTokens || !line.Device.Printed()) {
		return false
	}
	s.sawTokens = s.sawTokens || line.GenerationTokens != iterlog.Absent
	if line.Iter < s.firstIter {
		r.dropped = warmup
	} else if wasIdle && idleAt == line.Iter-1 {
		r.dropped = afterIdle
	}
	switch {
	case s.requests == 0 || line.Scheduled == iterlog.Absent:
	case line.Scheduled < s.requests:
		r.misfit = partial
	case line.Scheduled > s.requests+1: // requests that do not divide evenly leave some ranks one more
		r.misfit = oversize
	}
	s.largest = max(s.largest, line.Scheduled)
	s.batches = append(s.batches, batch{int32(line.Scheduled), int32(line.GenerationTokens)})
	return true
}

func (e *evidence) note(line *iterlog.Row, misfit reason) {
	e.fits[misfit]++
	switch misfit {
	case kept:
		e.leastSeen, e.mostSeen = min(e.leastSeen, line.Fetched), max(e.mostSeen, line.Fetched)
	case otherTokens:
		e.otherTokens = cmp.Or(e.otherTokens, line.GenerationTokens)
	}
}

func (s *sample) counts() result.StepCounts {
	var by [reasons]int
	for i := range s.rows.size {
		by[s.rows.at(i).dropped]++
	}
	c := result.StepCounts{Lines: s.Lines, Skipped: s.Skipped, Rows: s.Rows, FullBatch: by[kept] + by[outlier], Kept: by[kept], Dropped: map[string]int{}}
	for why, n := range by {
		if n > 0 && reason(why) != kept {
			c.Dropped[reasonNames[why]] = n
		}
	}
	return c
}

func (s *sample) milliseconds(time float64) float64 {
	return time * float64(iterlog.Milliseconds/s.unit)
}
