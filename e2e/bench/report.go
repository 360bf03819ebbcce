package main

import (
	"fmt"
	"io"
	"slices"
)

// A row sums up one target's rounds at one client count.
type row struct {
	clients int
	target  string
	sample  // the median of each figure
	spread  float64

	toFirst   float64 // the ratio to the first target
	toHAProxy float64 // zero if that was not run
}

func summarise(clients int, targets []string, samples map[string][]sample) []row {
	var rows []row
	for _, name := range targets {
		own := samples[name]
		rows = append(rows, row{
			clients: clients,
			target:  name,
			sample: sample{
				perSecond:    median(figures(own, rate)),
				p99Millis:    median(figures(own, func(s sample) float64 { return s.p99Millis })),
				proxyMicros:  median(figures(own, func(s sample) float64 { return s.proxyMicros })),
				serverMicros: median(figures(own, func(s sample) float64 { return s.serverMicros })),
			},
			spread:    spread(own),
			toFirst:   medianRatio(own, samples[targets[0]], rate),
			toHAProxy: medianRatio(own, samples[haproxy], rate),
		})
	}
	return rows
}

func rate(s sample) float64 { return s.perSecond }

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

// medianRatio divides within each round, which cancels a slow spell of the machine.
func medianRatio(samples, baseline []sample, figure func(sample) float64) float64 {
	if len(baseline) == 0 {
		return 0
	}
	var ratios []float64
	for round, s := range samples {
		ratios = append(ratios, figure(s)/figure(baseline[round]))
	}
	return median(ratios)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func printTable(w io.Writer, rows []row) {
	fmt.Fprintf(w, "\n| Clients | Target  | Queries/s | Spread | × %-6s | × HAProxy |  p99 ms | Proxy µs/query | Server µs/query |\n", rows[0].target)
	fmt.Fprintln(w, "|--------:|---------|----------:|-------:|---------:|----------:|--------:|---------------:|----------------:|")
	for _, r := range rows {
		fmt.Fprintf(w, "| %7d | %-7s | %9.0f | %5.0f%% | %8.2f | %9s | %7.2f | %14s | %15.1f |\n",
			r.clients, r.target, r.perSecond, 100*r.spread, r.toFirst, orDash("%.2f", r.toHAProxy),
			r.p99Millis, orDash("%.1f", r.proxyMicros), r.serverMicros)
	}
}

func orDash(format string, value float64) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprintf(format, value)
}
