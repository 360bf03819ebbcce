package main

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/testbed"
)

const (
	database  = "sbtest"
	tableRows = 100_000

	// stallTimeout is how far sysbench may overrun: it waits for ever for a lost reply.
	stallTimeout = time.Minute
)

func (l loadSpec) args(addr string) []string {
	return slices.Concat(l.sysbench, tableArgs(addr), []string{
		fmt.Sprintf("--threads=%d", l.clients),
		fmt.Sprintf("--time=%d", l.duration/time.Second),
		"--percentile=99",
		"run",
	})
}

func tableArgs(addr string) []string {
	host, port, _ := net.SplitHostPort(addr) // The address comes from testbed, so it is well formed.
	return []string{
		"--db-driver=mysql",
		"--mysql-host=" + host,
		"--mysql-port=" + port,
		"--mysql-user=" + testbed.AdminUser,
		"--mysql-password=" + testbed.AdminPassword,
		"--mysql-db=" + database,
		"--tables=1",
		fmt.Sprintf("--table-size=%d", tableRows),
	}
}

// parseSysbench reads a run's report. A run with any error is no measurement,
// even one that sysbench retried and exited 0 after.
func parseSysbench(report string) (loadResult, error) {
	if strings.Contains(report, "FATAL") {
		return loadResult{}, errors.New("sysbench reported a fatal error")
	}
	var result loadResult
	var ignored, reconnects float64
	for _, figure := range []struct {
		name, pattern string
		value         *float64
	}{
		{"query count", `queries: +(\d+) `, &result.queries},
		{"read count", `read: +(\d+)`, &result.selects},
		{"query rate", `queries: +\d+ +\(([\d.]+) per sec`, &result.perSecond},
		{"99th percentile", `99th percentile: +([\d.]+)`, &result.p99Millis},
		{"error count", `ignored errors: +(\d+)`, &ignored},
		{"reconnect count", `reconnects: +(\d+)`, &reconnects},
	} {
		match := regexp.MustCompile(figure.pattern).FindStringSubmatch(report)
		if match == nil {
			return loadResult{}, fmt.Errorf("sysbench's report has no %s", figure.name)
		}
		value, err := strconv.ParseFloat(match[1], 64)
		if err != nil {
			return loadResult{}, fmt.Errorf("sysbench's %s: %w", figure.name, err)
		}
		*figure.value = value
	}
	switch {
	case ignored > 0 || reconnects > 0:
		return loadResult{}, fmt.Errorf("sysbench had %.0f errors and %.0f reconnects", ignored, reconnects)
	case result.queries == 0:
		return loadResult{}, errors.New("sysbench completed no query")
	}
	return result, nil
}
