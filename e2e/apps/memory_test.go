package apps

import (
	"database/sql"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/testbed"
)

// A gauge is a proxy, built without the race detector, whose peak memory can be read.
type gauge struct {
	db  *sql.DB
	pid int
}

func startGauge(t *testing.T) gauge {
	if _, err := os.Stat("/proc/self/status"); err != nil {
		t.Skip("memory is read from Linux's /proc")
	}
	flavors, err := testbed.Flavors()
	must(t, err)
	nodes := []*testbed.Server{startServer(t, flavors[0], []string{"gauged"})}
	addr, pid := launchProxy(t, built(t, buildPlainProxy), proxyConfig(layout{}, nodes, nil))
	g := gauge{connect(t, addr, ""), pid}
	_, err = g.db.ExecContext(t.Context(), "DO 1")
	must(t, err)
	return g
}

func (g gauge) megabytes(t *testing.T, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.pid))
	must(t, err)
	kibibytes, err := strconv.Atoi(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]))
	must(t, err)
	return float64(kibibytes) * 1024 / 1e6
}

func (g gauge) expectGrowth(t *testing.T, limit float64, load func()) {
	before := g.megabytes(t, "VmRSS")
	load()
	added := g.megabytes(t, "VmHWM") - before
	if t.Logf("added %.1f MB at the peak", added); added >= limit {
		t.Errorf("the limit is %v MB", limit)
	}
}

func TestIdleClientsAreSmall(t *testing.T) {
	g := startGauge(t)
	g.expectGrowth(t, 40, func() {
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
	const digits = "(SELECT 0 UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	g := startGauge(t)
	g.expectGrowth(t, 64, func() {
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
