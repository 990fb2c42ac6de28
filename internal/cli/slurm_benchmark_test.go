package cli

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"plateau/internal/result"
)

// elevenNodes is the largest job of the wide-EP sweep, with an engine that takes no time.
const elevenNodes = `
name: job
model: m
engine: sim
site: {gpus_per_node: 4}
workers:
  prefill: {count: 3, tp: 4, options: {time_scale: 0}}
  decode: {tp: 32, options: {time_scale: 0}}
loads: [{isl: 8, osl: 2, concurrency: 1, rounds: 1, warmup: 0}]
`

// held submits a job, lets it start, and returns when its nodes are free again.
func (l *login) held(more ...string) (allocated, released time.Time) {
	l.submit(append(more, "--detach")...).wait().exits(0)
	id := l.status()[0].SlurmJob
	l.do("sh", "-c", `while [ -n "$(squeue --noheader --jobs=$0)" ]; do sleep 0.02; done`, id).exits(0)
	released = time.Now()
	// Slurm rounds down to a second, which counts against plateau.
	seconds, _ := strconv.ParseInt(strings.TrimSpace(l.do("env", "SLURM_TIME_FORMAT=%s", "squeue", "--noheader", "--states=all", "--jobs="+id, "--format=%S").stdout), 10, 64)
	return time.Unix(seconds, 0), released
}

// BenchmarkSlurmOwnShare is the part of an allocation that is not the engine's or the load's.
func BenchmarkSlurmOwnShare(b *testing.B) {
	var before, after time.Duration
	for b.Loop() {
		l := logIn(b, "spec.yaml", elevenNodes)
		allocated, released := l.held()
		p := storedPoints(b, l.dir)[0]
		before += p.Provenance.StartedAt.Sub(allocated)
		after += released.Sub(lastToken(p))
	}
	b.ReportMetric(before.Seconds()/float64(b.N), "s-to-first-request")
	b.ReportMetric(after.Seconds()/float64(b.N), "s-to-release")
}

// BenchmarkSlurmCrash is how long the nodes are held after a worker has died.
func BenchmarkSlurmCrash(b *testing.B) {
	var after time.Duration
	for b.Loop() {
		l := logIn(b, "spec.yaml", elevenNodes)
		_, released := l.held("--set", "workers.decode.options.crash_after=5", "--set", "loads.rounds=20")
		after += released.Sub(storedPoints(b, l.dir)[0].Provenance.StartedAt)
	}
	b.ReportMetric(after.Seconds()/float64(b.N), "s-to-release")
}

func lastToken(p result.Point) time.Time {
	return p.Provenance.StartedAt.Add(time.Duration(p.Metrics["duration"] * float64(time.Second)))
}
