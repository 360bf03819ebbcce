package harness

import (
	"context"
	"os/exec"
	"syscall"
)

// Command makes a child that dies with the tests, even if they panic or time out.
func Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}
