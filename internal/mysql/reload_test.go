package mysql_test

import (
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/meta/layouts"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

func TestReloadingUsers(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		for _, name := range []string{"kept", "gone", "added"} {
			c.addUser(t, name, "ALL ON shop.*")
		}
		p := c.proxy(t, setup{users: "{name: kept, password: kept}, {name: gone, password: gone}"})
		kept, gone, open := connect(t, p.addr, as("kept")), connect(t, p.addr, as("gone")), connect(t, p.addr, as("kept"))
		kept.run("CREATE TABLE t (id INT PRIMARY KEY)", "SET time_zone = '+03:00'")
		lookup := kept.mustPrepare("SELECT COUNT(*), @@time_zone FROM t")
		kept.execute(lookup)
		open.run("BEGIN", "INSERT INTO t VALUES (1)")

		c.everywhere(t, "ALTER USER kept IDENTIFIED BY 'new'")
		must(t, p.Reload(c.config(t, setup{users: "{name: kept, password: new, max_clients: 3}, {name: added, password: added}"})))
		open.run("COMMIT")
		if got := kept.execute(lookup).rows(); got != "1,+03:00" {
			t.Errorf("got %q", got)
		}
		gone.expect("SELECT COUNT(*) FROM t", "1")
		connect(t, p.addr, as("added"))
		renewed := login{user: "kept", password: "new"}
		connect(t, p.addr, renewed)
		for _, refused := range []struct {
			login
			code wire.Code
		}{{as("gone"), wire.CodeAccessDenied}, {as("kept"), wire.CodeAccessDenied}, {renewed, wire.CodeUserLimit}} {
			_, refusal := tryConnect(t, p.addr, refused.login)
			expectError(t, refusal, refused.code, "")
		}
	})
}

func TestReloadingNodesUnderLoad(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		const rule = "{name: shop.t, key: id, shards: 4, nodes: [n1, n2]}"
		tp := newTap(t, c.n2.Addr)
		setups := []setup{
			{tables: rule},
			{tables: rule + ", {name: shop.more, key: id, shards: 3}", nodes: []string{c.n1.Addr, tp.addr, c.plain.Addr}, node: "max_connections: 5"},
		}
		p := c.proxy(t, setups[0])
		var clients []*client
		for range 4 {
			clients = append(clients, connect(t, p.addr, inShop))
		}
		clients[0].run("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, client INT)")
		l := startLoad(t, clients, func(c *client, id, n int) {
			c.run("BEGIN", fmt.Sprintf("INSERT INTO t (client) VALUES (%d), (%[1]d), (%[1]d)", id), "COMMIT")
			c.expect(fmt.Sprintf("SELECT COUNT(*) FROM t WHERE client = %d", id), fmt.Sprint(3*n))
		})
		for i := range 5 {
			must(t, p.Reload(c.config(t, setups[(i+1)%2])))
			l.awaitProgress(t)
		}
		l.end()
		clients[0].run("CREATE TABLE more (id INT PRIMARY KEY)", "INSERT INTO more VALUES (0), (1), (2)")
		connect(t, c.plain.Addr, inShop).expect("SELECT id FROM more_0002", "2")
		if tp.take().count(wire.ComQuery, "INSERT") == 0 {
			t.Error("the node's new address was not used")
		}
	})
}

func TestABadReloadChangesNothing(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{tables: twoWays})
		app := connect(t, p.addr, inShop)
		app.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
		const newcomer = "{name: newcomer, password: newcomer, backend_account: node}"
		for _, s := range []setup{{tables: twoWays, nodes: []string{c.n1.Addr}}, {tables: twoWays, nodes: []string{c.n2.Addr, c.n1.Addr}}} {
			if s.users = newcomer; !errors.Is(p.Reload(c.config(t, s)), layouts.ErrRefused) {
				t.Errorf("%+v was not refused", s)
			}
		}
		taken, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer taken.Close()
		if p.Reload(c.config(t, setup{tables: twoWays, users: newcomer, mysql: "listen: " + taken.Addr().String()})) == nil {
			t.Error("a port in use was not refused")
		}
		app.expect("SELECT SUM(id) FROM t", "3")
		_, refusal := tryConnect(t, p.addr, as("newcomer"))
		expectError(t, refusal, wire.CodeAccessDenied, "")
	})
}

func TestReloadingCertificatesAndListeners(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		s := setup{dir: t.TempDir(), mysql: "tls: {cert: proxy.pem, key: proxy.key}"}
		trust := writeCertificate(t, s.dir, "proxy")
		p := c.proxy(t, s)
		early := connect(t, p.addr, login{tls: trust})
		trust = writeCertificate(t, s.dir, "proxy")
		s.mysql += ", listen: ['127.0.0.1:0', 'unix:" + c.n1.Socket + ".proxy']"
		must(t, p.Reload(c.config(t, s)))
		early.expect("SELECT 1", "1")
		connect(t, p.addr, login{tls: trust}).expect("SELECT 2", "2")
		connect(t, p.Addrs()[1], login{}).expect("SELECT 3", "3")
	})
}

func TestReloadingReplicas(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		m := r.Members
		p := r.start(t, setup{nodes: []string{m[0].Addr}})
		app, writer := connect(t, p.addr, as("app")), connect(t, p.addr, as("app"))
		startLoad(t, []*client{writer}, func(c *client, _, n int) {
			c.run("UPDATE kv SET v = v + 1 WHERE id = 1")
			c.expect("SELECT v FROM kv WHERE id = 1", fmt.Sprint(n))
		})
		for _, listed := range [][]int{{0, 1}, {0, 1, 2}, {2, 0}, {0}, {0, 2}} {
			var node string
			readers := m[:0:0]
			for _, i := range listed {
				if node += ", " + m[i].Addr; i > 0 || len(listed) == 1 {
					readers = append(readers, m[i])
				}
			}
			must(t, p.Reload(r.config(t, setup{nodes: []string{node[2:]}, users: appWith("session")})))
			app.awaitReaders(readers...)
		}
	})
}

func TestOnlyATransactionFinishesOnAReplacedServer(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.everywhere(t, "CREATE TABLE shop.t (n INT)")
		p := c.proxy(t, setup{})
		open, pinned := connect(t, p.addr, inShop), connect(t, p.addr, inShop)
		open.run("BEGIN", "INSERT INTO t VALUES (1)")
		pinned.run("SET @a = 2")
		must(t, p.Reload(c.config(t, setup{})))
		pinned.expect("SELECT @a", "2")

		must(t, p.Reload(c.config(t, setup{nodes: []string{c.n2.Addr}})))
		open.run("COMMIT", "INSERT INTO t VALUES (3)")
		pinned.query("INSERT INTO t VALUES (@a)").expectError(t, wire.CodeConnectionLost, "no longer in the configuration")
		connect(t, c.n1.Addr, inShop).expect("SELECT n FROM t", "1")
		connect(t, c.n2.Addr, inShop).expect("SELECT n FROM t", "3")
	})
}
