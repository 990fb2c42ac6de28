package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"plateau/internal/queue"
	"plateau/internal/testenv"
)

// faultSpec is a job on two nodes. Its decode worker takes more flags from the file fault, so that a
// resumed run can do without them. Left alone, its second load takes a few seconds.
const faultSpec = `
name: job
model: m
engine: sim
site: {gpus_per_node: 4}
timeouts: {stall: 3s, stop: 3s}
workers:
  prefill: {tp: 4, options: {step_ms: 100}}
  decode: {tp: 4, options: {step_ms: 100}, command: [sh, -c, 'exec "$@" $(cat fault)', sh, "{plateau}", sim]}
loads:
  - {name: first, isl: 8, osl: 3, concurrency: 1, rounds: 2, warmup: 0}
  - {name: second, isl: 8, osl: 3, concurrency: 1, rounds: 8, warmup: 0}
`

// endless makes the second load of faultSpec outlast any test.
var endless = []string{"--set", "loads.1.rounds=5000"}

func withFault(t *testing.T, flags string) *login {
	return logIn(t, "spec.yaml", faultSpec, "fault", flags)
}

// resumes checks that a run can be finished, and that its valid point is not measured again.
func (l *login) resumes() {
	l.tb.Helper()
	first := storedPoints(l.tb, l.dir)[0]
	l.write("fault", "")
	points := l.plateau("resume", "out", "--json").exits(0).points()
	l.wantValid("first", "second")
	if len(points) != 2 || !points[0].Provenance.StartedAt.Equal(first.Provenance.StartedAt) || points[1].Provenance.SlurmJob == first.Provenance.SlurmJob {
		l.tb.Errorf("want the first point kept, and the second from another job: %+v", points)
	}
	read(l.tb, l.dir, "out/jobs/job/attempt-1/decode-0.log")
}

func TestSlurmFaultTimeLimit(t *testing.T) {
	t.Parallel()
	l := withFault(t, "")
	l.submit(append(endless, "--time", "1")...).wait().exits(exitInvalid, "about to reach its time limit")
	l.wantValid("first")
	l.wantStates(queue.Stopped)
	wantFinding(t, storedPoints(t, l.dir)[1].Verdict.Reasons, "time_limit", "")
}

func TestSlurmFaultCrashAtStart(t *testing.T) {
	t.Parallel()
	l := withFault(t, "--no-such-flag")
	l.submit().wait().exits(exitFailed, "worker decode-0 on node", "exited (exit status 2) before it was ready", "unknown flag: --no-such-flag")
	l.wantValid()
	// The run explains the failure with no help from Slurm.
	plateau(t, l.dir, "status", "out").exits(exitFailed, "failed", "unknown flag: --no-such-flag")
}

func TestSlurmFaultCrashMidLoad(t *testing.T) {
	t.Parallel()
	l := withFault(t, "--crash-after=6")
	l.submit().wait().exits(exitFailed, "worker decode-0 on node", "during second", "injected crash")
	l.wantValid("first")
	l.resumes()
}

func TestSlurmFault503ForEver(t *testing.T) {
	t.Parallel()
	l := withFault(t, "--start-delay=1h")
	l.submit("--set", "timeouts.start=8s").wait().exits(exitFailed, "not ready within 8s", "worker decode-0 on node", "503")
	l.wantValid()
}

func TestSlurmFaultStall(t *testing.T) {
	t.Parallel()
	l := withFault(t, "--stall-after=6")
	l.submit().wait().exits(exitFailed, "no longer generates", "no advance in any worker's log or counters")
	l.wantValid("first")
}

func TestSlurmFaultKilledNode(t *testing.T) {
	for name, victim := range map[string]string{"the supervisor's": "node11", "a worker's": "node12"} {
		t.Run(name, func(t *testing.T) {
			l := withFault(t, "")
			revive := func() { start(t, "", testenv.Sandbox(t, "up")...).wait().exits(0) }
			t.Cleanup(revive)
			submitter := l.submit("--sbatch=--nodelist=node11,node12")
			l.awaitPoints(1)
			start(t, "", testenv.Sandbox(t, "kill-node", victim)...).wait().exits(0)
			l.do("scontrol", "update", "nodename="+victim, "state=down", "reason=test").exits(0) // Slurm would take 45 s to notice
			submitter.wait().exits(exitFailed, "NODE_FAIL", victim)
			l.wantValid("first")
			revive()
			l.resumes()
		})
	}
}

func TestSlurmFaultDrainedNode(t *testing.T) {
	l := withFault(t, "")
	l.do("scontrol", "update", "nodename=node12", "state=drain", "reason=test").exits(0)
	defer l.do("scontrol", "update", "nodename=node12", "state=resume")
	l.submit("--set", "workers.prefill.count=11", "--detach").wait().exits(0, "only 11 of the partition's 12 are in service")
	l.wantStates(queue.Queued)
	l.plateau("cancel", "out").exits(0)
}

func TestSlurmFaultScancel(t *testing.T) {
	t.Parallel()
	l := withFault(t, "")
	submitter := l.submit(endless...)
	l.awaitPoints(1)
	l.do("scancel", l.jobs("%i")[0]).exits(0)
	submitter.wait().exits(exitInvalid, "cancelled")
	l.wantValid("first")
	l.wantStates(queue.Cancelled)
}

func TestSlurmFaultRequeue(t *testing.T) {
	t.Parallel()
	l := withFault(t, "")
	submitter := l.submit("--sbatch=--requeue", "--set", "loads.1.rounds=15")
	l.awaitPoints(1)
	id := l.jobs("%i")[0]
	l.do("scontrol", "requeue", id).exits(0)
	eventually(t, "the job waits again", func() bool { return l.jobs("%T")[0] == "PENDING" })
	// Slurm would wait two minutes. Within the second of the requeue, its nodes refuse the job's new credential.
	l.do("scontrol", "update", "jobid="+id, "starttime=now+2").exits(0)
	submitter.wait().exits(0)
	if l.wantValid("first", "second"); l.status()[0].Attempt != 2 || len(storedPoints(t, l.dir)) != 2 {
		t.Errorf("want two points from two attempts: %+v", l.status())
	}
}

func TestSlurmFaultKilledSubmitter(t *testing.T) {
	t.Parallel()
	for signal, status := range map[string]int{"KILL": -1, "HUP": 0} {
		l := withFault(t, "")
		submitter := l.submit("--set", "sweep=[{n: [1, 2]}]", "--max-jobs", "1")
		l.awaitPoints(1)
		l.signal(signal)
		if got := submitter.wait().status; got != status && got != 128+9 {
			t.Errorf("SIG%s: exit status %d", signal, got)
		}
		eventually(t, "the jobs have ended", func() bool { return len(l.jobs("%i")) == 0 })
		l.wantValid("first", "second", "first", "second")
		read(t, l.dir, "out/report.html")
		l.plateau("status", "out").exits(0, "done")
	}
}

func TestSlurmFaultInterruptedSubmitter(t *testing.T) {
	t.Parallel()
	l := withFault(t, "")
	submitter := l.submit(append(endless, "--set", "sweep=[{n: [1, 2, 3]}]", "--max-jobs", "1")...)
	l.awaitPoints(1)
	l.signal("TERM")
	submitter.wait().exits(exitInvalid, "Cancelling")
	l.wantValid("first")
	l.wantStates(queue.Cancelled, queue.Cancelled, queue.Cancelled)
}

func TestSlurmFaultSbatchRefusal(t *testing.T) {
	t.Parallel()
	l := withFault(t, "")
	for phrase, flags := range map[string][]string{
		"Invalid partition":      {"--partition", "nope"},
		"partition of 12 nodes":  {"--set", "workers.prefill.count=12"},
		"unrecognized option":    {"--sbatch=--no-such-option"},
		"cannot be among":        {"--sbatch=--array=1-3"},
		"gone.json: no such":     {"--set", "loads=[{dataset: trtllm_custom, dataset_path: gone.json, concurrency: 1}]"},
		"another control":        {"--sbatch=--comment=a\nb"},
		"--max-jobs: must be at": {"--max-jobs=-1"},
	} {
		if l.submit(flags...).wait().exits(exitBadInput, phrase); len(filesUnder(t, l.dir)) != 3 {
			t.Errorf("%v: something was written: %v", flags, filesUnder(t, l.dir))
		}
	}

	// A site's filter that lets the test through may still refuse one job.
	sbatch := strings.TrimSpace(l.do("which", "sbatch").exits(0).stdout)
	l.write("sbatch", fmt.Sprintf("#!/bin/sh\ncase $* in --parsable*job-n1*) echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1;; esac\nexec %q \"$@\"\n", sbatch))
	l.usePrograms()
	l.submit("--set", "sweep=[{n: [1, 2]}]").wait().exits(exitFailed, "job-n1: sbatch: error: QOSMaxSubmitJobPerUserLimit")
	l.wantStates(queue.Failed, queue.Done)
	l.env = nil
	l.plateau("resume", "out").exits(0)
	l.wantValid("first", "second", "first", "second")
}

func TestSlurmFaultSlowFileSystem(t *testing.T) {
	t.Parallel()
	l := withFault(t, "")
	l.submit("--detach", "--sbatch=--hold").wait().exits(0, "plateau status --follow")
	if job := l.status()[0]; job.State != queue.Queued || job.Detail == "" {
		t.Errorf("want it queued, with the reason: %+v", job)
	}
	// The job starts before its node sees the run.
	l.rename("out", "unseen")
	l.do("scontrol", "release", l.jobs("%i")[0]).exits(0)
	eventually(t, "the job has started", func() bool { return l.jobs("%T")[0] == "RUNNING" })
	time.Sleep(time.Second)
	l.rename("unseen", "out")
	eventually(t, "the job has ended", func() bool { return len(l.jobs("%i")) == 0 })

	// It has left the queue before the login node sees its last files.
	const attempt = "out/jobs/job/attempt-1/"
	l.rename(attempt+"ended.json", "ended")
	l.rename(attempt+"loads/002-second/point.json", "point")
	l.wantStates(queue.Finishing)
	follower := l.start(plateauBinary(t), "status", "out", "--follow")
	l.rename("ended", attempt+"ended.json")
	l.wantStates(queue.Finishing)
	l.rename("point", attempt+"loads/002-second/point.json")
	follower.wait().exits(0, "2/2")
	l.wantValid("first", "second")
}

func TestSlurmFaultTheEarliestErrorIsNamed(t *testing.T) {
	t.Parallel()
	// Rank 6 runs out of memory and hangs, and rank 1 is the first to exit.
	l := logIn(t, "trtllm-llmapi-launch", `#!/bin/sh
case $SLURM_PROCID in
  6) printf 'Traceback (most recent call last):\n  File "x.py"\ntorch.OutOfMemoryError: CUDA out of memory\n'; touch cause;;
  1) until [ -e cause ]; do sleep 0.1; done; sleep 1; echo "RuntimeError: NCCL peer is gone"; exit 9;;
esac
exec sleep 600
`, "spec.yaml", "{model: m, engine: trtllm, site: {gpus_per_node: 4}, workers: {server: {tp: 8}}, loads: "+twoLoads+"}")
	l.usePrograms()
	l.submit().wait().exits(exitFailed, "rank 1 of the server on node", "exit status 9", "the earliest error is from rank 6 of the server on node", "CUDA out of memory")
}

// A second here stands for the stall time's usual two minutes.
func TestSlurmLetsSlowButHealthyJobsLive(t *testing.T) {
	t.Parallel()
	l := logIn(t, "spec.yaml", `
name: job
model: m
engine: sim
site: {gpus_per_node: 4}
timeouts: {stall: 1s, start: 60s}
sweep: [{delay: 30s}]
workers:
  prefill: {tp: 4, options: {step_ms: 100, max_batch_size: 1}}
  decode: {tp: 4, options: {step_ms: 50, start_delay: "${delay}"}}
loads:
  - {name: silent, stream: false, isl: 8, osl: 100, concurrency: 2, rounds: 1, warmup: 0}
  - {name: fill, mode: gen_only, isl: 8, osl: 100, concurrency: 50}
`)
	points := l.submit("--json").wait().exits(0).points()
	wantAtLeast(t, points[0], "mean_e2el_ms", 4900)
	if len(points) != 2 || points[1].Steps == nil {
		t.Errorf("want a gen-only point too: %+v", points)
	}
}
