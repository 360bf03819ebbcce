package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/carpooldb/carpool/internal/bench"
	"github.com/carpooldb/carpool/internal/bench/load"
	"github.com/carpooldb/carpool/internal/bench/probe"
	"github.com/carpooldb/carpool/internal/bench/report"
)

type benchCommand struct {
	SQL     benchSQLCommand     `cmd:"" name:"sql" help:"Measure MySQL servers and proxies."`
	KV      benchKVCommand      `cmd:"" name:"kv" help:"Measure Redis servers."`
	Ingest  benchIngestCommand  `cmd:"" help:"Measure ingest servers."`
	Replay  benchReplayCommand  `cmd:"" help:"Replay a log of statements on servers and proxies, and compare their speed and answers."`
	Compare benchCompareCommand `cmd:"" help:"Say whether two results differ."`
	Fit     benchFitCommand     `cmd:"" help:"Fit the Universal Scalability Law to a table of throughput by clients."`
}

func (*benchCommand) Help() string {
	return examples("carpool bench sql --setup --target mysql://app:secret@127.0.0.1:3306/bench --out old.json", "carpool bench compare old.json new.json")
}

// benchFlags are the flags that every workload has.
type benchFlags struct {
	Target    []string      `private:"" required:"" sep:"none" placeholder:"NAME=URL" help:"A server to measure. May repeat; the others are compared with the first."`
	Clients   []int         `default:"1,16,64" help:"The numbers of clients to sweep."`
	Duration  time.Duration `default:"5s" help:"The length of a round."`
	Rounds    int           `default:"5" help:"Rounds for each target and number of clients."`
	WarmUp    time.Duration `name:"warmup" default:"500ms" help:"Load before each round that is not counted."`
	Setup     bool          `help:"Make the tables or keys first."`
	Cleanup   bool          `help:"Remove them afterwards."`
	Rate      float64       `placeholder:"N" help:"Send N requests a second in all, and count latency from each planned time."`
	Pipeline  int           `aliases:"window" placeholder:"N" help:"Unanswered requests for each client (default 1, and 256 for ingest). Also --window."`
	Reconnect bool          `help:"Open a connection for each request."`
	Threads   int           `placeholder:"N" help:"The generator's threads (default one for each core)."`
	Timeout   time.Duration `default:"30s" help:"How long to wait for a login, or for a reply after a round's end."`
	Pprof     []string      `private:"" sep:"none" placeholder:"NAME=URL" help:"Profile a target at its Go pprof address. May repeat."`
	PID       []string      `name:"pid" sep:"none" placeholder:"NAME=PID" help:"Count another local process as a target's, such as the server behind a proxy. May repeat."`
	Out       string        `placeholder:"FILE" help:"Write the results as JSON, and any profiles beside it."`
	HTML      string        `name:"html" placeholder:"FILE" help:"Write a page with plots."`
}

type limit struct {
	flag            string
	value, from, to float64
}

func checkLimits(limits ...limit) error {
	for _, l := range limits {
		if !(l.value >= l.from && l.value <= l.to) {
			return usageError{fmt.Errorf("--%s must be from %s to %s", l.flag, report.Number(l.from), report.Number(l.to))}
		}
	}
	return nil
}

// plan checks the flags and builds the benchmark. requestBytes bounds the memory that the requests in flight can take.
func (f *benchFlags) plan(kind, scheme string, requestBytes int) (b *bench.Bench, err error) {
	const hour, mostInFlight = 3600, 2 << 30
	clients := slices.Compact(slices.Sorted(slices.Values(f.Clients)))
	window := cmp.Or(f.Pipeline, 1)
	if len(clients) == 0 {
		clients = []int{0}
	}
	most := clients[len(clients)-1]
	b = &bench.Bench{
		Kind: kind, Clients: clients, Rounds: f.Rounds, WarmUp: f.WarmUp, Duration: f.Duration, Setup: f.Setup, Cleanup: f.Cleanup, Progress: os.Stderr,
		Load:          load.Options{Threads: cmp.Or(f.Threads, runtime.GOMAXPROCS(0)), Window: window, Rate: f.Rate, Reconnect: f.Reconnect, Timeout: f.Timeout},
		ProfilePrefix: strings.TrimSuffix(f.Out, ".json"),
	}
	if err := checkLimits(
		limit{"clients", float64(clients[0]), 1, 100000}, limit{"clients", float64(most), 1, 100000}, limit{"rounds", float64(f.Rounds), 1, 1000},
		limit{"duration, in seconds,", f.Duration.Seconds(), 0.01, hour}, limit{"warmup, in seconds,", f.WarmUp.Seconds(), 0, hour},
		limit{"timeout, in seconds,", f.Timeout.Seconds(), 0.01, hour}, limit{"rate", cmp.Or(f.Rate, 1), 0.01, 1e8},
		limit{"rate × --duration", cmp.Or(f.Rate*f.Duration.Seconds(), 10), 10, 1e12},
		limit{"pipeline", float64(window), 1, 65536}, limit{"threads", float64(b.Load.Threads), 1, 1024},
		limit{"clients × --pipeline × the bytes of a request", float64(most) * float64(window) * float64(requestBytes+100), 0, mostInFlight},
		limit{"target, as a count,", float64(len(f.Target)), 1, report.MaxTargets}, limit{"clients, as a count,", float64(len(clients)), 1, report.MaxPoints},
	); err != nil {
		return nil, err
	} else if f.Reconnect && window > 1 {
		return nil, usageError{errors.New("--reconnect sends one request at a time, so it takes no --pipeline")}
	}
	b.Targets, err = f.targets(scheme)
	if err != nil {
		return nil, usageError{err}
	}
	info, err := os.Stderr.Stat()
	b.Terminal = err == nil && info.Mode()&os.ModeCharDevice != 0
	return b, f.checkOutputs()
}

func (f *benchFlags) targets(scheme string) (targets []bench.Target, _ error) {
	named := func(name string) int {
		return slices.IndexFunc(targets, func(t bench.Target) bool { return t.Name == name || name == "" && len(f.Target) == 1 })
	}
	for i, text := range f.Target {
		t, err := load.ParseTarget(text, scheme)
		if err != nil {
			return nil, fmt.Errorf("--target number %d: %w", i+1, err)
		} else if named(t.Name) >= 0 {
			return nil, fmt.Errorf("two targets are named %s; write NAME=URL", t.Name)
		}
		t.Password = cmp.Or(t.Password, os.Getenv("CARPOOL_BENCH_PASSWORD"))
		targets = append(targets, bench.Target{Target: t})
	}
	for _, text := range f.Pprof {
		name, address := load.CutName(text)
		profiler, err := probe.ParseProfiler(address)
		if err != nil {
			return nil, fmt.Errorf("--pprof: %w", err)
		} else if named(name) < 0 {
			return nil, errors.New("--pprof must begin with the name of a target and =")
		}
		targets[named(name)].Profiler = profiler
	}
	for _, text := range f.PID {
		name, number := load.CutName(text)
		pid, err := strconv.Atoi(number)
		if err != nil || named(name) < 0 {
			return nil, errors.New("--pid must be the name of a target, = and a number")
		}
		targets[named(name)].PIDs = append(targets[named(name)].PIDs, pid)
	}
	return targets, nil
}

// checkOutputs makes sure before a long run that its result files can be written. It leaves no new file behind.
func (f *benchFlags) checkOutputs() error {
	if f.Out != "" && filepath.Clean(f.Out) == filepath.Clean(f.HTML) {
		return usageError{errors.New("--out and --html name the same file")}
	}
	for _, path := range []string{f.Out, f.HTML} {
		if path == "" {
			continue
		}
		_, absent := os.Lstat(path)
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
		if err != nil {
			return usageError{err}
		}
		file.Close()
		if absent != nil {
			os.Remove(path)
		}
	}
	return nil
}

func (f *benchFlags) run(b *bench.Bench, workload load.Workload) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Ignore(syscall.SIGPIPE) // the files are still wanted when nobody reads the progress
	context.AfterFunc(ctx, stop)   // a second signal ends the program at once
	b.Workload = workload
	result, err := b.Run(ctx)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	if !slices.ContainsFunc(result.Targets, func(t *report.Target) bool { return t.Points != nil }) {
		return err
	}
	for path, encode := range map[string]func() ([]byte, error){f.Out: result.JSON, f.HTML: result.HTML} {
		if path != "" {
			data, failure := encode()
			if failure == nil {
				failure = os.WriteFile(path, data, 0o644)
			}
			err = errors.Join(err, failure)
		}
	}
	fmt.Printf("\n%s: %s\n\n", result.Kind, report.Printable(result.Workload))
	report.Print(os.Stdout, result.Tables()...)
	warn(result.Warnings)
	return errors.Join(err, result.DifferentAnswers())
}

func warn(warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, "warning:", report.Printable(warning))
	}
}
