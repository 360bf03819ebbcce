// Bench measures sysbench against one server: directly, through HAProxy and
// through Carpool. It also measures valkey-benchmark against Valkey and the kv
// door, and the ingest door against a plain server and single INSERTs,
// rowmap against other ways to read rows, and carpool bench against those two generators.
// Run it with `make bench BENCHFLAGS=...`. It needs Linux's /proc.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

func main() {
	if len(os.Args) == 3 && os.Args[1] == baselineCommand {
		fmt.Fprintln(os.Stderr, "bench:", serveBaseline(os.Args[2]))
		os.Exit(1)
	}
	opts, err := parseOptions(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, opts, os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options, results, progress io.Writer) error {
	machine, err := describeMachine()
	if err != nil {
		return err
	}
	fmt.Fprintf(results, "- Machine: %s\n", machine)
	if !opts.hold {
		fmt.Fprintf(results, "- Rounds: %d of %s, interleaved, after a warm-up. Client, proxy and server share the machine.\n", opts.rounds, opts.duration)
		fmt.Fprintln(results, "- Figures are medians over the rounds. Ratios are taken within each round. Spread is the range over the median.")
	}
	if len(opts.cases) > 0 {
		if err := runSQLCases(ctx, opts, results, progress); err != nil || opts.hold {
			return err
		}
	}
	for _, c := range opts.kvCases {
		if err := runKVCase(ctx, c, opts, results, progress); err != nil || opts.hold {
			return err
		}
	}
	for _, name := range opts.ingest {
		if err := runIngestCase(ctx, name, opts, results, progress); err != nil || opts.hold {
			return err
		}
	}
	if opts.generator {
		if err := runGeneratorCase(ctx, opts, results, progress); err != nil {
			return err
		}
	}
	if opts.rowmap {
		return runRowmapCase(ctx, opts, results)
	}
	return nil
}

func runSQLCases(ctx context.Context, opts options, results, progress io.Writer) error {
	r, err := startRig(ctx, opts, progress)
	if err != nil {
		return err
	}
	defer r.stop()

	fmt.Fprintf(results, "- Versions: %s\n", strings.Join(r.versions, "; "))
	if opts.hold {
		printRig(results, r, opts)
		<-ctx.Done()
		return nil
	}
	for _, c := range opts.cases {
		var rows []row
		targets := r.targetsFor(c)
		for _, clients := range opts.clientsFor(c) {
			load := loadSpec{benchCase: c, clients: clients, duration: opts.duration}
			samples, err := runRounds(targets, opts.rounds, load, progress, func(t target, l loadSpec) (sample, error) {
				return r.measure(ctx, t, l)
			})
			if err != nil {
				return err
			}
			rows = append(rows, summarise(clients, namesOf(targets), samples)...)
		}
		printTable(results, c, rows)
	}
	return nil
}

func printRig(w io.Writer, r *rig, opts options) {
	fmt.Fprintf(w, "\nserver: %s, pid %d\n", r.server.Addr, r.server.PID())
	for _, server := range r.sharded.servers {
		fmt.Fprintf(w, "server of shards: %s, pid %d\n", server.Addr, server.PID())
	}
	for _, c := range opts.cases {
		clients := opts.clientsFor(c)
		load := loadSpec{benchCase: c, clients: clients[len(clients)-1], duration: opts.duration}
		for _, t := range r.targetsFor(c) {
			fmt.Fprintf(w, "\n%s, %s: %s", c.name, t.name, t.addr)
			if t.proxy != nil {
				fmt.Fprintf(w, ", pid %d", t.proxy.pid())
			}
			fmt.Fprintf(w, "\n  %s %s\n", r.sysbench, strings.Join(load.args(t.addr), " "))
		}
	}
	fmt.Fprintln(w, "\nCtrl-C stops everything.")
}
