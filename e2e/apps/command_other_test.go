//go:build !linux

package apps

import "os/exec"

var command = exec.CommandContext
