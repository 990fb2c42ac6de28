package testenv

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// Corpus returns a folder of other projects' files, which are kept beside the repository and not in
// it. The test is skipped where they are absent.
func Corpus(tb testing.TB, name string) string {
	tb.Helper()
	_, here, _, _ := runtime.Caller(0)
	dir := filepath.Join(filepath.Dir(here), "../../../shared/corpus", name)
	if _, err := os.Stat(dir); err != nil {
		tb.Skipf("no corpus: %v", err)
	}
	return dir
}
