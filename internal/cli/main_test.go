package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"plateau/internal/result"
)

// binaries holds the programs that the tests build.
var binaries string

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "plateau-test"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaries)
	os.Unsetenv("OPENAI_API_KEY")
	os.Setenv("HF_HUB_OFFLINE", "1")
	m.Run()
}

func builder(name, dir, pkg string) func(testing.TB) string {
	build := sync.OnceValues(func() ([]byte, error) {
		return exec.Command("go", "build", "-C", dir, "-o", filepath.Join(binaries, name), pkg).CombinedOutput()
	})
	return func(tb testing.TB) string {
		if output, err := build(); err != nil {
			tb.Fatalf("build %s: %v\n%s", name, err, output)
		}
		return filepath.Join(binaries, name)
	}
}

var (
	plateauBinary = builder("plateau", "../..", "./cmd/plateau")
	refereeBinary = builder("referee", "../../tools/referee", ".")
)

// outcome is what a command left.
type outcome struct {
	tb             testing.TB
	status         int
	stdout, stderr string
}

// inProcess runs a command under the race detector. It cannot start the simulator, which is plateau itself.
func inProcess(tb testing.TB, args ...string) outcome {
	var stdout, stderr bytes.Buffer
	status := Main(args, &stdout, &stderr)
	return outcome{tb, status, stdout.String(), stderr.String()}
}

// running is a process that a test started.
type running struct {
	*exec.Cmd
	tb             testing.TB
	stdout, stderr bytes.Buffer
}

func start(tb testing.TB, dir string, argv ...string) *running {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	tb.Cleanup(cancel)
	r := &running{Cmd: exec.CommandContext(ctx, argv[0], argv[1:]...), tb: tb}
	r.Dir, r.Stdout, r.Stderr = dir, &r.stdout, &r.stderr
	if err := r.Start(); err != nil {
		tb.Fatal(err)
	}
	return r
}

func (r *running) wait() outcome {
	_ = r.Wait() // the status is part of the outcome
	return outcome{r.tb, r.ProcessState.ExitCode(), r.stdout.String(), r.stderr.String()}
}

// plateau runs the real program in a folder.
func plateau(tb testing.TB, dir string, args ...string) outcome {
	return start(tb, dir, append([]string{plateauBinary(tb)}, args...)...).wait()
}

// serve starts a server whose first line is its URL.
func serve(tb testing.TB, argv ...string) string {
	server := exec.CommandContext(tb.Context(), argv[0], argv[1:]...)
	stdout, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = server.Wait() }) // it was killed
	url, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		tb.Fatalf("%s printed no URL: %v", argv[0], err)
	}
	return strings.TrimSpace(url)
}

// benchArgs is a small benchmark. Later flags override its own.
func benchArgs(url string, more ...string) []string {
	return append(strings.Fields("bench --model m --num-prompts 4 --max-concurrency 2 --random-input-len 64 --random-output-len 8 --base-url "+url), more...)
}

func bench(tb testing.TB, url string, more ...string) outcome {
	return inProcess(tb, benchArgs(url, append([]string{"--json", "--ignore-eos"}, more...)...)...)
}

// exits checks the status, and that each phrase was printed.
func (o outcome) exits(status int, phrases ...string) outcome {
	o.tb.Helper()
	if o.status != status {
		o.tb.Fatalf("exit status %d, want %d\nstdout: %.3000s\nstderr: %s", o.status, status, o.stdout, o.stderr)
	}
	for _, phrase := range phrases {
		if !strings.Contains(o.stdout+o.stderr, phrase) {
			o.tb.Errorf("the output lacks %q\nstdout: %.3000s\nstderr: %s", phrase, o.stdout, o.stderr)
		}
	}
	return o
}

func (o outcome) points() []result.Point {
	o.tb.Helper()
	return decode[result.Results](o.tb, o.stdout).Points
}

func (o outcome) point() result.Point {
	o.tb.Helper()
	return o.points()[0]
}

func decode[T any](tb testing.TB, text string) (value T) {
	tb.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		tb.Fatalf("%v in %.500s", err, text)
	}
	return value
}

func storedPoints(tb testing.TB, dir string) []result.Point {
	tb.Helper()
	return decode[result.Results](tb, read(tb, dir, "out/results.json")).Points
}

func read(tb testing.TB, path ...string) string {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

// folder makes a folder of files, given as name and content in turn.
func folder(tb testing.TB, files ...string) string {
	dir := tb.TempDir()
	for pair := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, pair[0])
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			tb.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(pair[1]), 0o755); err != nil {
			tb.Fatal(err)
		}
	}
	return dir
}

// filesUnder lists the files below a folder, relative to it.
func filesUnder(tb testing.TB, dir string) (files []string) {
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return err
	})
	if err != nil {
		tb.Fatal(err)
	}
	return files
}

// runSpec runs a spec in a new folder, into its subfolder out.
func runSpec(tb testing.TB, text string, more ...string) (outcome, string) {
	dir := folder(tb, "spec.yaml", text)
	return plateau(tb, dir, append([]string{"run", "spec.yaml", "--out", "out"}, more...)...), dir
}

// simSpec has steps long enough that a busy test machine's delays are small beside them.
func simSpec(options, loads string) string {
	return fmt.Sprintf("name: job\nmodel: m\nengine: sim\nworkers: {server: {options: {step_ms: 60, %s}}}\nloads: %s\n", options, loads)
}

func wantMetrics(tb testing.TB, p result.Point, want result.Metrics) {
	tb.Helper()
	for name, value := range want {
		if got, measured := p.Metrics[name]; got != value || !measured {
			tb.Errorf("%s: %s = %v (measured: %v), want %v", p.Load, name, got, measured, value)
		}
	}
}

// wantAtLeast checks a figure that the server's own pauses guarantee, however fast the machine is.
func wantAtLeast(tb testing.TB, p result.Point, name string, least float64) {
	tb.Helper()
	if got := p.Metrics[name]; got < least {
		tb.Errorf("%s = %v, want at least %v", name, got, least)
	}
}

func wantAbsent(tb testing.TB, p result.Point, names ...string) {
	tb.Helper()
	for _, name := range names {
		if value, measured := p.Metrics[name]; measured {
			tb.Errorf("%s = %v, want it absent", name, value)
		}
	}
}

func wantFinding(tb testing.TB, findings []result.Finding, code, phrase string) {
	tb.Helper()
	if !slices.ContainsFunc(findings, func(f result.Finding) bool { return f.Code == code && strings.Contains(f.Message, phrase) }) {
		tb.Errorf("no finding %s with %q in %v", code, phrase, findings)
	}
}

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}
