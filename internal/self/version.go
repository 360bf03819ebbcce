package self

import (
	"cmp"
	"runtime/debug"
)

// version is set for a release, by the linker's -X.
var version string

// Version is that of the release, or else what Go stamped in the program.
func Version() string {
	var stamped string
	if build, ok := debug.ReadBuildInfo(); ok {
		stamped = build.Main.Version
	}
	return cmp.Or(version, stamped, "(devel)")
}
