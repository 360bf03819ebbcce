package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// clockTick is the unit of /proc's times, whatever the kernel's own tick.
const clockTick = 10 * time.Millisecond

// processCPU is the user and system time of all a process's threads, ended ones included.
func processCPU(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, fmt.Errorf("read CPU time: %w", err)
	}
	return parseCPU(string(stat))
}

func parseCPU(stat string) (time.Duration, error) {
	// Fields are counted from the end of the name, which may itself hold spaces and brackets.
	const userField, systemField = 11, 12
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= systemField {
		return 0, fmt.Errorf("no CPU time in %q", stat)
	}
	var total time.Duration
	for _, field := range fields[userField : systemField+1] {
		ticks, err := strconv.Atoi(field)
		if err != nil {
			return 0, fmt.Errorf("CPU time in %q: %w", stat, err)
		}
		total += time.Duration(ticks) * clockTick
	}
	return total, nil
}

func describeMachine() (string, error) {
	kernel, err := os.ReadFile("/proc/sys/kernel/osrelease")
	if err != nil {
		return "", fmt.Errorf("the benchmark needs Linux's /proc: %w", err)
	}
	model := procValue("/proc/cpuinfo", "model name")
	if model == "" {
		model = runtime.GOARCH // Arm kernels name no model
	}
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
