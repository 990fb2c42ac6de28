package cli

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"plateau/internal/report/reporttest"
	"plateau/internal/testenv"
)

// timedCommand is a command line at some size, with the files that it needs. {out} in it is a path that is new each time.
type timedCommand struct {
	name  string
	usual int
	make  func(b *testing.B, n int) (dir, line string)
}

func repeated(n int, each func(i int) string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(each(i))
	}
	return text.String()
}

func sweepOf(n int) string {
	return "sweep: [{n: [" + repeated(n, func(i int) string { return fmt.Sprint(i, ",") }) + "]}]\n"
}

// instantRun has n jobs of ten points each.
func instantRun(n int) string {
	return sweepOf(n) + `name: job
model: m
engine: trtllm
workers: {server: {tp: 1}}
loads: [{isl: 8, osl: 2, concurrency: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10], rounds: 1, warmup: 0}]`
}

func onRun(line string) func(*testing.B, int) (string, string) {
	return func(b *testing.B, points int) (string, string) {
		o, dir := runSpec(b, instantRun(points/10), "--engine", "sim")
		o.exits(0)
		return dir, line
	}
}

func onRequests(line string) func(*testing.B, int) (string, string) {
	return func(b *testing.B, n int) (string, string) {
		return filepath.Dir(reporttest.Run(b, reporttest.Trace(n, 1)).Dir), line
	}
}

// onHistory has 100 cases, with n points in all.
func onHistory(line string) func(*testing.B, int) (string, string) {
	return func(b *testing.B, n int) (string, string) {
		result := func(i int) string {
			return strings.Replace(clientResult(1+i/100, 1000+float64(i*7%11), ""), `"m"`, fmt.Sprintf(`"m%d"`, i%100), 1)
		}
		dir := folder(b, "past.jsonl", repeated(n, result), "new.jsonl", repeated(100, func(i int) string { return result(n + i) }))
		plateau(b, dir, "history", "add", "past.jsonl", "--history", "h").exits(0)
		return dir, line
	}
}

var timedCommands = []timedCommand{
	{"plan/jobs", 1000, func(b *testing.B, n int) (string, string) {
		return folder(b, "spec.yaml", instantRun(n)), "plan spec.yaml --json"
	}},
	{"dataset/prompts", 2000, func(b *testing.B, n int) (string, string) {
		return b.TempDir(), fmt.Sprintf("dataset --tokenizer %s/tokenizer-qwen3/models --isl 1024 --num-prompts %d --out {out}", testenv.Need(b, "PLATEAU_TEST_TOKENIZERS"), n)
	}},
	{"bench/requests", 2000, func(b *testing.B, n int) (string, string) {
		url := serve(b, refereeBinary(b), "-ttft=20ms", "-gap=1ms")
		return b.TempDir(), fmt.Sprintf("bench --base-url %s --model m --num-prompts %d --max-concurrency 128 --random-output-len 16 --ignore-eos --out {out}", url, n)
	}},
	{"run/points", 100, func(b *testing.B, n int) (string, string) {
		return folder(b, "spec.yaml", instantRun(n/10)), "run spec.yaml --engine sim --out {out}"
	}},
	{"status/points", 100, onRun("status out")},
	{"resume/points", 100, onRun("resume out")},
	{"score/points", 100, onRun("score out")},
	{"report/points", 100, onRun("report out --out {out}.html")},
	{"export/points", 100, onRun("export out --out {out}.csv")},
	{"compare/points", 100, onRun("compare out out")},
	{"score/requests", 100_000, onRequests("score run")},
	{"report/requests", 100_000, onRequests("report run --out {out}.html")},
	{"export/requests", 100_000, onRequests("export run --requests --out {out}.parquet")},
	{"score/log-MB", 50, func(b *testing.B, n int) (string, string) {
		dir := folder(b, "case.yaml", scoredConfig, timedSlice, "")
		writeLongLog(b, filepath.Join(dir, timedSlice), n*1e6)
		return dir, "score logs --config case.yaml --decode-steps 256 --model m --format inferencex"
	}},
	{"matrix/entries", 200, func(b *testing.B, n int) (string, string) {
		entry, _, _ := strings.Cut(read(b, sampleMaster("main")), "\n\n")
		return folder(b, "master.yaml", repeated(n, func(i int) string { return fmt.Sprint("e", i, entry, "\n") }), "runners.yaml", read(b, sampleMaster("main"), "../runners.yaml")),
			"matrix full-sweep --config-files master.yaml --runner-config runners.yaml"
	}},
	{"suite-list/tests", 180, func(b *testing.B, n int) (string, string) {
		files := []string{"list.txt", repeated(n, func(i int) string { return fmt.Sprintf("aggr-f%d-s%d\n", i/9, i%9) })}
		for i := range n / 9 {
			files = append(files, fmt.Sprintf("configs/f%d.yaml", i), suiteConfig())
		}
		return folder(b, files...), "suite list list.txt --config-dir configs --stages"
	}},
	{"history-add/points", 10_000, onHistory("history add past.jsonl --history {out}")},
	{"history-list/points", 10_000, onHistory("history list --history h")},
	{"gate/points", 10_000, onHistory("gate new.jsonl --history h")},
	{"a2a/tokens", 128, func(b *testing.B, n int) (string, string) {
		return b.TempDir(), fmt.Sprintf("a2a --ep_size 2 -b %d", n)
	}},
}

// BenchmarkCommands times each whole command at a usual size and at ten times that. GNU time reports its
// memory, since a child of this process would be charged with this process's.
func BenchmarkCommands(b *testing.B) {
	for _, c := range timedCommands {
		for _, n := range []int{c.usual, 10 * c.usual} {
			b.Run(fmt.Sprint(c.name, "=", n), func(b *testing.B) {
				program := plateauBinary(b)
				dir, line := c.make(b, n)
				var runs, cpu, peakKiB float64
				for b.Loop() {
					runs++
					args := strings.Fields(strings.ReplaceAll(line, "{out}", fmt.Sprint("new", runs)))
					command := exec.Command(testenv.Need(b, "PLATEAU_BENCH_TIME"), append([]string{"--quiet", "--format=%M", "--output=memory", program}, args...)...)
					var complaints strings.Builder
					command.Dir, command.Stderr = dir, &complaints
					if err := command.Run(); err != nil {
						b.Fatalf("%s: %v\n%.1000s", line, err, &complaints)
					}
					cpu += (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds()
					peakKiB = max(peakKiB, decode[float64](b, read(b, dir, "memory")))
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(b.Elapsed().Seconds()/runs, "s")
				b.ReportMetric(cpu/runs, "cpu-s")
				b.ReportMetric(peakKiB/1024, "peak-MiB")
			})
		}
	}
}
