//go:build !linux

package harness

import "os/exec"

// Command makes a child, which only Linux can tie to the life of this program.
var Command = exec.CommandContext
