package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
)

const (
	// directClients is the size of Carpool's default pool. A server needs a thread for each connection,
	// so an application with thousands of clients would reach it through a pool too.
	directClients = 64

	// spareFiles is how many open files a process may need besides its clients' connections.
	spareFiles = 1000
)

// runManyClientsCase sends lookups from thousands of connections. It uses carpool bench,
// because sysbench needs a thread for each one.
func runManyClientsCase(ctx context.Context, r *rig) error {
	counts := r.clientsOr(1000, 10_000)
	if err := checkFileLimit(slices.Max(counts) + spareFiles); err != nil {
		return err
	}
	fmt.Fprintf(r.progress, "many-clients: starting %s and loading %d rows\n", r.flavor, tableRows)
	server, err := r.startServer(ctx, database, sqlServerFlags()...)
	if err != nil {
		return err
	}
	if err := setUpWorkload(ctx, r.currentBuild().program, lookupsAt(server.Addr)); err != nil {
		return err
	}
	r.addDirect(server)
	if err := r.addBuilds(ctx, r.builds, mysqlConfig(node("n1", server, ""), ""), server); err != nil {
		return err
	}
	if r.hold {
		for _, t := range r.targets[1:] {
			fmt.Fprintf(r.results, "\n%s: pid %d, server pid %d\n  %s bench %s --clients %d\n",
				t.name, t.proxy.pid(), server.PID(), r.currentBuild().program, lookupsAt(t.addr), counts[0])
		}
		return hold(ctx, r.results)
	}

	var rows []row
	for _, clients := range counts {
		load := loadSpec{name: "many-clients", clients: clients, duration: r.duration}
		samples, err := runRounds(r.targets, r.rounds, load, r.progress, func(t target, load loadSpec) (sample, error) {
			return r.measureManyClients(ctx, t, load)
		})
		if err != nil {
			return err
		}
		group := summarise(clients, namesOf(r.targets), samples)
		group[0].clients = directClients // The first target is direct.
		rows = append(rows, group...)
	}
	fmt.Fprintf(r.results, "`carpool bench sql` looks up %d rows by their primary key, in %s. Versions: %s.\n", tableRows, r.describeRounds(), strings.Join(r.versions, ", "))
	fmt.Fprintf(r.results, "Direct has %d connections, as many as Carpool's pool. The CPU time leaves out the logins.\n", directClients)
	printColumns(r.results, append(queryColumns(direct), mergedColumn), rows)
	return nil
}

func lookupsAt(addr string) string {
	return fmt.Sprintf("%s --rows %d", sqlWorkload(addr), tableRows)
}

func (r *rig) measureManyClients(ctx context.Context, t target, load loadSpec) (sample, error) {
	if t.name == direct {
		load.clients = directClients
		return r.measureLookups(ctx, t, load)
	}
	before, err := readCounters(ctx, t)
	if err != nil {
		return sample{}, err
	}
	s, err := r.measureLookups(ctx, t, load)
	if err != nil {
		return sample{}, err
	}
	after, err := readCounters(ctx, t)
	// The generator does not report the lookups of its warm-up, so the share is of those that the proxy counted.
	s.mergedShare = (after.merged - before.merged) / (after.proxied - before.proxied)
	return s, err
}

// measureLookups has the generator read the CPU times, since only it knows when the logins are over.
func (r *rig) measureLookups(ctx context.Context, t target, load loadSpec) (sample, error) {
	// The generator reports the processes in the order of its flags.
	pids := []int{t.servers[0].PID()}
	if t.proxy != nil {
		pids = append(pids, t.proxy.pid())
	}
	workload := lookupsAt(t.addr)
	for _, pid := range pids {
		workload += fmt.Sprint(" --pid ", pid)
	}
	round, _, err := r.runCarpoolBench(ctx, r.currentBuild().program, workload, load)
	if err != nil {
		return sample{}, err
	}
	if len(round.Processes) != len(pids) {
		return sample{}, fmt.Errorf("carpool bench reported %d processes, want %d", len(round.Processes), len(pids))
	}
	s := sample{perSecond: round.PerSecond, p99Millis: round.P99, serverMicros: round.Processes[0].Total()}
	if t.proxy != nil {
		s.proxyMicros = round.Processes[1].Total()
	}
	return s, nil
}

// checkFileLimit looks at the hard limit, because the proxy and the generator raise their soft limits to it.
func checkFileLimit(needed int) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return fmt.Errorf("read the limit on open files: %w", err)
	}
	if limit.Max < uint64(needed) {
		return fmt.Errorf("it needs %d open files and `ulimit -Hn` is %d: raise that, or lower -clients", needed, limit.Max)
	}
	return nil
}
