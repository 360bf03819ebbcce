package website

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// pageTimeout bounds the replay of one page. Only a lost reply comes near it.
const pageTimeout = time.Minute

// A Replayer sends recorded pages, one at a time. It decodes no row, so that it takes little CPU time from the server.
type Replayer struct {
	db      Database
	conn    net.Conn
	packets packetReader
	out     []byte
}

// NewReplayer needs an account that logs in without TLS or RSA. On MySQL, that is one which has logged in before.
func NewReplayer(db Database) *Replayer {
	return &Replayer{db: db, packets: packetReader{in: bufio.NewReaderSize(nil, 64<<10)}}
}

// Replay opens a connection, sends the page's commands as the application did, and returns the number of rows in the replies.
func (r *Replayer) Replay(page *Page) (rows int, err error) {
	dialer := net.Dialer{KeepAlive: -1}
	r.conn, err = dialer.Dial("tcp", r.db.Addr)
	if err != nil {
		return 0, err
	}
	defer r.conn.Close()
	_ = r.conn.SetDeadline(time.Now().Add(pageTimeout)) // This fails only on a closed connection.
	r.packets.in.Reset(r.conn)
	if err := r.logIn(page); err != nil {
		return 0, fmt.Errorf("%s: log in: %w", page.Path, err)
	}
	for _, command := range page.Commands {
		n, err := r.run(command)
		if err != nil {
			return 0, fmt.Errorf("%s: %.200q: %w", page.Path, command, err)
		}
		rows += n
	}
	return rows, nil
}

// logIn sends the recorded flags and attributes. Like PHP, it takes the collation and the plugin from the greeting.
// PyMySQL names a collation of its own, but then replaces it with SET NAMES.
func (r *Replayer) logIn(page *Page) error {
	payload, err := r.read()
	if err != nil {
		return err
	}
	greeting, err := wire.ParseGreeting(payload)
	if err != nil {
		return err
	}
	login := page.login
	login.Collation = uint16(greeting.Collation)
	login.Plugin = greeting.Plugin
	login.User = r.db.User
	login.Auth = wire.Proof(login.Plugin, r.db.Password, greeting.Scramble)
	if err := r.send(1, append(login.Append(nil), page.attributes...)); err != nil {
		return err
	}
	for {
		payload, err := r.read()
		switch {
		case err != nil || payload[0] == wire.MarkOK:
			return err
		case payload[0] == wire.MarkEnd:
			plugin, scramble := wire.ParseAuthSwitch(payload)
			if err := r.send(r.packets.seq+1, wire.Proof(plugin, r.db.Password, scramble)); err != nil {
				return err
			}
		case !slices.Equal(payload, []byte{wire.MarkMoreAuth, wire.SHA2Accepted}):
			return fmt.Errorf("unexpected packet %.20q", payload)
		}
	}
}

// run sends a command and counts the rows of its reply.
func (r *Replayer) run(command []byte) (rows int, err error) {
	err = r.send(0, command)
	if err != nil || wire.Command(command[0]) == wire.ComQuit {
		return 0, err
	}
	first, err := r.read()
	if err != nil || first[0] == wire.MarkOK {
		return 0, err
	}
	// Neither PHP nor PyMySQL asks for CapDeprecateEOF, so an EOF packet ends the columns and another ends the rows.
	if _, err := r.countUntilEOF(); err != nil {
		return 0, err
	}
	return r.countUntilEOF()
}

func (r *Replayer) countUntilEOF() (int, error) {
	for count := 0; ; count++ {
		payload, err := r.read()
		if err != nil || wire.EndsRows(payload[0], len(payload)) {
			return count, err
		}
	}
}

func (r *Replayer) send(seq byte, payload []byte) error {
	r.out, _ = wire.AppendPacket(r.out[:0], seq, payload)
	_, err := r.conn.Write(r.out)
	return err
}

// read returns the next payload, and turns an error packet into an error.
func (r *Replayer) read() ([]byte, error) {
	payload, err := r.packets.next()
	if err == nil && payload[0] == wire.MarkError {
		return nil, wire.ParseError(payload)
	}
	return payload, err
}

// A packetReader splits a stream into packets. No message of these sites is long enough to need several.
type packetReader struct {
	in     *bufio.Reader
	seq    byte // of the latest packet
	buffer []byte
}

// next returns a payload that is not empty, and is valid until the next call.
func (p *packetReader) next() ([]byte, error) {
	header, err := p.in.Peek(wire.HeaderSize)
	if err != nil {
		return nil, err
	}
	length, seq := wire.Header(header)
	if length == 0 || length == wire.MaxChunk {
		return nil, wire.ErrMalformed
	}
	p.seq = seq
	size := wire.HeaderSize + length
	p.buffer = slices.Grow(p.buffer[:0], size)[:size]
	_, err = io.ReadFull(p.in, p.buffer)
	return p.buffer[wire.HeaderSize:], err
}
