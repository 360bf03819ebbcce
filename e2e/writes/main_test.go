// Package writes checks that writes which share a commit behave as on one server, also through crashes.
package writes

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

var (
	seed  = flag.Uint64("seed", 1, "chooses the writes and the kills")
	kills = flag.Int("kills", 6, "how often TestAcknowledgedWritesSurviveKills kills the proxy or the server")
	runs  = flag.Int("histories", 3, "how many histories TestHistoriesAreLinearizable checks")
)

var must = harness.Must

func TestMain(m *testing.M) { harness.Main(m) }

// A rig is a durable server, and a proxy that clients follow through restarts.
type rig struct {
	t      *testing.T
	server *testbed.Server
	config []byte
	proxy  atomic.Pointer[harness.Proxy]
}

// A setup has the rules for the tables of the database shop, and further flags for the server.
type setup struct {
	rules string
	flags []string
}

// newRig creates the tables through the proxy.
func newRig(t *testing.T, flavor testbed.Flavor, s setup, tables ...string) *rig {
	durable := []string{"--log-bin=binlog", "--server-id=1", "--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1"}
	server, err := testbed.Start(t.Context(), flavor, testbed.Options{Args: append(durable, s.flags...)})
	must(t, err)
	t.Cleanup(server.Stop)
	must(t, server.Exec(t.Context(), "CREATE DATABASE shop"))
	r := &rig{t: t, server: server}
	r.config = fmt.Appendf(nil, "network: {loops: 2}\nmysql:\n  listen: 127.0.0.1:0\n  users: [{name: %s, password: %s}]\n"+
		"  nodes: [{name: n1, primary: %q}]\n  tables: [%s]\n", testbed.AdminUser, testbed.AdminPassword, server.Addr, s.rules)
	r.startProxy()
	db := r.open(false)
	for _, table := range tables {
		_, err := db.ExecContext(t.Context(), table)
		must(t, err)
	}
	return r
}

func (r *rig) startProxy() { r.proxy.Store(harness.StartProxy(r.t, harness.Carpool, r.config)) }

// open returns clients of the proxy, which send their statements as text or prepared.
func (r *rig) open(prepared bool) *sql.DB {
	client := mysql.NewConfig()
	client.User, client.Passwd, client.DBName = testbed.AdminUser, testbed.AdminPassword, "shop"
	client.InterpolateParams = !prepared
	client.Logger = &mysql.NopLogger{}
	client.ReadTimeout = 2 * time.Minute
	client.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", r.proxy.Load().Addr)
	}
	connector, err := mysql.NewConnector(client)
	must(r.t, err)
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(64)
	r.t.Cleanup(func() { db.Close() })
	return db
}

// batches counts those that the server has been sent since it started.
func (r *rig) batches() (count int) {
	var name string
	must(r.t, r.server.DB().QueryRowContext(r.t.Context(), "SHOW GLOBAL STATUS LIKE 'Com_savepoint'").Scan(&name, &count))
	return count
}

// codeOf returns 0 unless err is the answer of the proxy or a server.
func codeOf(err error) uint16 {
	if answer, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return answer.Number
	}
	return 0
}

// The errors that the tests provoke.
const (
	duplicateKey   = 1062
	deadlock       = 1213
	checkOnMySQL   = 3819
	checkOnMariaDB = 4025
)
