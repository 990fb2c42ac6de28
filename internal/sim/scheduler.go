package sim

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"
)

// sequence is a request inside the engine.
type sequence struct {
	promptTokens, maxTokens int
	blocks                  []uint64 // the prompt's cache keys

	cached, prefilled, generated, steps int
	// verified counts the steps that had drafts.
	verified int

	// transferred is set when another worker has computed the prompt and the first token.
	transferred bool
	// leastInterval is the fewest steps from one delivery to the next.
	leastInterval int

	abandoned atomic.Bool // the client has gone
	// deliver is told how many tokens the client may see. It must not block.
	deliver func(tokens int)
}

// Step is what an iteration did, over all ranks.
type Step struct {
	Took                                time.Duration // before the time scale
	Decoding, Prefilling, PrefillTokens int
	// Admitted counts all requests so far.
	Admitted int
}

func (q *sequence) size() int { return q.promptTokens + q.maxTokens }

// counters are the engine's totals since it started.
type counters struct {
	admitted, finished, promptTokens, generatedTokens, cachedTokens int
	drafts, acceptedTokens                                          int
}

// scheduler is the engine without a clock: each step says how long it took.
type scheduler struct {
	Config
	counters
	waiting, running []*sequence
	gateOpen         bool
	reserved         int // KV tokens promised to running sequences
	cache            prefixCache
	random           *rand.Rand
	noise            float64 // in standard deviations
}

func newScheduler(cfg Config) *scheduler {
	s := &scheduler{Config: cfg, cache: prefixCache{capacity: cfg.KVTokens / blockTokens}, random: rand.New(rand.NewPCG(uint64(cfg.Seed), 0))}
	s.noise = s.random.NormFloat64()
	return s
}

func (s *scheduler) idle() bool { return len(s.waiting)+len(s.running) == 0 }

// ready admits what fits, and reports whether there is a step to run.
func (s *scheduler) ready() bool {
	s.admit()
	s.gateOpen = s.gateOpen || len(s.running) >= s.FillGate
	return s.gateOpen && len(s.running) > 0
}

// step runs one iteration: a token for each sequence that is decoding, and prefill with what is left
// of the token budget. It appends the sequences that have an event to send.
func (s *scheduler) step(due []*sequence) (Step, []*sequence) {
	step, context := Step{Admitted: s.admitted}, 0
	for _, q := range s.running {
		if q.generated > 0 {
			step.Decoding++
			context += q.promptTokens + q.generated
		}
	}
	decoded := step.Decoding * (1 + s.DraftTokens)
	budget := max(s.MaxNumTokens*s.DataRanks-decoded, 1)
	for _, q := range s.running {
		if q.generated > 0 {
			s.emit(q, s.speculate(q))
		} else if !s.prefill(q, budget-step.PrefillTokens, &step) {
			continue
		}
		if (q.steps-1)%max(s.StreamInterval, q.leastInterval) == 0 || q.generated == q.maxTokens {
			due = append(due, q)
		}
	}
	s.running = slices.DeleteFunc(s.running, s.retire)

	work := s.DecodeTokenMs*float64(decoded) + s.PrefillTokenMs*float64(step.PrefillTokens) + s.ContextTokenMs*float64(context)
	s.noise = s.NoiseCorrelation*s.noise + math.Sqrt(1-s.NoiseCorrelation*s.NoiseCorrelation)*s.random.NormFloat64()
	step.Took = time.Duration((s.StepMs + work/float64(s.DataRanks)) * max(1+s.Noise*s.noise, 0.1) * float64(time.Millisecond))
	return step, due
}

// prefill computes as much of a prompt as the budget allows, and reports whether that gave the first token.
func (s *scheduler) prefill(q *sequence, budget int, step *Step) bool {
	chunk := min(q.promptTokens-q.prefilled, budget)
	q.prefilled, step.PrefillTokens, step.Prefilling = q.prefilled+chunk, step.PrefillTokens+chunk, step.Prefilling+min(chunk, 1)
	if q.prefilled < q.promptTokens {
		return false
	}
	s.cache.insert(q.blocks)
	q.blocks = nil
	s.emit(q, 1)
	return true
}

// admit starts waiting sequences in order, each only when the cache can hold it to its end.
func (s *scheduler) admit() {
	for len(s.waiting) > 0 && len(s.running) < s.MaxBatchSize*s.DataRanks && s.reserved+s.waiting[0].size() <= s.KVTokens {
		q := s.waiting[0]
		if s.waiting = s.waiting[1:]; q.abandoned.Load() {
			continue
		}
		// The last token is always computed, since it gives the first output.
		q.cached = min(s.cache.match(q.blocks)*blockTokens, (q.promptTokens-1)/blockTokens*blockTokens)
		if q.prefilled = q.cached; q.transferred {
			q.generated = 1
		}
		s.admitted++
		s.reserved += q.size()
		s.promptTokens += q.promptTokens
		s.cachedTokens += q.cached
		s.running = append(s.running, q)
	}
}

// speculate returns the tokens of one decode step.
func (s *scheduler) speculate(q *sequence) int {
	if s.DraftTokens == 0 || q.generated == q.maxTokens {
		return min(q.maxTokens-q.generated, 1)
	}
	accepted := 0
	for accepted < min(s.DraftTokens, q.maxTokens-q.generated-1) && s.random.Float64() < s.AcceptRate {
		accepted++
	}
	s.drafts++
	q.verified++
	s.acceptedTokens += accepted
	return 1 + accepted
}

func (s *scheduler) emit(q *sequence, tokens int) {
	q.steps++
	q.generated += tokens
	s.generatedTokens += tokens
}

func (s *scheduler) retire(q *sequence) bool {
	if q.generated < q.maxTokens && !q.abandoned.Load() {
		return false
	}
	s.reserved -= q.size()
	s.finished++
	return true
}
