package main

import (
	"fmt"
	"io"
	"slices"
)

// A kvRow is both servers' rounds of one load.
type kvRow struct {
	load    kvLoad
	clients int
	samples map[string][]sample
}

func printKVTables(w io.Writer, c kvCase, r *kvRig, rows []kvRow) {
	fmt.Fprintf(w, "\n### %s\n\n`valkey-benchmark` over %d keys or members, with %d-byte values. Neither server writes to disk.\n", c.name, r.keys, valueBytes)
	if c.loads[0].unix {
		fmt.Fprintln(w, "Clients use a Unix socket.")
	}
	if c.loads[0].reconnect {
		fmt.Fprintln(w, "Each request has a connection of its own.")
	}
	fmt.Fprintf(w, "Versions: %s\n\n", r.versions)
	fmt.Fprintln(w, "| Command | Pipeline | Clients | Target  | Requests/s | Spread | × Valkey | CPU µs/request | × Valkey's CPU | p99 ms | p99.9 ms |")
	fmt.Fprintln(w, "|---------|---------:|--------:|---------|-----------:|-------:|---------:|---------------:|---------------:|-------:|---------:|")
	for _, row := range rows {
		row.print(w)
	}
	if !c.filled {
		return
	}
	fmt.Fprintln(w, "\n| Target  | Resident MiB, empty | Filled | After the rounds | Bytes/key, filled | After the rounds |")
	fmt.Fprintln(w, "|---------|--------------------:|-------:|-----------------:|------------------:|-----------------:|")
	for _, t := range kvTargets {
		resident := r.servers[t.name].resident
		perKey := func(i int) float64 { return float64(resident[i]-resident[0]) / float64(r.keys) }
		fmt.Fprintf(w, "| %-7s | %19d | %6d | %16d | %17.1f | %16.1f |\n",
			t.name, resident[0]>>20, resident[1]>>20, resident[2]>>20, perKey(1), perKey(2))
	}
	fmt.Fprintln(w, "\nBytes per key leave out what the empty server held.")
}

func (r kvRow) print(w io.Writer) {
	cpu := func(s sample) float64 { return s.serverMicros }
	for _, t := range kvTargets {
		own, baseline := r.samples[t.name], r.samples[valkey]
		rates := figures(own, rate)
		fmt.Fprintf(w, "| %-7s | %8d | %7d | %-7s | %10.0f | %5.0f%% | %8.2f | %14.2f | %14.2f | %6.2f | %8.2f |\n",
			r.load.name(), r.load.pipeline, r.clients, t.name,
			median(rates), 100*(slices.Max(rates)-slices.Min(rates))/median(rates), medianRatio(own, baseline, rate),
			median(figures(own, cpu)), medianRatio(own, baseline, cpu),
			median(figures(own, func(s sample) float64 { return s.p99Millis })),
			median(figures(own, func(s sample) float64 { return s.p999Millis })))
	}
}
