package testenv

import (
	"path/filepath"
	"runtime"
	"testing"
)

// Sandbox is the command line of one of tools/slurm-sandbox's verbs, on the cluster that scripts/test starts.
func Sandbox(tb testing.TB, verb string, args ...string) []string {
	tb.Helper()
	_, self, _, _ := runtime.Caller(0)
	return append([]string{filepath.Join(self, "../../../tools/slurm-sandbox/slurm-sandbox"), verb, Need(tb, "PLATEAU_TEST_SLURM")}, args...)
}
