package testenv

import "testing"

// CUDAFlags make g++ find the headers of CUDA, NCCL and CUPTI.
func CUDAFlags(tb testing.TB) []string {
	tb.Helper()
	root := Need(tb, "PLATEAU_TEST_CUDA")
	return []string{"-std=c++23", "-isystem", root + "/include", "-isystem", root + "/targets/x86_64-linux/include"}
}
