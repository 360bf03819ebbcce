package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
)

// A row sums up one target's rounds at one client count.
type row struct {
	clients int
	target  string
	sample          // the median of each figure
	spread  float64 // the range of the query rates, over their median

	toDirect, toHAProxy, toBare float64 // zero if that target was not run
}

func summarise(clients int, targets []string, samples map[string][]sample) []row {
	var rows []row
	for _, name := range targets {
		own := samples[name]
		rates := figures(own, rate)
		rows = append(rows, row{
			clients: clients,
			target:  name,
			sample: sample{
				perSecond:    median(rates),
				p99Millis:    median(figures(own, func(s sample) float64 { return s.p99Millis })),
				proxyMicros:  median(figures(own, func(s sample) float64 { return s.proxyMicros })),
				serverMicros: median(figures(own, func(s sample) float64 { return s.serverMicros })),
			},
			spread:    (slices.Max(rates) - slices.Min(rates)) / median(rates),
			toDirect:  medianRatio(own, samples[direct], rate),
			toHAProxy: medianRatio(own, samples[haproxy], rate),
			toBare:    medianRatio(own, samples[bare], rate),
		})
	}
	return rows
}

func rate(s sample) float64 { return s.perSecond }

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

func printTable(w io.Writer, c benchCase, rows []row) {
	fmt.Fprintf(w, "\n### %s\n\n`sysbench %s`, one table of %d rows.\n\n", c.name, strings.Join(c.sysbench, " "), tableRows)
	if c.sharded {
		fmt.Fprintf(w, "Carpool has it in %d shards on two servers, whose CPU time is summed. Direct is one unsharded server.\n\n", shardCount)
	}
	baseline := "× direct"
	if c.steered {
		baseline = "  × bare"
		fmt.Fprintf(w, "Carpool has its statistics and slow log, %d blocked shapes and an allow list. Bare is Carpool with none of them.\n\n", blockedShapes)
	}
	fmt.Fprintln(w, "| Clients | Target  | Queries/s | Spread | "+baseline+" | × HAProxy |  p99 ms | Proxy µs/query | Server µs/query |")
	fmt.Fprintln(w, "|--------:|---------|----------:|-------:|---------:|----------:|--------:|---------------:|----------------:|")
	for _, r := range rows {
		fmt.Fprintf(w, "| %7d | %-7s | %9.0f | %5.0f%% | %8s | %9s | %7.2f | %14s | %15.1f |\n",
			r.clients, r.target, r.perSecond, 100*r.spread, orDash("%.2f", cmp.Or(r.toDirect, r.toBare)), orDash("%.2f", r.toHAProxy),
			r.p99Millis, orDash("%.1f", r.proxyMicros), r.serverMicros)
	}
}

func orDash(format string, value float64) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprintf(format, value)
}
