// Package testenv gives tests the real components that scripts/test installs.
package testenv

import (
	"os"
	"testing"
)

// Need returns the environment variable that points at a real component. Without it the test is
// skipped, except under CI=true, where a missing component is a failure.
func Need(tb testing.TB, variable string) string {
	tb.Helper()
	value := os.Getenv(variable)
	if value != "" {
		return value
	}
	if os.Getenv("CI") == "true" {
		tb.Fatalf("%s is not set: run scripts/test, which installs what it points at", variable)
	}
	tb.Skipf("%s is not set: scripts/test installs what it points at", variable)
	return ""
}
