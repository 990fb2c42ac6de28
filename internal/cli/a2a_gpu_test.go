package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"plateau/internal/result"
	"plateau/internal/testenv"
)

var (
	buildStandIn   sync.Once
	standInFailure error
)

// standInGPU gives the variables under which ranks load the stand-in of a2a/gpu/testdata. A setting is one of
// its own, or the name of a library that is to be unusable.
func standInGPU(tb testing.TB, settings ...string) []string {
	flags, library := testenv.CUDAFlags(tb), filepath.Join(binaries, "standin.so")
	buildStandIn.Do(func() {
		build := exec.Command("g++", append(flags, "-shared", "-fPIC", "-fno-strict-aliasing", "-o", library, "../a2a/gpu/testdata/standin/standin.cpp")...)
		if output, err := build.CombinedOutput(); err != nil {
			standInFailure = fmt.Errorf("%w\n%s", err, output)
		}
	})
	if standInFailure != nil {
		tb.Fatal(standInFailure)
	}
	dir := folder(tb, "empty", "")
	env := []string{"LD_LIBRARY_PATH=" + dir, "STANDIN_DIR=" + dir}
	for _, name := range []string{"libcuda.so.1", "libnccl.so.2", "libcupti.so.13"} {
		if err := os.Symlink(map[bool]string{false: library, true: "empty"}[slices.Contains(settings, name)], filepath.Join(dir, name)); err != nil {
			tb.Fatal(err)
		}
	}
	for _, setting := range settings {
		if strings.Contains(setting, "=") {
			env = append(env, "STANDIN_"+setting)
		}
	}
	return env
}

const (
	oneSided    = "CUDA_ONE_SIDED"
	gpuBackends = " --json --backend cuda_one_sided,nccl_alltoall,allgather"
)

func TestA2AOnAStandInGPU(t *testing.T) {
	for flags, settings := range map[string][]string{
		"--ep_size 1": nil,
		"--ep_size 4 -b 9 --uneven 1 --empty_ranks 1 --skew 2 --quant nvfp4 --hidden_size 77 --max_num_tokens_per_rank 11": {"MAJOR=8"},
		"--ep_size 3 --top_k 11 --hidden_size 9000 --no_cuda_graph --copy_expert_output":                                   {"GRAPHS=0", "SMS=3"},
		"--ep_size 2 --perfect_router --pdl --quant w4a8_mxfp4_mxfp8":                                                      {"PDL=1", "GPUS=1", "OWN_GPU=1"},
	} {
		a2aRun(t, flags+gpuBackends, standInGPU(t, settings...)...).verified(oneSided, "NCCL_ALLTOALL", "ALLGATHER")
	}
	a2aRun(t, "--ep_size 2 -b 1 -e 6 -i 5 --use_low_precision_moe_combine --json --backend cuda_one_sided,nccl_alltoall", standInGPU(t)...).
		verified(oneSided, oneSided, "NCCL_ALLTOALL", "NCCL_ALLTOALL")
}

func TestA2AVirtualRanksShareOneGPUAndSaySo(t *testing.T) {
	// 18 ranks have more pairs than a block has threads.
	p := a2aRun(t, "--ep_size 18 --num_experts 36 --top_k 10 --empty_ranks 1 --virtual_ranks --json", standInGPU(t, "GPUS=1")...).verified(oneSided)[0]
	wantFinding(t, p.Verdict.Warnings, "virtual_ranks", "no link")
	if !slices.Contains(p.Basis, result.BasisVirtualRanks) || len(p.Exchange.PerRank) != 18 || !p.Exchange.CacheFlush {
		t.Errorf("%+v", p)
	}
}

// In the stand-in, a kernel takes 1 µs and an event 0.1 µs.
func TestA2ATimesOnlyWhatBelongsToAPhase(t *testing.T) {
	points := a2aRun(t, "--ep_size 2 --iters 5 --kernel_breakdown --copy_expert_output"+gpuBackends, standInGPU(t)...).verified(oneSided, "NCCL_ALLTOALL", "ALLGATHER")
	const nccl, others = "5 ncclDevKernel(void*), ", "5 expertKernel, 4 flushCacheKernel, | "
	for i, want := range []string{
		"1.1 2.1: 5 scatterDispatchKernel, | 5 stagePrepareCombineKernel, 5 sumCombineKernel, | " + others,
		"2.1 2.1: " + nccl + "5 scatterDispatchKernel, | " + nccl + "5 sumCombineKernel, | " + others,
		"1.1 1.1: " + nccl + "| " + nccl + "| " + others,
	} {
		p := points[i]
		got := fmt.Sprintf("%.3g %.3g: ", p.Metrics["max_dispatch_us"], p.Metrics["max_combine_us"])
		for _, kernels := range [][]result.Kernel{p.Exchange.Breakdown.Dispatch, p.Exchange.Breakdown.Combine, p.Exchange.Breakdown.Other} {
			for _, k := range kernels {
				got += fmt.Sprintf("%v %s, ", float64(k.Count)*k.PerRank[1].Mean, k.Name)
			}
			got += "| "
		}
		if got != want || !slices.Contains(p.Basis, result.BasisTraced) {
			t.Errorf("%v\n got %s\nwant %s", p.Basis, got, want)
		}
	}
	for setting, want := range map[string]string{"libcupti.so.13": "CUPTI 13 is missing", "EVENT_TIMES=0": "the times of 0 events", "DROPPED=3": "lost 3 records"} {
		p := a2aRun(t, "--ep_size 2 --virtual_ranks --kernel_breakdown --json", standInGPU(t, setting)...).verified(oneSided)[0]
		wantFinding(t, p.Verdict.Warnings, "no_breakdown", want)
	}
}

func TestA2AGivesNoFiguresForWrongData(t *testing.T) {
	// Three records of 256 bytes come from each rank, and there are three sums of 512.
	for setting, code := range map[string]string{"FLIP=768": "dispatch_mismatch", "FLIP=1536": "combine_mismatch"} {
		dir := t.TempDir()
		flags := "--ep_size 2 --perfect_router --quant fp8 --json --backend cuda_one_sided --output_file r.json"
		p := a2aIn(t, dir, flags, standInGPU(t, setting)...).wait().exits(3).point()
		wantFinding(t, p.Verdict.Reasons, code, "token")
		wantAbsent(t, p, "dispatch_us", "median_round_trip_us")
		if report := read(t, dir, "r.json"); !strings.Contains(report, `"results": [],`) || !strings.Contains(report, code) {
			t.Error(report)
		}
	}
}

func TestA2ANamesWhatAGPUBackendLacks(t *testing.T) {
	for _, c := range []struct{ flags, setting, want string }{
		{"cuda_one_sided", "libcuda.so.1", "the NVIDIA driver is missing"},
		{"cuda_one_sided", "GPUS=0", "cuInit: no CUDA-capable device"},
		{"cuda_one_sided", "GPUS=1", "more ranks than GPUs: rank 1"},
		{"cuda_one_sided", "MAJOR=6", "need compute capability 7.0"},
		{"cuda_one_sided --pdl", "MAJOR=8", "--pdl needs compute capability 9.0"},
		{"cuda_one_sided", "PEER_ACCESS=0", "no peer access"},
		{"cuda_one_sided -b 3000", "MIB=1", "GiB on the GPU"},
		{"nccl_alltoall -b 3000", "MIB=1", "GiB on the GPU"},
		{"nccl_alltoall", "libnccl.so.2", "NCCL is missing"},
		{"nccl_alltoall", "NCCL_FAILS_FROM=0", "ncclCommInitRank: invalid usage"},
		{"allgather --use_low_precision_moe_combine", "", "no low-precision combine"},
	} {
		a2aRun(t, "--ep_size 2 --backend "+c.flags, standInGPU(t, c.setting)...).exits(2, c.want)
	}
	a2aRun(t, "--ep_size 2 --backend allgather", standInGPU(t, "NCCL_FAILS_FROM=1")...).exits(1, "rank 1 (pid", "ncclCommInitRank")
	a2aRun(t, "--ep_size 2"+gpuBackends, standInGPU(t, "libnccl.so.2")...).exits(3, `"skipped"`, "skipped ALLGATHER: NCCL is missing", "2 of 3 points are missing")
}

func TestA2AGPUCheckRunsOnAStandIn(t *testing.T) {
	rankBinary(t)
	script, err := filepath.Abs("../../scripts/gpu-check")
	if err != nil {
		t.Fatal(err)
	}
	check := func(settings ...string) outcome {
		small := strings.Fields("--hidden_size 64 -b 2 -e 2 --iters 1 --warmup 0")
		return start(t, t.TempDir(), slices.Concat([]string{"env", "PLATEAU=" + plateauBinary(t)}, standInGPU(t, settings...), []string{script}, small)...).wait()
	}
	check("GPUS=3", "PDL=2").exits(0, "allgather-ep2-", "met: dispatch at 1 token takes 1.1 us", "all runs passed")
	check("GPUS=0").exits(1, "no CUDA-capable device")
}

func TestA2AMapsGPUsAcrossNodesOnlyByFabric(t *testing.T) {
	onNodes := func(flags string, settings ...string) outcome {
		return a2aRun(t, "--on slurm --nodes 2 --ep_size 4"+flags, slices.Concat(standInGPU(t, append(settings, "GPUS=2")...), testenv.Sandbox(t, "exec"))...)
	}
	onNodes(gpuBackends).verified(oneSided, "NCCL_ALLTOALL", "ALLGATHER")
	onNodes(" --backend cuda_one_sided", "FABRIC=0").exits(2, "needs fabric handles")
	onNodes(" --backend cuda_one_sided", "IMEX=0").exits(2, "needs an IMEX channel")
}
