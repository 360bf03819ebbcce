package apps

import (
	"database/sql"
	"fmt"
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

func startGauge(t *testing.T, spread layout) gauge {
	flavors, err := testbed.Flavors()
	must(t, err)
	var nodes []*testbed.Server
	for range max(spread.nodes, 1) {
		nodes = append(nodes, startServer(t, flavors[0], []string{"gauged"}))
	}
	proxy := harness.StartProxy(t, harness.PlainCarpool, proxyConfig(spread, nodes, []string{"gauged"}))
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
