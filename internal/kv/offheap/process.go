package offheap

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Resident is the process's memory, blocks included, or 0 where the system does not tell.
func Resident() int64 {
	var size, pages int64
	text, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(text), &size, &pages)
	return pages * int64(os.Getpagesize())
}

// CPUTime is what the process has used.
func CPUTime() (user, system time.Duration) {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // it fails only for a wrong argument
	return time.Duration(usage.Utime.Nano()), time.Duration(usage.Stime.Nano())
}
