package harness

import (
	"context"
	"os/exec"
	"syscall"
)

// Command makes a child that dies with this program, even after a panic or a timeout. The signal
// comes when the starting thread ends, and Go ends a thread early only if a goroutine has locked it.
func Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}
