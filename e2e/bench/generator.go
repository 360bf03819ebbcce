package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/bench/report"
	"github.com/carpooldb/carpool/internal/testbed"
)

const (
	generatorKeys = 100_000
	peer          = "peer"
)

// A generatorLoad is one load that both carpool bench and a peer can send.
// In its samples, proxyMicros is the generator's own CPU time.
type generatorLoad struct {
	name    string
	clients []int
	own     string // the arguments of carpool bench
	peer    func(loadSpec) (sample, error)
}

// timed runs a program, and counts all its CPU time, starting up included.
func timed(ctx context.Context, program string, args ...string) (string, time.Duration, error) {
	cmd := command(ctx, program, args...)
	out, err := outputOf(ctx, cmd)
	if err != nil {
		return "", 0, err
	}
	return out, cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), nil
}

func runGeneratorCase(ctx context.Context, r *rig) error {
	program := r.builds[len(r.builds)-1].program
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
	sql := fmt.Sprintf("sql --target mysql://%s:%s@%s/%s", testbed.AdminUser, testbed.AdminPassword, server.Addr, database)
	kv := fmt.Sprintf("kv --target redis://%s --keys %d", store.Addr, generatorKeys)
	for _, load := range []string{sql, kv} {
		if _, err := output(ctx, program, strings.Fields("bench "+load+" --setup --clients 1 --rounds 1 --duration 10ms")...); err != nil {
			return err
		}
	}
	sysbench := func(script []string) func(loadSpec) (sample, error) {
		return func(load loadSpec) (sample, error) {
			load.sysbench = script
			text, cpu, err := timed(ctx, "sysbench", load.args(server.Addr)...)
			if err != nil {
				return sample{}, err
			}
			result, err := parseSysbench(text)
			return newSample(result, cpuUsed{}, cpuUsed{proxy: cpu}), err
		}
	}
	valkeyBenchmark := func(l kvLoad) func(loadSpec) (sample, error) {
		return func(load loadSpec) (sample, error) {
			text, cpu, err := timed(ctx, benchmark, l.args(store.Addr, generatorKeys, load.clients, load.duration)...)
			if err != nil {
				return sample{}, err
			}
			s, err := parseValkeyBenchmark(text, cpu)
			return sample{perSecond: s.perSecond, proxyMicros: s.serverMicros}, err
		}
	}
	// The peer's keys are as long as those of carpool bench, but differ, so that neither reads the other's values.
	const set = "SET carpool-bunch:__rand_int__ __data__"
	const get = "GET carpool-bunch:__rand_int__"
	fmt.Fprintf(r.results, "`carpool bench` against sysbench on %s, and against `valkey-benchmark` on Valkey, with %d rows or keys, in %s.\n\n", r.flavor, generatorKeys, r.describeRounds())
	fmt.Fprintln(r.results, "| Load | Clients | Requests/s | Spread | × the peer | Generator's µs/request | × the peer's |\n|---|--:|--:|--:|--:|--:|--:|")
	for _, g := range []generatorLoad{
		{"Lookups", []int{1, 16, 64}, sql, sysbench(lookups)},
		{"Prepared lookups", []int{64}, sql + " --prepared", sysbench(preparedLookups)},
		{"SET, pipeline 32", []int{kvClients}, kv + " --mix set --pipeline 32", valkeyBenchmark(kvLoad{command: set, pipeline: deepPipeline})},
		{"GET, pipeline 32", []int{kvClients}, kv + " --mix get --pipeline 32", valkeyBenchmark(kvLoad{command: get, pipeline: deepPipeline})},
		{"GET", []int{kvClients}, kv + " --mix get", valkeyBenchmark(kvLoad{command: get, pipeline: 1})},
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
			if t.name == peer {
				return g.peer(load)
			}
			return g.measureOwn(ctx, programs[t.name], filepath.Join(r.dir, "run.json"), load)
		})
		if err != nil {
			return err
		}
		theirs, ours := samples[peer], samples[carpool]
		fmt.Fprintf(r.results, "| %s | %d | %.0f, %.0f | %.0f%%, %.0f%% | %.2f | %.2f, %.2f | %.2f |\n", g.name, clients,
			medianOf(theirs, rate), medianOf(ours, rate), 100*spread(theirs), 100*spread(ours), medianRatio(ours, theirs, rate),
			medianOf(theirs, proxyCPU), medianOf(ours, proxyCPU), medianRatio(ours, theirs, proxyCPU))
	}
	return nil
}

// measureOwn runs carpool bench, which writes its result to the file out.
func (g generatorLoad) measureOwn(ctx context.Context, program, out string, load loadSpec) (sample, error) {
	_, cpu, err := timed(ctx, program, slices.Concat(strings.Fields("bench "+g.own+" --rounds 1 --warmup 0s"),
		[]string{"--clients", strconv.Itoa(load.clients), "--duration", load.duration.String(), "--out", out})...)
	if err != nil {
		return sample{}, err
	}
	data, _ := os.ReadFile(out) // Parse reports a missing file as an empty one.
	result, err := report.Parse(data)
	if err != nil {
		return sample{}, err
	}
	round := result.Targets[0].Points[0].Rounds[0]
	if round.Errors > 0 {
		return sample{}, fmt.Errorf("it had errors: %s", result.Warnings)
	}
	return sample{perSecond: round.PerSecond, proxyMicros: float64(cpu.Microseconds()) / float64(round.Requests)}, nil
}
