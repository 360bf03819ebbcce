package apps

import (
	"bufio"
	"bytes"
	"database/sql"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

// clients is how many lookups make a round, each on its own connection.
const clients = 48

func TestLookupsMerge(t *testing.T) {
	databases := []string{"django", "sequelize", "gorm"}
	programs := map[string]program{"django": django, "sequelize": sequelize, "gorm": gorm}
	harness.EachFlavor(t, func(t *testing.T, flavor testbed.Flavor) {
		for _, layout := range layouts {
			t.Run(layout.name, func(t *testing.T) {
				proxied := startProxied(t, flavor, layout, databases)
				for _, name := range databases {
					t.Run(name, func(t *testing.T) { testMerging(t, programs[name], proxied.use(name)) })
				}
			})
		}
	})
}

func testMerging(t *testing.T, p program, proxied target) {
	app := startLookups(t, p, proxied)
	app.ask(t)
	app.checkAnswers(t)

	// The proxy reads a table's definition in the background and merges nothing
	// until it has it, so the first rounds may be part of the warm-up.
	const maxRounds = 10
	var queries []string
	for range maxRounds {
		queries = lockedRound(t, app, proxied)
		if len(queries) <= clients/2 && strings.Contains(strings.Join(queries, "\n"), " IN (") {
			t.Logf("%d lookups took %d queries:\n%s", clients, len(queries), strings.Join(queries, "\n"))
			return
		}
	}
	t.Errorf("%d lookups still took %d queries, want at most half as many, with IN:\n%s",
		clients, len(queries), strings.Join(queries, "\n"))
}

// lockedRound keeps the table locked until the proxy has been sent every lookup,
// and returns the queries that the servers ran for them.
func lockedRound(t *testing.T, app *lookupApp, proxied target) (queries []string) {
	var locks []*sql.Conn
	for _, server := range proxied.servers {
		must(t, server.Exec(t.Context(), "TRUNCATE mysql.general_log", "SET GLOBAL log_output = 'TABLE', GLOBAL general_log = ON"))
		tables := column(t, server, `SELECT CONCAT(table_schema, '.', table_name, ' WRITE')
			FROM information_schema.tables WHERE table_schema = ? AND table_name LIKE ?`, proxied.database, mainTable+"%")
		lock, err := server.DB().Conn(t.Context())
		must(t, err)
		defer lock.Close()
		_, err = lock.ExecContext(t.Context(), "LOCK TABLES "+strings.Join(tables, ", "))
		must(t, err)
		locks = append(locks, lock)
	}

	app.sent.Store(0)
	app.ask(t)
	await(t, "every lookup to reach the proxy", func() bool { return app.sent.Load() >= clients })
	for _, lock := range locks {
		_, err := lock.ExecContext(t.Context(), "UNLOCK TABLES")
		must(t, err)
	}
	app.checkAnswers(t)

	for _, server := range proxied.servers {
		must(t, server.Exec(t.Context(), "SET GLOBAL general_log = OFF"))
		queries = append(queries, column(t, server, `SELECT argument FROM mysql.general_log
			WHERE command_type IN ('Query', 'Execute') AND user_host LIKE ? AND argument LIKE ?`,
			appUser+"[%", "%"+mainTable+"%")...)
	}
	return queries
}

func column(t *testing.T, server *testbed.Server, query string, args ...any) (values []string) {
	rows, err := server.DB().QueryContext(t.Context(), query, args...)
	must(t, err)
	defer rows.Close()
	for rows.Next() {
		var value string
		must(t, rows.Scan(&value))
		values = append(values, value)
	}
	must(t, rows.Err())
	return values
}

// A lookupApp is an application in its lookups mode.
type lookupApp struct {
	keys    io.Writer
	answers *bufio.Scanner
	sent    atomic.Int64 // lookups written to the proxy's sockets
	rounds  int
	want    []string
}

func startLookups(t *testing.T, p program, proxied target) *lookupApp {
	app := &lookupApp{}
	proxied.addr = startTap(t, proxied.addr, &app.sent)
	cmd := p.command(t, proxied, "lookups", strconv.Itoa(clients))
	cmd.Stderr = t.Output()
	keys, err := cmd.StdinPipe()
	must(t, err)
	answers, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test kills it
	app.keys, app.answers = keys, bufio.NewScanner(answers)
	return app
}

// ask starts a round. Its keys are out of order, and include the deleted row,
// rows that never were, and keys that two clients want.
func (app *lookupApp) ask(t *testing.T) {
	ids := []int{clients + 1, 5, 1, 5, clients + 1, 0}
	for len(ids) < clients {
		ids = append(ids, (len(ids)*7+app.rounds)%clients+1)
	}
	app.rounds++

	var keys []string
	app.want = nil
	for _, id := range ids {
		answer := "none"
		if id > 1 && id <= clients {
			answer = fmt.Sprint("№", id)
		}
		keys, app.want = append(keys, strconv.Itoa(id)), append(app.want, answer)
	}
	_, err := fmt.Fprintln(app.keys, strings.Join(keys, " "))
	must(t, err)
}

func (app *lookupApp) checkAnswers(t *testing.T) {
	if !app.answers.Scan() {
		t.Fatal("the application ended without answering")
	}
	if got, want := app.answers.Text(), strings.Join(app.want, " "); got != want {
		t.Fatalf("wrong answers:\n got %s\nwant %s", got, want)
	}
}

// startTap relays connections to addr and counts the lookups that it has passed
// on. Neither an ORM nor the server can say when those are waiting in the proxy.
func startTap(t *testing.T, addr string, lookups *atomic.Int64) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, addr, lookups)
		}
	}()
	return listener.Addr().String()
}

// relay leaves it to the client to report a broken connection.
func relay(client net.Conn, addr string, lookups *atomic.Int64) {
	defer client.Close()
	proxy, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer proxy.Close()
	go func() {
		_, _ = io.Copy(client, proxy)
		client.Close()
	}()
	for {
		packet, err := readPacket(client)
		if err != nil {
			return
		}
		if _, err := proxy.Write(packet); err != nil {
			return
		}
		if isLookup(packet) {
			lookups.Add(1)
		}
	}
}

const headerSize = 4 // three bytes of length, then the sequence number

func readPacket(r io.Reader) ([]byte, error) {
	header := make([]byte, headerSize)
	if _, err := io.ReadFull(r, header); err != nil {
		return nil, err
	}
	packet := append(header, make([]byte, int(header[0])|int(header[1])<<8|int(header[2])<<16)...)
	_, err := io.ReadFull(r, packet[headerSize:])
	return packet, err
}

func isLookup(packet []byte) bool {
	const query, execute = 0x03, 0x17
	if len(packet) == headerSize || packet[headerSize-1] != 0 {
		return false // not the start of a command
	}
	kind := packet[headerSize]
	return kind == execute || kind == query && bytes.Contains(packet, []byte(mainTable))
}
