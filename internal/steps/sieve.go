package steps

import (
	"cmp"
	"math"
	"slices"
)

// sieve drops every row that the rule leaves out, except outliers.
func (s *sample) sieve() {
	if s.repeats == lastRepeat {
		s.dropRepeats()
	}
	if s.head+s.tail > 0 {
		s.dropEnds()
	}
	if s.commonest {
		s.keepCommonest()
	} else {
		for _, r := range s.rows.kept {
			r.dropped = r.misfit
		}
	}
	if s.repeats == lastFullRepeat {
		s.dropRepeats()
	}
	if s.terms.WarmupSteps > 0 && !HasOwnWarmup(s.terms) {
		s.dropWarmup()
	}
}

// dropRepeats keeps the last row of each iteration and rank. It goes backwards with a bit for each.
func (s *sample) dropRepeats() {
	type page struct {
		number uint32
		seen   *uint64
	}
	pages := map[uint64]*uint64{}
	var latest []page // by rank, since iterations mostly come in order
	for i := s.rows.size - 1; i >= 0; i-- {
		r := s.rows.at(i)
		if r.dropped != kept {
			continue
		}
		if int(r.rank) >= len(latest) {
			latest = append(latest, make([]page, int(r.rank)+1-len(latest))...)
		}
		p, bit := &latest[r.rank], uint64(1)<<(r.iter%64)
		if p.seen == nil || p.number != r.iter/64 {
			key := uint64(r.rank)<<32 | uint64(r.iter/64)
			if pages[key] == nil {
				pages[key] = new(uint64)
			}
			*p = page{r.iter / 64, pages[key]}
		}
		if *p.seen&bit != 0 {
			r.dropped = repeated
		}
		*p.seen |= bit
	}
}

func (s *sample) dropEnds() {
	order := make([]uint32, 0, s.rows.size)
	for i := range s.rows.kept {
		order = append(order, uint32(i))
	}
	slices.SortFunc(order, func(i, j uint32) int {
		a, b := s.rows.at(int(i)), s.rows.at(int(j))
		if s.repeats == allRepeats {
			return cmp.Or(cmp.Compare(a.iter, b.iter), cmp.Compare(i, j))
		}
		return cmp.Or(cmp.Compare(a.iter, b.iter), cmp.Compare(a.rank, b.rank))
	})
	for place, i := range order {
		if place < s.head {
			s.rows.at(int(i)).dropped = warmup
		} else if place >= len(order)-s.tail {
			s.rows.at(int(i)).dropped = cooldown
		}
	}
}

// keepCommonest keeps the most frequent number of tokens, and of two as frequent the larger. In a load of
// plateau's only full batches vote: requests beyond a worker's capacity make a second, smaller wave as long as the first.
func (s *sample) keepCommonest() {
	rows := map[int32]int{}
	for i, r := range s.rows.kept {
		if s.terms.Protocol == "" || r.misfit == kept {
			rows[s.batches[i].tokens]++
		}
	}
	commonest := int32(-1)
	for tokens, n := range rows {
		if tokens >= 0 && (commonest < 0 || n > rows[commonest] || n == rows[commonest] && tokens > commonest) {
			commonest = tokens
		}
	}
	for i, r := range s.rows.kept {
		if s.batches[i].tokens != commonest {
			r.dropped = cmp.Or(r.misfit, otherTokens)
		}
	}
}

// dropWarmup counts from the first full step, which is where the fill gate opened.
func (s *sample) dropWarmup() {
	first := math.MaxInt32
	for i := range s.rows.size {
		if r := s.rows.at(i); r.misfit == kept && r.dropped != context {
			first = int(r.iter)
			break
		}
	}
	for _, r := range s.rows.kept {
		if int(r.iter)-first < s.terms.WarmupSteps {
			r.dropped = warmup
		}
	}
}

// fullness is the share of a full batch that the kept rows have on average, and the number of them that
// have less. Only the commonest rule keeps such rows, since padding gives them a full batch's tokens.
func (s *sample) fullness() (share float64, partials int) {
	if !s.commonest {
		return 1, 0
	}
	rows, missing := 0, 0
	for i, r := range s.rows.kept {
		if rows++; r.misfit == partial {
			partials++
			missing += s.requests - int(s.batches[i].requests)
		}
	}
	return 1 - float64(missing)/float64(max(rows*s.requests, 1)), partials
}
