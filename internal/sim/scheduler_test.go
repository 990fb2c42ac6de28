package sim

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"plateau/internal/testenv"
)

func configured(change func(*Config)) *scheduler {
	var cfg Config
	cfg.SetDefaults()
	change(&cfg)
	return newScheduler(cfg)
}

// drain serves equal requests, and returns the simulated time and the events of all.
func drain(s *scheduler, requests int) (elapsed time.Duration, events int) {
	for range requests {
		s.waiting = append(s.waiting, &sequence{promptTokens: 256, maxTokens: 101})
	}
	for s.ready() {
		step, due := s.step(nil)
		elapsed, events = elapsed+step.Took, events+len(due)
	}
	return elapsed, events
}

func TestLatencyRisesAndThroughputFlattens(t *testing.T) {
	var latencies, throughputs []float64
	for _, requests := range []int{1, 16, 64, 256} {
		elapsed, _ := drain(configured(func(c *Config) { c.MaxBatchSize = 64 }), requests)
		latencies, throughputs = append(latencies, elapsed.Seconds()), append(throughputs, float64(requests)/elapsed.Seconds())
	}
	if latencies[1] <= latencies[0] || latencies[2] <= latencies[1] || throughputs[2] < 20*throughputs[0] || throughputs[3] > 1.05*throughputs[2] {
		t.Errorf("latencies %v, throughputs %v", latencies, throughputs)
	}
}

func TestStreamIntervalSpeculationAndSeededNoise(t *testing.T) {
	if _, events := drain(configured(func(c *Config) { c.StreamInterval = 10 }), 1); events != 11 {
		t.Errorf("%d events at an interval of 10, want the first token and 10 more", events)
	}
	if _, events := drain(configured(func(c *Config) { c.DraftTokens, c.AcceptRate = 3, 1 }), 1); events != 26 {
		t.Errorf("%d events at 4 tokens a step, want 26", events)
	}
	noisy := func(seed int) time.Duration {
		elapsed, _ := drain(configured(func(c *Config) { c.Noise, c.NoiseCorrelation, c.Seed = 0.1, 0.9, seed }), 1)
		return elapsed
	}
	if first := noisy(1); first != noisy(1) || first == noisy(2) {
		t.Error("the noise does not follow the seed")
	}
}

func TestEveryRequestFinishesWithinTheLimits(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		s := configured(func(c *Config) {
			c.MaxBatchSize, c.MaxNumTokens = rapid.IntRange(1, 9).Draw(t, "batch"), rapid.IntRange(1, 99).Draw(t, "tokens")
			c.KVTokens, c.DraftTokens = rapid.IntRange(120, 500).Draw(t, "kv"), rapid.IntRange(0, 3).Draw(t, "draft")
		})
		want := 0
		for range rapid.IntRange(1, 20).Draw(t, "requests") {
			q := &sequence{promptTokens: rapid.IntRange(1, 80).Draw(t, "isl"), maxTokens: rapid.IntRange(1, 40).Draw(t, "osl")}
			q.blocks = blockKeys(make([]uint32, q.promptTokens))
			s.waiting, want = append(s.waiting, q), want+q.maxTokens
		}
		for steps := 0; s.ready(); steps++ {
			if s.step(nil); len(s.running) > s.MaxBatchSize || s.reserved > s.KVTokens || steps > 10_000 {
				t.Fatalf("step %d: %d running, %d reserved", steps, len(s.running), s.reserved)
			}
		}
		if s.generatedTokens != want || s.reserved != 0 || s.cachedTokens >= s.promptTokens {
			t.Fatalf("%+v, want %d tokens", s.counters, want)
		}
	})
}

func TestASequenceCanAskForFewerDeliveries(t *testing.T) {
	s := configured(func(*Config) {})
	s.waiting = append(s.waiting, &sequence{promptTokens: 256, maxTokens: 101, leastInterval: 64})
	if _, events := drain(s, 0); events != 3 {
		t.Errorf("%d events, want those of tokens 1, 65 and 101", events)
	}
}
