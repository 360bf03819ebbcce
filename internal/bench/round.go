package bench

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"

	"github.com/carpooldb/carpool/internal/bench/load"
	"github.com/carpooldb/carpool/internal/bench/probe"
	"github.com/carpooldb/carpool/internal/bench/report"
)

var percentiles = []float64{50, 75, 90, 95, 99, 99.5, 99.9, 99.95, 99.99, 100}

// usages returns the CPU time of the target's processes, followed by the generator's own.
func (s *targetRun) usages() (all []probe.Usage, _ error) {
	for _, pid := range s.PIDs {
		usage, err := probe.UsageOf(pid)
		if err != nil {
			return []probe.Usage{probe.OwnUsage()}, err
		}
		all = append(all, usage)
	}
	return append(all, probe.OwnUsage()), nil
}

// counters returns the server's status counters, or nil if it has none or refuses them, as a proxy may.
func (s *targetRun) counters(ctx context.Context) map[string]int64 {
	if s.status == nil {
		return nil
	}
	values, _ := probe.Status(ctx, s.status)
	return values
}

// measure runs one round, with new connections and a warm-up.
func (b *Bench) measure(ctx context.Context, s *targetRun, clients int, label string) error {
	group, err := load.Connect(ctx, s.plan, clients, b.Load)
	if err != nil {
		return fmt.Errorf("with %d clients: %w", clients, err)
	}
	defer group.Close()
	hide := b.showLive(label, group)
	warm := group.WarmUp(b.WarmUp)
	// Reading the counters raises some of them. Two readings show by how much, and that is left out.
	earlier, countersBefore := s.counters(ctx), s.counters(ctx)
	for name, was := range earlier {
		if now, ok := countersBefore[name]; ok {
			countersBefore[name] += now - was
		}
	}
	addMerging := b.watchMerging(ctx, s)
	before, _ := s.usages() // a process that has gone is left out
	m := group.Run(b.Duration)
	after, _ := s.usages()
	merging := addMerging(s.mergingSoFar(clients))
	countersAfter := s.counters(ctx)
	hide()
	if ctx.Err() != nil {
		return ctx.Err()
	} else if m.Outage != nil {
		return m.Outage
	} else if m.Requests == 0 && m.FirstError != nil {
		return fmt.Errorf("no request succeeded: %w", m.FirstError)
	}
	round := newRound(m, before, after)
	round.Connections -= warm.Connections
	if group.KeepsConnections() { // each client keeps one connection from the warm-up
		round.Connections += min(warm.Connections, int64(clients))
	}
	fmt.Fprintf(b.Progress, "%s: %s/s, p99 %s ms, %d errors\n", label, report.Number(round.PerSecond), report.Number(round.P99), round.Errors)
	b.warn(s, clients, group.Threads(), m, round)
	s.addRound(clients, round, m, countersBefore, countersAfter)
	s.result.Point(clients).Merging = merging
	return nil
}

// mergingSoFar returns what the target merged in the earlier rounds with so many clients, or nil.
func (s *targetRun) mergingSoFar(clients int) *report.Merging {
	if p := s.result.Point(clients); p != nil {
		return p.Merging
	}
	return nil
}

func millis(nanoseconds int64) float64 { return float64(nanoseconds/100) / 1e4 }

func newRound(m load.Measurement, before, after []probe.Usage) report.Round {
	each := func(before, after probe.Usage) report.CPU {
		micros := func(d time.Duration) float64 { return float64(d) / 1e3 / float64(max(m.Requests, 1)) }
		return report.CPU{Name: after.Name, User: micros(after.User - before.User), System: micros(after.System - before.System)}
	}
	round := report.Round{
		Seconds: m.Elapsed.Seconds(), Requests: m.Requests, PerSecond: float64(m.Requests) / m.Elapsed.Seconds(),
		Errors: m.Errors, Misses: m.Misses, Unsent: m.Unsent, Connections: m.Connections,
		P50: millis(m.Latency.ValueAtPercentile(50)), P99: millis(m.Latency.ValueAtPercentile(99)),
		Generator: each(before[len(before)-1], after[len(after)-1]),
	}
	for i := range min(len(before), len(after)) - 1 {
		round.Processes = append(round.Processes, each(before[i], after[i]))
	}
	return round
}

func (s *targetRun) addRound(clients int, round report.Round, m load.Measurement, before, after map[string]int64) {
	p := s.result.Point(clients)
	if p == nil {
		p = &report.Point{Clients: clients}
		s.result.Points = append(s.result.Points, p)
	}
	s.latency.Merge(m.Latency)
	encoded, _ := s.latency.EncodeV2() // it writes only to memory
	p.Rounds = append(p.Rounds, round)
	p.Histogram = string(encoded)
	p.Latency = nil
	for _, percentile := range percentiles {
		p.Latency = append(p.Latency, report.Percentile{Percentile: percentile, Millis: millis(s.latency.ValueAtPercentile(percentile))})
	}
	for name, was := range before {
		if p.Status == nil {
			p.Status = map[string]int64{}
		}
		if after[name] > was {
			p.Status[name] += after[name] - was
		}
	}
}

// warn reports what makes a round's figures doubtful. The text is the same in every round, so that Result.Warn keeps one copy.
func (b *Bench) warn(s *targetRun, clients, threads int, m load.Measurement, round report.Round) {
	const busy, mostUnsent, mostLate = 0.85, 0.01, time.Millisecond
	where := s.Name + " with " + report.Clients(clients)
	own := round.Generator.Total() * round.PerSecond / 1e6
	targets := round.TargetCPU().Total() * round.PerSecond / 1e6
	switch {
	case own > busy*float64(threads):
		b.result.Warn("%s: the generator is the bottleneck, with every thread busy; it has one for each client, up to --threads", where)
	case own > targets && own+targets > busy*float64(runtime.NumCPU()):
		b.result.Warn("%s: the generator is the bottleneck, taking more of this busy machine than the target; run it on another", where)
	case m.Late > mostLate*time.Duration(m.Requests+m.Errors):
		b.result.Warn("%s: the generator is the bottleneck, waking over %s late, which counts in the latency", where, mostLate)
	}
	if float64(m.Unsent) > mostUnsent*float64(m.Requests) {
		b.result.Warn("%s: the rate was not kept up, so latency grows with the length of a round", where)
	}
	if b.Kind == "kv" && !b.Setup && m.Misses > m.Requests/2 {
		b.result.Warn("%s: most reads found no value; --setup gives every key one", s.Name)
	}
	said := where + " had errors, such as: "
	if m.FirstError != nil && !slices.ContainsFunc(b.result.Warnings, func(w string) bool { return strings.HasPrefix(w, said) }) {
		b.result.Warn("%s%.300v", said, m.FirstError)
	}
}

// showLive keeps the current rate on the terminal's last line, until hide is called.
func (b *Bench) showLive(label string, group *load.Group) (hide func()) {
	if !b.Terminal {
		return func() {}
	}
	const every, wipe = 500 * time.Millisecond, "\r\x1b[K"
	stop := make(chan struct{})
	go func() {
		ticks := time.Tick(every)
		for last := int64(0); ; {
			select {
			case <-stop:
				return
			case <-ticks:
				now := group.Answered()
				fmt.Fprintf(b.Progress, "%s%s: %s/s", wipe, label, report.Number(float64(now-last)/every.Seconds()))
				last = now
			}
		}
	}()
	return func() {
		stop <- struct{}{}
		fmt.Fprint(b.Progress, wipe)
	}
}

// profile runs two extra rounds with the most clients, because profiling slows the target and would spoil a measured round.
// Allocations get a round of their own, since taking a CPU profile allocates.
func (b *Bench) profile(ctx context.Context, s *targetRun) error {
	clients := b.mostClients()
	seconds := int(math.Ceil(b.Duration.Seconds()))
	fmt.Fprintf(b.Progress, "%d clients, profiling %s\n", clients, s.Name)
	group, err := load.Connect(ctx, s.plan, clients, b.Load)
	if err != nil {
		return err
	}
	defer group.Close()
	group.WarmUp(b.WarmUp)
	before, err := s.Profiler.Heap(ctx)
	if err != nil {
		return err
	}
	allocating := group.Run(b.Duration)
	allocations, err := s.Profiler.Heap(ctx)
	if err == nil {
		allocations, err = probe.Since(before, allocations)
	}
	if err != nil {
		return err
	}
	measured := make(chan load.Measurement, 1)
	go func() { measured <- group.Run(time.Duration(seconds) * time.Second) }()
	cpu, err := s.Profiler.CPU(ctx, seconds)
	running := <-measured
	if err == nil && ctx.Err() == nil {
		s.result.Profile = &report.Profile{
			Clients: clients, CPU: perRequest(cpu, "cpu", 1e3*float64(running.Requests)), Bytes: perRequest(allocations, "alloc_space", float64(allocating.Requests)),
		}
		err = cmp.Or(b.save(s, "cpu", cpu), b.save(s, "allocs", allocations))
	}
	return err
}

func perRequest(p *profile.Profile, kind string, divisor float64) map[string]float64 {
	costs := map[string]float64{}
	for function, sum := range probe.ByFunction(p, kind) {
		if sum > 0 {
			costs[function] = float64(sum) / max(divisor, 1)
		}
	}
	return costs
}

func (b *Bench) save(s *targetRun, kind string, p *profile.Profile) error {
	if b.ProfilePrefix == "" {
		return nil
	}
	var data bytes.Buffer
	if err := p.Write(&data); err != nil {
		return err
	}
	return os.WriteFile(fmt.Sprintf("%s.%s.%s.pprof", b.ProfilePrefix, strings.NewReplacer("/", "_", ":", "_").Replace(s.Name), kind), data.Bytes(), 0o644)
}
