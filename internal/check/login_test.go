package check

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/testbed"
)

func readPacket(from net.Conn) (payload []byte, seq byte) {
	header := make([]byte, wire.HeaderSize)
	_, _ = io.ReadFull(from, header)
	length, seq := wire.Header(header)
	payload = make([]byte, length)
	_, _ = io.ReadFull(from, payload)
	return payload, seq
}

func writePacket(to net.Conn, seq byte, payload []byte) {
	packet, _ := wire.AppendPacket(nil, seq, payload)
	_, _ = to.Write(packet)
}

// withEd25519 returns the address of a relay to a MariaDB server, whose own plugin may not be installed. After the
// server has admitted user, the relay asks for an ed25519 signature too, and accepts any.
func withEd25519(t *testing.T, server, user string) string {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ln.Close() })
	relay := func(down net.Conn) {
		defer down.Close()
		up, err := net.Dial("tcp", server)
		if err != nil {
			return
		}
		defer up.Close()
		greeting, seq := readPacket(up)
		writePacket(down, seq, greeting)
		answer, seq := readPacket(down)
		writePacket(up, seq, answer)
		if login, err := wire.ParseLogin(answer); err == nil && login.User == user {
			verdict, seq := readPacket(up)
			writePacket(down, seq, []byte("\xfeclient_ed25519\x00"+strings.Repeat("s", 32)))
			_, seq = readPacket(down)
			writePacket(down, seq+1, verdict)
		}
		go func() { _, _ = io.Copy(down, up) }()
		_, _ = io.Copy(up, down)
	}
	go func() {
		for {
			down, err := ln.Accept()
			if err != nil {
				return
			}
			go relay(down)
		}
	}()
	return ln.Addr().String()
}

func TestAccountsThatTheProxyCannotUse(t *testing.T) {
	flavors, err := testbed.Flavors()
	if err != nil {
		t.Fatal(err)
	}
	for _, flavor := range flavors {
		t.Run(string(flavor), func(t *testing.T) {
			server := startServer(t, flavor)
			address, plugin := withEd25519(t, server.Addr, "app"), "client_ed25519"
			if flavor == testbed.MySQL {
				address, plugin = server.Addr, "sha256_password"
				if err := server.Exec(t.Context(), "ALTER USER app IDENTIFIED WITH sha256_password BY '"+password+"'"); err != nil {
					t.Fatal(err)
				}
			}
			run := func(user, nodeUser string) Report {
				return Run(t.Context(), parse(t, fmt.Sprintf("users: [{name: %s, password: %s}], nodes: [{name: n1, primary: %q, user: %s, password: %[2]s}]",
					user, password, address, nodeUser)), nil)
			}
			want := "failure...the proxy cannot use the account 'app'@'%'..." + plugin
			expectProblems(t, run("app", "keeper"), want)
			expectProblems(t, run("plain", "app"), want)
			expectProblems(t, run("plain", "keeper"))
		})
	}
}
