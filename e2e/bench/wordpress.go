package main

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/carpooldb/carpool/e2e/internal/wordpress"
	"github.com/carpooldb/carpool/internal/bench/probe"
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
		_, _, err := rec.replay(ctx, own.addr, loadSpec{clients: r.clientsOr(wordpressClients)[0], duration: 24 * time.Hour})
		return err
	}

	fmt.Fprintf(r.results, "Clients replay the database traffic of %d visits to WordPress, with a new connection for each page, in %s. Versions: %s.\n\n",
		len(rec.pages), r.describeRounds(), strings.Join(r.versions, ", "))
	fmt.Fprintln(r.results, "| Clients | Target | Pages/s | Spread | × direct | × HAProxy | Proxy µs/page | Server µs/page | × direct's | Server logins/page | Server statements/page | SELECTs merged |")
	fmt.Fprintln(r.results, "|--:|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|")
	for _, clients := range r.clientsOr(wordpressClients) {
		load := loadSpec{name: "wordpress", clients: clients, duration: r.duration}
		samples, err := runRounds(r.targets, r.rounds, load, r.progress, func(t target, load loadSpec) (sample, error) {
			return rec.measure(ctx, t, load)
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
func (rec recording) replay(ctx context.Context, addr string, load loadSpec) (loadResult, int64, error) {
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
	return result, selects.Load(), err
}

func (rec recording) measure(ctx context.Context, t target, load loadSpec) (sample, error) {
	before, err := readCounters(ctx, t)
	if err != nil {
		return sample{}, err
	}
	var result loadResult
	var selects int64
	s, err := t.measure(func() (_ loadResult, err error) {
		result, selects, err = rec.replay(ctx, t.addr, load)
		return result, err
	})
	if err != nil {
		return sample{}, err
	}
	after, err := readCounters(ctx, t)
	s.logins = (after.logins - before.logins) / result.queries
	s.statements = (after.statements - before.statements) / result.queries
	s.mergedShare = (after.merged - before.merged) / float64(selects)
	return s, err
}

// counters are totals since a target started.
type counters struct {
	logins, statements float64 // on the server, whoever sent them
	merged             float64 // statements that Carpool answered from a merged query
}

func readCounters(ctx context.Context, t target) (counters, error) {
	status, err := probe.Status(ctx, t.servers[0].DB())
	if err != nil {
		return counters{}, err
	}
	c := counters{logins: float64(status["Connections"]), statements: float64(status["Questions"])}
	if t.name == carpool || t.name == baseline {
		c.merged, err = countMerged(ctx, t.addr)
	}
	return c, err
}

func countMerged(ctx context.Context, addr string) (float64, error) {
	db, err := openDB(addr)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	var shapes []struct{ Count, Merged float64 } // Merged is a share of Count.
	// Unsafe lets sqlx ignore the report's other columns.
	if err := sqlx.NewDb(db, "mysql").Unsafe().SelectContext(ctx, &shapes, "SHOW CARPOOL QUERIES"); err != nil {
		return 0, err
	}
	var merged float64
	for _, shape := range shapes {
		merged += shape.Count * shape.Merged
	}
	return merged, nil
}
