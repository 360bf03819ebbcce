package mysql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

var withAndWithoutEOF = []login{inShop, {database: "shop"}}

func TestPreparedStatementsMoveBetweenConnections(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.everywhere(t, lookupTables[:3]...)
		tp := newTap(t, c.n1.Addr)
		p := c.proxy(t, setup{nodes: []string{tp.addr}})
		for _, l := range withAndWithoutEOF {
			w := c.twin(t, p, l)
			const sql = `SELECT n, d, "x", ? FROM t WHERE id = ?`
			ids := map[*client]uint32{}
			var answers []answer
			for _, c := range []*client{w.proxied, w.plain} {
				id, a := c.prepare(sql)
				ids[c], answers = id, append(answers, a)
			}
			if !answers[0].identical(answers[1]) {
				t.Errorf("prepare: %s", answers[0].difference(answers[1]))
			}
			w.compare("first", func(c *client) answer { return c.execute(ids[c], "a", 1) })

			// It keeps the database and the reading that it was prepared with.
			w.say("USE mysql", false)
			w.say("SET sql_mode = 'ANSI_QUOTES'", false)
			w.say("!ping", false)
			tp.cut()
			for w.proxied.query("DO 1").err != nil {
				continue // until the proxy has noticed
			}
			w.compare("without types", func(c *client) answer {
				c.command(wire.ComExecute, append(wire.AppendID(nil, ids[c]), 0, 1, 0, 0, 0, 0, 0, 1, 'b', 2, 0, 0, 0, 0, 0, 0, 0))
				return c.answer(true)
			})
			w.say("SELECT DATABASE(), @@sql_mode", false)
			w.compare("closed => 1243", func(c *client) answer {
				c.command(wire.ComCloseStatement, wire.AppendID(nil, ids[c]))
				return c.execute(ids[c], "a", 1)
			})
		}
	})
}

func TestLongData(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{mysql: "max_packet: 2MiB"}), inShop)
		long := wire.Param{Type: wire.TypeBlob, Long: true, Value: []byte{}}
		w.compare("long data", func(c *client) answer {
			id := c.mustPrepare("SELECT LENGTH(?), SHA2(?, 256), ?")
			c.command(wire.ComSendLongData, wire.AppendLongData(nil, id, 0, []byte("dropped")))
			c.ask(wire.ComResetStatement, wire.AppendID(nil, id))
			c.command(wire.ComSendLongData, wire.AppendLongData(nil, id, 0, nil))
			for i := range 3 {
				c.command(wire.ComSendLongData, wire.AppendLongData(nil, id, 1, []byte(strings.Repeat(fmt.Sprint(i), 400_000))))
			}
			first := c.execute(id, long, long, 3)
			first.results = append(first.results, c.execute(id, []byte("a"), []byte("b"), 4).results...)
			return first
		})
		id := w.proxied.mustPrepare("SELECT LENGTH(?)")
		for range 3 {
			w.proxied.command(wire.ComSendLongData, wire.AppendLongData(nil, id, 0, make([]byte, 1<<20)))
		}
		w.proxied.execute(id, long).expectError(t, wire.CodePacketTooLarge, "max_packet")
		w.proxied.ask(wire.ComResetStatement, wire.AppendID(nil, id))
		if a := w.proxied.execute(id, "abc"); a.rows() != "3" {
			t.Errorf("afterwards: %v", a)
		}
	})
}

func TestCursorsAndOutParameters(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.everywhere(t, append(lookupTables[:3:3], "CREATE PROCEDURE p(INOUT n INT) BEGIN SELECT n; SET n = n + 1; END")...)
		p := c.proxy(t, setup{node: "max_connections: 1", mysql: "pool_wait_timeout: 20ms"})
		other, mariaDB := connect(t, p.addr, inShop), c.mariaDB()
		for _, l := range withAndWithoutEOF {
			w := c.twin(t, p, l)
			var transcripts [2]answer
			for i, c := range []*client{w.proxied, w.plain} {
				e := wire.Execute{ID: c.mustPrepare("SELECT id FROM t WHERE id > ? ORDER BY id"), Cursor: true, Params: params(0)}
				c.command(wire.ComExecute, e.Append(nil))
				packets := c.answer(true).packets
				if c == w.proxied {
					other.query("DO 1").expectError(t, wire.CodeTooManyConnections, "full")
				}
				c.prepared("SELECT id FROM t WHERE id > ? ORDER BY id", 5)
				for range 2 {
					c.command(wire.ComFetch, wire.AppendFetch(nil, e.ID, 4))
					for more := true; more; more = packets[len(packets)-1][0] == wire.MarkOK {
						packets = append(packets, c.read())
					}
				}
				c.ask(wire.ComFetch, wire.AppendFetch(nil, e.ID, 4)).expectError(t, wire.CodeNoCursor, "no open cursor")
				call := c.prepared("CALL p(?)", 4)
				if call.rows() != "4; 5" {
					t.Errorf("CALL gave %v", call)
				}
				// With EOF packets MySQL leaves out the flag that says its own OK follows.
				if transcripts[i].packets = packets; mariaDB || c.caps.Has(wire.CapDeprecateEOF) {
					transcripts[i].packets = append(packets, call.packets...)
				}
			}
			if !transcripts[0].identical(transcripts[1]) {
				t.Errorf("%s", transcripts[0].difference(transcripts[1]))
			}
			w.proxied.ask(wire.ComPing, nil)
			other.run("DO 1")
		}
	})
}

func TestPreparedStatementsSeeNewColumns(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		proxied, direct := connect(t, c.proxy(t, setup{}).addr, inShop), connect(t, c.n1.Addr, inShop)
		proxied.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		const sql = "SELECT * FROM t WHERE id = ?"
		old, want := proxied.mustPrepare(sql), "1"
		for i, changer := range []*client{proxied, direct} {
			changer.run(fmt.Sprintf("ALTER TABLE t ADD c%d INT DEFAULT 7", i))
			if want += ",7"; proxied.execute(old, 1).rows() != want {
				t.Errorf("change %d: got %v", i, proxied.execute(old, 1))
			}
			_, got := proxied.prepare(sql)
			if _, want := direct.prepare(sql); !got.identical(want) {
				t.Errorf("change %d: prepare gave %q", i, got.packets)
			}
		}
	})
}

func TestAKnownStatementCostsOneTrip(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), lookupTables[:3]...))
		d := c.merger(t, setup{})
		d.learn(t, "SELECT * FROM t WHERE id = 1")
		proxied := connect(t, d.addr, inShop)
		const sql = "SELECT * FROM `t` WHERE `t`.`id` = ? ORDER BY `t`.`id` LIMIT ?"
		proxied.prepared(sql, 1, 1)
		d.tap.take()
		for i := range 5 {
			proxied.prepared(sql, i, 1)
		}
		if sent := d.tap.take(); len(sent) != 5 || sent.count(wire.ComExecute, "") != 5 {
			t.Errorf("sent %q", sent)
		}
	})
}

func TestAConnectionKeepsFewStatements(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		tp := newTap(t, c.n1.Addr)
		proxied := connect(t, c.proxy(t, setup{nodes: []string{tp.addr}, node: "max_connections: 1"}).addr, inShop)
		var ids []uint32
		for i := range 300 {
			ids = append(ids, proxied.mustPrepare(fmt.Sprintf("SELECT %d", i)))
		}
		for i, id := range ids {
			if a := proxied.execute(id); a.rows() != fmt.Sprint(i) {
				t.Fatalf("statement %d gave %v", i, a)
			}
		}
		sent := tp.take()
		if kept := sent.count(wire.ComPrepare, "") - sent.count(wire.ComCloseStatement, ""); kept != 128 {
			t.Errorf("the server has %d statements", kept)
		}
	})
}
