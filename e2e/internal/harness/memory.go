package harness

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"testing"
)

// ExpectGrowth fails the test if a load adds limit megabytes to a process at its peak.
// The process must not have the race detector, which takes memory of its own.
func ExpectGrowth(t *testing.T, pid int, limit float64, load func()) {
	if runtime.GOOS != "linux" {
		t.Skip("memory is read from Linux's /proc")
	}
	megabytes := func(field string) float64 {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		Must(t, err)
		kibibytes, err := strconv.Atoi(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]))
		Must(t, err)
		return float64(kibibytes) * 1024 / 1e6
	}
	before := megabytes("VmRSS")
	load()
	added := megabytes("VmHWM") - before
	t.Logf("added %.1f MB at the peak", added)
	if added >= limit {
		t.Errorf("the limit is %v MB", limit)
	}
}
