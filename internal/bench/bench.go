// Package bench runs carpool bench. For each number of clients it measures the targets in turns, in short rounds, so that
// a drift in the machine's speed affects them all alike. Only rounds that ran to their end enter the result.
package bench

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/carpooldb/carpool/internal/bench/load"
	"github.com/carpooldb/carpool/internal/bench/probe"
	"github.com/carpooldb/carpool/internal/bench/replay"
	"github.com/carpooldb/carpool/internal/bench/report"
	"github.com/carpooldb/carpool/internal/bench/usl"
)

// A Target is a server, and the ways to watch it.
type Target struct {
	load.Target
	// PIDs are processes whose CPU time counts as the target's, besides the one that listens on its address.
	PIDs     []int
	Profiler *probe.Profiler
}

// A Bench is what to measure, and for how long.
type Bench struct {
	Kind             string
	Workload         load.Workload
	Targets          []Target
	Clients          []int // in rising order
	Rounds           int
	WarmUp, Duration time.Duration
	Setup, Cleanup   bool
	Load             load.Options
	// Replay is nil unless the workload replays a log.
	Replay *Replay
	// ProfilePrefix begins the names of the profiles' files. If it is empty, they are not saved.
	ProfilePrefix string
	Progress      io.Writer
	// Terminal is set if Progress is a terminal, on which a line can be rewritten.
	Terminal bool

	result *report.Result
}

// A targetRun is a target's state during a run.
type targetRun struct {
	Target
	plan    load.Plan
	result  *report.Target
	status  *sql.DB                 // nil if it has no counters
	latency *hdrhistogram.Histogram // of the point being measured
	// isProxy is set if a replay can read the target's statistics of merging.
	isProxy bool
	answers *replay.Answers // nil unless they are compared
}

func (s *targetRun) wrapError(err error) error {
	if s.Name == s.Address {
		return fmt.Errorf("target %s: %w", s.Name, err)
	}
	return fmt.Errorf("target %s (%s): %w", s.Name, s.Address, err)
}

// Run measures every target. After an error, or when ctx ends, it still returns the rounds that were completed.
func (b *Bench) Run(ctx context.Context) (*report.Result, error) {
	b.result = &report.Result{
		Version: report.Version, Kind: b.Kind, Workload: b.describe(), Started: time.Now().Truncate(time.Second), Seconds: b.Duration.Seconds(), Rate: b.Load.Rate,
		Machine: fmt.Sprintf("%d cores, %s/%s", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH),
	}
	if b.Replay != nil {
		b.startReplay()
	}
	var runs []*targetRun
	for _, t := range b.Targets {
		s := &targetRun{Target: t, result: &report.Target{Name: t.Name, Address: t.Address}}
		if err := b.prepare(ctx, s); err != nil {
			return b.result, s.wrapError(err)
		} else if s.status != nil {
			defer s.status.Close()
		}
		runs = append(runs, s)
		b.result.Targets = append(b.result.Targets, s.result)
	}
	err := b.sweep(ctx, runs)
	if err == nil && b.Replay != nil && b.Replay.Compare {
		err = b.compareAnswers(ctx, runs)
	}
	for _, s := range runs {
		if model, tooFew := usl.Fit(s.result.Throughput()); tooFew == nil && b.Load.Rate == 0 {
			s.result.Fit = &model
		}
		if s.Profiler != nil && err == nil {
			if failure := b.profile(ctx, s); failure != nil && ctx.Err() == nil {
				b.result.Warn("%s has no profile: %v", s.Name, failure)
			}
		}
	}
	if b.Cleanup && (err != nil || ctx.Err() != nil) {
		fmt.Fprintln(b.Progress, "the run did not finish, so --cleanup has removed nothing")
	}
	if ctx.Err() != nil {
		b.result.Interrupted = true
		b.result.Warn("the run was interrupted, so it has only the rounds that were whole")
		return b.result, ctx.Err()
	}
	for _, s := range runs {
		if b.Cleanup && err == nil {
			if err = b.Workload.Clean(ctx, s.Target.Target); err != nil {
				err = s.wrapError(fmt.Errorf("cleaning up: %w", err))
			}
		}
	}
	return b.result, err
}

func (b *Bench) describe() string {
	parts := []string{b.Workload.String()}
	if b.Load.Window > 1 {
		parts = append(parts, fmt.Sprintf("%d in flight for each client", b.Load.Window))
	}
	if b.Load.Reconnect {
		parts = append(parts, "a connection for each request")
	}
	if b.Load.Rate > 0 {
		parts = append(parts, report.Number(b.Load.Rate)+" a second")
	}
	return strings.Join(parts, ", ")
}

func (b *Bench) prepare(ctx context.Context, s *targetRun) (err error) {
	if b.Setup {
		fmt.Fprintf(b.Progress, "setting up %s\n", s.Name)
	}
	s.plan, err = b.Workload.Prepare(ctx, s.Target.Target, b.Setup)
	if err != nil {
		return err
	}
	if pid := probe.Listener(s.Address); pid != 0 && !slices.Contains(s.PIDs, pid) {
		s.PIDs = append([]int{pid}, s.PIDs...)
	}
	if _, err := s.usages(); err != nil {
		return err
	}
	if s.Profiler != nil { // so that a wrong address shows now, and not at the end
		if _, err := s.Profiler.Heap(ctx); err != nil {
			return fmt.Errorf("--pprof: %w", err)
		}
	}
	if s.Scheme == "mysql" {
		s.status, err = s.OpenDB(ctx)
	}
	if err == nil && b.Replay != nil {
		b.prepareReplay(ctx, s)
	}
	return err
}

// sweep starts each round with the next target, so that no target always goes first.
func (b *Bench) sweep(ctx context.Context, runs []*targetRun) error {
	for _, clients := range b.Clients {
		for _, s := range runs {
			s.latency = load.NewHistogram()
		}
		for round := range b.Rounds {
			for i := range runs {
				s := runs[(round+i)%len(runs)]
				label := fmt.Sprintf("%s, round %d of %d, %s", report.Clients(clients), round+1, b.Rounds, s.Name)
				if err := b.measure(ctx, s, clients, label); err != nil {
					return s.wrapError(err)
				}
			}
		}
	}
	return nil
}
