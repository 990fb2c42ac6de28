package cli

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"plateau/internal/result"
	"plateau/internal/testenv"
)

// Each test here is a way in which serving benchmarks have gone wrong in practice.

const ms = time.Millisecond

func TestPitfallClientIsTheBottleneck(t *testing.T) {
	t.Parallel()
	client := make(chan *os.Process, 1)
	mock := testenv.Serve(t, func(c *testenv.Call) {
		process := <-client
		defer func() { client <- process }()
		_ = process.Signal(syscall.SIGSTOP)
		c.Wait(20 * ms)
		c.Tokens(c.MaxTokens(), 50*ms)
		c.Finish(c.PromptTokens(), c.MaxTokens())
		c.Wait(200 * ms)
		_ = process.Signal(syscall.SIGCONT)
		c.Wait(200 * ms) // or the response's end joins that read, and makes it look fresh
	})
	process := start(t, "", append([]string{plateauBinary(t)}, benchArgs(mock.URL, "--json", "--max-concurrency=1", "--num-prompts=2")...)...)
	client <- process.Process
	p := process.wait().exits(exitInvalid).point()
	wantFinding(t, p.Verdict.Reasons, "client_late", "read too late")
}

func TestPitfallHiddenClientQueue(t *testing.T) {
	t.Parallel()
	mock := testenv.Serve(t, (*testenv.Call).Answer)
	p := bench(t, mock.URL, "--request-rate=20", "--burstiness=inf", "--max-concurrency=1", "--num-prompts=8").exits(0).point()
	wantAtLeast(t, p, "max_e2el_from_due_ms", 8*200-7*50)
	wantAtLeast(t, p, "offered_request_rate", 19.99)
	wantFinding(t, p.Verdict.Warnings, "client_queue", "20 a second were offered")
	if sent := p.Metrics["achieved_request_rate"]; sent <= 0 || sent > 5 {
		t.Errorf("achieved_request_rate = %v, but one slot allows at most 5", sent)
	}
}

func TestPitfallRoleChunkTakenForAToken(t *testing.T) {
	t.Parallel()
	mock := testenv.Serve(t, func(c *testenv.Call) {
		c.Event(`{"choices":[{"delta":{"role":"assistant","content":""}}]}`)
		c.Wait(300 * ms)
		c.Tokens(1, 0)
		c.Finish(c.PromptTokens(), 1)
	})
	p := bench(t, mock.URL, "--backend=openai-chat", "--random-output-len=1").exits(0).point()
	wantAtLeast(t, p, "min_ttft_ms", 300)
	wantAbsent(t, p, "mean_itl_ms", "mean_tpot_ms")
}

func TestPitfallReasoningIgnored(t *testing.T) {
	t.Parallel()
	for field, answerTokens := range map[string]int{"reasoning": 1, "reasoning_content": 0} {
		mock := testenv.Serve(t, func(c *testenv.Call) {
			c.Wait(200 * ms)
			for range c.MaxTokens() - answerTokens {
				c.Event(`{"choices":[{"delta":{%q:"hm","content":null}}]}`, field)
			}
			c.Tokens(answerTokens, 500*ms)
			c.Finish(c.PromptTokens(), c.MaxTokens())
		})
		p := bench(t, mock.URL, "--backend=openai-chat").exits(0).point()
		if wantAtLeast(t, p, "min_ttft_ms", 200); answerTokens == 0 {
			wantAbsent(t, p, "mean_ttfa_ms")
		} else if wantAtLeast(t, p, "min_ttfa_ms", 700); p.Metrics["mean_ttft_ms"] >= p.Metrics["mean_ttfa_ms"] {
			t.Errorf("the first token is the answer's, not the reasoning's: %v", p.Metrics)
		}
	}
}

func TestPitfallChunksCountedAsTokens(t *testing.T) {
	t.Parallel()
	mock := testenv.Serve(t, func(c *testenv.Call) {
		c.Tokens(c.MaxTokens()/4, 150*ms)
		c.Finish(c.PromptTokens(), c.MaxTokens())
	})
	p := bench(t, mock.URL, "--random-output-len=16").exits(0).point()
	wantMetrics(t, p, result.Metrics{"total_output_tokens": 64})
	wantAtLeast(t, p, "max_output_tokens_per_s", p.Metrics["output_throughput"]/2)
	if perGap := p.Metrics["mean_itl_ms"] / p.Metrics["mean_tpot_ms"]; perGap < 4.99 || perGap > 5.01 {
		t.Errorf("a gap is %v times TPOT, want 15 tokens over 3 gaps", perGap)
	}
}

func TestPitfallRampAndDrainDiluteTheResult(t *testing.T) {
	t.Parallel()
	mock := testenv.Serve(t, func(c *testenv.Call) {
		if c.Serial == 7 {
			c.Wait(2 * time.Second)
		}
		c.Answer()
	})
	p := bench(t, mock.URL, "--max-concurrency=4", "--num-prompts=8").exits(0).point()
	wantAtLeast(t, p, "saturated_output_throughput", p.Metrics["output_throughput"]*1.01)
	wantAtLeast(t, p, "duration", p.Metrics["saturated_end_s"])

	p = bench(t, mock.URL, "--max-concurrency=8", "--num-prompts=4").exits(0).point()
	wantAbsent(t, p, "saturated_output_throughput")
	wantFinding(t, p.Verdict.Warnings, "never_saturated", "no saturated window")
}

func TestPitfallPromptLengthDrifts(t *testing.T) {
	t.Parallel()
	drifting := func(drift int) string {
		return testenv.Serve(t, func(c *testenv.Call) {
			if _, ids := c.Prompt().([]any); !ids {
				t.Errorf("the prompt is %T, not ids", c.Prompt())
			}
			c.Tokens(1, 200*ms)
			c.Finish(c.PromptTokens()+drift, c.MaxTokens())
		}).URL
	}
	wantFinding(t, bench(t, drifting(100)).exits(exitInvalid).point().Verdict.Reasons, "prompt_length", "164 tokens, not 64")
	wantFinding(t, bench(t, drifting(2)).exits(0).point().Verdict.Warnings, "prompt_drift", "66 tokens, not 64")
	bench(t, drifting(2), "--token-tolerance=0").exits(exitInvalid)
}

func TestPitfallSweepMeasuresThePrefixCache(t *testing.T) {
	t.Parallel()
	url := serve(t, plateauBinary(t), "sim", "--prefix-cache", "--step-ms=100")
	short := "--random-output-len=2"
	for _, concurrency := range []string{"1", "2", "4"} {
		p := bench(t, url, short, "--max-concurrency", concurrency, "--num-warmups=2").exits(0).point()
		wantMetrics(t, p, result.Metrics{"cached_tokens": 0})
	}
	replayed := bench(t, url, short, "--max-concurrency=4").exits(exitInvalid).point()
	wantFinding(t, replayed.Verdict.Reasons, "unexpected_cache_hits", "192 prompt tokens")
	bench(t, url, short, "--max-concurrency=4", "--reset-cache=/reset_prefix_cache").exits(0)
	wantAtLeast(t, bench(t, url, short, "--random-prefix-len=128").exits(0).point(), "cached_tokens", 2*128)
}

func TestPitfallSpeculationFlatteredByRandomPrompts(t *testing.T) {
	t.Parallel()
	url := serve(t, plateauBinary(t), "sim", "--draft-tokens=3", "--accept-rate=1", "--step-ms=100")
	raw := bench(t, url, "--random-output-len=9").exits(0).point()
	wantMetrics(t, raw, result.Metrics{"acceptance_length": 4})
	wantFinding(t, raw.Verdict.Warnings, "speculation_on_random_prompts", "4.00 tokens a step")
	chat := bench(t, url, "--random-output-len=9", "--backend=openai-chat").exits(0)
	if strings.Contains(chat.stdout, "speculation_on") || chat.point().Key == raw.Key || chat.point().Workload.PromptForm != "chat" {
		t.Errorf("chat prompts must not be warned of, nor share the key %q: %s", raw.Key, chat.stdout)
	}
}

func TestPitfallErrorInsideA200(t *testing.T) {
	t.Parallel()
	mock := testenv.Serve(t, func(c *testenv.Call) {
		switch c.Serial {
		case 0:
			c.Tokens(2, 0)
			c.Event(`{"error":{"message":"out of memory"}}`)
			c.Event("[DONE]")
		case 1:
			c.Tokens(2, 0)
		default:
			c.Answer()
		}
	})
	p := bench(t, mock.URL).exits(exitInvalid).point()
	wantMetrics(t, p, result.Metrics{"completed": 2, "failed": 2, "total_output_tokens": 16})
	wantAtLeast(t, p, "min_ttft_ms", 200)
	wantFinding(t, p.Verdict.Reasons, "requests_failed", "out of memory")
	wantFinding(t, p.Verdict.Reasons, "requests_failed", "the stream stopped after 2 chunks")
}

func TestPitfallSuccessWithNoOutput(t *testing.T) {
	t.Parallel()
	mock := testenv.Serve(t, func(c *testenv.Call) { c.Finish(c.PromptTokens(), 0) })
	p := bench(t, mock.URL).exits(exitInvalid).point()
	wantFinding(t, p.Verdict.Reasons, "empty_output", "4 of 4 requests")
	wantAbsent(t, p, "output_throughput", "mean_ttft_ms")
}

func TestPitfallOneStreamNeverEnds(t *testing.T) {
	t.Parallel()
	mock := testenv.Serve(t, func(c *testenv.Call) {
		for c.Serial == 3 && c.Request.Context().Err() == nil {
			fmt.Fprint(c.Writer, ": ping\n\n") // no sign of life
			c.Event("")
			c.Wait(20 * ms)
		}
		c.Answer()
	})
	p := bench(t, mock.URL, "--max-concurrency=1", "--num-prompts=4", "--stall-timeout=2s").exits(exitInvalid).point()
	wantMetrics(t, p, result.Metrics{"completed": 3, "failed": 1})
	wantFinding(t, p.Verdict.Reasons, "requests_failed", "request 3: the server fell silent")

	// A point that runs out of time does not cost the next one.
	o, _ := runSpec(t, simSpec("", "[{isl: 8, osl: 5000, concurrency: 1, warmup: 0}, {isl: 8, osl: 2, concurrency: 1, rounds: 1}]"), "--json", "--set", "timeouts.load=2s")
	points := o.exits(exitInvalid).points()
	if wantFinding(t, points[0].Verdict.Reasons, "time_limit", "2s"); !points[1].Verdict.Valid {
		t.Errorf("the second point is invalid: %v", points[1].Verdict)
	}
}

func TestPitfallHealthyButNotGenerating(t *testing.T) {
	t.Parallel()
	loads := "[{isl: 8, osl: 2, concurrency: [1, 2, 3], rounds: 2, warmup: 0}]"
	o, dir := runSpec(t, simSpec("stall_after: 0", loads), "--set", "timeouts.stall=200ms")
	if o.exits(exitFailed, "healthy but does not generate", "server.log"); len(storedPoints(t, dir)) != 0 {
		t.Error("a server that never generated has points")
	}
	o, dir = runSpec(t, simSpec("stall_after: 4", loads), "--set", "timeouts.stall=1s")
	o.exits(exitFailed, "no longer generates", "fell silent", "server.log")
	if points := storedPoints(t, dir); len(points) != 2 || !points[0].Verdict.Valid || points[1].Verdict.Valid {
		t.Errorf("want a valid point and an invalid one, got %v", points)
	}
}

func TestPitfallDescriptorLimit(t *testing.T) {
	t.Parallel()
	dir := folder(t, "spec.yaml", `
model: m
engine: sim
workers: {server: {options: {step_ms: 300}, command: [sh, -c, 'ulimit -Sn; exec "$@"', sh, "{plateau}", sim]}}
loads: [{isl: 8, osl: 2, concurrency: 300, rounds: 1, warmup: 0}]`)
	under := func(limit string) outcome {
		return start(t, dir, "sh", "-c", limit+` && exec "$0" run spec.yaml --out out`, plateauBinary(t)).wait()
	}
	if under("ulimit -n 128").exits(exitFailed, "descriptor limit is 128", "300 connections"); len(filesUnder(t, dir)) != 1 {
		t.Errorf("something was written: %v", filesUnder(t, dir))
	}
	under("ulimit -n 1000 && ulimit -Sn 128").exits(0)
	if log := read(t, dir, "out/jobs/spec/attempt-1/server.log"); !strings.HasPrefix(log, "999\n") && !strings.HasPrefix(log, "1000\n") {
		t.Errorf("the server's limit was not raised: %q", log)
	}
}
