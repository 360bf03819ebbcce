package mysql_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
	"github.com/carpooldb/carpool/internal/testbed"
)

var talker = login{database: "shop", caps: wire.CapDeprecateEOF | wire.CapMultiStatements}

// A twin is the same client on the proxy and on a plain server.
type twin struct {
	proxied, plain *client
	flavor         testbed.Flavor
}

func (c *cluster) twin(t *testing.T, p *proxy, l login) twin {
	return twin{connect(t, p.addr, l), connect(t, c.plain.Addr, l), c.flavor}
}

// say sends a line of a conversation to both. Like compare, it takes the expected error after " => ".
func (w twin) say(line string, prepared bool) {
	w.proxied.t.Helper()
	w.compare(line, sayer(line, prepared))
}

func sayer(line string, prepared bool) func(*client) answer {
	line, _, _ = strings.Cut(line, " => ")
	return func(c *client) answer {
		switch command, argument, _ := strings.Cut(line, " "); {
		case command == "!use":
			return c.ask(wire.ComInitDB, []byte(argument))
		case command == "!reset":
			return c.ask(wire.ComResetConnection, nil)
		case command == "!ping":
			a := c.ask(wire.ComPing, nil)
			a.results[0].end.Warnings = 0 // MySQL repeats the last statement's count
			return a
		case command == "!single":
			return c.ask(wire.ComSetOption, []byte{1, 0})
		case prepared && strings.Contains(" SELECT INSERT UPDATE SET CALL DO COMMIT ", " "+command+" ") && !strings.Contains(line, ";"):
			return c.prepared(line)
		}
		return c.query(line)
	}
}

// compare wants the same answer from both, and no error unless what ends in one such as " => 1062". Where the servers
// differ, that is " => mariadb:1064 mysql:3813", and a server that is left out must succeed.
func (w twin) compare(what string, do func(*client) answer) {
	w.proxied.t.Helper()
	if problem := checkOutcome(what, w.flavor, w.agree(what, do).err); problem != "" {
		w.proxied.t.Errorf("%.300s: %s", what, problem)
	}
}

func failingIf(fails bool, line string, code int) string {
	if fails {
		return fmt.Sprint(line, " => ", code)
	}
	return line
}

func checkOutcome(what string, flavor testbed.Flavor, failure *wire.Error) (problem string) {
	_, codes, _ := strings.Cut(what, " => ")
	want := ""
	for code := range strings.FieldsSeq(codes) {
		if code = strings.TrimPrefix(code, string(flavor)+":"); !strings.Contains(code, ":") {
			want = code
		}
	}
	switch {
	case failure == nil && want != "":
		return "it succeeded, want error " + want
	case failure != nil && fmt.Sprint(uint16(failure.Code)) != want:
		return fmt.Sprintf("nobody expected %s:%d %s", flavor, failure.Code, failure.Message)
	}
	return ""
}

func TestAConversationFailsOnAnErrorThatNobodyExpected(t *testing.T) {
	duplicate := wire.Errorf(wire.CodeDuplicate, "Duplicate entry")
	for _, tc := range []struct {
		line    string
		failure *wire.Error
		passes  bool
	}{
		{"DO 1", nil, true}, {"DO 1", duplicate, false}, {"DO 1 => 1062", duplicate, true}, {"DO 1 => 1062", nil, false},
		{"DO 1 => 1064", duplicate, false}, {"DO 1 => mysql:1062", nil, true}, {"DO 1 => mysql:1064 mariadb:1062", duplicate, true},
	} {
		if problem := checkOutcome(tc.line, testbed.MariaDB, tc.failure); (problem == "") != tc.passes {
			t.Errorf("%s with %v: %q", tc.line, tc.failure, problem)
		}
	}
}

// agree wants the same answer from both, whatever that is, and returns it.
func (w twin) agree(what string, do func(*client) answer) answer {
	w.proxied.t.Helper()
	got, want := do(w.proxied), do(w.plain)
	if strings.HasPrefix(what, "SELECT") && !strings.Contains(what, "ORDER BY") {
		for _, r := range slices.Concat(got.results, want.results) {
			slices.Sort(r.rows)
		}
	}
	if got.String() != want.String() {
		w.proxied.t.Errorf("%.300s:\n got %.600v %v\nwant %.600v %v", what, got, got.err, want, want.err)
	}
	return want
}

// leave ends both sessions, and returns once the servers have dropped their state.
func (w twin) leave() {
	for _, c := range []*client{w.proxied, w.plain} {
		c.ask(wire.ComResetConnection, nil)
		c.conn.Close()
	}
}

// stirrer returns a function that leaves a stranger's state on the connection that was used last.
func stirrer(t *testing.T, p *proxy) func() {
	c, n := connect(t, p.addr, talker), 0
	c.run("SET NAMES gbk, sql_mode = 'ANSI', time_zone = '-07:00', unique_checks = 0", "USE mysql")
	return func() {
		n++
		c.run(fmt.Sprintf("SET div_precision_increment = 9, group_concat_max_len = %d", 5000+n), "SELECT LAST_INSERT_ID(31337), CAST('stir' AS SIGNED) FROM user")
	}
}

func converse(t *testing.T, c *cluster, p *proxy, file string, prepared bool) {
	_, script, _ := strings.Cut(strings.Join(lines(t, file), "\n"), "## ")
	for conversation := range strings.SplitSeq(script, "\n## ") {
		title, body, _ := strings.Cut(conversation, "\n")
		t.Run(title, func(t *testing.T) {
			twins, stir := map[string]twin{"A": c.twin(t, p, talker), "B": c.twin(t, p, talker)}, stirrer(t, p)
			for line := range strings.SplitSeq(body, "\n") {
				who, sql, _ := strings.Cut(line, ": ")
				canPrepare := c.mariaDB() || !strings.Contains(sql, "@@warning_count")
				twins[who].say(sql, prepared && canPrepare)
				stir()
			}
			twins["A"].leave()
			twins["B"].leave()
		})
	}
}

func loadFixture(t *testing.T, c *cluster, p *proxy) {
	w := c.twin(t, p, inShop)
	w.proxied.run(lines(t, "fixture.sql")...)
	w.plain.run(lines(t, "fixture.sql")...)
}

func TestConversations(t *testing.T) {
	for _, file := range []string{"sessions.txt", "state.txt"} {
		for _, form := range []string{"text", "prepared"} {
			t.Run(file+"/"+form, func(t *testing.T) {
				eachFlavor(t, func(t *testing.T, c *cluster) {
					p := c.proxy(t, setup{node: "max_connections: 3"})
					loadFixture(t, c, p)
					converse(t, c, p, file, form == "prepared")
				})
			})
		}
	}
}

func TestShardedConversations(t *testing.T) {
	for _, form := range []string{"text", "prepared"} {
		t.Run(form, func(t *testing.T) {
			eachFlavor(t, func(t *testing.T, c *cluster) {
				p := c.proxy(t, setup{node: "max_connections: 3", tables: fixtureRules(8)})
				loadFixture(t, c, p)
				converse(t, c, p, "sessions.txt", form == "prepared")
				converse(t, c, p, "sharded.txt", form == "prepared")
			})
		})
	}
}

// Each client has a table of its own, so nobody waits for a lock. Only three may hold a connection.
func TestInterleavedClients(t *testing.T) {
	const seed, clients, holders, steps = 7, 12, 3, 1500
	portable := []string{
		"SET time_zone = '+0#:00'", "SET sql_mode = ''", "SET sql_mode = 'ANSI_QUOTES,STRICT_ALL_TABLES'", "SET sql_mode = DEFAULT", "SET NAMES latin1",
		"SET NAMES utf8mb4", "SET div_precision_increment = #", "SET sql_safe_updates = # % 2", "SET sql_select_limit = #", "USE shop", "USE mysql",
		"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", "SET nothing = #", "!reset", "!ping", "DO LAST_INSERT_ID(#)",
		"INSERT INTO shop.T (v) VALUES (#)", "INSERT INTO shop.T (v) VALUES ('#x'), (#)", "INSERT INTO shop.T VALUES (#, #)", "UPDATE shop.T SET v = v + 1 WHERE id < #",
		"SELECT * FROM shop.T WHERE id = #", "SELECT SQL_CALC_FOUND_ROWS id FROM shop.T ORDER BY id LIMIT #", `SELECT "v" FROM T ORDER BY id LIMIT 1`,
		"SELECT LAST_INSERT_ID(), ROW_COUNT(), 1/3, FROM_UNIXTIME(#), HEX('é'), DATABASE(), CAST(@v AS SIGNED)", "SHOW WARNINGS", "SELECT @@sql_mode, @@autocommit", "COMMIT",
		"SELECT id FROM shop.T WHERE id < # LIMIT 9; SELECT FOUND_ROWS() LIMIT 1", "SELECT * FROM shop.scratch",
	}
	holding := []string{
		"BEGIN", "START TRANSACTION READ ONLY", "ROLLBACK", "COMMIT", "SET autocommit = 0", "ROLLBACK; SET autocommit = 1", "SAVEPOINT s", "ROLLBACK TO s",
		"SET @v = #", "SET @v = NULL", "CREATE TEMPORARY TABLE shop.scratch SELECT #", "DROP TEMPORARY TABLE shop.scratch",
		"DO GET_LOCK('T', 0)", "SELECT RELEASE_LOCK('T') LIMIT 1",
	}
	eachNetwork(t, func(t *testing.T, c *cluster, network netloop.Options) {
		p := c.proxy(t, setup{node: "max_connections: 4", network: network})
		twins := make([]twin, clients)
		for i := range twins {
			twins[i] = c.twin(t, p, talker)
			twins[i].say(fmt.Sprintf("CREATE TABLE t%d (id INT AUTO_INCREMENT PRIMARY KEY, v INT)", i), false)
			defer twins[i].leave()
		}
		random := rand.New(rand.NewPCG(seed, uint64(network.Loops)))
		history := make([][]string, clients)
		for range steps {
			i, choices := random.IntN(clients), portable
			if random.IntN(4) == 0 {
				i, choices = random.IntN(holders), holding
			}
			sql := strings.NewReplacer("#", fmt.Sprint(1+random.IntN(9)), ".T", fmt.Sprint(".t", i), " T ", fmt.Sprintf(" t%d ", i), "'T'", fmt.Sprintf("'t%d'", i)).
				Replace(choices[random.IntN(len(choices))])
			history[i] = append(history[i], sql)
			twins[i].agree(sql, sayer(sql, random.IntN(3) == 0)) // Many of these are meant to fail, by chance.
			if t.Failed() {
				t.Fatalf("after %.50q", history[i][max(len(history[i])-5, 0):])
			}
		}
	})
}

// With one connection, a second client is served only while the first holds nothing.
func TestPinsLastAsLongAsTheirState(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{node: "max_connections: 1", mysql: "pool_wait_timeout: 20ms"})
		a, b := connect(t, p.addr, inShop), connect(t, p.addr, inShop)
		a.run("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE PROCEDURE harmless() SELECT 1")
		for _, pair := range [][2]string{
			{"SET @a = 1", "SET @A = NULL"}, {"CREATE TEMPORARY TABLE x (n INT)", "DROP TABLE shop.x"}, {"DO GET_LOCK('a', 0)", "DO RELEASE_LOCK('a')"},
			{"LOCK TABLES t READ", "UNLOCK TABLES"}, {"PREPARE p FROM 'SELECT 1'", "DEALLOCATE PREPARE P"}, {"HANDLER t OPEN", "HANDLER t CLOSE"},
		} {
			a.run(pair[0])
			b.query("SELECT 1").expectError(t, wire.CodeTooManyConnections, "the pool of node n1 ("+c.n1.Addr+") is full")
			a.run(pair[1])
			a.ask(wire.ComPing, nil)
			b.run("SELECT 1")
		}
		for _, sql := range []string{
			"SET NAMES utf8mb4", "SET autocommit=0", "SELECT VERSION(), @@sql_mode", "ROLLBACK", "SET AUTOCOMMIT = 1", "SET character_set_results = NULL",
			"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", "SET time_zone = '+00:00'", "/*!40100 SET @@SQL_MODE='' */", "SELECT @unset",
			"SET session_track_schema = 1", "CALL harmless()", "USE shop", "SHOW TABLES", "INSERT INTO t VALUES (1)", "BEGIN",
		} {
			a.run(sql)
			a.ask(wire.ComPing, nil)
			b.run("SELECT 1")
		}
	})
}

func TestQuotesInsideWideCharacters(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{node: "max_connections: 2"})
		for charset, character := range map[string]string{"gbk": "\xbf\\", "sjis": "\x95\\", "big5": "\xb3\\"} {
			a, b := c.twin(t, p, talker), c.twin(t, p, talker)
			a.say("SET NAMES "+charset, false)
			a.say("SELECT HEX('"+character+"') h, @v := 1, ';' s; SELECT 2", false)
			b.say("SELECT @v", false)
			a.say("SELECT @v", false)
			a.leave()
		}
	})
}

func TestHandshakeFlagsAreEachClientsOwn(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{node: "max_connections: 1"})
		c.everywhere(t, "CREATE TABLE shop.t (id INT PRIMARY KEY)", "INSERT INTO shop.t VALUES (1)")
		const latin1 = 8
		var twins []twin
		logins := []login{{}, {database: "shop"}, {caps: wire.CapFoundRows}, {caps: wire.CapIgnoreSpace}, {collation: latin1}}
		for _, l := range logins {
			twins = append(twins, c.twin(t, p, l))
		}
		for _, line := range []func(login) string{
			func(login) string { return "UPDATE shop.t SET id = 1" },
			func(l login) string {
				return failingIf(!l.caps.Has(wire.CapIgnoreSpace), "SELECT COUNT (*) FROM shop.t", 1064)
			},
			func(login) string { return "SELECT @@character_set_client, DATABASE()" },
			func(l login) string { return failingIf(l.database == "", "SELECT * FROM t", 1046) },
		} {
			for i, w := range twins {
				w.say(line(logins[i]), false)
			}
		}
	})
}

func TestARoleStaysWithItsClient(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.everywhere(t, "CREATE TABLE shop.secret (n INT)", "CREATE TABLE shop.open (n INT)", "DROP ROLE IF EXISTS reader", "CREATE ROLE reader", "GRANT SELECT ON shop.secret TO reader")
		c.addUser(t, "clerk", "SELECT ON shop.open", "reader")
		p := c.proxy(t, setup{users: "{name: clerk, password: clerk}", node: "max_connections: 2"})
		a, b := c.twin(t, p, as("clerk")), c.twin(t, p, as("clerk"))
		for _, line := range []string{"SELECT 1", "SET ROLE reader", "!reset"} {
			a.say(line, false)
			b.say("SELECT * FROM secret => 1142", false)
			a.say(failingIf(line == "SELECT 1", "SELECT * FROM secret", 1142), false)
		}
	})
}

func TestManyClientsShareFewConnections(t *testing.T) {
	const clients, pool = 2000, 32
	eachFlavor(t, func(t *testing.T, c *cluster) {
		tp := newTap(t, c.n1.Addr)
		c.addUser(t, "crowd", "ALL ON shop.*")
		p := c.proxy(t, setup{nodes: []string{tp.addr}, node: fmt.Sprint("max_connections: ", pool), mysql: "pool_wait_timeout: 2m", users: "{name: crowd, password: crowd}"})
		admin := connect(t, p.addr, as("crowd"))
		admin.run("CREATE TABLE t (id INT PRIMARY KEY, at CHAR(19))")
		all := make([]*client, clients)
		for i := range all {
			all[i] = connect(t, p.addr, as("crowd"))
		}
		var running sync.WaitGroup
		for i, c := range all {
			running.Go(func() {
				c.run(fmt.Sprintf("SET time_zone = '+%02d:%02d'", i%12, i%60), "BEGIN", fmt.Sprintf("INSERT INTO t VALUES (%d, FROM_UNIXTIME(86400))", i), "COMMIT")
			})
		}
		running.Wait()
		admin.expect("SELECT COUNT(*) FROM t WHERE CAST(at AS DATETIME) = '1970-01-02' + INTERVAL id % 12 HOUR + INTERVAL id % 60 MINUTE", fmt.Sprint(clients))
		if n := tp.logins("crowd"); n > pool {
			t.Errorf("%d connections were opened", n)
		}
	})
}

func TestReportedFaults(t *testing.T) {
	for _, form := range []string{"text", "prepared"} {
		t.Run(form, func(t *testing.T) {
			eachFlavor(t, func(t *testing.T, c *cluster) {
				p := c.proxy(t, setup{node: "max_connections: 3", tables: fixtureRules(8)})
				loadFixture(t, c, p)
				converse(t, c, p, "reports.txt", form == "prepared")
			})
		})
	}
}
