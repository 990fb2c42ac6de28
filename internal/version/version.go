// Package version names this build.
package version

import "runtime/debug"

// String is the module version that the Go tool stamped in, which holds the commit.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
