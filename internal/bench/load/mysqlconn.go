package load

import (
	"github.com/carpooldb/carpool/internal/mysql/protocol/stream"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

const (
	wantedCapabilities = wire.CapMySQL | wire.CapProtocol41 | wire.CapLongFlag | wire.CapTransactions | wire.CapSecureConnection |
		wire.CapMultiResults | wire.CapPSMultiResults | wire.CapPluginAuth | wire.CapLongAuthData | wire.CapDeprecateEOF
	utf8mb4 = 45
	maxRow  = 1 << 30
)

// A mysqlConn is the part of the MySQL protocol that every workload needs: the login, commands and packets.
type mysqlConn struct {
	*connection
	packets  stream.Stream
	sendsEOF bool
}

func newMySQLConn(conn *connection) mysqlConn {
	return mysqlConn{connection: conn, packets: stream.Stream{Conn: conn.Conn}}
}

func (c *mysqlConn) logIn(database string) error {
	greeting, err := c.packets.ReadGreeting(c.task)
	if err != nil {
		return err
	}
	login := wire.Login{Capabilities: wantedCapabilities & greeting.Capabilities, Collation: utf8mb4, User: c.target.User, Database: database}
	c.sendsEOF = !login.Capabilities.Has(wire.CapDeprecateEOF)
	if login.Database != "" {
		login.Capabilities |= wire.CapConnectWithDB
	}
	return c.packets.LogIn(c.task, &greeting, login, stream.Secrets{Password: c.target.Password, TLS: c.target.TLS, Address: c.target.Address})
}

func (c *mysqlConn) command(command wire.Command, encode func([]byte) []byte) {
	c.packets.Seq = 0
	c.packets.Build(func(dst []byte) []byte { return encode(append(dst, byte(command))) })
}

func (c *mysqlConn) quit() { c.command(wire.ComQuit, func(dst []byte) []byte { return dst }) }

func (c *mysqlConn) read() ([]byte, error) {
	payload, err := c.packets.Read(c.task, maxRow)
	switch {
	case err != nil:
		return nil, err
	case len(payload) == 0:
		return nil, wire.ErrMalformed
	case payload[0] == wire.MarkError:
		return nil, badReply{wire.ParseError(payload)}
	}
	return payload, nil
}

func (c *mysqlConn) skipDefinitions(n uint64) (err error) {
	if n > 0 && c.sendsEOF {
		n++
	}
	for ; n > 0 && err == nil; n-- {
		_, err = c.read()
	}
	return err
}

func (c *mysqlConn) statusOf(end []byte) wire.Status {
	r := wire.NewReader(end)
	if r.Byte() == wire.MarkEnd && c.sendsEOF {
		r.Uint16() // warnings
	} else {
		r.Length() // affected rows
		r.Length() // insert id
	}
	return wire.Status(r.Uint16())
}
