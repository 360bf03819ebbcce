package mysql_test

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/check"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// standIn returns the address of a relay that edits each query, so that a server answers as another kind would.
func standIn(t *testing.T, server string, edit *strings.Replacer) string {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { ln.Close() })
	go func() {
		for {
			down, err := ln.Accept()
			if err != nil {
				return
			}
			go relayEdited(down, server, edit)
		}
	}()
	return ln.Addr().String()
}

func relayEdited(down net.Conn, server string, edit *strings.Replacer) {
	defer down.Close()
	up, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	defer up.Close()
	go func() {
		_, _ = io.Copy(down, up)
		down.Close()
	}()
	for {
		header := make([]byte, wire.HeaderSize)
		if _, err := io.ReadFull(down, header); err != nil {
			return
		}
		length, seq := wire.Header(header)
		payload := make([]byte, length)
		if _, err := io.ReadFull(down, payload); err != nil {
			return
		}
		packet, _ := wire.AppendPacket(nil, seq, []byte(edit.Replace(string(payload))))
		if _, err := up.Write(packet); err != nil {
			return
		}
	}
}

func TestEveryKindOfReadOnlyServer(t *testing.T) {
	const readOnly, innoDBReadOnly = "@@GLOBAL.read_only", "@@GLOBAL.innodb_read_only"
	kinds := map[string]*strings.Replacer{
		"MariaDB 12":          strings.NewReplacer(readOnly, "IF(@@read_only,'ON','OFF')"),
		"MariaDB 12, NO_LOCK": strings.NewReplacer(readOnly, "IF(@@read_only,'NO_LOCK','OFF')"),
		"without InnoDB":      strings.NewReplacer(innoDBReadOnly, "@@GLOBAL.no_such_variable"),
		"Aurora":              strings.NewReplacer(readOnly, "0", innoDBReadOnly, readOnly),
	}
	eachReplicated(t, func(t *testing.T, r *replicated) {
		for name, edit := range kinds {
			t.Run(name, func(t *testing.T) {
				primary := standIn(t, r.Members[0].Addr, edit)
				replica := standIn(t, r.Members[1].Addr, edit)
				s := setup{nodes: []string{replica + ", '" + primary + "'"}, users: appWith("session"), mysql: "failover_timeout: 100ms"}

				t.Run("check", func(t *testing.T) {
					report := check.Run(t.Context(), r.config(t, s), nil).String()
					if !strings.Contains(report, primary+" is the primary") {
						t.Error(report)
					}
				})
				t.Run("election", func(t *testing.T) {
					app := connect(t, r.start(t, s).addr, as("app"))
					app.run("UPDATE kv SET v = v + 1 WHERE id = 0")
					app.awaitReaders(r.Members[1])
				})
				t.Run("an account that read_only does not bind", func(t *testing.T) {
					s := s
					s.mysql += ", health_interval: 1m"
					admin := connect(t, r.start(t, s).addr, inShop)
					admin.run("SET character_set_connection = utf16, character_set_results = utf16")
					admin.run("UPDATE kv SET v = 1 WHERE id = 1")
					must(t, r.Members[0].Exec(t.Context(), "SET GLOBAL read_only = 1"))
					a := admin.query("UPDATE kv SET v = 2 WHERE id = 1")
					must(t, r.Members[0].Exec(t.Context(), "SET GLOBAL read_only = 0"))
					if a.err == nil {
						t.Error("it wrote on a demoted primary")
					}
				})
			})
		}
	})
}
