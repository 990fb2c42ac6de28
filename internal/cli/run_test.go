package cli

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"plateau/examples"
	"plateau/internal/result"
	"plateau/internal/testenv"
)

func TestQuickstartSweepsAndCanBeScoredAgain(t *testing.T) {
	o, dir := runSpec(t, inProcess(t, "init").exits(0).stdout)
	o.exits(0, "isl128_osl24_con128", "simulated")
	points := storedPoints(t, dir)
	if len(points) != 5 {
		t.Fatalf("%d points, want 5", len(points))
	}
	for _, p := range points {
		requests := float64(2 * p.Workload.Concurrency)
		wantMetrics(t, p, result.Metrics{"completed": requests, "total_output_tokens": 24 * requests, "total_input_tokens": 128 * requests})
		if !p.Simulated || p.Server.Totals[result.TotalOutputTokens] != 24*requests {
			t.Errorf("%s: simulated is %v and the server counted %v", p.Load, p.Simulated, p.Server.Totals)
		}
	}
	if diff := cmp.Diff(points, plateau(t, dir, "score", "out", "--json").exits(0).points()); diff != "" {
		t.Errorf("the records give other points than were stored:\n%s", diff)
	}
	plateau(t, dir, "run", "spec.yaml", "--out", "out").exits(exitBadInput, "never reuses")
}

func TestEveryExamplePlansAndRehearses(t *testing.T) {
	t.Parallel()
	names, _ := fs.Glob(examples.Files, "*.yaml")
	for _, name := range names {
		dir := folder(t, name, inProcess(t, "init", name).exits(0).stdout)
		plateau(t, dir, "plan", name).exits(0)
		plateau(t, dir, "plan", name, "--engine", "sim", "--json").exits(0, `"engine": "sim"`)
	}
	inProcess(t, "init", "quikstart").exits(exitBadInput, `did you mean "quickstart"?`)
}

func TestLlamaServerCountsTheSameTokens(t *testing.T) {
	server := testenv.Need(t, "PLATEAU_TEST_LLAMA_SERVER")
	dir := folder(t, "spec.yaml", fmt.Sprintf(`
model: tiny.gguf
engine: llama.cpp
workers: {server: {command: [%q], options: {threads: 1}}}
loads:
  - {isl: 1024, osl: 32, concurrency: [1, 2, 4], rounds: 3}
  - {name: text, prompts: text, isl: 700-1024, osl: 32, concurrency: 2, rounds: 2}
  - {name: chat, api: chat, isl: 1024, osl: 32, concurrency: 2, rounds: 2}
  - {name: whole, stream: false, isl: 1024, osl: 32, concurrency: 2, rounds: 2}
`, server))
	testenv.WriteTinyModel(t, filepath.Join(dir, "tiny.gguf"))
	points := plateau(t, dir, "run", "spec.yaml", "--json").exits(0).points()
	for _, p := range points {
		totals := p.Server.Totals
		wantMetrics(t, p, result.Metrics{
			"completed":           float64(p.Workload.Requests),
			"total_output_tokens": totals[result.TotalOutputTokens],
			"total_input_tokens":  totals[result.TotalPromptTokens] + p.Metrics["cached_tokens"], // the server counts those it computed
		})
		drifted := slices.ContainsFunc(p.Verdict.Warnings, func(f result.Finding) bool { return f.Code == "prompt_drift" })
		if p.Simulated || totals[result.TotalOutputTokens] != float64(32*p.Workload.Requests) || drifted != (p.Load == "chat") {
			t.Errorf("%s: simulated %v, totals %v, warnings %v", p.Load, p.Simulated, totals, p.Verdict.Warnings)
		}
	}
	if len(points) != 6 {
		t.Errorf("%d points, want 6", len(points))
	}

	// llama-server cuts a reply that outgrows its slot, and still answers 200.
	cut := []string{"run", "spec.yaml", "--set", "loads=[{isl: 250, osl: 64, concurrency: 1, rounds: 1}]"}
	plateau(t, dir, append(cut, "--set", "workers.server.options.ctx_size=256")...).exits(exitBadInput, "too little for requests of 314 tokens")
	plateau(t, dir, append(cut, "--set", "workers.server.options={ctx_size: 256, kv_unified: true}")...).exits(exitInvalid, "short_output")
}

const twoLoads = "[{isl: 8, osl: 2, concurrency: [1, 2], rounds: 2, warmup: 0}]"

func TestA503IsNotReady(t *testing.T) {
	t.Parallel()
	text := fmt.Sprintf(`{model: m, engine: command, loads: %s,
  workers: {server: {command: [%q, -addr, "{host}:{port}", -ttft, 200ms, -quirk, slow-health=2]}}}`, twoLoads, refereeBinary(t))
	o, _ := runSpec(t, text, "--set", "timeouts.start=1s")
	o.exits(exitFailed, "not ready within 1s", "503")
	if o, _ = runSpec(t, text, "--json"); o.exits(0).point().Simulated {
		t.Error("a real server's point is marked as simulated")
	}
}

func TestAServerThatDiesIsNamedAndPointsAreKept(t *testing.T) {
	t.Parallel()
	o, dir := runSpec(t, simSpec("crash_after: 4", twoLoads))
	o.exits(exitFailed, "the server exited (exit status 1) during isl8_osl2_con2", "injected crash")
	if points := storedPoints(t, dir); len(points) != 2 || !points[0].Verdict.Valid || points[1].Verdict.Valid {
		t.Errorf("want a valid point and an invalid one, got %v", points)
	}
	o, _ = runSpec(t, `{model: m, engine: command, workers: {server: {command: [sh, -c, "echo no GPU here; exit 7", "{port}"]}}, loads: `+twoLoads+"}")
	o.exits(exitFailed, "exit status 7", "before it was ready", "no GPU here")
}

func TestWhatCannotStartIsFoundFirst(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for override, want := range map[string]struct {
		status int
		phrase string
	}{
		"workers.server.command=[no-such-server]":                                   {exitFailed, "no-such-server"},
		fmt.Sprint("workers.server.port=", listener.Addr().(*net.TCPAddr).Port):     {exitFailed, "is not free"},
		"loads=[{dataset: trtllm_custom, dataset_path: gone.json, concurrency: 1}]": {exitBadInput, "gone.json: no such file"},
		"loads.0.osl=0": {exitBadInput, "--set loads.0.osl: loads[0].osl"},
	} {
		o, dir := runSpec(t, simSpec("", twoLoads), "--set", override)
		if o.exits(want.status, want.phrase); len(filesUnder(t, dir)) != 1 {
			t.Errorf("%s: something was written: %v", override, filesUnder(t, dir))
		}
	}
}

func TestCtrlCKeepsWhatWasMeasuredAndLeavesNoProcess(t *testing.T) {
	t.Parallel()
	// The server has a child that will not stop when asked.
	dir := folder(t, "spec.yaml", `
model: m
engine: sim
timeouts: {stop: 500ms}
workers:
  server:
    options: {step_ms: 60}
    command: [sh, -c, '(trap "" TERM; exec sleep 600) & echo $$ $! > pids; exec "$@"', sh, "{plateau}", sim]
loads:
  - {name: quick, isl: 8, osl: 2, concurrency: 1, rounds: 2}
  - {name: long, isl: 8, osl: 2, concurrency: 1, rounds: 5000, warmup: 0}
  - {name: never, isl: 8, osl: 2, concurrency: 1}
`)
	process := start(t, dir, plateauBinary(t), "run", "spec.yaml", "--out", "out")
	eventually(t, "the first point is stored", func() bool {
		results, _ := os.ReadFile(filepath.Join(dir, "out/results.json"))
		return strings.Contains(string(results), "quick")
	})
	_ = process.Process.Signal(os.Interrupt)
	process.wait().exits(exitInvalid, "quick", "missing")
	if points := storedPoints(t, dir); !points[0].Verdict.Valid || len(points) > 1 && points[1].Verdict.Valid || len(points) > 2 {
		t.Errorf("want the first point valid and no other, got %v", points)
	}
	for field := range strings.FieldsSeq(read(t, dir, "pids")) {
		pid, _ := strconv.Atoi(field)
		eventually(t, "process "+field+" is gone", func() bool {
			stat, _ := os.ReadFile("/proc/" + field + "/stat")
			return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
		})
	}
}

func TestAFullDiskIsNamedAndPointsAreKept(t *testing.T) {
	t.Parallel()
	if exec.Command("unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", t.TempDir()).Run() != nil {
		t.Skip("a small disk needs a mount namespace")
	}
	dir := folder(t, "spec.yaml", simSpec("", "[{isl: 8, osl: 2, concurrency: [1, 2, 3, 4, 5, 6, 7, 8, 9], rounds: 1, warmup: 0}]"), "disk/empty", "")
	script := `mount -t tmpfs -o size=128k tmpfs disk && { "$0" run spec.yaml --out disk/out; status=$?; cp -r disk/out out; exit $status; }`
	start(t, dir, "unshare", "-rm", "sh", "-c", script, plateauBinary(t)).wait().exits(exitFailed, "no space left on device", "isl8_osl2_con1 ")
	if points := storedPoints(t, dir); len(points) == 0 || len(points) == 9 {
		t.Errorf("%d points are stored, want some but not all", len(points))
	}
}

func TestSecretsAreMaskedEverywhere(t *testing.T) {
	t.Parallel()
	const secret = "s3cr3t"
	dir := folder(t, "spec.yaml", strings.ReplaceAll(`
model: m
engine: sim
api_key: key-SECRET
headers: {X-Api-Key: header-SECRET}
workers:
  server:
    options: {step_ms: 60}
    env: {HF_TOKEN: hf_SECRET}
    command: [sh, -c, 'echo "$HF_TOKEN $1 ${#HF_TOKEN}"; shift; exec "$@"', --api-key, flag-SECRET, "{plateau}", sim]
loads: `+twoLoads, "SECRET", secret))
	all := fmt.Sprint(plateau(t, dir, "plan", "spec.yaml").exits(0), plateau(t, dir, "plan", "spec.yaml", "--json").exits(0),
		plateau(t, dir, "run", "spec.yaml", "--out", "out", "--set", "workers.server.env.OTHER_TOKEN=set-"+secret).exits(0))
	for _, file := range filesUnder(t, filepath.Join(dir, "out")) {
		all += read(t, dir, "out", file)
	}
	if at := strings.Index(all, secret); at >= 0 {
		t.Errorf("a secret shows: %s", all[max(at-100, 0):at+len(secret)])
	}
	if !strings.Contains(all, "*** *** 9\n") {
		t.Error("the server did not get its secrets")
	}
}

func TestBadSpecsGetAllTheirFaultsAtOnce(t *testing.T) {
	t.Parallel()
	o, dir := runSpec(t, `model: m
engine: sim
workers:
  server:
    tp: two
    options: {max_batchsize: 4, noise: 7}
loads:
  - isl: 1024
    osl: -1
    concurency: 4
    api: chatt
`)
	want := `plateau: spec.yaml:5: workers.server.tp: want a whole number, found "two"
spec.yaml:6: options.noise: must be from 0 to 1, not 7
spec.yaml:6: unknown key "options.max_batchsize"; did you mean "max_batch_size"?
spec.yaml:8: loads[0].concurrency: is needed, such as [1, 8, 64] or auto; or give a rate
spec.yaml:9: loads[0].osl: want a number of tokens from 1 up, such as 1024, or a range such as 800-1024, found "-1"
spec.yaml:10: unknown key "loads[0].concurency"; did you mean "concurrency"?
spec.yaml:11: loads[0].api: "chatt" is unknown; did you mean "chat"?
`
	if diff := cmp.Diff(want, o.exits(exitBadInput).stderr); diff != "" || len(filesUnder(t, dir)) != 1 {
		t.Errorf("%s\nfiles: %v", diff, filesUnder(t, dir))
	}
	inProcess(t, "run", "nothing.yaml").exits(exitBadInput, "nothing.yaml")
	inProcess(t, "run").exits(exitBadInput, "plateau run --help")
	inProcess(t, "rnu").exits(exitBadInput, "run")
	inProcess(t, "sim", "--noise=2").exits(exitBadInput, "--noise: must be from 0 to 1")
}
