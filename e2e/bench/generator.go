package main

import (
	"context"
	"fmt"
	"time"

	"github.com/carpooldb/carpool/internal/testbed"
)

const (
	generatorKeys = 100_000
	peer          = "peer"
)

// A generatorLoad is one load that both carpool bench and a peer can send.
// In its samples, proxyMicros is the generator's own CPU time.
type generatorLoad struct {
	name      string
	clients   []int
	serverPID int
	own       string // the arguments of carpool bench
	peer      func(loadSpec) (generatorRun, error)
}

// A generatorRun is what a generator sent, and the CPU time that it took to send it.
type generatorRun struct {
	loadResult
	cpu time.Duration
}

func runGeneratorCase(ctx context.Context, r *rig) error {
	program := r.currentBuild().program
	benchmark, err := testbed.ValkeyProgram("valkey-benchmark")
	if err != nil {
		return err
	}
	server, err := r.startServer(ctx, database, sqlServerFlags()...)
	if err != nil {
		return err
	}
	store, err := testbed.StartValkey(ctx)
	if err != nil {
		return err
	}
	defer store.Stop()
	sql := sqlWorkload(server.Addr)
	kv := fmt.Sprintf("kv --target redis://%s --keys %d", store.Addr, generatorKeys)
	for _, workload := range []string{sql, kv} {
		if err := setUpWorkload(ctx, program, workload); err != nil {
			return err
		}
	}
	sysbench := func(script []string) func(loadSpec) (generatorRun, error) {
		return func(load loadSpec) (generatorRun, error) {
			load.sysbench = script
			text, cpu, err := timed(ctx, "sysbench", load.args(server.Addr)...)
			if err != nil {
				return generatorRun{}, err
			}
			result, err := parseSysbench(text)
			return generatorRun{result, cpu}, err
		}
	}
	valkeyBenchmark := func(l kvLoad) func(loadSpec) (generatorRun, error) {
		return func(load loadSpec) (generatorRun, error) {
			text, cpu, err := timed(ctx, benchmark, l.args(store.Addr, generatorKeys, load.clients, load.duration)...)
			if err != nil {
				return generatorRun{}, err
			}
			result, err := parseValkeyBenchmark(text)
			return generatorRun{result, cpu}, err
		}
	}
	// The peer's keys are as long as those of carpool bench, but differ, so that neither reads the other's values.
	const set = "SET carpool-bunch:__rand_int__ __data__"
	const get = "GET carpool-bunch:__rand_int__"
	fmt.Fprintf(r.results, "`carpool bench` against sysbench on %s, and against `valkey-benchmark` on Valkey, with %d rows or keys, in %s.\n\n", r.flavor, generatorKeys, r.describeRounds())
	fmt.Fprintln(r.results, "| Load | Clients | Requests/s | Spread | × the peer | Generator's µs/request | × the peer's | Server µs/request | × the peer's |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|")
	for _, g := range []generatorLoad{
		{"Lookups", []int{1, 16, 64}, server.PID(), sql, sysbench(lookups)},
		{"Prepared lookups", []int{64}, server.PID(), sql + " --prepared", sysbench(preparedLookups)},
		{"SET, pipeline 32", []int{kvClients}, store.PID(), kv + " --mix set --pipeline 32", valkeyBenchmark(kvLoad{command: set, pipeline: deepPipeline})},
		{"GET, pipeline 32", []int{kvClients}, store.PID(), kv + " --mix get --pipeline 32", valkeyBenchmark(kvLoad{command: get, pipeline: deepPipeline})},
		{"GET", []int{kvClients}, store.PID(), kv + " --mix get", valkeyBenchmark(kvLoad{command: get, pipeline: 1})},
	} {
		if err := g.run(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

func (g generatorLoad) run(ctx context.Context, r *rig) error {
	targets := []target{{name: peer}}
	programs := map[string]string{}
	for _, b := range r.builds {
		targets = append(targets, target{name: b.name})
		programs[b.name] = b.program
	}
	for _, clients := range r.clientsOr(g.clients...) {
		load := loadSpec{name: g.name, clients: clients, duration: r.duration}
		samples, err := runRounds(targets, r.rounds, load, r.progress, func(t target, load loadSpec) (sample, error) {
			return g.measure(func() (generatorRun, error) {
				if t.name == peer {
					return g.peer(load)
				}
				return g.runOwn(ctx, r, programs[t.name], load)
			})
		})
		if err != nil {
			return err
		}
		theirs, ours := samples[peer], samples[carpool]
		fmt.Fprintf(r.results, "| %s | %d | %.0f, %.0f | %.0f%%, %.0f%% | %.2f | %.2f, %.2f | %.2f | %.2f, %.2f | %.2f |\n", g.name, clients,
			medianOf(theirs, rate), medianOf(ours, rate), 100*spread(theirs), 100*spread(ours), medianRatio(ours, theirs, rate),
			medianOf(theirs, proxyCPU), medianOf(ours, proxyCPU), medianRatio(ours, theirs, proxyCPU),
			medianOf(theirs, serverCPU), medianOf(ours, serverCPU), medianRatio(ours, theirs, serverCPU))
	}
	return nil
}

// measure counts all the CPU time that the generator and the server use during one run, the logins included.
func (g generatorLoad) measure(generate func() (generatorRun, error)) (sample, error) {
	before, err := processCPU(g.serverPID)
	if err != nil {
		return sample{}, err
	}
	run, err := generate()
	if err != nil {
		return sample{}, err
	}
	after, err := processCPU(g.serverPID)
	return newSample(run.loadResult, cpuUsed{server: before}, cpuUsed{proxy: run.cpu, server: after}), err
}

func (g generatorLoad) runOwn(ctx context.Context, r *rig, program string, load loadSpec) (generatorRun, error) {
	round, cpu, err := r.runCarpoolBench(ctx, program, g.own+" --warmup 0s", load)
	result := loadResult{queries: float64(round.Requests), perSecond: round.PerSecond}
	return generatorRun{result, cpu}, err
}
