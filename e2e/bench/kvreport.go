package main

import (
	"fmt"
	"io"
)

// A kvRow is the servers' rounds of one load.
type kvRow struct {
	load    kvLoad
	clients int
	samples map[string][]sample
}

func printKVTables(w io.Writer, c kvCase, r *kvRig, rows []kvRow) {
	fmt.Fprintf(w, "`valkey-benchmark` over %d keys or members with %d-byte values, in %s, against Valkey %s.\n", r.keys, valueBytes, r.describeRounds(), r.version)
	if c.loads[0].unix {
		fmt.Fprintln(w, "Clients use a Unix socket.")
	}
	if c.loads[0].reconnect {
		fmt.Fprintln(w, "Each request has a connection of its own.")
	}
	fmt.Fprintln(w, "\n| Command | Pipeline | Clients | Requests/s | Spread | × Valkey | × its CPU | p99.9 ms |\n|---|--:|--:|--:|--:|--:|--:|--:|")
	for _, row := range rows {
		row.print(w)
	}
	if !c.reportsMemory {
		return
	}
	fmt.Fprintln(w, "\n| Resident memory | Empty | Filled | After the rounds |\n|---|--:|--:|--:|")
	for _, t := range r.targets {
		resident := r.servers[t.name].resident
		used := func(i int) string {
			return fmt.Sprintf("%d MiB, %d bytes a key", resident[i]>>20, (resident[i]-resident[0])/r.keys)
		}
		fmt.Fprintf(w, "| %s | %d MiB | %s | %s |\n", t.name, resident[0]>>20, used(1), used(2))
	}
}

func (r kvRow) print(w io.Writer) {
	theirs, ours := r.samples[valkey], r.samples[carpool]
	tail := func(s sample) float64 { return s.p999Millis }
	fmt.Fprintf(w, "| %s | %d | %d | %.0f, %.0f | %.0f%%, %.0f%% | %.2f | %.2f | %.2f, %.2f |\n",
		r.load.name(), r.load.pipeline, r.clients,
		medianOf(theirs, rate), medianOf(ours, rate), 100*spread(theirs), 100*spread(ours),
		medianRatio(ours, theirs, rate), medianRatio(ours, theirs, serverCPU), medianOf(theirs, tail), medianOf(ours, tail))
}
