package mysql_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

const (
	nodeStatement   = "admin node(opt,node,k,v) values"
	serverStatement = "admin server(opt,k,v) values"
)

func TestTheBlocklist(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.steered(t, setup{tables: twoWays})
		app, pinned := connect(t, p.addr, login{database: "shop", caps: wire.CapMultiStatements}), connect(t, p.addr, inShop)
		app.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "CREATE TABLE whole (id INT PRIMARY KEY)", "INSERT INTO whole VALUES (1), (2)")
		pinned.run("SET @a = 1")
		const sql = "DELETE FROM whole WHERE id IN (9)"
		early := app.mustPrepare("DELETE FROM whole WHERE id IN (?, ?)")
		p.eachWay(sql, [][2]string{
			{"CARPOOL BLOCK '$'", "carpool unblock 'delete from whole where id in (1,2)';"},
			{`POST /rules/block {"sql": "$"}`, `DELETE /rules/block {"sql": "$"}`},
			{serverStatement + "('add','black_sql','$')", serverStatement + "('del','black_sql','$')"},
			{`POST /proxy/black_sqls {"sql": "$"}`, `DELETE /proxy/black_sqls {"sql": "$"}`},
		}, func(block, unblock func()) {
			app.run(sql)
			block()
			for _, spelling := range []string{
				sql, "delete /* x */ from `whole`\nwhere ID in(1 , '2') ;", "/*n1*/ DELETE FROM whole WHERE id IN (1)", "/*n2*/DELETE /*master*/ FROM whole WHERE id IN (-1)",
				"DO 1; DELETE FROM whole WHERE id IN (1)", "PREPARE s FROM 'DELETE FROM whole WHERE id IN (?)'", "/*!40000 DELETE FROM whole WHERE id IN (1) */",
			} {
				app.query(spelling).expectError(t, wire.CodeNotAllowed, "blocklist")
			}
			if c.mariaDB() {
				const limited = "SET STATEMENT max_statement_time = 9 FOR "
				for _, spelling := range []string{
					limited + sql, limited + limited + sql, "ANALYZE FORMAT=JSON " + sql, "EXECUTE IMMEDIATE _utf8'DELETE FROM whole ' 'WHERE id IN (1)'",
					limited + "EXECUTE IMMEDIATE N'" + limited + sql + "'",
				} {
					app.query(spelling).expectError(t, wire.CodeNotAllowed, "blocklist")
				}
			}
			pinned.query(sql).expectError(t, wire.CodeNotAllowed, "blocklist")
			app.execute(early, 1, 2).expectError(t, wire.CodeNotAllowed, "blocklist")
			app.prepared("DELETE FROM whole WHERE id IN (?)", 1).expectError(t, wire.CodeNotAllowed, "blocklist")
			app.run("DELETE FROM whole WHERE id = 9")
			for _, listing := range []string{"SHOW CARPOOL RULES", "GET /rules", serverStatement + "('show','black_sql','config')", "GET /proxy/black_sqls"} {
				p.expect(listing, sql)
			}
			unblock()
		})
		app.expect("SELECT COUNT(*) FROM whole", "2")
		p.expect("GET /proxy/black_sqls", "[]")

		// Merged lookups obey it, and it cannot lock an admin out.
		p.root.run("CARPOOL BLOCK 'SELECT v FROM t WHERE id = 1'", "CARPOOL BLOCK 'CARPOOL UNBLOCK ?'")
		app.query("SELECT v FROM t WHERE id = 2").expectError(t, wire.CodeNotAllowed, "select v from t where id = ?")
		p.root.run("CARPOOL UNBLOCK 'SELECT v FROM t WHERE id = 1'")
	})
}

func TestAllowedAddresses(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.steered(t, setup{})
		p.do("CARPOOL ALLOW '192.0.2.1'")
		p.eachWay("127.0.0.0/30", [][2]string{
			{"CARPOOL ALLOW $", "CARPOOL DISALLOW '127.0.0.1/30'"},
			{`POST /rules/allow {"address": "$"}`, `DELETE /rules/allow {"address": "$"}`},
			{serverStatement + "('add','allow_ip','$')", serverStatement + "('del','allow_ip','$')"},
			{`POST /proxy/allow_ips {"allow_ips": ["::1", "$"]}`, `DELETE /proxy/allow_ips {"allow_ips": ["$", "::1", "10.0.0.1"]}`},
		}, func(allow, disallow func()) {
			_, refusal := tryConnect(t, p.addr, inShop)
			expectError(t, refusal, wire.CodeHostNotAllowed, "127.0.0.1")
			allow()
			connect(t, p.addr, inShop).expect("SELECT 1", "1")
			for _, listing := range []string{"SHOW CARPOOL RULES", serverStatement + "('show','allow_ip','config')", "GET /proxy/allow_ips"} {
				p.expect(listing, "192.0.2.1", "127.0.0.0/30")
			}
			disallow()
		})
	})
}

func TestChangingServers(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		m := r.Members
		p := r.steered(t, setup{nodes: []string{m[0].Addr}, users: appWith("eventual"), mysql: "failover_timeout: 50ms"})
		app := connect(t, p.addr, as("app"))
		p.eachWay(m[1].Addr, [][2]string{
			{"CARPOOL ADD SERVER $ TO n1 WEIGHT 3", "CARPOOL REMOVE SERVER '$' FROM n1"},
			{`POST /servers {"node": "n1", "address": "$", "weight": 3}`, `DELETE /servers {"node": "n1", "address": "$"}`},
			{nodeStatement + "('add','n1','slave','$@3')", nodeStatement + "('del','n1','slave','$')"},
			{`POST /nodes/slaves {"node": "n1", "addr": "$@3"}`, `DELETE /nodes/slaves {"node": "n1", "addr": "$"}`},
		}, func(add, remove func()) {
			add()
			app.awaitReaders(m[1])
			p.expect("SHOW CARPOOL NODES", "n1,"+m[0].Addr+",primary,up,", "n1,"+m[1].Addr+",replica,up,3,")
			remove()
			app.expect("SELECT @@port", portOf(m[0]))
		})

		p.root.run("CARPOOL ADD SERVER '"+m[1].Addr+"' TO n1", "CARPOOL ADD SERVER '"+m[2].Addr+"' TO n1")
		ways := func(role string) [][2]string {
			route := "PUT /nodes/" + role + `s/status {"node": "n1", "addr": "$", "opt": `
			return [][2]string{
				{"CARPOOL DRAIN SERVER '$' OF n1", "CARPOOL RESTORE SERVER '$' OF n1"},
				{`PUT /servers/drained {"node": "n1", "address": "$", "drained": true}`, `PUT /servers/drained {"node": "n1", "address": "$", "drained": false}`},
				{nodeStatement + "('down','n1','" + role + "','$')", nodeStatement + "('up','n1','" + role + "','$')"},
				{route + `"down"}`, route + `"up"}`},
			}
		}
		p.eachWay(m[1].Addr, ways("slave"), func(drain, restore func()) {
			app.awaitReaders(m[1], m[2])
			drain()
			if readers := app.readers(50); readers[portOf(m[2])] != 50 || p.row("pools", "address", m[1].Addr)["idle"] != 0.0 {
				t.Errorf("reads went to %v, and the pools are %s", readers, p.do("GET /pools"))
			}
			p.expect("GET /nodes/status", fmt.Sprintf(`"address":%q,"type":"slave","status":"down","laste_ping":"20`, m[1].Addr), `"type":"master","status":"up"`)
			p.expect(serverStatement+"('show','node','config')", "n1,"+m[1].Addr+",slave,down,20")
			restore()
		})
		p.eachWay(m[0].Addr, ways("master"), func(drain, restore func()) {
			open := connect(t, p.addr, as("app"))
			open.run("BEGIN", "UPDATE kv SET v = v + 1 WHERE id = 1")
			drain()
			app.query("UPDATE kv SET v = v + 1 WHERE id = 2").expectError(t, wire.CodeUnreachable, "is drained")
			open.run("UPDATE kv SET v = v + 1 WHERE id = 1", "COMMIT")
			restore()
			app.run("UPDATE kv SET v = v + 1 WHERE id = 2")
		})
		app.expect("SELECT v FROM kv WHERE id IN (1, 2) FOR UPDATE", "8; 4")

		for sql, cause := range map[string]string{
			"CARPOOL ADD SERVER '" + r.n2.Addr + "' TO n1":              "second primary",
			"CARPOOL REMOVE SERVER '" + m[0].Addr + "' FROM n1":         "is the primary",
			nodeStatement + "('down','n1','slave','" + m[0].Addr + "')": "is a master",
			nodeStatement + "('up','n1','master','" + m[1].Addr + "')":  "is a slave",
		} {
			p.root.query(sql).expectError(t, wire.CodeUnknown, cause)
		}

		// After a switchover, the server that the file calls primary can go.
		must(t, r.Switchover(t.Context(), m[2]))
		eventually(t, "the new primary", func() bool { return p.row("nodes", "address", m[2].Addr)["role"] == "primary" })
		p.root.run("CARPOOL REMOVE SERVER '"+m[0].Addr+"' FROM n1", "CARPOOL SAVE")
		app.awaitReaders(m[1])
		saved, err := config.Load(p.path)
		must(t, err)
		if got := fmt.Sprint(saved.MySQL.Nodes[0].Servers()); got != fmt.Sprintf("[{%s 1} {%s 1}]", m[2].Addr, m[1].Addr) {
			t.Errorf("saved %s", got)
		}
	})
}

func TestOnlineAndOffline(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.steered(t, setup{})
		expect := func(code int, word string) {
			t.Helper()
			if got, _ := p.call("GET /healthz"); got != code || p.do("GET /proxy/status") != `"`+word+`"` || p.do(serverStatement+"('show','proxy','status')") != word {
				t.Errorf("/healthz gave %d while %s", got, word)
			}
			connect(t, p.addr, inShop).expect("SELECT 1", "1")
		}
		p.eachWay("", [][2]string{
			{"CARPOOL OFFLINE", "CARPOOL ONLINE"},
			{`PUT /settings {"name": "mysql.online", "value": false}`, `PUT /settings {"name": "mysql.online", "value": "on"}`},
			{serverStatement + "('change','proxy','offline')", "ADMIN SERVER ( OPT, K, V ) VALUES (\"Change\", 'proxy', 'ONLINE')"},
			{`PUT /proxy/status {"opt": "offline"}`, `PUT /proxy/status {"opt": "online"}`},
		}, func(offline, online func()) {
			offline()
			expect(http.StatusServiceUnavailable, "offline")
			online()
			expect(http.StatusOK, "online")
		})
		p.Stop()
		expect(http.StatusServiceUnavailable, "offline")
	})
}

func TestTheQueryLog(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.steered(t, setup{})
		app, n := connect(t, p.addr, inShop), 0
		expect := func(sql string, want bool) {
			t.Helper()
			n++
			marker := fmt.Sprintf("marker%d_", n)
			if app.run(sql + " AS " + marker); strings.Contains(p.logged(), marker) != want {
				t.Errorf("%s: logged is not %v", sql, want)
			}
		}
		p.eachWay("", [][2]string{
			{"CARPOOL SET mysql.query_log.slow_time = 20ms", "CARPOOL SET mysql.query_log.slow_time = '1h'"},
			{serverStatement + "('change','slow_log_time','20')", serverStatement + "('change','slow_log_time',3600000)"},
			{`PUT /proxy/slow_sql/time {"slow_time": 20}`, `PUT /proxy/slow_sql/time {"slow_time": 3600000}`},
		}, func(lower, raise func()) {
			lower()
			p.expect("GET /proxy/slow_sql/time", "20")
			expect("SELECT SLEEP(0.03)", true)
			raise()
			expect("SELECT SLEEP(0.03)", false)
		})
		p.do("CARPOOL SET mysql.query_log.slow_time = 0s")
		p.eachWay("", [][2]string{
			{"CARPOOL SET mysql.query_log.mode = off", "CARPOOL SET mysql.query_log.mode = slow"},
			{serverStatement + "('change','log_sql','off')", serverStatement + "('change','log_sql','on')"},
			{`PUT /proxy/slow_sql/status {"opt": "off"}`, `PUT /proxy/slow_sql/status {"opt": "on"}`},
		}, func(off, on func()) {
			off()
			p.expect(serverStatement+"('show','proxy','config')", "LogSql,off; SlowLogTime,0; Nodes_Count,1; Nodes_List,n1; ClientConns,2")
			expect("SELECT 1", false)
			on()
			expect("SELECT 1", true)
		})

		app.query("SELECT 'two\nlines' FROM missing")
		app.run("CREATE USER IF NOT EXISTS logged IDENTIFIED BY 'hunter2'")
		p.do("CARPOOL SET mysql.query_log.literals = false")
		app.run("SELECT 'private'")
		log := p.logged()
		if want := `"database":"shop","rows":0,"shards":0,"merged":false,"error":1146,"shape":"select ? from missing","sql":"SELECT 'two\nlines' FROM missing"}`; !strings.Contains(log, want) {
			t.Errorf("the log lacks %s:\n%s", want, log)
		}
		if !strings.Contains(log, "logged identified by ?") || strings.Contains(log, "hunter2") || strings.Contains(log, "private") {
			t.Errorf("the log shows too much or too little:\n%s", log)
		}
		if p.do("CARPOOL SET log.level = error"); p.level.Level() != slog.LevelError {
			t.Error("the log's level did not change")
		}
	})
}

func TestSavedChangesOutliveARestart(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.steered(t, setup{})
		original, err := os.ReadFile(p.path)
		must(t, err)
		for i, save := range []string{"CARPOOL SAVE", "POST /save", serverStatement + "('save','proxy','config')", "PUT /proxy/config/save"} {
			sql := fmt.Sprintf("SELECT 'a' AS c%d", i)
			p.root.run(`CARPOOL BLOCK "`+sql+`"`, "CARPOOL OFFLINE")
			p.expect("SHOW CARPOOL SETTINGS", "mysql.online,false", "mysql.block")
			p.do(save)
			p.expect("GET /settings", `{"name":"unsaved","value":""}`)

			saved, err := config.Load(p.path)
			must(t, err)
			other := c.proxy(t, setup{})
			must(t, other.Reload(saved.MySQL))
			connect(t, other.addr, inShop).query(sql).expectError(t, wire.CodeNotAllowed, "blocklist")
			if text, err := os.ReadFile(p.path); err != nil || saved.MySQL.Online || string(text) != string(original) {
				t.Errorf("saved %s (%v)", text, err)
			}
		}

		// A reload goes back to the file.
		p.do("CARPOOL BLOCK 'DO 1'")
		must(t, p.Reload(func() (*config.Config, error) { return config.Load(p.path) }))
		connect(t, p.addr, inShop).run("DO 1")
	})
}

func TestBadAdminRequestsChangeNothing(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.steered(t, setup{})
		for request, field := range map[string]string{
			`POST /nodes/slaves {"node": "n1"}`:                                    "addr",
			`POST /nodes/slaves {"node": "n9", "addr": "127.0.0.1:1"}`:             "node",
			`POST /nodes/slaves {"node": "n1", "addr": "a b"}`:                     "addr",
			`POST /nodes/slaves {"node": "n1", "addr": "127.0.0.1:1@x"}`:           "addr",
			`POST /nodes/slaves {"node": 1, "addr": "127.0.0.1:1"}`:                "node",
			`DELETE /nodes/slaves {"node": "n1", "addr": "127.0.0.1:1"}`:           "addr",
			`PUT /nodes/masters/status {"node": "n1", "addr": "a", "opt": "x"}`:    "opt",
			`POST /servers {"node": "n1", "address": "127.0.0.1:1", "weight": -1}`: "weight",
			`PUT /proxy/status {"opt": "offline", "force": true}`:                  "force",
			`PUT /proxy/status {"opt": "offline"} x`:                               "body",
			`PUT /proxy/status ["offline"]`:                                        "body",
			`PUT /proxy/status`:                                                    "opt",
			`POST /proxy/allow_ips {"allow_ips": ["10.0.0.1", "10.0.0.256"]}`:      "allow_ips",
			`POST /proxy/allow_ips {"allow_ips": "10.0.0.1"}`:                      "allow_ips",
			`POST /proxy/allow_ips {"allow_ips": []}`:                              "allow_ips",
			`DELETE /rules/allow {"address": "10.0.0.1"}`:                          "address",
			`POST /proxy/black_sqls {"sql": " -- "}`:                               "sql",
			`POST /rules/block {"sql": "DO /*!90000 1 + */ 1"}`:                    "sql",
			`DELETE /proxy/black_sqls {"sql": "DO 1"}`:                             "sql",
			`PUT /proxy/slow_sql/time {"slow_time": -1}`:                           "slow_time",
			`PUT /proxy/slow_sql/time {"slow_time": "5"}`:                          "slow_time",
			`PUT /proxy/slow_sql/time {"slow_time": 99999999999}`:                  "slow_time",
			`PUT /settings {"name": "mysql.query_log.file", "value": "x"}`:         "name",
			`PUT /settings {"name": "log.level", "value": "${HOME}"}`:              "value",
			`GET /queries?limit=x`:                                                 "limit",
		} {
			if code, body := p.call(request); code != http.StatusBadRequest || !strings.Contains(body, `"field":"`+field+`"`) {
				t.Errorf("%s: %d %s", request, code, body)
			}
		}
		for _, sql := range []string{"CARPOOL", "SHOW CARPOOL NOTHING", "CARPOOL OFFLINE NOW", "admin server(opt,k) values('change','proxy')", "admin node(opt,node,k,v) values('del','n1','master','a')"} {
			p.root.query(sql).expectError(t, wire.CodeSyntax, "no such admin statement")
		}
		for _, sql := range []string{"CARPOOL OFFLINE", "SHOW CARPOOL SESSIONS", "admin help"} {
			app := connect(t, p.addr, inShop)
			app.query(sql).expectError(t, wire.CodePrivilegeNeeded, "admin: true")
			app.prepared(sql).expectError(t, wire.CodePrivilegeNeeded, "admin: true")
		}
		p.expect("GET /settings", `{"name":"unsaved","value":""}`)
		p.expect("CARPOOL HELP", "CARPOOL SAVE")
		p.expect("admin help", "black_sql")
	})
}
