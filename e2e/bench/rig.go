package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/testbed"
)

// A rig is the servers of one SQL case, and the ways to reach its table.
type rig struct {
	flavor   testbed.Flavor
	dir      string // where sysbench runs
	targets  []target
	versions []string
	stops    []func()
}

func (c sqlCase) run(ctx context.Context, opts options, results, progress io.Writer) (err error) {
	r := &rig{flavor: opts.server}
	if r.dir, err = os.MkdirTemp("", "carpool-bench-"); err != nil {
		return err
	}
	defer r.stop()
	version, err := output(ctx, "sysbench", "--version")
	if err != nil {
		return err
	}
	r.versions = []string{version}
	fmt.Fprintf(progress, "%s: starting %s and loading %d rows\n", c.name, r.flavor, tableRows)
	if err := c.setUp(r, ctx); err != nil {
		return err
	}
	var rows []row
	for _, clients := range opts.clientsOr(c.clients...) {
		load := loadSpec{name: c.name, sysbench: c.sysbench, clients: clients, duration: opts.duration}
		if opts.hold {
			r.print(results, load)
			return hold(ctx, results)
		}
		samples, err := runRounds(r.targets, opts.rounds, load, progress, func(t target, l loadSpec) (sample, error) { return r.measure(ctx, t, l) })
		if err != nil {
			return err
		}
		rows = append(rows, summarise(clients, namesOf(r.targets), samples)...)
	}
	fmt.Fprintf(results, "`sysbench %s` on %d rows, in %s. Versions: %s.\n", strings.Join(c.sysbench, " "), tableRows, opts.describeRounds(), strings.Join(r.versions, ", "))
	if c.about != "" {
		fmt.Fprintln(results, c.about)
	}
	printTable(results, rows)
	return nil
}

func (r *rig) print(w io.Writer, load loadSpec) {
	for _, t := range r.targets {
		fmt.Fprintf(w, "\n%s:", t.name)
		if t.proxy != nil {
			fmt.Fprintf(w, " pid %d,", t.proxy.pid())
		}
		for _, server := range t.servers {
			fmt.Fprintf(w, " server pid %d", server.PID())
		}
		fmt.Fprintf(w, "\n  cd %s && sysbench %s\n", r.dir, strings.Join(load.args(t.addr), " "))
	}
}

func startServer(ctx context.Context, flavor testbed.Flavor, args ...string) (*testbed.Server, error) {
	return testbed.Start(ctx, flavor, testbed.Options{Args: append([]string{"--innodb-buffer-pool-size=512M", "--max-connections=4096"}, args...)})
}

// addServer starts a server with an empty database.
func (r *rig) addServer(ctx context.Context, args ...string) (*testbed.Server, error) {
	server, err := startServer(ctx, r.flavor, args...)
	if err != nil {
		return nil, err
	}
	r.stops = append(r.stops, server.Stop)
	var version string
	if err := server.DB().QueryRowContext(ctx, "SELECT VERSION()").Scan(&version); err != nil {
		return nil, fmt.Errorf("ask the server's version: %w", err)
	}
	r.versions = slices.Compact(append(r.versions, "server "+version))
	return server, server.Exec(ctx, "CREATE DATABASE "+database)
}

func (r *rig) loadTable(ctx context.Context, addr string) error {
	_, err := output(ctx, "sysbench", prepareArgs(addr)...)
	return err
}

// addDirect starts a server with the table, as a target.
func (r *rig) addDirect(ctx context.Context, args ...string) (*testbed.Server, error) {
	server, err := r.addServer(ctx, args...)
	if err != nil {
		return nil, err
	}
	r.targets = append(r.targets, target{name: direct, addr: server.Addr, servers: []*testbed.Server{server}})
	return server, r.loadTable(ctx, server.Addr)
}

func (r *rig) add(name string, start func(addr string) (*proxy, error), servers ...*testbed.Server) (err error) {
	t := target{name: name, servers: servers}
	if t.addr, err = testbed.FreeAddr(); err != nil {
		return err
	}
	if t.proxy, err = start(t.addr); err != nil {
		return fmt.Errorf("start %s: %w", name, err)
	}
	if r.targets, r.stops = append(r.targets, t), append(r.stops, t.proxy.stop); name == haproxy {
		r.versions = append(r.versions, t.proxy.version)
	}
	return nil
}

// addCarpool takes the nodes and the lines of its configuration that follow them.
func (r *rig) addCarpool(ctx context.Context, name, nodes, more string, servers ...*testbed.Server) error {
	return r.add(name, func(addr string) (*proxy, error) {
		return startConfigured(ctx, addr, append(fmt.Appendf(nil, mysqlSection, addr, nodes), more...))
	}, servers...)
}

func (r *rig) stop() {
	for _, stop := range slices.Backward(r.stops) {
		stop()
	}
	_ = os.RemoveAll(r.dir)
}

// measure runs sysbench once. CPU time includes the clients' logins.
func (r *rig) measure(ctx context.Context, t target, load loadSpec) (sample, error) {
	before, err := t.cpuUsed()
	if err != nil {
		return sample{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, load.duration+stallTimeout)
	defer cancel()
	report, err := outputIn(ctx, r.dir, "sysbench", load.args(t.addr)...)
	if err != nil {
		return sample{}, err
	}
	after, err := t.cpuUsed()
	if err != nil {
		return sample{}, err
	}
	result, err := parseSysbench(report)
	if err != nil {
		return sample{}, fmt.Errorf("%w:\n%s", err, report)
	}
	return newSample(result, before, after), nil
}

func (t target) cpuUsed() (used cpuUsed, err error) {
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
	return outputIn(ctx, "", program, args...)
}

func outputIn(ctx context.Context, dir, program string, args ...string) (string, error) {
	cmd := command(ctx, program, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if ctx.Err() != nil {
		return "", fmt.Errorf("%s: %w", program, context.Cause(ctx))
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w:\n%.2000s", program, err, out)
	}
	return strings.TrimSpace(string(out)), nil
}
