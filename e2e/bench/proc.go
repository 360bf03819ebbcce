package main

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/bench/probe"
)

// processCPU is the user and system time of all a process's threads, ended ones included.
func processCPU(pid int) (time.Duration, error) {
	used, err := probe.UsageOf(pid)
	return used.User + used.System, err
}

func describeMachine() (string, error) {
	kernel, err := os.ReadFile("/proc/sys/kernel/osrelease")
	if err != nil {
		return "", fmt.Errorf("the benchmark needs Linux's /proc: %w", err)
	}
	model := cmp.Or(procValue("/proc/cpuinfo", "model name"), runtime.GOARCH) // Arm kernels name no model.
	return fmt.Sprintf("%d × %s, %.0f GiB, Linux %s",
		runtime.NumCPU(), model, float64(procBytes("/proc/meminfo", "MemTotal"))/(1<<30), strings.TrimSpace(string(kernel))), nil
}

// processResident is in bytes, and 0 for a process that has ended.
func processResident(pid int) int { return procBytes(fmt.Sprintf("/proc/%d/status", pid), "VmRSS") }

func procBytes(path, key string) int {
	kibibytes, _ := strconv.Atoi(strings.TrimSuffix(procValue(path, key), " kB"))
	return kibibytes << 10
}

// procValue returns the value of the first "key: value" line, or "".
func procValue(path, key string) string {
	text, _ := os.ReadFile(path)
	if match := regexp.MustCompile(`(?m)^` + key + `\s*:\s*(.*)$`).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}
