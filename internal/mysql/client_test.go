package mysql_test

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"io"
	"net"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/testbed"
)

const stallLimit = time.Minute

// A client shows every packet, which no driver does.
type client struct {
	t        *testing.T
	conn     net.Conn
	in       *bufio.Reader
	seq      byte
	caps     wire.Capability
	greeting wire.Greeting
	welcome  []byte // the OK of its latest login
}

type login struct {
	user, password, database, plugin string
	caps                             wire.Capability // beyond the basic ones
	without                          wire.Capability // of the basic ones
	collation                        uint16
	tls                              *tls.Config
}

const basicCaps = wire.CapProtocol41 | wire.CapLongFlag | wire.CapTransactions | wire.CapSecureConnection | wire.CapMultiResults |
	wire.CapPSMultiResults | wire.CapPluginAuth | wire.CapLongAuthData | wire.CapMySQL

var inShop = login{database: "shop", caps: wire.CapDeprecateEOF}

func as(user string) login { return login{user: user, password: user, database: "shop"} }

func dial(t *testing.T, address string) *client {
	t.Helper()
	network, target := config.SplitAddress(address)
	conn, err := net.Dial(network, target)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(5*stallLimit)))
	return &client{t: t, conn: conn, in: bufio.NewReader(conn)}
}

func connect(t *testing.T, address string, l login) *client {
	t.Helper()
	c, refusal := tryConnect(t, address, l)
	if refusal != nil {
		t.Fatal(refusal)
	}
	return c
}

func tryConnect(t *testing.T, address string, l login) (*client, *wire.Error) {
	t.Helper()
	c := dial(t, address)
	first := c.read()
	if first[0] == wire.MarkError {
		return c, wire.ParseError(first)
	}
	var err error
	c.greeting, err = wire.ParseGreeting(first)
	must(t, err)
	if l.user == "" {
		l.user, l.password = testbed.AdminUser, testbed.AdminPassword
	}
	if c.caps = basicCaps&^l.without | l.caps; l.database != "" {
		c.caps |= wire.CapConnectWithDB
	}
	hello := wire.Login{Capabilities: c.caps, Collation: cmp.Or(l.collation, 45), User: l.user, Database: l.database, Plugin: cmp.Or(l.plugin, c.greeting.Plugin)}
	if l.tls != nil {
		hello.Capabilities |= wire.CapTLS
		c.write(hello.AppendTLSRequest(nil))
		c.conn = tls.Client(c.conn, l.tls)
		c.in = bufio.NewReader(c.conn)
	}
	hello.Auth = wire.Proof(hello.Plugin, l.password, c.greeting.Scramble)
	c.write(hello.Append(nil))
	return c, c.authenticate(l.password)
}

func (c *client) authenticate(password string) *wire.Error {
	for scramble := c.greeting.Scramble; ; {
		switch packet := c.read(); {
		case packet[0] == wire.MarkOK:
			c.welcome = packet
			return nil
		case packet[0] == wire.MarkError:
			return wire.ParseError(packet)
		case packet[0] == wire.MarkEnd:
			var plugin string
			plugin, scramble = wire.ParseAuthSwitch(packet)
			c.write(wire.Proof(plugin, password, scramble))
		case len(packet) > 2:
			sealed, err := wire.EncryptPassword(password, scramble, packet[1:])
			must(c.t, err)
			c.write(sealed)
		case packet[1] == wire.SHA2NeedPassword:
			c.write([]byte{wire.SHA2RequestKey})
		}
	}
}

func (c *client) write(payload []byte) {
	c.t.Helper()
	var framed []byte
	framed, c.seq = wire.AppendPacket(nil, c.seq, payload)
	_, err := c.conn.Write(framed)
	must(c.t, err)
}

func (c *client) command(command wire.Command, argument []byte) {
	c.t.Helper()
	c.seq = 0
	c.write(append([]byte{byte(command)}, argument...))
}

func (c *client) read() (payload []byte) {
	c.t.Helper()
	for length := wire.MaxChunk; length == wire.MaxChunk; c.seq++ {
		var header [wire.HeaderSize]byte
		_, err := io.ReadFull(c.in, header[:])
		must(c.t, err)
		var seq byte
		if length, seq = wire.Header(header[:]); seq != c.seq {
			c.t.Fatalf("packet %d came in place of %d", seq, c.seq)
		}
		payload = append(payload, make([]byte, length)...)
		_, err = io.ReadFull(c.in, payload[len(payload)-length:])
		must(c.t, err)
	}
	return payload
}

func (c *client) expectClosed() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.in); len(rest) > 0 || err != nil {
		c.t.Fatalf("read %q and %v in place of the end", rest, err)
	}
}

func (c *client) send(sql string) { c.command(wire.ComQuery, []byte(sql)) }

func (c *client) query(sql string) answer {
	c.t.Helper()
	c.send(sql)
	return c.answer(false)
}

// run fails the test unless every statement succeeds, and returns the last one's rows.
func (c *client) run(statements ...string) (rows string) {
	c.t.Helper()
	for _, sql := range statements {
		a := c.query(sql)
		if a.err != nil {
			c.t.Fatalf("%.200s: %v", sql, a.err)
		}
		rows = a.rows()
	}
	return rows
}

func (c *client) expect(sql, rows string) {
	c.t.Helper()
	if got := c.run(sql); got != rows {
		c.t.Errorf("%.200s: got %.200q, want %.200q", sql, got, rows)
	}
}

// await repeats a query until it gives the rows, for what a server does in its own time.
func (c *client) await(sql, rows string) {
	c.t.Helper()
	for deadline := time.Now().Add(stallLimit); c.run(sql) != rows; time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("%s: still %q, not %q", sql, c.run(sql), rows)
		}
	}
}

func (c *client) ask(command wire.Command, argument []byte) answer {
	c.t.Helper()
	c.command(command, argument)
	return c.answer(false)
}

// prepare returns the answer with the statement's number taken out.
func (c *client) prepare(sql string) (id uint32, a answer) {
	c.t.Helper()
	c.command(wire.ComPrepare, []byte(sql))
	first := c.read()
	if first[0] == wire.MarkError {
		return 0, answer{packets: [][]byte{first}, err: wire.ParseError(first)}
	}
	head, err := wire.ParsePrepared(first)
	must(c.t, err)
	id, head.ID = head.ID, 0
	a.packets = append(a.packets, head.Append(nil))
	for _, n := range []uint16{head.Params, head.Columns} {
		for range n {
			a.packets = append(a.packets, c.read())
		}
		if n > 0 && !c.caps.Has(wire.CapDeprecateEOF) {
			c.read()
		}
	}
	return id, a
}

func (c *client) mustPrepare(sql string) uint32 {
	c.t.Helper()
	id, a := c.prepare(sql)
	if a.err != nil {
		c.t.Fatalf("%s: %v", sql, a.err)
	}
	return id
}

func (c *client) sendExecute(id uint32, values ...any) {
	e := wire.Execute{ID: id, Params: params(values...)}
	c.command(wire.ComExecute, e.Append(nil))
}

func (c *client) execute(id uint32, values ...any) answer {
	c.t.Helper()
	c.sendExecute(id, values...)
	return c.answer(true)
}

// prepared prepares, executes and closes.
func (c *client) prepared(sql string, values ...any) answer {
	c.t.Helper()
	id, a := c.prepare(sql)
	if a.err == nil {
		a = c.execute(id, values...)
		c.command(wire.ComCloseStatement, wire.AppendID(nil, id))
	}
	return a
}
