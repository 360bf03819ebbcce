package main

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const warmUp = time.Second

// A loadSpec is one run of a load.
type loadSpec struct {
	name     string
	sysbench []string // the script and its flags, if sysbench sends the load
	clients  int
	duration time.Duration
}

// A loadResult is what the clients of one run saw.
type loadResult struct {
	queries    float64 // or events, or pages
	selects    float64
	perSecond  float64
	p99Millis  float64
	p999Millis float64 // in the kv cases
}

// A sample is one measurement of one target.
type sample struct {
	perSecond    float64
	p99Millis    float64
	proxyMicros  float64 // CPU time per query
	serverMicros float64
	p999Millis   float64 // in the kv cases

	// These come from measureWithCounters.
	logins, statements float64 // that reach the server, per query or page
	mergedShare        float64 // of the SELECTs

	// These are for the transfers case.
	sumsPerSecond, wrongSumShare float64
}

func rate(s sample) float64      { return s.perSecond }
func proxyCPU(s sample) float64  { return s.proxyMicros }
func serverCPU(s sample) float64 { return s.serverMicros }

type cpuUsed struct {
	proxy, server time.Duration
}

func newSample(result loadResult, before, after cpuUsed) sample {
	return sample{
		perSecond:    result.perSecond,
		p99Millis:    result.p99Millis,
		p999Millis:   result.p999Millis,
		proxyMicros:  float64((after.proxy - before.proxy).Microseconds()) / result.queries,
		serverMicros: float64((after.server - before.server).Microseconds()) / result.queries,
	}
}

// runRounds returns each target's samples, one a round. Every round visits all
// the targets, starting one further on, so that drift in the machine's speed
// and the effect of going first fall on all alike.
func runRounds(targets []target, rounds int, load loadSpec, progress io.Writer, measure func(target, loadSpec) (sample, error)) (map[string][]sample, error) {
	warming := load
	warming.duration = warmUp
	for _, t := range targets {
		if _, err := measure(t, warming); err != nil {
			return nil, fmt.Errorf("%s, %d clients, warming up %s: %w", load.name, load.clients, t.name, err)
		}
	}
	samples := map[string][]sample{}
	for round := range rounds {
		for i := range targets {
			t := targets[(round+i)%len(targets)]
			label := fmt.Sprintf("%s, %d clients, round %d, %s", load.name, load.clients, round+1, t.name)
			s, err := measure(t, load)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", label, err)
			}
			fmt.Fprintf(progress, "%s: %.0f a second\n", label, s.perSecond)
			samples[t.name] = append(samples[t.name], s)
		}
	}
	if len(samples[baseline]) > 0 {
		printComparison(progress, load, samples[carpool], samples[baseline])
	}
	return samples, nil
}

// runClients runs a function for each client until a deadline. Each returns how many queries it completed.
func runClients(load loadSpec, run func(client int, deadline time.Time) (int, error)) (loadResult, error) {
	var running sync.WaitGroup
	var done atomic.Int64
	errs := make([]error, load.clients)
	began := time.Now()
	for i := range load.clients {
		running.Go(func() {
			n, err := run(i, began.Add(load.duration))
			errs[i] = err
			done.Add(int64(n))
		})
	}
	running.Wait()
	if err := errors.Join(errs...); err != nil {
		return loadResult{}, fmt.Errorf("%.500w", err)
	}
	queries := float64(done.Load())
	return loadResult{queries: queries, perSecond: queries / time.Since(began).Seconds()}, nil
}
