package main

import (
	"context"
	"os/exec"
	"syscall"
)

// command makes a child that dies with this program. The signal follows the
// starting thread, which is safe while no goroutine here locks its thread: Go
// ends no other. In its own group, the child leaves Ctrl-C to this program.
func command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	return cmd
}
