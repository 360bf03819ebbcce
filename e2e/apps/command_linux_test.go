package apps

import (
	"context"
	"os/exec"
	"syscall"
)

// command makes a child that dies with the tests, even if they panic or time out.
func command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}
