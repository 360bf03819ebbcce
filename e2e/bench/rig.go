package main

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/testbed"
)

// A rig is one server with the benchmark's table, and the ways to reach it.
type rig struct {
	server   *testbed.Server
	targets  []target
	sharded  target   // Carpool on servers of its own; zero unless a case needs it
	steered  []target // Carpool without and with statistics and rules
	sysbench string   // the program's path
	versions []string
}

func startRig(ctx context.Context, opts options, progress io.Writer) (*rig, error) {
	sysbench, err := exec.LookPath("sysbench")
	if err != nil {
		return nil, fmt.Errorf("%w; `make bench` installs it", err)
	}
	fmt.Fprintln(progress, "starting", opts.server)
	server, err := startServer(ctx, opts.server)
	if err != nil {
		return nil, err
	}
	r := &rig{server: server, sysbench: sysbench}
	err = r.setUp(ctx, opts.targets, progress)
	if err == nil && opts.needsShards() {
		err = r.setUpShards(ctx, progress)
	}
	if err == nil && slices.ContainsFunc(opts.cases, func(c benchCase) bool { return c.steered }) {
		err = r.setUpRules(ctx)
	}
	if err != nil {
		r.stop()
		return nil, err
	}
	return r, nil
}

func startServer(ctx context.Context, flavor testbed.Flavor) (*testbed.Server, error) {
	return testbed.Start(ctx, flavor, testbed.Options{Args: []string{
		"--innodb-buffer-pool-size=512M",
		"--max-connections=4096",
	}})
}

func (r *rig) setUp(ctx context.Context, targets []string, progress io.Writer) error {
	var serverVersion string
	if err := r.server.DB().QueryRowContext(ctx, "SELECT VERSION()").Scan(&serverVersion); err != nil {
		return fmt.Errorf("ask the server's version: %w", err)
	}
	sysbenchVersion, err := output(ctx, r.sysbench, "--version")
	if err != nil {
		return err
	}
	r.versions = []string{"server " + serverVersion, sysbenchVersion}

	fmt.Fprintf(progress, "loading %d rows\n", tableRows)
	if err := r.server.Exec(ctx, "CREATE DATABASE "+database); err != nil {
		return err
	}
	if _, err := output(ctx, r.sysbench, prepareArgs(r.server.Addr)...); err != nil {
		return err
	}
	for _, name := range targets {
		t := target{name: name, addr: r.server.Addr, servers: []*testbed.Server{r.server}}
		if name != direct {
			fmt.Fprintln(progress, "starting", name)
			if t.proxy, err = startProxy(ctx, name, r.server.Addr); err != nil {
				return fmt.Errorf("start %s: %w", name, err)
			}
			t.addr = t.proxy.addr
			r.versions = append(r.versions, t.proxy.version)
		}
		r.targets = append(r.targets, t)
	}
	return nil
}

func (r *rig) stop() {
	for _, t := range slices.Concat(r.targets, r.steered) {
		if t.proxy != nil {
			t.proxy.stop()
		}
	}
	if r.sharded.proxy != nil {
		r.sharded.proxy.stop()
	}
	for _, server := range r.sharded.servers {
		server.Stop()
	}
	r.server.Stop()
}

// measure runs sysbench once. CPU time includes the clients' logins.
func (r *rig) measure(ctx context.Context, t target, load loadSpec) (sample, error) {
	before, err := r.cpuUsed(t)
	if err != nil {
		return sample{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, load.duration+stallTimeout)
	defer cancel()
	report, err := output(ctx, r.sysbench, load.args(t.addr)...)
	if err != nil {
		return sample{}, err
	}
	after, err := r.cpuUsed(t)
	if err != nil {
		return sample{}, err
	}
	result, err := parseSysbench(report)
	if err != nil {
		return sample{}, fmt.Errorf("%w:\n%s", err, report)
	}
	return newSample(result, before, after), nil
}

func (r *rig) cpuUsed(t target) (used cpuUsed, err error) {
	if t.proxy != nil {
		if used.proxy, err = processCPU(t.proxy.pid()); err != nil {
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

// output runs a program to its end. A failure quotes the start of what it printed.
func output(ctx context.Context, program string, args ...string) (string, error) {
	out, err := command(ctx, program, args...).CombinedOutput()
	if ctx.Err() != nil {
		return "", fmt.Errorf("%s: %w", program, context.Cause(ctx))
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w:\n%.2000s", program, err, out)
	}
	return strings.TrimSpace(string(out)), nil
}
