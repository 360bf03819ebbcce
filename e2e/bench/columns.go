package main

import (
	"io"
	"slices"
)

// These are the columns that several cases' tables have. The parameter first is the name of the target that ratios are to.

var (
	haproxyColumn = optionalColumn("× HAProxy", "%.2f", func(r row) float64 { return r.toHAProxy })
	p99Column     = figureColumn("p99 ms", "%.2f", func(r row) float64 { return r.p99Millis })
	mergedColumn  = column{heading: "SELECTs merged", cell: mergedCell}
)

// mergedCell tells a build of Carpool that merged nothing from a target that cannot merge.
func mergedCell(r row) string {
	if !isBuild(r.target) {
		return "-"
	}
	return percent(r.mergedShare)
}

// rateColumns begin every table of throughput.
func rateColumns(heading, first string) []column {
	return []column{
		figureColumn("Clients", "%.0f", func(r row) float64 { return float64(r.clients) }),
		textColumn("Target", func(r row) string { return r.target }),
		figureColumn(heading, "%.0f", func(r row) float64 { return r.perSecond }),
		{heading: "Spread", cell: func(r row) string { return percent(r.spread) }},
		figureColumn("× "+first, "%.2f", func(r row) float64 { return r.toFirst }),
	}
}

func proxyColumn(heading, format string) column {
	return optionalColumn(heading, format, func(r row) float64 { return r.proxyMicros })
}

// serverColumns show the CPU time that a request costs the servers, and its ratio to what it costs the first target's.
func serverColumns(heading, format, first string) []column {
	return []column{
		optionalColumn(heading, format, func(r row) float64 { return r.serverMicros }),
		optionalColumn("× "+first+"'s", "%.2f", func(r row) float64 { return r.serverToFirst }),
	}
}

// queryColumns are those of a table whose unit is a query.
func queryColumns(first string) []column {
	return slices.Concat(
		rateColumns("Queries/s", first),
		[]column{haproxyColumn, p99Column, proxyColumn("Proxy µs/query", "%.1f")},
		serverColumns("Server µs/query", "%.1f", first),
	)
}

func printTable(w io.Writer, rows []row) {
	printColumns(w, queryColumns(rows[0].target), rows)
}
