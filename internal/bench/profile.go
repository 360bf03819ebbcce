package bench

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/google/pprof/profile"

	"github.com/carpooldb/carpool/internal/bench/load"
	"github.com/carpooldb/carpool/internal/bench/probe"
	"github.com/carpooldb/carpool/internal/bench/report"
)

// profile has two rounds of its own with the most clients. Profiling slows a program, and a CPU profile allocates.
func (b *Bench) profile(ctx context.Context, s *subject) error {
	clients, seconds := b.Clients[len(b.Clients)-1], int(math.Ceil(b.Duration.Seconds()))
	fmt.Fprintf(b.Progress, "%d clients, profiling %s\n", clients, s.Name)
	crowd, err := load.Gather(ctx, s.plan, clients, b.Load)
	if err != nil {
		return err
	}
	defer crowd.Close()
	crowd.Run(b.WarmUp)
	before, err := s.Profiler.Heap(ctx)
	if err != nil {
		return err
	}
	allocating := crowd.Run(b.Duration)
	allocations, err := s.Profiler.Heap(ctx)
	if err == nil {
		allocations, err = probe.Since(before, allocations)
	}
	if err != nil {
		return err
	}
	measured := make(chan load.Measurement, 1)
	go func() { measured <- crowd.Run(time.Duration(seconds) * time.Second) }()
	cpu, err := s.Profiler.CPU(ctx, seconds)
	if running := <-measured; err == nil && ctx.Err() == nil {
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

func (b *Bench) save(s *subject, kind string, p *profile.Profile) error {
	if b.ProfilePrefix == "" {
		return nil
	}
	var data bytes.Buffer
	if err := p.Write(&data); err != nil {
		return err
	}
	return os.WriteFile(fmt.Sprintf("%s.%s.%s.pprof", b.ProfilePrefix, strings.NewReplacer("/", "_", ":", "_").Replace(s.Name), kind), data.Bytes(), 0o644)
}
