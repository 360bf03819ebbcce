package main

import (
	"context"
	"path/filepath"

	"github.com/carpooldb/carpool/internal/testbed"
)

// The names of targets.
const (
	direct   = "direct"
	haproxy  = "haproxy"
	carpool  = "carpool"
	baseline = "baseline" // the program that -baseline names
)

// A target is an address that a load is sent to.
type target struct {
	name    string
	addr    string
	proxy   *process          // what listens on addr, or nil for a direct connection
	servers []*testbed.Server // the databases whose CPU time counts
}

func namesOf(targets []target) []string {
	var names []string
	for _, t := range targets {
		names = append(names, t.name)
	}
	return names
}

func (t target) cpuUsed() (used cpuUsed, err error) {
	if t.proxy != nil {
		used.proxy, err = processCPU(t.proxy.pid())
		if err != nil {
			return used, err
		}
	}
	for _, server := range t.servers {
		spent, err := processCPU(server.PID())
		if err != nil {
			return used, err
		}
		used.server += spent
	}
	return used, nil
}

// measure runs a load, and adds what it cost the target's processes.
func (t target) measure(load func() (loadResult, error)) (sample, error) {
	before, err := t.cpuUsed()
	if err != nil {
		return sample{}, err
	}
	result, err := load()
	if err != nil {
		return sample{}, err
	}
	after, err := t.cpuUsed()
	return newSample(result, before, after), err
}

// A build is an executable of Carpool, and the name of its target.
type build struct {
	name, program string
}

// buildCarpool compiles the checkout that the benchmark runs in.
func buildCarpool(ctx context.Context) (build, error) {
	root, err := output(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/carpooldb/carpool")
	if err != nil {
		return build{}, err
	}
	_, err = output(ctx, "make", "-C", root, "build")
	return build{carpool, filepath.Join(root, "bin", "carpool")}, err
}
