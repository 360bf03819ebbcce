package gateway_test

import (
	"bytes"
	"io"
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

const capabilities = wire.CapMySQL | wire.CapProtocol41 | wire.CapLongFlag | wire.CapTransactions | wire.CapSecureConnection |
	wire.CapPluginAuth | wire.CapLongAuthData | wire.CapSessionTrack | wire.CapDeprecateEOF

// listen starts a fake server on loopback, and returns its address. The server lets anyone log in, and passes each
// later command to answer. If that returns nil, the server closes the connection.
func listen(t *testing.T, answer func(command wire.Command, argument string) [][]byte) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go serve(conn, answer)
		}
	}()
	return listener.Addr().String()
}

func serve(conn net.Conn, answer func(wire.Command, string) [][]byte) {
	defer conn.Close()
	greeting := wire.Greeting{Version: "8.4.2", Scramble: bytes.Repeat([]byte("s"), 20), Capabilities: capabilities, Plugin: wire.PluginNative}
	replies := [][]byte{greeting.Append(nil)}
	var seq byte
	for loggedIn := false; replies != nil; loggedIn = true {
		var out []byte
		for _, payload := range replies {
			out, seq = wire.AppendPacket(out, seq, payload)
		}
		_, _ = conn.Write(out) // After a failure, the next read fails too.
		header := make([]byte, wire.HeaderSize)
		if _, err := io.ReadFull(conn, header); err != nil {
			return
		}
		length, received := wire.Header(header)
		payload := make([]byte, length)
		if _, err := io.ReadFull(conn, payload); err != nil {
			return
		}
		seq = received + 1
		if loggedIn {
			replies = answer(wire.Command(payload[0]), string(payload[1:]))
		} else {
			replies = okReply(wire.OK{})
		}
	}
}

var variableRead = regexp.MustCompile(`CAST\(@@SESSION\.(\w+) AS BINARY\)`)

// answerSetUp answers the statements by which a connection learns its settings, and returns nil for any other.
// Every variable is 0, apart from autocommit.
func answerSetUp(sql string) [][]byte {
	var values []string
	for _, match := range variableRead.FindAllStringSubmatch(sql, -1) {
		switch match[1] {
		case "autocommit":
			values = append(values, "1 1")
		case "sql_select_limit":
			values = append(values, "1 18446744073709551615")
		default:
			values = append(values, "0 0")
		}
	}
	switch {
	case values != nil:
		return rowsReply(wire.OK{}, strings.Join(values, " "))
	case strings.Contains(sql, "@@max_allowed_packet"):
		return rowsReply(wire.OK{}, "0 1000000")
	case strings.Contains(sql, "session_track"), strings.HasPrefix(sql, backend.BackgroundComment+"SHOW"):
		return okReply(wire.OK{})
	}
	return nil
}

func okReply(ok wire.OK) [][]byte { return [][]byte{ok.Append(nil, wire.MarkOK, capabilities)} }

func errorReply(code wire.Code, message string) [][]byte {
	return [][]byte{wire.Errorf(code, "%s", message).Append(nil, capabilities)}
}

// rowsReply takes each row as its values with spaces between them. Every column claims to be an integer of t_0001.
func rowsReply(end wire.OK, rows ...string) [][]byte {
	columns := len(strings.Fields(rows[0]))
	column := wire.Column{Table: []byte("t_0001"), Type: wire.TypeLongLong}
	packets := [][]byte{{byte(columns)}}
	for range columns {
		packets = append(packets, column.Append(nil, capabilities))
	}
	for _, row := range rows {
		packets = append(packets, wire.RowFormat{}.Append(nil, bytes.Fields([]byte(row))))
	}
	return append(packets, end.Append(nil, wire.MarkEnd, capabilities))
}
