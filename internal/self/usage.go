// Package self asks the system what this program and its host are using.
package self

import (
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Resident is the process's memory. Without /proc it is the most that there has been.
func Resident() int64 {
	var size, pages int64
	if runtime.GOOS == "darwin" {
		return usage().Maxrss
	}
	text, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(text), &size, &pages)
	return pages * int64(os.Getpagesize())
}

func usage() (used unix.Rusage) {
	_ = unix.Getrusage(unix.RUSAGE_SELF, &used) // it fails only for a wrong argument
	return used
}

// CPUTime is what the process has used.
func CPUTime() (user, system time.Duration) {
	used := usage()
	return time.Duration(used.Utime.Nano()), time.Duration(used.Stime.Nano())
}

// Cores is how many the process may use, under any container's limit. It is read before the event loops raise GOMAXPROCS.
var Cores = runtime.GOMAXPROCS(0)

// HostCPU has the seconds of all the host's cores by mode, or is nil without /proc.
func HostCPU() map[string]float64 {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	stat, err := fs.Stat()
	if err != nil {
		return nil
	}
	t := stat.CPUTotal
	return map[string]float64{"user": t.User + t.Nice, "system": t.System + t.IRQ + t.SoftIRQ, "iowait": t.Iowait, "steal": t.Steal, "idle": t.Idle}
}
