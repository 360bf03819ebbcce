package mysql_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A lookup with values is prepared.
type lookup struct {
	sql    string
	values []any
}

func texts(format string, keys ...any) (all []lookup) {
	for _, key := range keys {
		all = append(all, lookup{sql: strings.ReplaceAll(format, "?", fmt.Sprint(key))})
	}
	return all
}

func bound(sql string, keys ...any) (all []lookup) {
	for _, key := range keys {
		values, several := key.([]any)
		if !several {
			values = []any{key}
		}
		all = append(all, lookup{sql, values})
	}
	return all
}

func (c *client) look(l lookup) answer {
	if l.values == nil {
		return c.query(l.sql)
	}
	return c.prepared(l.sql, l.values...)
}

// A merger is a proxy whose server can be held back, so that lookups wait together.
type merger struct {
	*proxy
	tap    *tap
	direct string
}

func (c *cluster) merger(t *testing.T, s setup) *merger {
	tp := newTap(t, c.n1.Addr)
	s.nodes, s.network.Loops = []string{tp.addr}, 1
	return &merger{c.proxy(t, s), tp, c.n1.Addr}
}

// learn waits until the proxy knows a table well enough to merge sql.
func (d *merger) learn(t *testing.T, sql string) {
	c := connect(t, d.addr, inShop)
	for deadline := time.Now().Add(stallLimit); !strings.Contains(c.run("EXPLAIN ROUTE "+sql), "mergeable"); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s never became mergeable", sql)
		}
	}
}

// together sends each lookup from three clients while the server is held back, and checks every byte of every answer.
// A comment tells the three apart, so that they are not identical reads.
func (d *merger) together(t *testing.T, l login, settings []string, lookups []lookup) commands {
	t.Helper()
	var copies []lookup
	for i := range 3 {
		for _, one := range lookups {
			copies = append(copies, lookup{strings.Replace(one.sql, " WHERE", fmt.Sprintf(" /* %d */ WHERE", i), 1), one.values})
		}
	}
	return d.atOnce(t, l, settings, copies)
}

// atOnce sends each lookup from a client of its own.
func (d *merger) atOnce(t *testing.T, l login, settings []string, lookups []lookup) commands {
	t.Helper()
	clients, ids := make([]*client, len(lookups)), make([]uint32, len(lookups))
	for i := range clients {
		clients[i] = connect(t, d.addr, l)
		if clients[i].run(settings...); lookups[0].values != nil {
			ids[i] = clients[i].mustPrepare(lookups[i].sql)
		}
	}
	barrier := connect(t, d.addr, l)
	d.tap.take()
	d.tap.gate.Lock()
	for i, c := range clients {
		if one := lookups[i]; one.values == nil {
			c.send(one.sql)
		} else {
			c.sendExecute(ids[i], one.values...)
		}
	}
	barrier.ask(wire.ComPing, nil) // by now the loop has read them all
	d.tap.gate.Unlock()

	direct := connect(t, d.direct, l)
	direct.run(settings...)
	for i, c := range clients {
		one := lookups[i]
		if got, want := c.answer(one.values != nil), direct.look(one); !got.identical(want) {
			t.Errorf("%v: %s", one, got.difference(want))
		}
		c.conn.Close()
	}
	return d.tap.take()
}

var lookupTables = []string{
	"USE shop",
	`CREATE TABLE t (id BIGINT PRIMARY KEY, email VARCHAR(20) UNIQUE, code CHAR(4) COLLATE utf8mb4_bin UNIQUE, token BINARY(2) UNIQUE,
		n INT, d DECIMAL(6,2), at DATETIME(3), j JSON, e ENUM('a','b'), deleted_at DATETIME)`,
	`INSERT INTO t VALUES (0,'',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL), (1,'abc','A',0x0001,2147483647,1.50,'2020-01-02 03:04:05.678','{"a": 1}','a',NULL),
		(2,'é','a',0x6162,2,2,NULL,'[]','b','2021-01-01'), (5,'5','é',0xFFFE,5,NULL,NULL,NULL,'a',NULL), (6,'05','it''s',NULL,6,0,NULL,NULL,'b',NULL),
		(-7,'a\\b',NULL,NULL,7,0,NULL,NULL,NULL,NULL), (9007199254740992,'even',NULL,NULL,8,0,NULL,NULL,NULL,NULL),
		(9007199254740993,'odd',NULL,NULL,9,0,NULL,NULL,NULL,NULL)`,
	"CREATE TABLE two (id INT PRIMARY KEY, v INT)", "INSERT INTO two VALUES (1,1),(2,2)",
	"CREATE TABLE zero (id INT(5) ZEROFILL PRIMARY KEY, v INT)", "INSERT INTO zero VALUES (5,1),(6,2)",
	"CREATE TABLE huge (id BIGINT UNSIGNED PRIMARY KEY)", "INSERT INTO huge VALUES (1),(18446744073709551615)",
	"CREATE TABLE pair (a INT, b VARCHAR(5), v INT, PRIMARY KEY (a,b))", "INSERT INTO pair VALUES (1,'x',1),(1,'y',2),(2,'x',3)",
	"CREATE TABLE latin (k VARCHAR(5) CHARACTER SET latin1 PRIMARY KEY)", "INSERT INTO latin VALUES ('a'),('b')",
	"CREATE TABLE blobs (id INT PRIMARY KEY, b LONGBLOB)", "INSERT INTO blobs VALUES (1,REPEAT('a',3000000)),(2,REPEAT('b',3000000))",
	`CREATE TABLE meta (id INT PRIMARY KEY, post INT, kind VARCHAR(5), state ENUM('b','a','c'), day DATE, name VARCHAR(20), body LONGTEXT,
		KEY (post), KEY (kind, state), KEY (day), KEY (name(5)))`,
	`INSERT INTO meta WITH RECURSIVE n AS (SELECT 1 i UNION ALL SELECT i + 1 FROM n WHERE i < 600)
		SELECT i, i * 7 % 97, CONCAT('k', i % 59), 1 + i % 3, '2020-01-01' + INTERVAL i % 100 DAY, CONCAT(i % 200, ' name'), REPEAT('x', i) FROM n`,
	"CREATE TABLE links (id INT, k INT, u INT, at INT, site INT, url VARCHAR(700), PRIMARY KEY (id DESC), KEY (k), KEY (u), KEY (u, at), KEY (site, url))",
	"INSERT INTO links SELECT id, id % 50, id % 50, id * 7 % 11, id % 50, CONCAT(REPEAT('x', 600), id) FROM meta",
	"CREATE TABLE odd (id INT PRIMARY KEY, g INT, bits BIT(8), d DECIMAL(6,2), at TIMESTAMP NULL, KEY (g, at))",
	"INSERT INTO odd VALUES (1,1,62,0.14,NULL), (2,1,7,39.57,'2020-10-25 00:50:00'), (3,2,1,1,NULL), (4,1,1,1,NULL)",
	"CREATE TABLE bc (k INT PRIMARY KEY, va INT)", "INSERT INTO bc VALUES (1,10)", "CREATE TABLE c (k INT PRIMARY KEY, vab INT)", "INSERT INTO c VALUES (1,20)",
	"ANALYZE TABLE meta, links",
	"CREATE ALGORITHM=TEMPTABLE VIEW v AS SELECT id, n FROM t",
}

func TestMergedAnswersAreThoseOfLookups(t *testing.T) {
	const merged, alone, rerun = "merged", "alone", "merged and run again"
	cases := []struct {
		name, how string
		lookups   []lookup
		settings  []string
	}{
		{"star", merged, texts("SELECT * FROM t WHERE id = ?", 0, 1, 2, 3, 5, 9007199254740993), nil},
		{"negative", merged, texts("SELECT * FROM t WHERE id = -?", 7, 8), nil},
		{"key not selected", merged, texts("SELECT n FROM shop.t WHERE ? = id", 1, 2, 3), nil},
		{"Django get", merged, texts("SELECT `t`.`id`, `t`.`n` FROM `t` WHERE `t`.`id` = ? LIMIT 21", 1, 2, 3), nil},
		{"Django first", merged, texts("SELECT `t`.`id` FROM `t` WHERE `t`.`id` = ? ORDER BY `t`.`id` ASC LIMIT 1", 1, 2, 3), nil},
		{"Django exists", merged, texts("SELECT 1 AS `a` FROM `t` WHERE `t`.`id` = ? LIMIT 1", 1, 2, 3), nil},
		{"SQLAlchemy", merged, texts("SELECT t.id AS t_id, t.j AS t_j \nFROM t \nWHERE t.id = ? \n LIMIT 1", 1, 2, 3), nil},
		{"Sequelize", merged, texts("SELECT `id`, `at` AS `createdAt` FROM `t` AS `T` WHERE (`T`.`deleted_at` IS NULL AND `T`.`id` = ?);", 1, 2, 5), nil},
		{"Knex", merged, texts("select * from `t` where `id` = '?' limit 1", 1, 2, 3), nil},
		{"Hibernate", merged, texts("select p1_0.id,p1_0.d from t p1_0 where p1_0.id=?", 1, 2, 3), nil},
		{"GORM by a unique key", merged, texts("SELECT * FROM `t` WHERE email = '?' AND `t`.`deleted_at` IS NULL ORDER BY `t`.`id` LIMIT 1", "abc", "5", "é"), nil},
		{"GORM with a loaded struct", merged, texts("SELECT * FROM `t` WHERE `t`.`id` = ? AND `t`.`id` = ? ORDER BY `t`.`id` LIMIT 1", 1, 2), nil},
		{"comments", merged, texts("/* trace ? */ SELECT n FROM t -- x\n WHERE id = ? # ?", 1, 2), nil},
		{"filters", merged, append(texts("SELECT n FROM t WHERE id = ? AND e = 'a'", 1, 2, 5), texts("SELECT n FROM t WHERE id = ? AND e = 'b'", 1, 2)...), nil},
		{"two keys that differ", alone, texts("SELECT * FROM t WHERE id = ? AND id = 9", 1, 2), nil},
		{"composite key", merged, append(texts("SELECT v FROM pair WHERE a = 1 AND b = '?'", "x", "Y", "z"), texts("SELECT v FROM pair WHERE a = 2 AND b = '?'", "x", "y")...), nil},
		{"half a key, with a LIMIT", merged, texts("SELECT v FROM pair WHERE a = ? LIMIT 1", 1, 2), nil},
		{"a table that is scanned", merged, texts("SELECT * FROM two WHERE id = ?", 1, 2), nil},
		{"ZEROFILL", merged, texts("SELECT * FROM zero WHERE id = ?", 5, "0006", 7), nil},
		{"unsigned", merged, texts("SELECT * FROM huge WHERE id = ?", 1, uint64(1<<64-1), "18446744073709551616"), nil},
		{"view", alone, texts("SELECT * FROM v WHERE id = ?", 1, 2), nil},
		{"sql_select_limit 1", merged, texts("SELECT n FROM t WHERE id = ?", 1, 2, 5), []string{"SET sql_select_limit = 1"}},
		{"sql_select_limit 0", alone, texts("SELECT n FROM t WHERE id = ?", 1, 2), []string{"SET sql_select_limit = 0"}},
		{"LIMIT 0", alone, texts("SELECT n FROM t WHERE id = ? LIMIT 0", 1, 2), nil},
		{"OFFSET", alone, texts("SELECT n FROM t WHERE id = ? LIMIT 1, 1", 1, 2), nil},
		{"max_join_size", rerun, texts("SELECT n FROM t WHERE id = ?", 1, 2, 5, 6), []string{"SET max_join_size = 1"}},
		{"aggregate", merged, texts("SELECT COUNT(*) FROM t WHERE id = ?", 1, 2, 3), nil},
		{"RAND", alone, texts("SELECT RAND(1) FROM t WHERE id = ?", 1, 2), nil},
		{"window", alone, texts("SELECT ROW_NUMBER() OVER () FROM t WHERE id = ?", 1, 2), nil},
		{"overflow", rerun, texts("SELECT n * 4294967299 FROM t WHERE id = ?", 1, 2), nil},
		{"strings that are no integer", alone, texts("SELECT n FROM t WHERE id = '?'", "5x", "abc", "5.4", "", " 5"), nil},
		{"fractions", alone, texts("SELECT n FROM t WHERE id = ?", "5.4", "5.0"), nil},
		{"out of range", alone, texts("SELECT v FROM two WHERE id = ?", 4294967297, "99999999999999999999"), nil},
		{"quoted past 2^53", merged, texts("SELECT n FROM t WHERE id = '?'", 9007199254740993, 1, 2), nil},
		{"a number for a string", alone, texts("SELECT n FROM t WHERE email = ?", 5, 7), nil},
		{"equal strings", merged, texts("SELECT * FROM t WHERE email = '?'", "abc", "ABC ", "E", "é", "", "5", `a\\b`, "none"), nil},
		{"a binary collation", merged, texts("SELECT * FROM t WHERE code = '?'", "A", "a", "a ", "é", "it''s", `it\'s`, "toolong"), nil},
		{"bytes", merged, texts("SELECT id FROM t WHERE token = 0x?", "0001", "6162", "FFFE", "61", "0000"), nil},
		{"an unconvertible literal", merged, texts("SELECT * FROM latin WHERE k = '?'", "a", "B", "日本"), nil},
		{"another character set", merged, texts("SELECT * FROM t WHERE email = '?'", "abc", "5", "\xe9"), []string{"SET NAMES latin1"}},
		{"results in UTF-16", "" /* the servers differ in converting numbers */, texts("SELECT * FROM t WHERE id = ?", 1, 2), []string{"SET character_set_results = utf16"}},
		{"no backslash escapes", merged, texts(`SELECT n FROM "t" WHERE email = '?'`, `a\b`, `a\`), []string{"SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES'"}},
		{"sql_auto_is_null", alone, texts("SELECT n FROM t WHERE id = ? AND n IS NULL", 0, 1), []string{"SET sql_auto_is_null = 1"}},
		{"NULL", alone, texts("SELECT n FROM t WHERE email = ?", "NULL"), nil},
		{"locking", alone, texts("SELECT n FROM t WHERE id = ? FOR UPDATE", 1, 2), nil},
		{"a missing column", rerun, texts("SELECT nothing FROM t WHERE id = ?", 1, 2), nil},
		{"large rows", rerun, texts("SELECT * FROM blobs WHERE id = ?", 1, 2), nil},
		{"a list of unique keys", merged, texts("SELECT * FROM t WHERE id IN (?)", "1", "2, 1", "5,3,5", "6, -7"), nil},
		{"a list of unique strings", merged, texts("SELECT id FROM t WHERE email IN (?) ORDER BY id", "'abc'", "'ABC', 'abc ', 'E'", "'none', '5'"), nil},
		{"WordPress's meta", merged, texts("SELECT post, name, body FROM meta WHERE post IN (?) ORDER BY id ASC", "3", "10, 12", "12,3,99", "98"), nil},
		{"a secondary index", merged, texts("SELECT * FROM meta WHERE post = ?", 3, 10, 12, 99), nil},
		{"a list without an order", merged, texts("SELECT * FROM meta WHERE post IN (?)", "3", "12, 10"), nil},
		{"descending", merged, texts("SELECT id, name AS n FROM meta m WHERE m.post = ? ORDER BY n DESC, id", 3, 10), nil},
		{"an index of two columns", merged, texts("SELECT * FROM meta WHERE kind = '?' AND state = 'a'", "k1", "k2"), nil},
		{"its first column", merged, texts("SELECT * FROM meta WHERE kind = '?'", "k1", "K1 ", "k2", "none"), nil},
		{"its first column, read backwards", merged, texts("SELECT id, state FROM meta WHERE kind = '?' ORDER BY state DESC", "k1", "k2"), nil},
		{"an index on a prefix", merged, texts("SELECT id FROM meta WHERE name = '?' ORDER BY id", "7 name", "8 name", "7 nam"), nil},
		{"an ENUM", merged, texts("SELECT id FROM meta WHERE kind = 'k1' AND state = '?'", "a", "B", "c", "none"), nil},
		{"a date", merged, texts("SELECT id FROM meta WHERE day = '?'", "2020-01-02", "2020-01-03", "2020-02-30", "2020-1-2"), nil},
		{"part of the primary key", merged, texts("SELECT * FROM pair WHERE a = ?", 1, 2, 3), nil},
		{"a descending primary key", merged, texts("SELECT id FROM links WHERE k = ?", 1, 2), nil},
		{"a covering index", merged, texts("SELECT id, at FROM links WHERE u = ?", 1, 2), nil},
		{"sorted by a long indexed string", alone, texts("SELECT id, url AS u FROM links WHERE site = ? ORDER BY u DESC", 1, 2), nil},
		{"a list of mixed types", alone, texts("SELECT n FROM t WHERE id IN (9007199254740993, '?')", 1, 2), nil},
		{"a list with NULL", alone, texts("SELECT id FROM meta WHERE post IN (NULL, ?)", 3, 10), nil},
		{"NOT IN", alone, texts("SELECT * FROM two WHERE id NOT IN (?)", 1, 2), nil},
		{"two lists", merged, texts("SELECT * FROM pair WHERE a IN (?) AND b IN ('x')", 1, 2), nil},
		{"no index", alone, texts("SELECT id FROM t WHERE n = ?", 2, 5), nil},
		{"many rows under sql_select_limit", alone, texts("SELECT id FROM meta WHERE post = ?", 3, 10), []string{"SET sql_select_limit = 2"}},
		{"an expression", merged, texts("SELECT n + 1, CONCAT(email, '!') AS loud, d / 3, j IS NULL FROM t WHERE id = ?", 1, 2, 3), nil},
		{"a comment in a label", alone, texts("SELECT n + /* one */ 1 FROM t WHERE id = ?", 1, 2), nil},
		{"a function of the connection", alone, texts("SELECT n, ROW_COUNT() * 0 FROM t WHERE id = ?", 1, 2), nil},
		{"Django's session", merged, texts("SELECT n FROM t WHERE (at > '2020-01-02 03:04:05.67?' AND email = 'abc') LIMIT 21", 7, 8, 9), nil},
		{"a condition with OR", merged, texts("SELECT n FROM t WHERE id = ? AND (n > 2 OR e = 'b')", 1, 2, 5), nil},
		{"a condition that warns", rerun, texts("SELECT n FROM t WHERE n + 'x' > 2 AND id = ?", 1, 2, 5), nil},
		{"totals", merged, texts("SELECT COUNT(*), COALESCE(SUM(id), -1), AVG(id), MAX(day) FROM meta WHERE post = ?", 3, 10, 99), nil},
		{"totals by a string", merged, texts("SELECT COUNT(*) FROM meta WHERE kind = '?'", "k1", "K1 ", "k2", "none"), nil},
		{"the total of a list", alone, texts("SELECT COUNT(*) FROM meta WHERE post IN (3, ?)", 10, 12), nil},
		{"a total beside the clock", alone, texts("SELECT COUNT(*), CURDATE() > 0 FROM meta WHERE post = ?", 3, 99), nil},
		{"the end of an index", alone, texts("SELECT MAX(id), MIN(id) FROM meta WHERE post = ?", 3, 10), nil},
		{"the greatest indexed TIMESTAMP", alone, texts("SELECT COUNT(*), MAX(at) FROM odd WHERE g = ?", 1, 2), nil},
		{"sorted by a hidden column's name", alone, texts("SELECT n FROM t WHERE id = ? ORDER BY carpool_key", 1, 2), nil},
		{"a join with an expression of bits", alone, texts("SELECT COALESCE(o.bits) FROM two JOIN odd o ON o.g = two.id WHERE two.id = ?", 1, 2), nil},
		{"a join with rounded doubles", "" /* MySQL gives them no fixed decimals */, bound("SELECT ROUND(o.d * 1e0, 2) * ROUND(o.d * 1e0, 2) FROM two JOIN odd o ON o.g = two.id WHERE two.id = ?", 1, 2), nil},
		{"a join with an average in an expression", alone, texts("SELECT AVG(o.d) * 1e0 FROM two JOIN odd o ON o.g = two.id WHERE two.id = ?", 1, 2), nil},
		{"names that run together", merged, append(texts("SELECT va FROM bc JOIN two ON two.id = k WHERE two.id = ?", 1, 2), texts("SELECT vab FROM c JOIN two ON two.id = k WHERE two.id = ?", 1, 2)...), nil},
		{"the greatest string", alone, texts("SELECT MAX(name) FROM meta WHERE post = ?", 3, 10), nil},
		{"a column beside a total", alone, texts("SELECT COUNT(*), name FROM meta WHERE post = ?", 3, 10), []string{"SET sql_mode = ''"}},
		{"the latest few", merged, texts("SELECT id FROM meta WHERE post = ? ORDER BY id DESC LIMIT 0, 2", 3, 10, 99), nil},
		{"a list read backwards", rerun, texts("SELECT id FROM meta WHERE post IN (3, ?) ORDER BY post DESC LIMIT 2", 10, 12), nil},
		{"tied rows", rerun, texts("SELECT id FROM meta WHERE post = ? ORDER BY state LIMIT 3", 3, 10), nil},
		{"a join", merged, texts("SELECT m.name, t.email FROM meta m JOIN t ON t.id = m.post WHERE m.id = ?", 14, 28, 3), nil},
		{"an outer join", merged, texts("SELECT m.id, t.id FROM meta m LEFT JOIN t ON t.id = m.post WHERE m.id = ?", 14, 28, 3), nil},
		{"a join to many", merged, texts("SELECT t.n, m.id FROM t JOIN meta m ON m.post = t.id WHERE t.id = ?", 1, 2, 3), nil},
		{"a join with USING", merged, texts("SELECT * FROM meta JOIN links USING (id) WHERE id = ?", 1, 2, 999), nil},
		{"a join by no index", alone, texts("SELECT m.id FROM meta m JOIN t ON t.n = m.post WHERE m.id = ?", 28, 3), nil},
		{"prepared totals", merged, bound("SELECT COUNT(*), SUM(id), MIN(day) FROM meta WHERE post = ?", 3, 10, 99), nil},
		{"prepared limits", merged, bound("SELECT id FROM meta WHERE post = ? AND id > ? LIMIT ?", []any{3, 0, 2}, []any{3, 200, 1}, []any{10, 7, 9}), nil},
		{"a prepared list", merged, bound("SELECT * FROM meta WHERE post IN (?, ?) ORDER BY id", []any{3, 10}, []any{12, 12}, []any{99, 3}), nil},
		{"a prepared list of strings", merged, bound("SELECT id FROM meta WHERE kind IN (?, ?) ORDER BY id", []any{"k1", "K1"}, []any{"k2", "k3"}), nil},
		{"a prepared secondary index", merged, bound("SELECT * FROM meta WHERE post = ?", 3, 10, 12), nil},
		{"prepared GORM", merged, bound("SELECT * FROM `t` WHERE `t`.`id` = ? AND `t`.`deleted_at` IS NULL ORDER BY `t`.`id` LIMIT ?",
			[]any{1, 1}, []any{uint64(2), 1}, []any{5, 0}, []any{-7, 1}, []any{9007199254740993, 1}), nil},
		{"prepared types", merged, bound("SELECT * FROM t WHERE id = ?", 9007199254740992.0, 1.0, 1.5, int32(2), "5", "5x", nil, 9007199254740993), nil},
		{"prepared strings", merged, bound("SELECT n, email FROM t WHERE email = ?", 5, "5", "ABC ", "E", "", "x"), nil},
		{"prepared bytes", merged, bound("SELECT n FROM t WHERE token = ?", []byte{0, 1}, []byte{0xFF, 0xFE}, []byte{1}), nil},
		{"prepared filters", merged, bound("SELECT v FROM pair WHERE a = ? AND b = ?", []any{1, "x"}, []any{1, "y"}, []any{2, "x"}, []any{2, "y"}), nil},
		{"prepared with eight columns", merged, bound("SELECT id, n, d, at, j, e FROM t WHERE id = ? AND id = ?", []any{0, 0}, []any{1, 1}, []any{1, 2}), nil},
	}
	eachFlavor(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), lookupTables...))
		// Each proxy ends with its subtest. One that has a peer forgets its tables whenever its server is held back for long.
		for _, l := range []login{inShop, {database: "shop"}} {
			t.Run("login", func(t *testing.T) {
				d := c.merger(t, setup{})
				for _, table := range []string{"t", "two", "zero", "huge", "blobs", "meta", "links", "odd"} {
					d.learn(t, "SELECT * FROM "+table+" WHERE id = 1")
				}
				d.learn(t, "SELECT * FROM pair WHERE a = 1 AND b = ''")
				d.learn(t, "SELECT * FROM bc JOIN c USING (k) WHERE k = 1")
				d.learn(t, "SELECT * FROM latin WHERE k = ''")
				for _, tc := range cases {
					t.Run(tc.name, func(t *testing.T) {
						sent := d.together(t, l, tc.settings, tc.lookups)
						how := alone
						if queries := sent.count(wire.ComQuery, "WHERE") + sent.count(wire.ComQuery, "where") + sent.count(wire.ComExecute, "") -
							sent.count(wire.ComQuery, "information_schema"); queries < 3*len(tc.lookups) {
							how = merged
						} else if sent.merged() > 0 {
							how = rerun
						}
						if how != tc.how && tc.how != "" {
							t.Errorf("%s, want %s: %q", how, tc.how, sent)
						}
					})
				}
			})
		}
	})
}

func TestAKeyWithVeryManyRowsRunsAlone(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), "CREATE TABLE shop.t (id INT PRIMARY KEY, k INT, KEY (k))",
			"INSERT INTO shop.t WITH RECURSIVE n AS (SELECT 0 i UNION ALL SELECT i + 1 FROM n WHERE i < 99) SELECT a.i * 100 + b.i, IF(a.i < 90, 0, b.i) FROM n a, n b"))
		d := c.merger(t, setup{})
		d.learn(t, "SELECT * FROM t WHERE k = 1")
		lookups := texts("SELECT * FROM t WHERE k = ? ORDER BY id", 1, 0, 2, 3)
		d.together(t, inShop, nil, lookups) // The first batch is too large, and so the key becomes known.
		sent := d.together(t, inShop, nil, lookups)
		if sent.count(wire.ComQuery, "k = 0") != 3 || sent.merged() == 0 || sent.count(wire.ComQuery, "IN (0") > 0 {
			t.Errorf("want the large key alone, and the others merged: %q", sent)
		}
	})
}

func TestASlowLookupOfManyRowsDelaysNoOther(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), lookupTables...))
		d := c.merger(t, setup{node: "max_connections: 4"}) // So the slow one has all of the table's share.
		d.learn(t, "SELECT id FROM meta WHERE post = 3")
		d.tap.muteAt("post = 3")
		connect(t, d.addr, inShop).send("SELECT id FROM meta WHERE post = 3")
		eventually(t, "the first lookup to be sent", func() bool { return d.tap.mute.Load() == nil })
		connect(t, d.addr, inShop).expect("SELECT id FROM meta WHERE post = 99", "")
		connect(t, d.addr, inShop).expect("SELECT id FROM meta WHERE kind = 'none'", "")
	})
}

func TestBatchesThatKeepFailingAreNotSent(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), lookupTables[:3]...))
		d := c.merger(t, setup{})
		d.learn(t, "SELECT nothing FROM t WHERE id = 1")
		eventually(t, "merging to pause", func() bool {
			return d.together(t, inShop, nil, texts("SELECT nothing FROM t WHERE id = ?", 1, 2)).merged() == 0
		})
	})
}

func TestMergingSurvivesChangesBehindTheProxy(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		for _, change := range [][]string{
			{"ALTER TABLE t DROP PRIMARY KEY", "INSERT INTO t VALUES (1, 10), (2, 20), (3, 30)"},
			{"ALTER TABLE t MODIFY id VARCHAR(5)", "INSERT INTO t VALUES ('01', 10)"},
			{"ALTER TABLE t ADD extra INT DEFAULT 7"},
			{"DROP TABLE t"},
		} {
			direct := connect(t, c.n1.Addr, inShop)
			direct.run("DROP TABLE IF EXISTS t", "CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1,1),(2,2),(3,3)")
			d := c.merger(t, setup{})
			d.learn(t, "SELECT * FROM t WHERE id = 1")
			direct.run(change...)
			if d.together(t, inShop, nil, texts("SELECT * FROM t WHERE id = ?", 1, 2, 3)).merged() == 0 {
				t.Errorf("%s: nothing was merged", change[0])
			}
		}
	})
}

func TestMergingCanBeTurnedOff(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), lookupTables...))
		d := c.merger(t, setup{mysql: "merge_reads: false"})
		d.learn(t, "SELECT * FROM t WHERE id = 1") // or nothing would be merged in any case
		lookups := texts("SELECT * FROM t WHERE id = ?", 1, 2, 5)
		if d.together(t, inShop, nil, lookups).merged() > 0 {
			t.Error("lookups were merged")
		}
	})
}

func TestMergedLookupsKeepEachAccountsGrants(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.everywhere(t, lookupTables[:3]...)
		c.addUser(t, "narrow", "SELECT (id, n) ON shop.t")
		d := c.merger(t, setup{users: "{name: narrow, password: narrow}"})
		d.learn(t, "SELECT n FROM t WHERE id = 1")
		for _, sql := range []string{"SELECT n FROM t WHERE id = ?", "SELECT d FROM t WHERE id = ?", "SELECT n FROM t WHERE id = ? ORDER BY d"} {
			for _, l := range []login{{database: "shop"}, as("narrow")} {
				if d.together(t, l, nil, texts(sql, 1, 2)).merged() == 0 {
					t.Errorf("%s was not merged for %q", sql, l.user)
				}
			}
		}
	})
}

// A row is locked in the test while it is written or compared, so each answer has one right value.
func TestLookupsAmongWriters(t *testing.T) {
	const seed, rows, readers, writers, rounds = 20261225, 40, 24, 3, 80
	eachNetwork(t, func(t *testing.T, c *cluster, network netloop.Options) {
		tp := newTap(t, c.n1.Addr)
		d := &merger{proxy: c.proxy(t, setup{nodes: []string{tp.addr}, network: network})}
		connect(t, d.addr, inShop).run("CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(10) UNIQUE, v INT, pad TEXT)")
		d.learn(t, "SELECT * FROM t WHERE id = 1")
		var locks [rows]sync.RWMutex
		var running sync.WaitGroup
		for i := range readers + writers {
			random := rand.New(rand.NewPCG(seed, uint64(i)))
			proxied, direct := connect(t, d.addr, inShop), connect(t, c.n1.Addr, inShop)
			running.Go(func() {
				for range rounds {
					id := random.IntN(rows)
					if i < writers {
						sql := fmt.Sprintf("REPLACE INTO t VALUES (%d, 'n%[1]d', %d, REPEAT('x', %d))", id, random.Int32(), random.IntN(300))
						if random.IntN(5) == 0 {
							sql = fmt.Sprintf("DELETE FROM t WHERE id = %d", id)
						}
						locks[id].Lock()
						if a := []*client{proxied, direct}[random.IntN(2)].query(sql); a.err != nil && a.err.Code != 1213 {
							t.Error(a.err)
						}
						locks[id].Unlock()
						continue
					}
					l := []lookup{
						texts("SELECT * FROM t WHERE id = ?", id)[0], texts("SELECT v, pad FROM t WHERE name = 'N?' LIMIT 1", id)[0],
						bound("SELECT * FROM t WHERE id = ?", id)[0],
					}[random.IntN(3)]
					locks[id].RLock()
					if got, want := proxied.look(l), direct.look(l); !got.identical(want) {
						t.Errorf("%v: %s", l, got.difference(want))
					}
					locks[id].RUnlock()
				}
			})
		}
		running.Wait()
		if sent := tp.take(); sent.merged() == 0 {
			t.Errorf("none of %d commands was merged", len(sent))
		}
	})
}

func TestALockedTableDelaysNoOther(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), lookupTables...))
		d := c.merger(t, setup{node: "max_connections: 4"})
		d.learn(t, "SELECT n FROM t WHERE id = 1")
		var stuck []*client
		for range 30 {
			stuck = append(stuck, connect(t, d.addr, inShop))
		}
		direct, other := connect(t, c.n1.Addr, inShop), connect(t, d.addr, inShop)
		direct.run("LOCK TABLES t WRITE")
		for i, c := range stuck {
			c.send(fmt.Sprintf("SELECT n AS a%d FROM t WHERE id = 5", i%6))
		}
		other.expect("SELECT v FROM two WHERE id = 2", "2")

		// Neither a KILL nor a disconnect touches the other lookups.
		other.run(fmt.Sprintf("KILL QUERY %d", stuck[28].greeting.ConnectionID))
		stuck[28].answer(false).expectError(t, wire.CodeInterrupted, "interrupted")
		stuck[29].conn.Close()
		direct.run("UNLOCK TABLES")
		for _, c := range stuck[:28] {
			if a := c.answer(false); a.rows() != "5" {
				t.Errorf("got %v", a)
			}
		}
		stuck[28].expect("SELECT n FROM t WHERE id = 6", "6")
	})
}

func TestALockedTableDelaysOnlyTheJoinsThatHaveIt(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), lookupTables...))
		d := c.merger(t, setup{node: "max_connections: 4"})
		const join = "SELECT two.v FROM t JOIN two ON two.id = t.n WHERE t.id = 2"
		d.learn(t, join)
		direct := connect(t, c.n1.Addr, inShop)
		direct.run("LOCK TABLES two WRITE")
		defer direct.run("UNLOCK TABLES")
		connect(t, d.addr, inShop).send(join)
		direct.await("SELECT COUNT(*) FROM information_schema.processlist WHERE info = '"+join+"'", "1")
		connect(t, d.addr, inShop).expect("SELECT n FROM t WHERE id = 5", "5")
	})
}

func TestALookupAllocatesNothing(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), lookupTables...))
		d := &merger{proxy: c.proxy(t, setup{network: netloop.Options{Loops: 1}, tables: "{name: shop.spread, key: id, shards: 2}"})}
		connect(t, d.addr, inShop).run("CREATE TABLE spread (id INT PRIMARY KEY, n INT)", "INSERT INTO spread VALUES (5, 5)")
		d.learn(t, "SELECT n FROM t WHERE id = 5")
		d.learn(t, "SELECT id FROM meta WHERE id = 5")
		for _, l := range []lookup{
			{sql: "SELECT n FROM t WHERE id = 5"}, {sql: "SELECT n FROM t WHERE email = 'abc'"}, {sql: "SELECT n FROM spread WHERE id = 5"},
			{"SELECT n FROM t WHERE id = ?", []any{5}}, {sql: "SELECT id FROM meta WHERE post IN (3, 10) ORDER BY id"},
		} {
			for _, together := range []int{1, 16} {
				// The state is steady once every connection is open, and has prepared each size of batch.
				// The runs are short, so that some fall between the periodic checks, which do allocate.
				round, n := repeater(t, d.addr, l, together), 1.0
				for attempt := 0; attempt < 100 && n > 0; attempt++ {
					n = testing.AllocsPerRun(30, round)
				}
				if n > 0 {
					t.Errorf("%v from %d clients: %v allocations", l, together, n)
				}
			}
		}
	})
}

// repeater returns a function that runs a lookup on several clients, and itself allocates nothing.
func repeater(t *testing.T, address string, l lookup, n int) func() {
	request, _ := wire.AppendCommand(nil, wire.ComQuery, []byte(l.sql))
	clients, size := make([]*client, n), 0
	for i := range clients {
		clients[i] = connect(t, address, inShop)
		if l.values != nil {
			e := wire.Execute{ID: clients[i].mustPrepare(l.sql), Params: params(l.values...)}
			request, _ = wire.AppendCommand(nil, wire.ComExecute, e.Append(nil))
		}
	}
	for _, packet := range connect(t, address, inShop).look(l).packets {
		size += wire.FramedSize(len(packet))
	}
	round := func() {
		for _, c := range clients {
			if _, err := c.conn.Write(request); err != nil {
				t.Fatal(err)
			}
		}
		for _, c := range clients {
			if _, err := c.in.Discard(size); err != nil {
				t.Fatal(err)
			}
		}
	}
	for range 200 {
		round()
	}
	return round
}
