package main

import (
	"fmt"
	"io"
	"slices"
)

// A row sums up one target's rounds at one client count.
type row struct {
	load    string // in a table that has several
	clients int
	target  string
	sample  // the median of each figure
	spread  float64

	toFirst       float64 // the ratio to the first target
	toHAProxy     float64 // zero if that was not run
	serverToFirst float64 // the ratio of the servers' CPU time to the first target's, or zero if there is no server
}

func summarise(clients int, targets []string, samples map[string][]sample) []row {
	var rows []row
	for _, name := range targets {
		own := samples[name]
		rows = append(rows, row{
			clients: clients,
			target:  name,
			sample: sample{
				perSecond:    medianOf(own, rate),
				p99Millis:    medianOf(own, func(s sample) float64 { return s.p99Millis }),
				proxyMicros:  medianOf(own, proxyCPU),
				serverMicros: medianOf(own, serverCPU),
				logins:       medianOf(own, func(s sample) float64 { return s.logins }),
				statements:   medianOf(own, func(s sample) float64 { return s.statements }),
				mergedShare:  medianOf(own, func(s sample) float64 { return s.mergedShare }),
			},
			spread:        spread(own),
			toFirst:       medianRatio(own, samples[targets[0]], rate),
			toHAProxy:     medianRatio(own, samples[haproxy], rate),
			serverToFirst: medianRatio(own, samples[targets[0]], serverCPU),
		})
	}
	return rows
}

// spread is the range of the rates over their median.
func spread(samples []sample) float64 {
	rates := figures(samples, rate)
	return (slices.Max(rates) - slices.Min(rates)) / median(rates)
}

func figures(samples []sample, figure func(sample) float64) []float64 {
	var values []float64
	for _, s := range samples {
		values = append(values, figure(s))
	}
	return values
}

// medianRatio divides within each round, which cancels a slow spell of the machine. It is zero if the others lack the figure.
func medianRatio(samples, others []sample, figure func(sample) float64) float64 {
	if len(others) == 0 || medianOf(others, figure) == 0 {
		return 0
	}
	var ratios []float64
	for round, s := range samples {
		ratios = append(ratios, figure(s)/figure(others[round]))
	}
	return median(ratios)
}

func medianOf(samples []sample, figure func(sample) float64) float64 {
	return median(figures(samples, figure))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// printComparison sets this checkout against the baseline. The CPU time is the proxy's and the servers' together.
func printComparison(w io.Writer, load loadSpec, own, others []sample) {
	allCPU := func(s sample) float64 { return s.proxyMicros + s.serverMicros }
	fmt.Fprintf(w, "against the baseline: %s, %d clients: %.3f× its rate (spreads %.0f%% and %.0f%%), %.3f× its CPU time for a request\n",
		load.name, load.clients, medianRatio(own, others, rate), 100*spread(own), 100*spread(others), medianRatio(own, others, allCPU))
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }
