//go:build !linux

package main

import (
	"context"
	"os/exec"
)

// command lets the unit tests build where the benchmark itself cannot run.
func command(ctx context.Context, program string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, program, args...)
}
