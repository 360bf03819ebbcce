package bench

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/bench/load"
	"github.com/carpooldb/carpool/internal/bench/probe"
	"github.com/carpooldb/carpool/internal/bench/report"
)

var percentiles = []float64{50, 75, 90, 95, 99, 99.5, 99.9, 99.95, 99.99, 100}

// usages has the generator's last.
func (s *subject) usages() (all []probe.Usage, _ error) {
	for _, pid := range s.PIDs {
		usage, err := probe.UsageOf(pid)
		if err != nil {
			return []probe.Usage{probe.OwnUsage()}, err
		}
		all = append(all, usage)
	}
	return append(all, probe.OwnUsage()), nil
}

// counters returns nil if there are none to be had. A proxy may refuse to say.
func (s *subject) counters(ctx context.Context) map[string]int64 {
	if s.status == nil {
		return nil
	}
	values, _ := probe.Status(ctx, s.status)
	return values
}

func (b *Bench) measure(ctx context.Context, s *subject, clients int, label string) error {
	crowd, err := load.Gather(ctx, s.plan, clients, b.Load)
	if err != nil {
		return fmt.Errorf("with %d clients: %w", clients, err)
	}
	defer crowd.Close()
	hide := b.showLive(label, crowd)
	warm := crowd.Run(b.WarmUp)
	earlier, countersBefore := s.counters(ctx), s.counters(ctx)
	for name, was := range earlier { // reading them moves some, by about as much each time
		if now, ok := countersBefore[name]; ok {
			countersBefore[name] += now - was
		}
	}
	before, _ := s.usages() // a process that has gone is left out
	m := crowd.Run(b.Duration)
	after, _ := s.usages()
	countersAfter := s.counters(ctx)
	if hide(); ctx.Err() != nil {
		return ctx.Err()
	} else if m.Requests == 0 && m.FirstError != nil {
		return fmt.Errorf("no request succeeded: %w", m.FirstError)
	}
	round := newRound(m, before, after)
	if round.Connections -= warm.Connections - min(warm.Connections, int64(clients)); b.Load.Reconnect { // those of the warm-up, unless they last
		round.Connections = m.Connections - warm.Connections
	}
	fmt.Fprintf(b.Progress, "%s: %s/s, p99 %s ms, %d errors\n", label, report.Number(round.PerSecond), report.Number(round.P99), round.Errors)
	b.warn(s, clients, crowd.Threads(), m, round)
	s.keep(clients, round, m, countersBefore, countersAfter)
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

func (s *subject) keep(clients int, round report.Round, m load.Measurement, before, after map[string]int64) {
	p := s.result.Point(clients)
	if p == nil {
		p = &report.Point{Clients: clients}
		s.result.Points = append(s.result.Points, p)
	}
	s.latency.Merge(m.Latency)
	encoded, _ := s.latency.EncodeV2() // it writes only to memory
	p.Rounds, p.Histogram, p.Latency = append(p.Rounds, round), string(encoded), nil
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

// warn words each kind of trouble the same in every round, so that it is said once.
func (b *Bench) warn(s *subject, clients, threads int, m load.Measurement, round report.Round) {
	const busy, mostUnsent, mostLate = 0.85, 0.01, time.Millisecond
	where := s.Name + " with " + report.Clients(clients)
	own, targets := round.Generator.Total()*round.PerSecond/1e6, round.TargetCPU().Total()*round.PerSecond/1e6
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

// showLive rewrites a line on a terminal until it is told to hide it.
func (b *Bench) showLive(label string, crowd *load.Crowd) (hide func()) {
	if !b.Terminal {
		return func() {}
	}
	const every, wipe = 500 * time.Millisecond, "\r\x1b[K"
	stop, ticker := make(chan struct{}), time.NewTicker(every)
	go func() {
		for last := int64(0); ; {
			select {
			case <-stop:
				return
			case <-ticker.C:
				now := crowd.Answered()
				fmt.Fprintf(b.Progress, "%s%s: %s/s", wipe, label, report.Number(float64(now-last)/every.Seconds()))
				last = now
			}
		}
	}()
	return func() {
		stop <- struct{}{}
		ticker.Stop()
		fmt.Fprint(b.Progress, wipe)
	}
}
