// Package soak_test keeps all three doors busy with good and rude clients, and sees that nothing is wrong or left over.
package soak_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

var (
	length = flag.Duration("for", 0, "how long to soak")
	must   = harness.Must
)

func TestMain(m *testing.M) {
	_ = mysql.SetLogger(&mysql.NopLogger{})
	harness.Main(m)
}

const (
	rows    = 2000
	account = testbed.AdminUser + ":" + testbed.AdminPassword
	config  = `admin: {listen: 0}
network: {loops: 2}
mysql:
  listen: 0
  query_log: {mode: off}
  users: {name: %s, password: %s}
  nodes: [{name: n1, primary: %q, connection_lifetime: 10s}, {name: n2, primary: %q, connection_lifetime: 10s}]
  tables: [{name: shop.items, key: id, shards: 4}]
kv: {listen: 0, dir: %q}
ingest:
  listen: 0
  anonymous: void
  topics: [{name: void, sink: discard}, {name: rows, sink: table, table: shop.events}, {name: stream, sink: stream, stream: events, max_length: 1000}]
`
)

type rig struct {
	*testing.T
	proxy *harness.Proxy
	admin string
	doors map[string]string
	nodes [2]*testbed.Server
}

func newRig(t *testing.T, program harness.Program) *rig {
	r := &rig{T: t, doors: map[string]string{}}
	flavors, err := testbed.Flavors()
	must(t, err)
	for i := range r.nodes {
		r.nodes[i], err = testbed.Start(t.Context(), flavors[0], testbed.Options{})
		must(t, err)
		t.Cleanup(r.nodes[i].Stop)
		must(t, r.nodes[i].Exec(t.Context(), "CREATE DATABASE shop"))
	}
	r.proxy = harness.StartProxy(t, program, fmt.Appendf(nil, config, testbed.AdminUser, testbed.AdminPassword, r.nodes[0].Addr, r.nodes[1].Addr, t.TempDir()))
	r.admin = r.proxy.Admin(t)
	for _, match := range regexp.MustCompile(`listening door=(\w+) address=(\S+)`).FindAllStringSubmatch(r.proxy.Log(), -1) {
		r.doors[match[1]] = match[2]
	}
	db := r.open()
	defer db.Close()
	values := make([]string, rows)
	for i := range values {
		values[i] = fmt.Sprintf("(%d, 'item %[1]d', 0)", i)
	}
	for _, statement := range []string{"CREATE TABLE items (id INT PRIMARY KEY, name VARCHAR(20), stock INT)", "INSERT INTO items VALUES " + strings.Join(values, ",")} {
		_, err = db.Exec(statement)
		must(t, err)
	}
	return r
}

func (r *rig) open() *sql.DB {
	db, err := sql.Open("mysql", account+"@tcp("+r.doors["mysql"]+")/shop?readTimeout=1m")
	must(r.T, err)
	return db
}

func (r *rig) get(path string) string {
	request, _ := http.NewRequest(http.MethodGet, r.admin+path, nil)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	must(r.T, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(r.T, err)
	return string(body)
}

// A footprint is what the process holds, with memory in MiB.
type footprint struct{ Goroutines, Descriptors, Heap, Resident, Clients float64 }

func (r *rig) footprint() footprint {
	r.get("/debug/pprof/heap?gc=1")
	metrics := r.get("/metrics")
	sum := func(name string) (total float64) {
		for _, match := range regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(metrics, -1) {
			n, _ := strconv.ParseFloat(match[1], 64)
			total += n
		}
		return total
	}
	mebibytes := func(name string) float64 { return float64(int(sum(name)) >> 20) }
	return footprint{sum("go_goroutines"), sum("process_open_fds"), mebibytes("go_memstats_heap_alloc_bytes"), mebibytes("process_resident_memory_bytes"), sum(`carpool_\w+_clients`)}
}

// returnsTo allows for the connections and caches that a first use leaves.
func (r *rig) returnsTo(was footprint) {
	for deadline := time.Now().Add(5 * time.Minute); ; time.Sleep(2 * time.Second) {
		now := r.footprint()
		if now.Goroutines <= was.Goroutines+10 && now.Descriptors <= was.Descriptors+16 && now.Heap <= was.Heap+8 && now.Resident <= was.Resident+32 && now.Clients <= was.Clients+4 {
			r.Logf("before: %+v\nafter:  %+v", was, now)
			return
		} else if time.Now().After(deadline) {
			r.Fatalf("before: %+v\nafter:  %+v\n%.6000s", was, now, r.get("/debug/pprof/goroutine?debug=1"))
		}
	}
}

func TestSoak(t *testing.T) {
	if *length == 0 {
		t.Skip("make soak-doors runs it")
	}
	r := newRig(t, harness.PlainCarpool)
	before := r.footprint()
	ctx, cancel := context.WithTimeout(t.Context(), *length)
	defer cancel()
	var all sync.WaitGroup
	every := func(pause time.Duration, act func()) {
		all.Go(func() {
			for {
				select {
				case <-time.After(pause/2 + rand.N(pause)):
					act()
				case <-ctx.Done():
					return
				}
			}
		})
	}
	for _, client := range []func(context.Context){r.lookUp, r.transfer, r.count, r.send} {
		all.Go(func() { client(ctx) })
	}
	for range 40 {
		every(100*time.Millisecond, r.misbehave)
	}
	every(3*time.Second, func() { _ = syscall.Kill(r.proxy.PID(), syscall.SIGHUP) })
	every(20*time.Second, func() {
		if err := r.nodes[rand.IntN(len(r.nodes))].Restart(t.Context()); err != nil {
			t.Error(err)
		}
	})
	<-ctx.Done()
	t.Logf("busy:   %+v", r.footprint())
	all.Wait()
	r.returnsTo(before)
}
