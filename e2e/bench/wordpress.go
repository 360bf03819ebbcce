package main

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/e2e/internal/wordpress"
	"github.com/carpooldb/carpool/internal/testbed"
)

const wordpressClients = 32

// A recording is the database traffic of some visits to WordPress.
type recording struct {
	pages []wordpress.Page
	rows  []int // how many each page reads over a direct connection
}

func blogAt(addr string) wordpress.Database {
	return wordpress.Database{Addr: addr, Name: "wordpress", User: testbed.AdminUser, Password: testbed.AdminPassword}
}

func runWordPressCase(ctx context.Context, r *rig) error {
	fmt.Fprintf(r.progress, "wordpress: starting %s, installing WordPress and recording its pages\n", r.flavor)
	server, err := r.startServer(ctx, "wordpress", sqlServerFlags("--character-set-server=utf8mb4")...)
	if err != nil {
		return err
	}
	rec, err := record(ctx, blogAt(server.Addr))
	if err != nil {
		return err
	}
	if err := r.addProxies(ctx, server); err != nil {
		return err
	}
	if r.hold {
		// No other program can send this load, so it runs for as long as the servers are held.
		own := r.targets[len(r.targets)-1]
		fmt.Fprintf(r.results, "\ncarpool: %s, pid %d, server pid %d\nThe pages are replayed until Ctrl-C.\n", own.addr, own.proxy.pid(), server.PID())
		_, err := rec.replay(ctx, own.addr, loadSpec{clients: r.clientsOr(wordpressClients)[0], duration: 24 * time.Hour})
		return err
	}

	fmt.Fprintf(r.results, "Clients replay the database traffic of %d visits to WordPress, with a new connection for each page, in %s. Versions: %s.\n\n",
		len(rec.pages), r.describeRounds(), strings.Join(r.versions, ", "))
	fmt.Fprintln(r.results, "| Clients | Target | Pages/s | Spread | × direct | × HAProxy | Proxy µs/page | Server µs/page | × direct's | Server logins/page | Server statements/page | SELECTs merged |")
	fmt.Fprintln(r.results, "|--:|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|")
	for _, clients := range r.clientsOr(wordpressClients) {
		load := loadSpec{name: "wordpress", clients: clients, duration: r.duration}
		samples, err := runRounds(r.targets, r.rounds, load, r.progress, func(t target, load loadSpec) (sample, error) {
			return t.measureWithCounters(ctx, func() (loadResult, error) { return rec.replay(ctx, t.addr, load) })
		})
		if err != nil {
			return err
		}
		for _, row := range summarise(clients, namesOf(r.targets), samples) {
			own := samples[row.target]
			fmt.Fprintf(r.results, "| %d | %s | %.0f | %.0f%% | %.2f | %.2f | %s | %.0f | %.2f | %.3f | %.1f | %s |\n",
				clients, row.target, row.perSecond, 100*row.spread, row.toFirst, row.toHAProxy, orDash("%.0f", row.proxyMicros),
				row.serverMicros, medianRatio(own, samples[direct], serverCPU),
				medianOf(own, func(s sample) float64 { return s.logins }),
				medianOf(own, func(s sample) float64 { return s.statements }),
				orDash("%.0f%%", 100*medianOf(own, func(s sample) float64 { return s.mergedShare })))
		}
	}
	return nil
}

func record(ctx context.Context, db wordpress.Database) (recording, error) {
	paths, err := wordpress.Install(ctx, db)
	if err != nil {
		return recording{}, err
	}
	pages, err := wordpress.Record(ctx, db, paths)
	if err != nil {
		return recording{}, err
	}
	rec := recording{pages: pages, rows: make([]int, len(pages))}
	replayer := wordpress.NewReplayer(db)
	for i := range pages {
		rec.rows[i], err = replayer.Replay(&pages[i])
		if err != nil {
			return recording{}, err
		}
	}
	return rec, nil
}

// replay has each client go round the pages, from a start of its own. It counts a page as a query, and also counts the SELECTs.
func (rec recording) replay(ctx context.Context, addr string, load loadSpec) (loadResult, error) {
	var selects atomic.Int64
	result, err := runClients(load, func(client int, deadline time.Time) (int, error) {
		replayer := wordpress.NewReplayer(blogAt(addr))
		first := client * len(rec.pages) / load.clients
		done := 0
		for ; time.Now().Before(deadline) && ctx.Err() == nil; done++ {
			i := (first + done) % len(rec.pages)
			page := &rec.pages[i]
			rows, err := replayer.Replay(page)
			if err != nil {
				return done, err
			}
			if rows != rec.rows[i] {
				return done, fmt.Errorf("%s read %d rows, and %d over a direct connection", page.Path, rows, rec.rows[i])
			}
			selects.Add(int64(len(page.Selects)))
		}
		return done, nil
	})
	result.selects = float64(selects.Load())
	return result, err
}
