// Package self reports this program's version, and the CPU and memory that it and its host use. It returns no errors:
// a figure that the system does not give is zero or nil.
package self

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Resident returns the process's resident memory in bytes. On macOS it is the peak, since there is no /proc.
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

func CPUTime() (user, system time.Duration) {
	used := usage()
	return time.Duration(used.Utime.Nano()), time.Duration(used.Stime.Nano())
}

// Cores is the number of cores that the process may use, within any container's limit. It is read before the event loops raise GOMAXPROCS.
var Cores = runtime.GOMAXPROCS(0)

// MemoryLimit returns the bytes that the process may use: the least of the machine's memory, its container's limit and GOMEMLIMIT.
// It reads them once, since the process then sets Go's limit itself.
var MemoryLimit = sync.OnceValue(func() int {
	least := uint64(debug.SetMemoryLimit(-1))
	for _, source := range []memlimit.Provider{memlimit.FromCgroup, memlimit.FromSystem} {
		if limit, err := source(); err == nil {
			least = min(least, limit)
		}
	}
	return int(least)
})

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

// version is set for a release, by the linker's -X.
var version string

// Version returns the release's version, or else the one that Go stamped in the program.
func Version() string {
	var stamped string
	if build, ok := debug.ReadBuildInfo(); ok {
		stamped = build.Main.Version
	}
	return cmp.Or(version, stamped, "(devel)")
}
