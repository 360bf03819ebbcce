package mysql_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

func TestTheLatestStatementNeedsNoNumber(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{}), inShop)
		var got string
		for name, before := range map[string]func(*client){
			"prepared => mysql:1243": func(*client) {},
			"failed => 1243":         func(c *client) { c.prepare("SELEC") },
			"closed => 1243":         func(c *client) { c.command(wire.ComCloseStatement, wire.AppendID(nil, wire.LatestStatement)) },
			"reset => 1243":          func(c *client) { c.ask(wire.ComResetConnection, nil) },
		} {
			w.compare(name, func(c *client) answer {
				c.mustPrepare("SELECT 1")
				c.mustPrepare("SELECT 2")
				before(c)
				a := c.execute(wire.LatestStatement)
				got += a.rows()
				return a
			})
		}
		if c.mariaDB() && got != "22" {
			t.Errorf("the rows were %q", got)
		}
	})
}

func TestOddStatementCommands(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{}), login{database: "shop", caps: wire.CapDeprecateEOF | wire.CapMultiStatements})
		w.compare("short and long statements in one command", func(c *client) answer {
			long := "SELECT LENGTH('" + strings.Repeat(";", 70<<10) + "') AS n;"
			return c.query("SELECT 1; " + long + long + " SELECT 2;" + strings.Repeat(" ", 70<<10) + "SELECT 3")
		})
		w.compare("a NULL without its type", func(c *client) answer {
			c.command(wire.ComExecute, append(wire.AppendID(nil, c.mustPrepare("SELECT ? IS NULL")), 0, 1, 0, 0, 0, 1, 0))
			return c.answer(true)
		})
		w.compare("failed long data lasts until a reset", func(c *client) answer {
			id := c.mustPrepare("SELECT LENGTH(?)")
			c.command(wire.ComSendLongData, wire.AppendLongData(nil, id, 1, nil))
			for range 2 {
				c.execute(id, "a").expectError(t, wire.CodeWrongArguments, "Incorrect arguments")
			}
			c.ask(wire.ComResetStatement, wire.AppendID(nil, id))
			return c.execute(id, "abc")
		})
		for _, sql := range []string{";DO 1 => 1064", "DO 1;;DO 2 => 1064", "DO 1; /* a */ ;DO 2 => 1064", "DO 1;;"} {
			w.say(sql, false)
		}

		// Servers differ here, or read past the packet.
		id := w.proxied.mustPrepare("SELECT ?")
		w.proxied.ask(wire.ComFetch, wire.AppendID(nil, id)).expectError(t, wire.CodeMalformedPacket, "")
		w.proxied.command(wire.ComSendLongData, wire.AppendID(nil, id))
		w.proxied.execute(id, "a").expectError(t, wire.CodeWrongArguments, "long_data")
	})
}

func TestHandshakeFlagsReachTheServer(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.everywhere(t, "CREATE PROCEDURE shop.listing() SELECT 1", "CREATE PROCEDURE shop.giving(OUT n INT) SET n = 3", "SET GLOBAL interactive_timeout = 7777")
		defer c.everywhere(t, "SET GLOBAL interactive_timeout = DEFAULT")
		p := c.proxy(t, setup{})
		for _, l := range []login{{}, {caps: wire.CapInteractive}, {without: wire.CapPSMultiResults}, {without: wire.CapPSMultiResults | wire.CapMultiResults}} {
			l.database, l.caps = "shop", l.caps|wire.CapDeprecateEOF
			w := c.twin(t, p, l)
			w.say("SELECT @@wait_timeout", false)
			w.say(failingIf(l.without.Has(wire.CapMultiResults), "CALL listing()", 1312), false)
			w.compare("OUT parameters", func(c *client) answer { return c.prepared("CALL giving(?)", nil) })
		}
	})
}

// sameWelcome compares the OKs of two logins. Newer MariaDB adds the fingerprint of its own certificate, and the values
// of some variables that drivers otherwise ask for. The proxy may leave those out, and nothing else.
func sameWelcome(t *testing.T, got, want []byte) bool {
	ok, err := wire.ParseOK(want)
	must(t, err)
	if len(ok.Info) > 0 {
		const variableChange = 0
		var kept []byte
		for items := wire.NewReader(ok.Changes); items.Len() > 0; {
			kind, data := items.Byte(), items.Counted()
			if kind != variableChange {
				kept = wire.AppendCounted(append(kept, kind), data)
			}
		}
		ok.Info, ok.Changes = nil, kept
		want = ok.Append(nil, wire.MarkOK, wire.CapProtocol41|wire.CapSessionTrack)
	}
	return bytes.Equal(got, want)
}

func TestWhatALoginSays(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		wide := uint16(300)
		if c.mariaDB() {
			wide = 1248
		}
		w := c.twin(t, c.proxy(t, setup{}), login{database: "shop", caps: wire.CapSessionTrack | wire.CapDeprecateEOF, collation: 8})
		for _, collation := range []uint16{wide, 0, 33} {
			if !sameWelcome(t, w.proxied.welcome, w.plain.welcome) {
				t.Errorf("got %q, want %q", w.proxied.welcome, w.plain.welcome)
			}
			w.compare(fmt.Sprint("collation ", collation), func(c *client) answer {
				proof := wire.Proof(c.greeting.Plugin, "secret", c.greeting.Scramble)
				argument := binary.LittleEndian.AppendUint16(append(wire.AppendCounted([]byte("carpool\x00"), proof), "mysql\x00"...), collation)
				c.command(wire.ComChangeUser, append(argument, c.greeting.Plugin+"\x00"...))
				if refusal := c.authenticate("secret"); refusal != nil {
					t.Fatal(refusal)
				}
				return c.query("SELECT @@character_set_client, @@character_set_results, @@collation_connection")
			})
		}
	})
}

func TestEveryCollationFollowsItsClient(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{node: "max_connections: 1"})
		unicodeCI := login{caps: wire.CapDeprecateEOF, collation: 224}
		w, other := c.twin(t, p, unicodeCI), connect(t, p.addr, unicodeCI)
		other.run("SET NAMES latin1")
		for _, sql := range []string{
			"DO 1", "SET NAMES utf8mb4 COLLATE utf8mb4_bin", "SET character_set_client = latin1, collation_connection = utf8mb4_unicode_520_ci",
			"SET NAMES latin1 COLLATE latin1_german2_ci", "SET character_set_results = utf16", "SET character_set_results = NULL",
			"SET NAMES utf8mb4 /*M! COLLATE utf8mb4_uca1400_as_cs */",
		} {
			w.proxied.run(sql)
			w.plain.run(sql)
			other.expect("SELECT @@collation_connection", "latin1_swedish_ci")
			const probe = "SELECT @@character_set_client a, @@character_set_results b, @@collation_connection c"
			if got, want := w.proxied.query(probe), w.plain.query(probe); !got.identical(want) {
				t.Errorf("after %s: %s", sql, got.difference(want))
			}
		}
	})
}

func TestACommandTooLongForTheServerIsNotSent(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		const limit = 32 << 10
		admin := connect(t, c.n1.Addr, inShop)
		defer admin.run("SET GLOBAL max_allowed_packet = " + admin.run("SELECT @@GLOBAL.max_allowed_packet"))
		admin.run(fmt.Sprint("SET GLOBAL max_allowed_packet = ", limit))
		proxied, direct := connect(t, c.proxy(t, setup{}).addr, inShop), connect(t, c.n1.Addr, inShop)
		ofLength := func(n int) string { return "DO '" + strings.Repeat("x", n-len("\x03DO ''")) + "'" }
		proxied.run("BEGIN", ofLength(limit-1))
		direct.run(ofLength(limit - 1))
		direct.query(ofLength(limit)).expectError(t, wire.CodePacketTooLarge, "max_allowed_packet")
		for _, a := range []answer{proxied.query(ofLength(limit)), proxied.prepared(ofLength(limit)), proxied.prepared("DO ?", make([]byte, limit))} {
			a.expectError(t, wire.CodePacketTooLarge, "32768 on node n1")
		}
		cursor := wire.Execute{ID: proxied.mustPrepare("SELECT ?"), Cursor: true, Params: params(make([]byte, limit))}
		proxied.ask(wire.ComExecute, cursor.Append(nil)).expectError(t, wire.CodePacketTooLarge, "32768 on node n1")
		proxied.run("COMMIT")
	})
}

func TestLongLogins(t *testing.T) {
	p := clusters[0].proxy(t, setup{})
	name := strings.Repeat("u", wire.MaxLogin)
	_, refusal := tryConnect(t, p.addr, login{user: name})
	expectError(t, refusal, wire.CodePacketTooLarge, "login packet can have 65536")
	connect(t, p.addr, login{}).ask(wire.ComChangeUser, []byte(name+"\x00\x00\x00")).expectError(t, wire.CodePacketTooLarge, "login packet")
}

func TestLongCommandsShareAnAllowance(t *testing.T) {
	// Each holder reserves twice max_packet, and four of them fill what large work may have.
	p := clusters[0].proxy(t, setup{mysql: "max_packet: 112MiB, pool_wait_timeout: 20ms", network: netloop.Options{MemoryLimit: 3 << 30}})
	long := "DO '" + strings.Repeat("x", 600<<10) + "'"
	bystander := connect(t, p.addr, login{})
	var holders []*client
	for range 4 {
		holder := connect(t, p.addr, login{})
		_, err := holder.conn.Write(wire.AppendHeader(nil, wire.MaxChunk, 0))
		must(t, err)
		holders = append(holders, holder)
	}
	eventually(t, "the holders to be read", func() bool {
		running := 0
		for _, s := range p.Sessions() {
			if s.State == "running" {
				running++
			}
		}
		return running == len(holders)
	})
	connect(t, p.addr, login{}).query(long).expectError(t, wire.CodeOutOfResources, "up to 20ms")
	bystander.run("DO 1")
	holders[0].conn.Close()
	eventually(t, "one to leave", func() bool { return p.Totals().Clients == len(holders) })
	bystander.run(long, long)
}
