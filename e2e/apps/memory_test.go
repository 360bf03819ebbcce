package apps

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

const digits = "(SELECT 0 UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"

// A gauge is a proxy, built without the race detector, whose peak memory can be read.
type gauge struct {
	db    *sql.DB
	pid   int
	nodes []*testbed.Server
}

// startGauge puts any settings at the top of the configuration.
func startGauge(t *testing.T, spread layout, settings ...string) gauge {
	flavors, err := testbed.Flavors()
	must(t, err)
	var nodes []*testbed.Server
	for range max(spread.nodes, 1) {
		nodes = append(nodes, startServer(t, flavors[0], []string{"gauged"}))
	}
	proxy := harness.StartProxy(t, harness.PlainCarpool, append([]byte(strings.Join(settings, "")), proxyConfig(spread, nodes, []string{"gauged"})...))
	addr, pid := proxy.Addr, proxy.PID()
	g := gauge{connect(t, addr, ""), pid, nodes}
	_, err = g.db.ExecContext(t.Context(), "DO 1")
	must(t, err)
	return g
}

func TestIdleClientsAreSmall(t *testing.T) {
	g := startGauge(t, layout{})
	harness.ExpectGrowth(t, g.pid, 40, func() {
		for range 10_000 {
			conn, err := g.db.Conn(t.Context())
			must(t, err)
			t.Cleanup(func() { conn.Close() })
			_, err = conn.ExecContext(t.Context(), "USE gauged")
			must(t, err)
		}
	})
}

func TestASlowReaderHoldsLittle(t *testing.T) {
	g := startGauge(t, layout{})
	harness.ExpectGrowth(t, g.pid, 64, func() {
		rows, err := g.db.QueryContext(t.Context(), fmt.Sprintf("SELECT REPEAT('x', 100000) FROM %[1]s a, %[1]s b, %[1]s c, %[1]s d", digits))
		must(t, err)
		defer rows.Close()
		total := 0
		for n := 0; rows.Next(); n++ {
			var value sql.RawBytes
			must(t, rows.Scan(&value))
			if total += len(value); n%2000 == 0 {
				time.Sleep(time.Second) // long enough for the server to send it all, if it were let
			}
		}
		if must(t, rows.Err()); total != 1e9 {
			t.Errorf("read %d bytes", total)
		}
	})
}

func TestSortingAcrossShardsHoldsLittle(t *testing.T) {
	const shards, total = 4, 10_000_000
	g := startGauge(t, layout{nodes: 2, shards: shards})
	_, err := g.db.ExecContext(t.Context(), "CREATE TABLE gauged."+mainTable+" (id INT PRIMARY KEY, v INT)")
	must(t, err)
	for shard := range shards {
		must(t, g.nodes[shard/2].Exec(t.Context(), "USE gauged", "SET unique_checks = 0, foreign_key_checks = 0",
			fmt.Sprintf("CREATE TABLE n%d (n INT PRIMARY KEY) SELECT a.0 + 10*b.0 + 100*c.0 + 1000*d.0 n FROM %[2]s a, %[2]s b, %[2]s c, %[2]s d", shard, digits),
			fmt.Sprintf("INSERT INTO %s_%04d SELECT (a.n*10000 + b.n)*%d + %[2]d, CRC32(a.n*10000 + b.n + %[2]d) >> 1 FROM n%[2]d a STRAIGHT_JOIN n%[2]d b WHERE a.n < %[4]d",
				mainTable, shard, shards, total/shards/10000)))
	}
	harness.ExpectGrowth(t, g.pid, 64, func() {
		rows, err := g.db.QueryContext(t.Context(), "SELECT v FROM gauged."+mainTable+" ORDER BY v")
		must(t, err)
		defer rows.Close()
		n := 0
		for v, previous := 0, 0; rows.Next(); n, previous = n+1, v {
			if err := rows.Scan(&v); err != nil || v < previous {
				t.Fatalf("row %d: %d after %d, %v", n, v, previous, err)
			}
		}
		if must(t, rows.Err()); n != total {
			t.Errorf("read %d rows", n)
		}
	})
}

// together runs work for many clients at once, until two have been served. Any error must be for want of memory or connections.
func together(t *testing.T, clients int, work func(context.Context) error) int {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var served atomic.Int64
	var running sync.WaitGroup
	for range clients {
		running.Go(func() {
			err := work(ctx)
			switch {
			case err == nil && served.Add(1) == 2:
				cancel()
			case err != nil && ctx.Err() == nil && !strings.Contains(err.Error(), "memory_limit") && !strings.Contains(err.Error(), "pool_wait_timeout"):
				t.Error(err)
			}
		})
	}
	running.Wait()
	return int(served.Load())
}

func TestAllWorkStaysWithinTheMemoryLimit(t *testing.T) {
	const limit, rows = 512, 20_000
	g := startGauge(t, layout{nodes: 2, shards: 4}, fmt.Sprintf("memory_limit: %dMiB\n", limit))
	table := "gauged." + mainTable
	_, err := g.db.ExecContext(t.Context(), "CREATE TABLE "+table+" (id INT PRIMARY KEY, body TEXT)")
	must(t, err)
	for shard := range 4 {
		must(t, g.nodes[shard/2].Exec(t.Context(), fmt.Sprintf("INSERT INTO %s_%04d SELECT n*4 + %[2]d, REPEAT(SHA2(n, 256), 64) FROM"+
			" (SELECT a.0 + 10*b.0 + 100*c.0 + 1000*d.0 n FROM %[3]s a, %[3]s b, %[3]s c, %[3]s d) numbers WHERE n < %[4]d", table, shard, digits, rows/4)))
	}
	dense := " WHERE 1 IN (1" + strings.Repeat(",1", 100_000) + ") AND id = 0"
	harness.ExpectGrowth(t, g.pid, limit, func() {
		for _, load := range []struct {
			sql           string
			clients, want int
		}{
			{"SELECT COUNT(*) FROM " + table + dense, 12, 1},
			{"SELECT 1 FROM DUAL WHERE 1 IN (1" + strings.Repeat(",1", 1<<20) + ")", 8, 1},
			{"SELECT COUNT(DISTINCT body) FROM " + table, 48, rows / 4},
		} {
			sql, want := load.sql, load.want
			served := together(t, load.clients, func(ctx context.Context) error {
				var got int
				err := g.db.QueryRowContext(ctx, sql).Scan(&got)
				if err == nil && got != want {
					t.Errorf("%.60s: got %d", sql, got)
				}
				return err
			})
			if served < 2 {
				t.Errorf("%.60s: %d clients were served", sql, served)
			}
		}
	})
}
