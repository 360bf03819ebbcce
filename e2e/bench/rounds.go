package main

import (
	"fmt"
	"io"
	"time"
)

const warmUp = time.Second

// A sample is one measurement of one target.
type sample struct {
	perSecond    float64
	p99Millis    float64
	proxyMicros  float64 // CPU time per query
	serverMicros float64
	p999Millis   float64 // in the kv cases
}

type cpuUsed struct {
	proxy, server time.Duration
}

func newSample(result sysbenchResult, before, after cpuUsed) sample {
	return sample{
		perSecond:    result.perSecond,
		p99Millis:    result.p99Millis,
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
			fmt.Fprintf(progress, "%s: %.0f queries/s\n", label, s.perSecond)
			samples[t.name] = append(samples[t.name], s)
		}
	}
	return samples, nil
}
