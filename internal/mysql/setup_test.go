package mysql_test

import (
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// WordPress logs in with no database, and then sends these.
var wordPressSetup = []string{
	"SET NAMES utf8mb4", "SET NAMES 'utf8mb4' COLLATE 'utf8mb4_unicode_520_ci'", "SELECT @@SESSION.sql_mode",
	"SET SESSION sql_mode='NO_ENGINE_SUBSTITUTION'", "!use shop",
}

func TestKnownSetupNeedsNoServer(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.addUser(t, "app", "ALL ON shop.*")
		d := c.merger(t, setup{users: "{name: app, password: app}"})
		for _, caps := range []wire.Capability{0, wire.CapDeprecateEOF | wire.CapSessionTrack} {
			visit := func() {
				// The order of the session tracker's items differs between two servers, so both clients use the same one.
				app := login{user: "app", password: "app", caps: caps}
				w := twin{connect(t, d.addr, app), connect(t, d.direct, app), c.flavor}
				for _, line := range wordPressSetup {
					if got, want := sayer(line, false)(w.proxied), sayer(line, false)(w.plain); !got.identical(want) || want.err != nil {
						t.Errorf("%s: %s", line, got.difference(want))
					}
				}
				w.say("SELECT DATABASE(), @@sql_mode, @@collation_connection, ROW_COUNT()", false)
				w.proxied.conn.Close()
				w.plain.conn.Close()
			}
			visit()
			logins := d.tap.logins("app")
			d.tap.take()
			const visits = 20
			for range visits {
				visit()
			}
			if more := d.tap.logins("app") - logins; more > 0 {
				t.Errorf("a warm proxy made %d logins", more)
			}
			// A slow machine may see what is remembered expire.
			if sent := d.tap.take(); len(sent)-sent.count(wire.ComQuery, "SELECT DATABASE()") > visits/2 {
				t.Errorf("the server got %q", sent)
			}
		}
	})
}

func TestRememberedSetupFollowsTheServer(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.addUser(t, "app", "ALL ON shop.*")
		c.addUser(t, "other", "SELECT ON mysql.*")
		p := c.proxy(t, setup{users: "{name: app, password: app}, {name: other, password: other}"})
		use := func(user string) answer {
			return connect(t, p.addr, login{user: user, password: user}).query("USE shop")
		}
		admin := connect(t, p.addr, login{})

		must(t, asError(use("app").err))
		use("other").expectError(t, wire.CodeDatabaseDenied, "shop")
		admin.run("REVOKE ALL ON shop.* FROM app")
		use("app").expectError(t, wire.CodeDatabaseDenied, "shop")

		admin.run("GRANT ALL ON shop.* TO app")
		must(t, asError(use("app").err))
		must(t, c.n1.Exec(t.Context(), "REVOKE ALL ON shop.* FROM app"))
		eventually(t, "a REVOKE on the server to be seen", func() bool { return use("app").err != nil })

		before := admin.run("SELECT @@GLOBAL.sql_mode")
		defer admin.run("SET GLOBAL sql_mode = '" + before + "'")
		connect(t, p.addr, login{}).expect("SELECT @@sql_mode", before)
		admin.run("SET GLOBAL sql_mode = 'ANSI_QUOTES'")
		connect(t, p.addr, login{}).expect("SELECT @@sql_mode", "ANSI_QUOTES")
	})
}

func asError(err *wire.Error) error {
	if err == nil {
		return nil
	}
	return err
}

// The second client of each pair would be answered from memory, if the statement were remembered.
func TestRepeatedSetupGivesWhatAServerGives(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.everywhere(t, "DROP DATABASE IF EXISTS latin", "CREATE DATABASE latin CHARACTER SET latin1", "CREATE TABLE shop.t (n INT)")
		defer c.everywhere(t, "DROP DATABASE latin")
		p := c.proxy(t, setup{node: "max_connections: 1"})
		for _, conversation := range [][]string{
			{"SET sql_mode = CONCAT(@@sql_mode, ',ANSI_QUOTES')", "SELECT @@sql_mode", "SET sql_mode = REPLACE(@@sql_mode, 'ANSI_QUOTES', '')", "SELECT @@sql_mode"},
			{"SET NAMES utf8", "SHOW WARNINGS", "SET sql_select_limit = -1", "SHOW WARNINGS", "SELECT @@sql_select_limit LIMIT 1"},
			{"SELECT CAST('x' AS SIGNED)", "SET time_zone = '+01:00'", "SELECT @@warning_count", "SELECT @@time_zone, FROM_UNIXTIME(1)"},
			{"USE latin", "SET CHARACTER SET utf8mb4", "SELECT @@collation_connection", "USE shop", "SET CHARACTER SET utf8mb4", "SELECT @@collation_connection"},
			{"USE latin", "DO 1"},
			{"SELECT @@character_set_database", "SET collation_connection = @@collation_database", "SELECT @@collation_connection"},
			{"SET NAMES latin1", "SELECT DATABASE()", "SELECT * FROM t => 1046", "USE nowhere => 1049", "SET nothing = 1 => 1193"},
			{"SET autocommit = 0, sql_mode = ''", "INSERT INTO shop.t VALUES (1)", "SET autocommit = 1, sql_mode = ''", "ROLLBACK", "SELECT * FROM shop.t"},
			{"SELECT 1 UNION SELECT 2", "SELECT FOUND_ROWS()", "SELECT FOUND_ROWS()"},
		} {
			for range 2 {
				w := c.twin(t, p, login{caps: wire.CapDeprecateEOF})
				for _, line := range conversation {
					w.say(line, false)
				}
			}
		}
	})
}

func TestFoundRowsIsReadBackOnlyWhereTheAnswerDoesNotTell(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.everywhere(t, "CREATE TABLE shop.t (id INT PRIMARY KEY, v INT)", "INSERT INTO shop.t VALUES (1,5),(2,4),(3,4),(4,2),(5,1),(6,1)")
		d := c.merger(t, setup{})
		w := c.twin(t, d.proxy, inShop)
		for sql, readBack := range map[string]bool{
			"SELECT id FROM t ORDER BY id LIMIT 0, 2":                         false,
			"SELECT id FROM t WHERE id > 9 LIMIT 0, 2":                        false,
			"SELECT id FROM t ORDER BY v, id LIMIT 1, 2":                      false,
			"SELECT id FROM t ORDER BY id DESC LIMIT 9 OFFSET 4":              false,
			"SELECT DISTINCT v FROM t ORDER BY v LIMIT 2, 1":                  false,
			"SELECT v, COUNT(*) FROM t GROUP BY v ORDER BY 2, 1 LIMIT 1, 2":   false,
			"SELECT a.id FROM t a JOIN t b USING (v) ORDER BY 1 LIMIT 3, 2":   false,
			"SELECT id, RANK() OVER (ORDER BY v) FROM t ORDER BY 1 LIMIT 2,2": false,
			"SELECT id FROM t LIMIT 8, 2":                                     true,
			"SELECT SQL_CALC_FOUND_ROWS id FROM t ORDER BY id LIMIT 0, 2":     true,
			"SELECT id FROM t UNION SELECT 9 ORDER BY 1 LIMIT 1, 2":           true,
		} {
			for _, prepared := range []bool{false, true} {
				d.tap.take()
				w.say(sql, prepared)
				if got := d.tap.take().count(wire.ComQuery, "FOUND_ROWS() AS BINARY") > 0; got != readBack {
					t.Errorf("%s: read back is %v", sql, got)
				}
				w.compare("FOUND_ROWS() after "+sql, sayer("SELECT FOUND_ROWS()", false))
			}
		}
		w.compare("after opening a cursor", func(c *client) answer {
			open := wire.Execute{ID: c.mustPrepare("SELECT id FROM t LIMIT 0, 3"), Cursor: true}
			c.command(wire.ComExecute, open.Append(nil))
			c.answer(true)
			return c.query("SELECT FOUND_ROWS()")
		})
	})
}
