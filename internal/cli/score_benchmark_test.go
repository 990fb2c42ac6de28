package cli

import (
	"bufio"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"plateau/internal/iterlog/logtest"
)

// writeLongLog writes so many bytes of one rank's steps, of which one in twenty is partial.
func writeLongLog(b *testing.B, path string, bytes int) {
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	log, random := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 1))
	for iter, size := 0, 0; size < bytes && err == nil; iter++ {
		step := logtest.Step{Iter: iter, Fetched: 256, Requests: 8, Tokens: 32, HostMs: 19 + random.NormFloat64()/2, DeviceMs: float64(float32(18.6 + random.NormFloat64()/2))}
		if random.IntN(20) == 0 {
			step.Requests = 7
		}
		var n int
		n, err = log.WriteString(logtest.Log('C', step))
		size += n
	}
	if err := errors.Join(err, log.Flush(), file.Close()); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkScoreLog times whole processes, and checks that they agree. PLATEAU_BENCH_ADAPTER names
// InferenceX's trt_disagg_gen_only.py, for a python3 that has PyYAML.
func BenchmarkScoreLog(b *testing.B) {
	dir, adapter := folder(b, "case.yaml", scoredConfig, "logs/concurrency_256/gen_only_0.txt", ""), os.Getenv("PLATEAU_BENCH_ADAPTER")
	writeLongLog(b, filepath.Join(dir, "logs/concurrency_256/gen_only_0.txt"), 500e6)
	shared, want := strings.Fields("--config case.yaml --decode-steps 256 --model-id m"), map[string]any(nil)
	for _, program := range [][]string{
		{"plateau", plateauBinary(b), "score", "logs", "--format", "inferencex"},
		{"upstream", "python3", adapter, "result", "--log-dir", "logs", "--source-config", "case.yaml", "--output", "result.json"},
	} {
		b.Run(program[0], func(b *testing.B) {
			if program[2] == "" {
				b.Skip("PLATEAU_BENCH_ADAPTER is not set")
			}
			cpu, peak := 0.0, 0.0
			for b.Loop() {
				process := exec.Command(program[1], append(program[2:], shared...)...)
				process.Dir = dir
				output, err := process.Output()
				if err != nil {
					b.Fatal(err)
				}
				if got := decode[map[string]any](b, string(output)); want == nil {
					want = got
				} else {
					wantSameFields(b, got, want)
				}
				cpu += (process.ProcessState.UserTime() + process.ProcessState.SystemTime()).Seconds()
				peak = max(peak, float64(process.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
			}
			if b.ReportMetric(cpu/float64(b.N), "cpu-s/op"); runtime.GOOS == "linux" {
				b.ReportMetric(peak, "peak-MiB")
			}
		})
	}
}
