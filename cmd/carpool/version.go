package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is set for a release by -ldflags "-X main.version=...".
var version string

type versionCommand struct{}

func (versionCommand) Run() error {
	var stamped string
	if build, ok := debug.ReadBuildInfo(); ok {
		stamped = build.Main.Version
	}
	_, err := fmt.Printf("carpool %s %s %s/%s\n", cmp.Or(version, stamped, "(devel)"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
