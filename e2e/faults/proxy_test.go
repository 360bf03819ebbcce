package faults

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

// A proxy is a carpool with a relay to each server, and clients who follow it through restarts.
type proxy struct {
	db *sql.DB

	owner   *testing.T // whose end, unlike a subtest's, stops the processes
	config  []byte
	relays  [2][]*relay // by node
	current atomic.Pointer[harness.Proxy]
	runs    []*harness.Proxy
}

// newProxy returns one that is yet to be started. settings are lines of the mysql section.
func newProxy(t *testing.T, c *cluster, settings ...string) *proxy {
	p := &proxy{owner: t}
	// With global consistency, no client of a proxy may miss what it has acknowledged to another.
	p.config = fmt.Appendf(nil, "network: {loops: 2}\nmysql:\n  listen: 127.0.0.1:0\n  users: [{name: %s, password: %s, consistency: global}]\n"+
		"  tables: [{name: bank.accounts, key: id, shards: %[3]d}, {name: bank.transfers, key: id, shards: %[3]d}]\n  %s\n  nodes:\n",
		appUser, appPassword, shardCount, strings.Join(settings, "\n  "))
	for i, n := range c.nodes {
		var addrs []string
		for _, server := range n.servers {
			r := startRelay(t, server.Addr)
			p.relays[i], addrs = append(p.relays[i], r), append(addrs, fmt.Sprintf("%q", r.addr))
		}
		p.config = fmt.Appendf(p.config, "    - {name: %s, primary: %s, replicas: [%s], user: %s, password: %s}\n",
			n, addrs[0], strings.Join(addrs[1:], ", "), testbed.AdminUser, testbed.AdminPassword)
	}

	client := mysql.NewConfig()
	client.User, client.Passwd, client.DBName = appUser, appPassword, "bank"
	client.Logger = &mysql.NopLogger{} // broken connections are no news
	client.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", p.process().Addr)
	}
	connector, err := mysql.NewConnector(client)
	must(t, err)
	p.db = sql.OpenDB(connector)
	p.db.SetMaxIdleConns(2 * workerCount) // enough for the readers too
	t.Cleanup(func() { p.db.Close() })
	return p
}

func (p *proxy) start() {
	run := harness.StartProxy(p.owner, harness.Carpool, p.config)
	p.current.Store(run)
	p.runs = append(p.runs, run)
}

func (p *proxy) process() *harness.Proxy { return p.current.Load() }

// arm has hook run once, when this proxy reaches a point in a commit that starts on first.
func (p *proxy) arm(at point, first *node, hook func(*link)) (sprung <-chan struct{}) {
	tr := &trap{prefix: at.prefix, after: at.after, hook: hook, sprung: make(chan struct{})}
	for _, r := range p.relays[at.node(first)] {
		r.trap.Store(tr)
	}
	return tr.sprung
}

// recoveries counts the branches that the proxy's recovery has finished, in all its runs.
func (p *proxy) recoveries() (count int) {
	for _, run := range p.runs {
		count += strings.Count(run.Log(), "recovered a transaction")
	}
	return count
}

func (p *proxy) awaitRecoveries(ctx context.Context, want int) error {
	return poll(ctx, func(context.Context) error {
		if got := p.recoveries(); got < want {
			return fmt.Errorf("the proxy has logged %d recoveries, want %d", got, want)
		}
		return nil
	})
}
