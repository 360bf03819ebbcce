package website

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// A Page is one visit: what the visitor got, and what the application sent on the one connection that it opened for the visit.
type Page struct {
	Visit
	HTML string
	// Commands are the payloads that followed the login. The last is COM_QUIT.
	Commands [][]byte
	// Selects is how many of the commands are SELECTs.
	Selects int

	login      wire.Login
	attributes []byte // the end of the login packet, which wire.Login leaves out
}

var (
	selectStatement = regexp.MustCompile(`(?i)^\s*SELECT\b`)
	writeStatement  = regexp.MustCompile(`(?i)^\s*(INSERT|UPDATE|DELETE|REPLACE)\b`)
)

func IsSelect(statement string) bool { return selectStatement.MatchString(statement) }

// Statements returns the text of each command that is a query.
func (p *Page) Statements() []string {
	var statements []string
	for _, command := range p.Commands {
		if wire.Command(command[0]) == wire.ComQuery {
			statements = append(statements, string(command[1:]))
		}
	}
	return statements
}

// Record makes each visit, through a relay to db that keeps what the application sends.
// The pages that it returns only read, so they can be replayed any number of times.
func (s Site) Record(ctx context.Context, db Database, visits []Visit) ([]Page, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	relayed := db
	relayed.Addr = listener.Addr().String()
	server, err := s.Serve(ctx, relayed)
	if err != nil {
		return nil, err
	}
	defer server.Stop()

	// A new worker may ask the server about itself, which it does only once.
	if _, err := recordVisit(ctx, server, visits[0], listener, db.Addr); err != nil {
		return nil, fmt.Errorf("warm the worker up: %w", err)
	}
	pages := make([]Page, len(visits))
	for i, visit := range visits {
		// WordPress fills its caches in the database during some visits, and then reads them during the next.
		const maxTries = 5
		for tries := 0; tries == 0 || slices.ContainsFunc(pages[i].Commands, isWrite); tries++ {
			if tries == maxTries {
				return nil, fmt.Errorf("%s still writes after %d visits", visit.Path, tries)
			}
			pages[i], err = recordVisit(ctx, server, visit, listener, db.Addr)
			if err != nil {
				return nil, fmt.Errorf("record %s: %w", visit.Path, err)
			}
		}
	}
	return pages, nil
}

func isWrite(command []byte) bool { return writeStatement.Match(command[1:]) }

func recordVisit(ctx context.Context, server *Server, visit Visit, listener net.Listener, addr string) (Page, error) {
	var sent bytes.Buffer
	relayed := make(chan error, 1)
	go func() { relayed <- relayOne(listener, addr, &sent) }()
	html, err := server.Get(ctx, visit)
	if err != nil {
		return Page{}, err
	}
	if err := <-relayed; err != nil {
		return Page{}, err
	}
	page := Page{Visit: visit, HTML: html}
	err = page.parse(&packetReader{in: bufio.NewReader(&sent)})
	return page, err
}

// relayOne joins the next client to the server at addr, and copies the client's bytes to sent until it hangs up.
func relayOne(listener net.Listener, addr string, sent io.Writer) error {
	client, err := listener.Accept()
	if err != nil {
		return err
	}
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer server.Close()
	go func() { _, _ = io.Copy(client, server) }() // The application reports a broken connection.
	_, err = io.Copy(server, io.TeeReader(client, sent))
	return err
}

// parse reads the client's half of a connection.
func (p *Page) parse(packets *packetReader) error {
	first, err := packets.next()
	if err != nil {
		return err
	}
	p.login, err = wire.ParseLogin(first)
	if err != nil {
		return err
	}
	p.attributes = bytes.Clone(first[len(p.login.Append(nil)):])
	for {
		payload, err := packets.next()
		if err != nil {
			return fmt.Errorf("the application sent no COM_QUIT: %w", err)
		}
		if packets.seq != 0 {
			continue // Only a command has the number 0, so this is a step of the authentication.
		}
		p.Commands = append(p.Commands, bytes.Clone(payload))
		switch wire.Command(payload[0]) {
		case wire.ComQuit:
			return nil
		case wire.ComInitDB:
		case wire.ComQuery:
			if IsSelect(string(payload[1:])) {
				p.Selects++
			}
		default:
			return errors.New("the application sent a command that cannot be replayed")
		}
	}
}
