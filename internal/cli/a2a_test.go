package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"plateau/internal/result"
	"plateau/internal/testenv"
)

var rankBinary = builder("plateau-rank", "../..", "./cmd/plateau-rank")

// a2aLine is a small benchmark. Later flags override its own.
func a2aLine(tb testing.TB, flags string) []string {
	rankBinary(tb) // which plateau finds beside itself
	return append([]string{plateauBinary(tb)}, strings.Fields("a2a --hidden_size 200 --top_k 4 --num_experts 12 -b 3 --iters 2 --warmup 1 "+flags)...)
}

// a2aIn runs it on a machine with no GPU, with more variables or behind a launcher.
func a2aIn(tb testing.TB, dir, flags string, before ...string) *running {
	return start(tb, dir, slices.Concat([]string{"env", "CUDA_VISIBLE_DEVICES="}, before, a2aLine(tb, flags))...)
}

func a2aRun(tb testing.TB, flags string, before ...string) outcome {
	return a2aIn(tb, tb.TempDir(), flags, before...).wait()
}

// verified checks that the command succeeded, with right data from these backends in this order.
func (o outcome) verified(backends ...string) []result.Point {
	o.tb.Helper()
	points := o.exits(0).points()
	var got []string
	for _, p := range points {
		if got = append(got, p.Exchange.Backend); !p.Exchange.Verified || p.Metrics["median_round_trip_us"] <= 0 {
			o.tb.Errorf("%s at %s has no checked figures: %v", p.Job, p.Load, p.Metrics)
		}
	}
	if !slices.Equal(got, backends) {
		o.tb.Fatalf("the points are of %v, want %v\n%s", got, backends, o.stderr)
	}
	return points
}

func keysOf(object gjson.Result) string { return object.Get("@keys").String() }

func TestA2AWritesTheScriptsReportAndARun(t *testing.T) {
	dir := t.TempDir()
	a2aIn(t, dir, "--ep_size 2 -b 1 -e 4 -f 4 --perfect_router --kernel_breakdown --iter_stats --output_file r.json --out out").wait().
		exits(0, "shm_one_sided-ep2", "scatterDispatchKernel", "no cache was flushed", "distinct (token, rank)")
	report := gjson.Parse(read(t, dir, "r.json"))
	for path, want := range map[string]string{
		"benchmark_metadata": `["bench","launcher","profile","backend","ep_size","hidden_size","local_batch_size","top_k","dtype","quant_algo",` +
			`"perfect_router","experts_per_rank","num_experts_total","max_num_tokens_per_rank","random_seed","device_count","cuda_graph","pdl"]`,
		"results.1":                    `["backend","local_batch_size","dispatch_us","combine_us","dispatch_kernels","combine_kernels","other_kernels","point"]`,
		"results.1.combine_us.rank1":   `["mean","median","stdev","min","max"]`,
		"results.1.dispatch_kernels.0": `["name","count","per_rank"]`,
	} {
		if got := keysOf(report.Get(path)); got != want {
			t.Errorf("%s has %s, want %s", path, got, want)
		}
	}
	p := storedPoints(t, dir)[1]
	wantMetrics(t, p, result.Metrics{"dispatch_bytes": 4 * 2 * 400, "dispatch_gb_per_s": 4 * 2 * 400 / p.Metrics["median_dispatch_us"] / 1e3})
	if !p.Exchange.DirectOutput || p.Metrics["copy_gb_per_s"] <= 0 || !slices.Contains(p.Basis, result.BasisDirectOutput) {
		t.Errorf("%+v", p)
	}
	plateau(t, dir, "compare", "r.json", "out").exits(0, "shm_one_sided-ep2")
}

func TestA2AFinishesWithMoreRanksThanCPUs(t *testing.T) {
	p := a2aRun(t, "--ep_size 12 --json --uneven 1 --empty_ranks 2 --skew 1 --num_slots 24", "taskset", "-c", "0").verified("SHM_ONE_SIDED")[0]
	wantFinding(t, p.Verdict.Warnings, "oversubscribed", "more ranks than CPUs")
}

func TestA2AStartsOpenMPIOrJoinsIt(t *testing.T) {
	mpirun := testenv.Need(t, "PLATEAU_TEST_MPIRUN")
	a2aRun(t, "--ep_size 3 --json --backend mpi,tcp --empty_ranks 1 --use_low_precision_moe_combine --quant nvfp4").verified("MPI", "TCP")
	dir := t.TempDir()
	a2aIn(t, dir, "--json --backend shm_one_sided,mpi --output_file r.json", mpirun, "--allow-run-as-root", "--oversubscribe", "-n", "2").wait().verified("SHM_ONE_SIDED", "MPI")
	if head := gjson.Get(read(t, dir, "r.json"), "benchmark_metadata"); head.Get("launcher").Str != "external_mpi" || head.Get("ep_size").Int() != 2 {
		t.Error(head)
	}
}

func TestA2AAcrossSlurmNodes(t *testing.T) {
	login := testenv.Sandbox(t, "exec")
	srun := slices.Concat(login, strings.Fields("srun --nodes 3 --ntasks 4"))
	dir := t.TempDir()
	if p := a2aIn(t, dir, "--json", srun...).wait().verified("TCP")[0]; len(p.Provenance.Hosts) != 3 || !slices.Contains(p.Basis, "nodes-3") {
		t.Errorf("%v on %v", p.Basis, p.Provenance.Hosts)
	}
	a2aIn(t, dir, "--backend shm_one_sided", srun...).wait().exits(2, "shared memory needs all ranks on one node")
	a2aIn(t, dir, "-b 16000000 --hidden_size 1000000", srun...).wait().exits(2, "GiB of memory on this node")
	// The sandbox's addresses begin with 127, so Open MPI would leave them out.
	a2aIn(t, dir, "--json --on slurm --nodes 2 --ep_size 2 --backend tcp,mpi --timeout 30s", append(login, "env", "OMPI_MCA_btl_tcp_if_include=eth0")...).wait().verified("TCP", "MPI")
	if left := filesUnder(t, dir); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

// descendants lists a process's, the youngest generation last.
func descendants(pid int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list) // the thread may have ended
		for child := range strings.FieldsSeq(string(text)) {
			n, _ := strconv.Atoi(child)
			pids = append(append(pids, n), descendants(n)...)
		}
	}
	return pids
}

func TestA2ANamesARankThatDiesAndLeavesNothing(t *testing.T) {
	for _, backend := range []string{"shm_one_sided", "tcp", "mpi", "plateau itself"} {
		t.Run(backend, func(t *testing.T) {
			if backend == "mpi" {
				testenv.Need(t, "PLATEAU_TEST_MPIRUN")
			}
			dir, scratch := t.TempDir(), t.TempDir()
			flags := "--ep_size 3 -b 1 -e 4000 -i 1 --output_file r.json --backend " + strings.Replace(backend, "plateau itself", "shm_one_sided", 1)
			r := a2aIn(t, dir, flags, "TMPDIR="+scratch)
			eventually(t, "a size is saved", func() bool { return len(filesUnder(t, dir)) > 0 && syscall.Access(dir+"/r.json", 0) == nil })
			pids := descendants(r.Process.Pid)
			victim, segments := pids[len(pids)-1], regexp.MustCompile(`(?m) /dev/shm/\S+$`)
			if kept := segments.FindString(read(t, fmt.Sprintf("/proc/%d/maps", victim))); kept != "" {
				t.Errorf("%s has a name, and would outlive its ranks", kept)
			}
			if backend == "plateau itself" {
				victim = r.Process.Pid
			}
			if err := syscall.Kill(victim, syscall.SIGKILL); err != nil {
				t.Fatal(err)
			}
			if o := r.wait(); victim != r.Process.Pid {
				o.exits(1, fmt.Sprintf("(pid %d on ", victim), ") died")
			}
			eventually(t, "the ranks are gone", func() bool {
				return !slices.ContainsFunc(pids, func(pid int) bool { return syscall.Access(fmt.Sprintf("/proc/%d/exe", pid), 0) == nil })
			})
			if left := filesUnder(t, scratch); len(left) > 0 || !gjson.Get(read(t, dir, "r.json"), "results.0.dispatch_us.rank2").Exists() {
				t.Errorf("%v is left, or the first size is lost", left)
			}
		})
	}
}

func TestA2ARefusesBeforeItStarts(t *testing.T) {
	for flags, want := range map[string]string{
		"--ep_size 5": "divisible", "--ep_size 4 -b 16000000 --hidden_size 1000000": "GiB of memory on this node",
		"--ep_size 2 --output_file .": "cannot be written", "--ep_size 2 --pdl": "no GPU backend", "--ep_size 2 --nodes 2": "need --on slurm",
		"--ep_size 2 --virtual_ranks --backend tcp": "only CUDA_ONE_SIDED", "--ep_size 2 --backend deepep": "name its tests/microbenchmarks",
	} {
		a2aRun(t, flags).exits(2, want)
	}
	a2aRun(t, "--ep_size 2 --backend allgather", "PLATEAU_RANK=/absent").exits(2, "ALLGATHER: $PLATEAU_RANK")
}

func TestPlateauItselfLoadsNoCLibrary(t *testing.T) {
	if packages, err := exec.Command("go", "list", "-deps", "plateau/cmd/plateau").Output(); err != nil || strings.Contains(string(packages), "purego") {
		t.Errorf("it would be dynamic (%v)", err)
	}
}

// scriptStandIn prints and writes what bench_moe_comm.py does, for its first size only.
const scriptStandIn = `echo "$@" >arguments
while [ "$1" != --output_file ]; do shift; done
result='{
  "backend": "NVLINK_ONE_SIDED", "local_batch_size": 3,
  "dispatch_us": {"rank0": 18.5, "rank1": 19}, "combine_us": {"rank0": 31.5, "rank1": 30}
}'
case $END in
skip) echo "[bench_moe_comm] Skipping NVLINK_ONE_SIDED: no NVLink" ;;
crash) echo "$result"; exit 9 ;;
hang) echo "$result"; sleep 100 ;;
*) echo "$result"; echo "{\"benchmark_metadata\": {\"ep_size\": 2}, \"results\": [$result]}" >"$2" ;;
esac
`

func TestA2ATakesInTheScriptsBackends(t *testing.T) {
	dir := folder(t, "bench.py", scriptStandIn)
	const flags = "--ep_size 2 --backend nvlink_one_sided --script bench.py --python sh --json"
	points := a2aIn(t, dir, flags+" --backend tcp").wait().exits(0).points()
	wantMetrics(t, points[0], result.Metrics{"dispatch_us": 19, "round_trip_us": 50})
	wantFinding(t, points[0].Verdict.Warnings, "unverified", "does not check")
	if got := read(t, dir, "arguments"); len(points) != 2 || !strings.HasPrefix(got, "--backend NVLINK_ONE_SIDED --ep_size 2 ") {
		t.Errorf("%d points, from %s", len(points), got)
	}
	a2aIn(t, dir, flags+" --backend tcp", "END=skip").wait().exits(3, `"reason": "Skipping NVLINK_ONE_SIDED: no NVLink"`)
	wantMetrics(t, a2aIn(t, dir, flags+" -e 200", "END=crash").wait().exits(1, "bench.py failed (exit status 9)").point(), result.Metrics{"dispatch_us": 19})
	a2aIn(t, dir, flags+" --timeout 1s", "END=hang").wait().exits(1, "printed nothing for 1s")
	t.Run("through Slurm", func(t *testing.T) {
		once := folder(t, "bench.py", `[ "$SLURM_PROCID" = 0 ] || exit 0`+"\n"+scriptStandIn)
		wantMetrics(t, a2aIn(t, once, flags+" --on slurm --nodes 2", testenv.Sandbox(t, "exec")...).wait().exits(0).point(), result.Metrics{"dispatch_us": 19})
	})
}

// BenchmarkA2AAgainstMPI has two ranks take turns with both backends in one run.
func BenchmarkA2AAgainstMPI(b *testing.B) {
	rankBinary(b)
	for _, c := range []struct{ name, flags string }{
		{"deepseek", "--perfect_router"}, {"random", ""}, {"gpt-oss", "--perfect_router --profile gpt_oss"}, {"odd", "--hidden_size 5001 --top_k 5 --uneven 0.3"},
	} {
		for _, size := range []struct{ tokens, iters int }{{1, 4000}, {128, 400}, {2048, 40}} {
			b.Run(fmt.Sprintf("%s/t%d", c.name, size.tokens), func(b *testing.B) {
				var points []result.Point
				for b.Loop() {
					line := fmt.Sprintf("a2a --json --ep_size 2 --backend shm_one_sided,mpi -b %d --iters %d --warmup %d %s", size.tokens, size.iters, size.iters/10, c.flags)
					points = plateau(b, "", strings.Fields(line)...).verified("SHM_ONE_SIDED", "MPI")
				}
				ours, theirs := points[0].Metrics["median_round_trip_us"], points[1].Metrics["median_round_trip_us"]
				for unit, value := range map[string]float64{"ns/op": 0, "shm-us": ours, "mpi-us": theirs, "times-faster": theirs / ours} {
					b.ReportMetric(value, unit)
				}
			})
		}
	}
}
