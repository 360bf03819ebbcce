package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/bench/report"
	"github.com/carpooldb/carpool/internal/testbed"
)

// sqlWorkload is the arguments with which carpool bench sends lookups to addr.
func sqlWorkload(addr string) string {
	return fmt.Sprintf("sql --target mysql://%s:%s@%s/%s", testbed.AdminUser, testbed.AdminPassword, addr, database)
}

// setUpWorkload has carpool bench make the table or the keys that a workload reads.
func setUpWorkload(ctx context.Context, program, workload string) error {
	_, err := output(ctx, program, strings.Fields("bench "+workload+" --setup --clients 1 --rounds 1 --duration 10ms")...)
	return err
}

// runCarpoolBench runs one round of carpool bench. It also returns all the CPU time that the program took.
func (r *rig) runCarpoolBench(ctx context.Context, program, workload string, load loadSpec) (report.Round, time.Duration, error) {
	out := filepath.Join(r.dir, "run.json")
	args := strings.Fields("bench " + workload)
	args = append(args, "--rounds", "1", "--clients", strconv.Itoa(load.clients), "--duration", load.duration.String(), "--out", out)
	_, cpu, err := timed(ctx, program, args...)
	if err != nil {
		return report.Round{}, 0, err
	}
	data, _ := os.ReadFile(out) // Parse reports a missing file as an empty one.
	result, err := report.Parse(data)
	if err != nil {
		return report.Round{}, 0, err
	}
	round := result.Targets[0].Points[0].Rounds[0]
	if round.Errors > 0 {
		return report.Round{}, 0, fmt.Errorf("it had errors: %s", result.Warnings)
	}
	return round, cpu, nil
}
