// Bench measures Carpool against its peers, and prints the sections of docs/performance.md:
//
//   - the MySQL door against a direct connection and HAProxy, under sysbench and under WordPress's traffic;
//   - the kv door against Valkey, under valkey-benchmark;
//   - the ingest door against a plain Go server and against single INSERTs;
//   - rowmap against other ways to read rows;
//   - carpool bench against sysbench and valkey-benchmark.
//
// Each case starts its own servers on loopback. Its targets take turns within each round, and a ratio is
// taken within a round, so that a slow spell of the machine cancels out. A load with any error is no measurement.
//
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
	"runtime"
	"strings"
	"syscall"
)

func main() {
	if len(os.Args) == 3 && os.Args[1] == plainServerCommand {
		fmt.Fprintln(os.Stderr, "bench:", servePlain(os.Args[2]))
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
	current, err := buildCarpool(ctx)
	if err != nil {
		return err
	}
	opts.builds = append(opts.builds, current)
	if opts.hold {
		return opts.cases[0].runOnRig(ctx, opts, results, progress)
	}
	publish := func(section string) error {
		fmt.Fprintln(results, section)
		if opts.update == "" {
			return nil
		}
		return updatePage(opts.update, section)
	}
	if err := publish(fmt.Sprintf("### Machine\n\n%s, %s.\n", machine, runtime.Version())); err != nil {
		return err
	}
	for _, c := range opts.cases {
		var section strings.Builder
		fmt.Fprintf(&section, "### %s\n\n", c.name)
		if err := c.runOnRig(ctx, opts, &section, progress); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		if err := publish(section.String()); err != nil {
			return err
		}
	}
	return nil
}

// hold leaves the servers running, for profiling.
func hold(ctx context.Context, w io.Writer) error {
	fmt.Fprintln(w, "\nCtrl-C stops everything.")
	<-ctx.Done()
	return nil
}
