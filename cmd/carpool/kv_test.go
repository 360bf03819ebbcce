package main

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
)

// serveKV runs `serve --kv` with more flags, and returns a function that sends an inline command and gives a one-line reply.
func serveKV(t *testing.T, flags ...string) (*process, func(command string) string) {
	p := start(t, append([]string{"serve", "--kv", "0"}, flags...)...)
	conn, err := net.Dial("tcp", p.await(`door=kv address=(\S+)`)[0])
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	replies := bufio.NewReader(conn)
	return p, func(command string) string {
		fmt.Fprintf(conn, "%s\r\n", command)
		reply, err := replies.ReadString('\n')
		must(t, err)
		return strings.TrimSpace(reply)
	}
}

func TestTheKVPasswordComesFromTheFlagOrTheEnvironment(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("CARPOOL_KV_PASSWORD", "variable")
	for password, flags := range map[string][]string{"variable": nil, "flag": {"--kv-password", "flag"}} {
		_, ask := serveKV(t, append(flags, "--dir", password)...)
		if before, login := ask("DBSIZE"), ask("AUTH "+password); !strings.HasPrefix(before, "-NOAUTH") || login != "+OK" {
			t.Errorf("from the %s: got %s and then %s", password, before, login)
		}
	}
	_, ask := serveKV(t, "--kv-password", "")
	if got := ask("DBSIZE"); got != ":0" {
		t.Errorf("with an empty password: got %s", got)
	}
}

func TestTheKVDoorPersistsUnlessToldNotTo(t *testing.T) {
	for _, c := range []struct {
		flags        []string
		keys, stored string
	}{
		{nil, ":1", "carpool-data"},
		{[]string{"--persist=false"}, ":0", ""},
	} {
		t.Chdir(t.TempDir())
		p, ask := serveKV(t, c.flags...)
		ask("SET k v")
		p.signal(syscall.SIGTERM)
		p.expectSuccess()
		_, ask = serveKV(t, c.flags...)
		if got := ask("DBSIZE"); got != c.keys {
			t.Errorf("with %v: got %s after a restart, want %s", c.flags, got, c.keys)
		}
		entries, err := os.ReadDir(".")
		must(t, err)
		stored := ""
		for _, entry := range entries {
			stored += entry.Name()
		}
		if stored != c.stored {
			t.Errorf("with %v: the working directory has %q, want %q", c.flags, stored, c.stored)
		}
	}
}
