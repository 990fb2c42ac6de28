package kernels

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"plateau/internal/testenv"
)

func TestThePTXIsThatOfTheSource(t *testing.T) {
	dir := t.TempDir()
	if output, err := exec.Command("go", "run", "./generate", testenv.Need(t, "PLATEAU_TEST_NVRTC"), dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, major := range []int{Oldest, OldestForPDL} {
		if fresh, err := os.ReadFile(fmt.Sprintf("%s/compute_%d0.ptx", dir, major)); err != nil || string(fresh) != PTX(major) {
			t.Errorf("the PTX for %d.0 is out of date (%v): run go generate", major, err)
		}
	}
}

// The assembler is the one that the driver runs when it loads the PTX.
func TestEachGPUAssemblesThePTXWithoutLocalMemory(t *testing.T) {
	assembler := filepath.Join(testenv.Need(t, "PLATEAU_TEST_CUDA"), "bin/ptxas")
	for _, capability := range []int{80, 90, 100, 120} {
		output, err := exec.Command(assembler, "--verbose", "--warning-as-error", fmt.Sprint("--gpu-name=sm_", capability),
			"--output-file", filepath.Join(t.TempDir(), "cubin"), "--input-as-string", PTX(capability/10)).CombinedOutput()
		if err != nil || strings.Count(string(output), " 0 bytes stack frame, 0 bytes spill stores") != len(Names) {
			t.Errorf("sm_%d: %v\n%s", capability, err, output)
		}
	}
}

func TestThePTXKeepsWhatTheCPUCannotShow(t *testing.T) {
	for _, major := range []int{Oldest, OldestForPDL} {
		want := map[string]int{
			".global.nc": 0, // a load that may be stale
			".ftz":       0, // FP8 is added as subnormal floats

			"st.release.sys": 3, "ld.acquire.sys": 3, "griddepcontrol.wait": len(Names) * (major / OldestForPDL),
			fmt.Sprintf(".maxntid %d,", Threads): len(Names), fmt.Sprint(".minnctapersm ", BlocksPerSM): len(Names),
			fmt.Sprintf(".b8 %s_param_0[%d]", Scatter, unsafe.Sizeof(Job{})): 1,
		}
		for text, count := range want {
			if got := strings.Count(PTX(major), text); got != count {
				t.Errorf("the PTX for %d.0 has %q %d times, want %d", major, text, got, count)
			}
		}
	}
}
