package cli

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"plateau/internal/testenv"
)

// BenchmarkSoak holds 4,096 streams for 20 minutes, and logs the client's memory and descriptors each minute.
func BenchmarkSoak(b *testing.B) {
	testenv.Need(b, "PLATEAU_BENCH_SOAK")
	const streams, rounds = 4096, 24
	url := serve(b, refereeBinary(b), "-ttft=2s", "-gap=200ms")
	for b.Loop() {
		client := exec.Command(plateauBinary(b), strings.Fields(fmt.Sprintf(
			"bench --base-url %s --model m --max-concurrency %d --num-prompts %d --isl 800-1024 --osl 226-256 --ignore-eos --json", url, streams, streams*rounds))...)
		var output strings.Builder
		client.Stdout = &output
		if err := client.Start(); err != nil {
			b.Fatal(err)
		}
		ended, samples := make(chan error), ""
		go func() { ended <- client.Wait() }()
		for minutes, running := time.Tick(time.Minute), true; running; {
			select {
			case <-minutes:
				self := fmt.Sprint("/proc/", client.Process.Pid)
				descriptors, _ := os.ReadDir(self + "/fd")
				var size, resident int
				_, _ = fmt.Sscan(read(b, self, "statm"), &size, &resident)
				samples += fmt.Sprintf(" %d/%d", resident*os.Getpagesize()>>20, len(descriptors))
			case err := <-ended:
				running = false
				b.Logf("MiB/descriptors:%s\nexit: %v", samples, err)
			}
		}
		metrics := outcome{tb: b, stdout: output.String()}.point().Metrics
		for _, name := range []string{"completed", "failed", "total_output_tokens", "duration"} {
			b.ReportMetric(metrics[name], name)
		}
	}
}
