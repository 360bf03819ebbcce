package mysql_test

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
	"github.com/carpooldb/carpool/internal/testbed"
)

func TestLargePackets(t *testing.T) {
	eachNetwork(t, func(t *testing.T, c *cluster, network netloop.Options) {
		w := c.twin(t, c.proxy(t, setup{network: network}), inShop)
		const rowPrefix, queryRest = 4, len("\x03SELECT CRC32('') m")
		for _, n := range []int{wire.MaxChunk - 1, wire.MaxChunk, wire.MaxChunk + 10} {
			for _, sql := range []string{
				fmt.Sprintf("SELECT REPEAT('r', %d) r UNION ALL SELECT 'next'", n-rowPrefix), "SELECT CRC32('" + strings.Repeat("q", n-queryRest) + "') m",
			} {
				if !w.proxied.query(sql).identical(w.plain.query(sql)) {
					t.Errorf("%.30s differs at %d bytes", sql, n)
				}
			}
			if network.Loops != 1 {
				break
			}
		}
	})
}

func TestPipelinesAreAnsweredInOrderHoweverTheyAreCut(t *testing.T) {
	eachNetwork(t, func(t *testing.T, c *cluster, network netloop.Options) {
		proxied := connect(t, c.proxy(t, setup{network: network}).addr, inShop)
		var pipeline []byte
		for i := range 100 {
			pipeline, _ = wire.AppendCommand(pipeline, wire.ComQuery, fmt.Appendf(nil, "SELECT %d%s", i, strings.Repeat(" FROM", i%7/6)))
		}
		for _, piece := range []int{1, 7, len(pipeline)} {
			for rest := pipeline; len(rest) > 0; rest = rest[min(piece, len(rest)):] {
				_, err := proxied.conn.Write(rest[:min(piece, len(rest))])
				must(t, err)
			}
			for i := range 100 {
				proxied.seq = 1
				if a := proxied.answer(false); i%7 == 6 != (a.err != nil) || a.err == nil && a.rows() != fmt.Sprint(i) {
					t.Fatalf("answer %d: %v", i, a)
				}
			}
		}
	})
}

func TestBadPacketsEndOnlyTheirConnection(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{mysql: "max_packet: 1KiB, login_timeout: 500ms"})
		bystander := connect(t, p.addr, inShop)
		for packet, code := range map[string]wire.Code{
			"\x00\x00\x00\x00": wire.CodeMalformedPacket, "\x01\x00\x00\x05\x0e": wire.CodeOutOfOrder, "\xff\xff\xff\x00\x03": wire.CodePacketTooLarge,
		} {
			bad := connect(t, p.addr, inShop)
			_, err := bad.conn.Write([]byte(packet))
			must(t, err)
			bad.seq = packet[3] + 1
			bad.answer(false).expectError(t, code, "")
			bad.expectClosed()
		}
		bystander.ask(0xEE, nil).expectError(t, wire.CodeUnknownCommand, "238")
		bystander.ask(wire.ComExecute, []byte{1}).expectError(t, wire.CodeMalformedPacket, "")
		bystander.ask(wire.ComExecute, wire.AppendID(nil, bystander.mustPrepare("SELECT ?"))).expectError(t, wire.CodeMalformedPacket, "")

		garbled := dial(t, p.addr)
		garbled.read()
		garbled.write([]byte("GET / HTTP/1.1"))
		garbled.answer(false).expectError(t, wire.CodeBadHandshake, "")
		garbled.expectClosed()

		silent := dial(t, p.addr)
		silent.read()
		silent.seq++
		silent.answer(false).expectError(t, wire.CodeReadTimeout, "login_timeout")
		silent.expectClosed()
		bystander.expect("SELECT 1", "1")
	})
}

func TestLogins(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.addUser(t, "app", "ALL ON shop.*")
		socket := "unix:" + filepath.Join(t.TempDir(), "s")
		p := c.proxy(t, setup{
			mysql: fmt.Sprintf("listen: ['127.0.0.1:0', %q]", socket),
			users: "{name: app, password: app}, {name: guest, password: '', backend_account: node}, {name: ghost, password: ghost}",
		})
		for _, plugin := range []string{wire.PluginNative, wire.PluginSHA2, "unheard_of"} {
			connect(t, p.addr, login{user: "app", password: "app", plugin: plugin}).expect("SELECT CURRENT_USER()", "app@%")
			connect(t, socket, login{user: "guest", plugin: plugin}).expect("SELECT CURRENT_USER()", "carpool@%")
			wrong, refusal := tryConnect(t, p.addr, login{user: "app", password: "wrong", plugin: plugin})
			expectError(t, refusal, wire.CodeAccessDenied, "Access denied for user 'app'@'127.0.0.1' (using password: YES)")
			unknown, refusal := tryConnect(t, p.addr, login{user: "who", password: "no such user", plugin: plugin})
			expectError(t, refusal, wire.CodeAccessDenied, "Access denied for user 'who'@'127.0.0.1' (using password: YES)")
			if wrong.seq != unknown.seq {
				t.Errorf("a wrong password takes %d packets, an unknown user %d", wrong.seq, unknown.seq)
			}
			wrong.expectClosed()
		}
		_, refusal := tryConnect(t, p.addr, login{database: "nowhere"})
		expectError(t, refusal, wire.CodeUnknownDatabase, "nowhere")
		_, refusal = tryConnect(t, p.addr, login{user: "app", password: "app", database: "mysql"})
		expectError(t, refusal, 1044, "mysql")
		if _, refusal = tryConnect(t, p.addr, as("ghost")); refusal == nil || !strings.Contains(refusal.Message, "node n1") {
			t.Errorf("an account that the server lacks: %v", refusal)
		}

		changing := connect(t, p.addr, login{})
		changing.run("SET @a = 1, time_zone = '+01:00'")
		changing.command(wire.ComChangeUser, []byte("app\x00\x00shop\x00\x08\x00"+wire.PluginNative+"\x00"))
		if refusal := changing.authenticate("app"); refusal != nil {
			t.Fatal(refusal)
		}
		changing.expect("SELECT CURRENT_USER(), DATABASE(), @a, @@time_zone, @@character_set_client", "app@%,shop,NULL,SYSTEM,latin1")
		changing.command(wire.ComChangeUser, []byte("carpool\x00\x00\x00"))
		expectError(t, changing.authenticate("guess"), wire.CodeAccessDenied, "carpool")
		changing.expectClosed()
	})
}

func TestARevokedDatabaseIsClosedToNewClients(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.addUser(t, "app", "ALL ON shop.*")
		p := c.proxy(t, setup{users: "{name: app, password: app}"})
		connect(t, p.addr, as("app")).run("DO 1")
		c.everywhere(t, "REVOKE ALL ON shop.* FROM app")
		_, refusal := tryConnect(t, p.addr, as("app"))
		expectError(t, refusal, 1044, "shop")
	})
}

func TestClientLimits(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{mysql: "max_clients: 3", users: "{name: one, password: one, backend_account: node, max_clients: 1}"})
		first := connect(t, p.addr, as("one"))
		second, refusal := tryConnect(t, p.addr, as("one"))
		expectError(t, refusal, wire.CodeUserLimit, "max_clients")
		second.expectClosed()
		// A client can see its connection end a moment before its place is free, as with a server.
		eventually(t, "its place to be free", func() bool { return p.Totals().Clients == 1 })
		connect(t, p.addr, inShop)
		connect(t, p.addr, inShop)
		_, refusal = tryConnect(t, p.addr, inShop)
		expectError(t, refusal, wire.CodeTooManyConnections, "max_clients is 3")
		first.command(wire.ComQuit, nil)
		first.expectClosed()
		eventually(t, "its place to be free", func() bool { return p.Totals().Clients == 2 })
		connect(t, p.addr, as("one"))
	})
}

func TestAPoolShrinksWhenNobodyAsks(t *testing.T) {
	p := clusters[0].proxy(t, setup{node: "connection_lifetime: 200ms"})
	client := connect(t, p.addr, inShop)
	client.run("DO 1")
	eventually(t, "the pool to be empty", func() bool { pool := p.Pools()[0]; return pool.Borrows > 0 && pool.Idle+pool.InUse == 0 })
	client.run("DO 1")
}

func TestServersThatCannotBeUsed(t *testing.T) {
	closed, err := testbed.FreeAddr()
	must(t, err)
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer mute.Close()
	for _, address := range []string{closed, mute.Addr().String()} {
		_, refusal := tryConnect(t, clusters[0].proxy(t, setup{nodes: []string{address}, node: "connect_timeout: 50ms"}).addr, inShop)
		expectError(t, refusal, wire.CodeUnreachable, "node n1 ("+address+")")
	}
}

func TestALostConnection(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		tp := newTap(t, c.n1.Addr)
		p := c.proxy(t, setup{nodes: []string{tp.addr}})
		reader, writer := connect(t, p.addr, inShop), connect(t, p.addr, inShop)
		writer.run("CREATE TABLE t (n INT)", "BEGIN", "INSERT INTO t VALUES (1)")
		single := connect(t, p.addr, inShop)
		single.run("CREATE TABLE once (n INT)")
		single.send("INSERT INTO once VALUES (SLEEP(1))")
		reader.send("SELECT SLEEP(1)")
		awaitRunning(t, c, "INSERT INTO once VALUES (SLEEP(1))", 1)
		awaitRunning(t, c, "SELECT SLEEP(1)", 1)
		tp.take()
		tp.cut()
		single.answer(false).expectError(t, wire.CodeConnectionLost, "outcome of the statement is unknown")
		if a := reader.answer(false); a.err != nil || a.rows() != "0" {
			t.Errorf("the read was not repeated: %v", a)
		}
		if sent := tp.take(); sent.count(wire.ComQuery, "INSERT") > 0 {
			t.Errorf("the write was repeated: %q", sent)
		}

		// What follows must not run outside the transaction that the client believes it has.
		writer.query("INSERT INTO t VALUES (2)").expectError(t, wire.CodeConnectionLost, "node n1")
		writer.expectClosed()
		reader.expect("SELECT COUNT(*) FROM t", "0")
	})
}

func TestFieldListAndStatistics(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{tables: "{name: shop.spread, key: id, shards: 2}"})
		for i, l := range withAndWithoutEOF {
			w := c.twin(t, p, l)
			for _, table := range []string{"whole", "spread", "missing"} {
				if i == 0 && table != "missing" {
					w.say("CREATE TABLE "+table+" (id INT PRIMARY KEY, v CHAR(3) DEFAULT 'abc')", false)
				}
				var lists [2]answer
				for i, c := range []*client{w.proxied, w.plain} {
					c.command(wire.ComFieldList, []byte(table+"\x00"))
					for more := true; more; more = lists[i].packets[len(lists[i].packets)-1][0] < wire.MarkEnd {
						lists[i].packets = append(lists[i].packets, c.read())
					}
				}
				if !lists[0].identical(lists[1]) {
					t.Errorf("%s", lists[0].difference(lists[1]))
				}
			}
			if w.proxied.command(wire.ComStatistics, nil); !strings.HasPrefix(string(w.proxied.read()), "Uptime: ") {
				t.Error("no statistics")
			}
		}
	})
}

func TestLoadDataLocal(t *testing.T) {
	const load = "LOAD DATA LOCAL INFILE 'rows.tsv' INTO TABLE t"
	withFiles := login{database: "shop", caps: wire.CapLocalFiles}
	eachFlavor(t, func(t *testing.T, c *cluster) {
		denied := connect(t, c.proxy(t, setup{}).addr, withFiles)
		if denied.run("CREATE TABLE t (n INT)"); denied.query(load).err == nil {
			t.Error("it is allowed by default")
		}
		p := c.proxy(t, setup{mysql: "local_infile: true", node: "max_connections: 1"})
		for _, finish := range []bool{false, true} {
			loader := connect(t, p.addr, withFiles)
			if loader.send(load); string(loader.read()) != "\xfbrows.tsv" {
				t.Fatal("no request for the file")
			}
			loader.write([]byte("1\n2"))
			if loader.write([]byte("2\n")); !finish {
				loader.conn.Close()
				continue
			}
			loader.write(nil)
			loader.answer(false)
			loader.expect("SELECT * FROM t", "1; 22")
		}
	})
}

func TestShutdownLetsATransactionFinish(t *testing.T) {
	eachNetwork(t, func(t *testing.T, c *cluster, network netloop.Options) {
		p := c.proxy(t, setup{network: network})
		idle, working := connect(t, p.addr, inShop), connect(t, p.addr, inShop)
		working.run("CREATE TABLE t (n INT)", "BEGIN", "INSERT INTO t VALUES (1)")
		done := make(chan error)
		go func() { done <- p.Shutdown(context.Background()) }()
		idle.expectClosed()
		working.run("INSERT INTO t VALUES (2)", "COMMIT")
		must(t, <-done)
		connect(t, c.n1.Addr, inShop).expect("SELECT * FROM t", "1; 2")
	})
}
