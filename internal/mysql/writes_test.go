package mysql_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

var writtenTables = []string{
	"DROP TABLE IF EXISTS items, log",
	"CREATE TABLE items (id INT PRIMARY KEY, name VARCHAR(5), n INT NOT NULL DEFAULT 0, price DECIMAL(4,2), CONSTRAINT sane CHECK (n < 1000))",
	"INSERT INTO items (id, name, n) VALUES (1,'a',1), (2,'b',2), (3,'c',3), (4,'d',4), (5,'e',5), (6,'f',6), (7,'g',7), (8,'h',8)",
	"CREATE TABLE log (id BIGINT AUTO_INCREMENT PRIMARY KEY, who INT NOT NULL, note VARCHAR(9))",
}

// writeAtOnce sends each write from a client of its own while the server is held back. Other writes take the lanes first,
// so that these wait together.
func (d *merger) writeAtOnce(t *testing.T, l login, settings []string, writes []lookup) (clients []*client, answers []answer) {
	t.Helper()
	const lanes = 2
	all := slices.Concat(texts("UPDATE items SET n = n WHERE id = ?", 7, 8), writes)
	ids := make([]uint32, len(all))
	for i, one := range all {
		clients = append(clients, connect(t, d.addr, l))
		if clients[i].run(settings...); one.values != nil {
			ids[i] = clients[i].mustPrepare(one.sql)
		}
	}
	barrier := connect(t, d.addr, l)
	d.tap.take()
	d.tap.gate.Lock()
	for i, one := range all {
		if one.values == nil {
			clients[i].send(one.sql)
		} else {
			clients[i].sendExecute(ids[i], one.values...)
		}
		if i == lanes-1 {
			barrier.ask(wire.ComPing, nil)
		}
	}
	barrier.ask(wire.ComPing, nil)
	d.tap.gate.Unlock()
	for i, one := range all {
		answers = append(answers, clients[i].answer(one.values != nil))
	}
	return clients[lanes:], answers[lanes:]
}

// newWriter returns a proxy that knows the tables.
func (c *cluster) newWriter(t *testing.T, s setup) *merger {
	d := c.merger(t, s)
	connect(t, d.addr, inShop).run(writtenTables...)
	d.learn(t, "SELECT 1 FROM items WHERE id = 1")
	d.learn(t, "SELECT 1 FROM log WHERE id = 1 AND who = 1")
	return d
}

const batchMark = "SAVEPOINT carpool_batch"

// untilBatched repeats an attempt until its writes have shared a batch that sends the mark. A busy machine can make them arrive too far apart.
func (d *merger) untilBatched(t *testing.T, mark string, attempt func()) {
	t.Helper()
	eventually(t, "a batch with "+mark, func() bool {
		attempt()
		return t.Failed() || d.tap.take().count(wire.ComQuery, mark) > 0
	})
}

var writeLayouts = map[string]string{
	"plain":   "",
	"sharded": "{name: shop.items, key: id, shards: 2}, {name: shop.log, key: who, shards: 2}",
}

func TestEachMergedWriteGetsItsOwnAnswer(t *testing.T) {
	lenient := []string{"SET sql_mode = ''"}
	cases := []struct {
		name     string
		writes   []lookup
		settings []string
		onMySQL  bool // it is merged there too
	}{
		{"inserts", texts("INSERT INTO items (id, name) VALUES (?, 'n?')", 11, 12, 13, 14, 15), nil, false},
		{"a duplicate among them", texts("INSERT INTO items (id, name) VALUES (?, 'x')", 11, 2, 13, 15, 4), nil, false},
		{"a long value among them", texts("INSERT INTO items (id, name) VALUES (?, '?')", 11, 1234567, 13, 15), nil, false},
		{"a value that is cut", texts("INSERT INTO items (id, name) VALUES (?, '?')", 11, 1234567, 13, 15), lenient, false},
		{"a price that is rounded", texts("INSERT INTO items (id, price) VALUES (?)", "11, 1.5", "13, 1.555", "15, 2"), nil, false},
		{"a NULL that only a single row refuses", texts("INSERT INTO items (id, n) VALUES (?)", "11, 1", "13, NULL", "15, 2"), lenient, false},
		{"other forms of INSERT", texts("INSERT ?", "items SET id = 11", "INTO items (id) VALUES (13), (15)", "IGNORE INTO items (id) VALUES (17)", "items (id) VALUE (19)"), nil, false},
		{"an ignored duplicate", texts("INSERT IGNORE INTO items (id) VALUES (?)", 11, 1, 13), nil, false},
		{"upserts", texts("INSERT INTO items (id, n) VALUES (?, 3) ON DUPLICATE KEY UPDATE n = 3", 1, 3, 11, 13), nil, false},
		{"REPLACE", texts("REPLACE INTO items (id) VALUES (?)", 1, 3, 11), nil, false},
		{"deletes", texts("DELETE FROM items WHERE id = ?", 1, 3, 5, 99), nil, false},
		{"updates", texts("UPDATE items SET n = 3 WHERE id = ?", 1, 3, 5, 99), nil, true},
		{"a condition beside the key", texts("UPDATE items SET n = n - 3 WHERE n >= 3 AND id = ? LIMIT 1", 1, 3, 5), nil, true},
		{"a failed check", texts("UPDATE items SET n = n * 300 WHERE id = ?", 1, 3, 5), nil, true},
		{"a warning", texts("UPDATE items SET n = n + '?", "1' WHERE id = 1", "1x' WHERE id = 3", "1' WHERE id = 5"), lenient, true},
		{"RETURNING", texts("INSERT INTO items (id, name) VALUES (?, 'x') RETURNING name AS label, n", 11, 13, 15), nil, false},
		{"prepared inserts", bound("INSERT INTO items (id, name) VALUES (?, ?)", []any{11, "a"}, []any{13, nil}, []any{1, "dup"}, []any{15, 7}, []any{17, "e"}), nil, false},
		{"prepared updates", bound("UPDATE items SET name = ? WHERE id = ?", []any{"x", 1}, []any{nil, 3}, []any{7, 5}, []any{"toolong", 2}), nil, true},
	}
	for name, rules := range writeLayouts {
		t.Run(name, func(t *testing.T) {
			eachFlavor(t, func(t *testing.T, c *cluster) {
				d := c.newWriter(t, setup{tables: rules})
				proxied, plain := connect(t, d.addr, inShop), connect(t, c.plain.Addr, inShop)
				plain.run(writtenTables...)
				for _, tc := range cases {
					attempt := func(t *testing.T) {
						for _, one := range []*client{proxied, plain} {
							one.run("DELETE FROM items", writtenTables[2])
						}
						clients, answers := d.writeAtOnce(t, inShop, tc.settings, tc.writes)
						reference := connect(t, c.plain.Addr, inShop)
						reference.run(tc.settings...)
						for i, one := range tc.writes {
							if got, want := describeWrite(clients[i], answers[i]), describeWrite(reference, reference.look(one)); got != want {
								t.Errorf("%v:\n got %s\nwant %s", one, got, want)
							}
						}
						proxied.expect("SELECT * FROM items ORDER BY id", plain.run("SELECT * FROM items ORDER BY id"))
					}
					t.Run(tc.name, func(t *testing.T) {
						if !c.mariaDB() && tc.name == "RETURNING" {
							return
						}
						if c.mariaDB() || tc.onMySQL {
							d.untilBatched(t, batchMark, func() { attempt(t) })
						} else if attempt(t); d.tap.take().count(wire.ComQuery, batchMark) > 0 {
							t.Error("MySQL was sent a batch that could wait for a lock")
						}
					})
				}
			})
		})
	}
}

// describeWrite gives a write's answer, and what it has left in the session.
func describeWrite(c *client, a answer) string {
	if a.err != nil {
		return fmt.Sprint(a.err.Code, a.err.State, a.err.Message)
	}
	ok := a.results[0].end
	left := c.run("SHOW WARNINGS")
	if ok.Warnings == 0 { // MariaDB keeps those of an earlier statement.
		left = ""
	}
	return fmt.Sprint(ok.AffectedRows, ok.InsertID, ok.Warnings, ok.Status&wire.StatusOfSession, string(ok.Info), a.rows(), left)
}

func TestEachMergedInsertGetsItsOwnID(t *testing.T) {
	for name, rules := range writeLayouts {
		t.Run(name, func(t *testing.T) {
			eachFlavor(t, func(t *testing.T, c *cluster) {
				if !c.mariaDB() {
					return
				}
				d := c.newWriter(t, setup{tables: rules})
				reader := connect(t, d.addr, inShop)
				who := []any{1, 2, 3, 4, 5, 6, 7}
				for _, writes := range [][]lookup{
					texts("INSERT INTO log (who) VALUES (?)", who...),
					texts("INSERT INTO log VALUES (0, ?, 'x')", who...),
					texts("INSERT INTO log (who) VALUES (?) RETURNING id", who...),
					bound("INSERT INTO log (id, who) VALUES (NULL, ?)", who...),
					bound("INSERT INTO log (who) VALUES (?) RETURNING log.id", who...),
				} {
					if rules != "" && strings.Contains(writes[0].sql, "RETURNING") { // Those run alone.
						continue
					}
					mark := batchMark
					if writes[0].values == nil {
						mark = "),(" // These become one INSERT.
					}
					d.untilBatched(t, mark, func() {
						reader.run("DELETE FROM log")
						clients, answers := d.writeAtOnce(t, inShop, []string{"SET auto_increment_increment = 3, auto_increment_offset = 7"}, writes)
						for i, a := range answers {
							id := reader.run(fmt.Sprint("SELECT id FROM log WHERE who = ", who[i]))
							if got := cmp.Or(a.rows(), fmt.Sprint(a.results[0].end.InsertID)); got != id {
								t.Errorf("%v was told %s, and has the id %s", writes[i], got, id)
							}
							clients[i].expect("SELECT LAST_INSERT_ID()", id)
						}
					})
				}
			})
		})
	}
}

func TestInsertsThatOneStatementWouldChangeStayApart(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		if !c.mariaDB() {
			return
		}
		d := c.newWriter(t, setup{})
		app, direct := connect(t, d.addr, inShop), connect(t, d.direct, inShop)
		for _, tc := range []struct{ columns, unseen, insert, query, want string }{
			{"id INT PRIMARY KEY, a INT DEFAULT (b + 1), b INT DEFAULT 3", "DO 0", "VALUES (?, DEFAULT, ?0)", "MAX(a)", "4"},
			{"id TINYINT AUTO_INCREMENT PRIMARY KEY, a INT", "ALTER TABLE t AUTO_INCREMENT = 125", "(a) VALUES (?)", "COUNT(*)", "3"},
			{"id INT PRIMARY KEY, a INT CHECK (a <> 4)", "ALTER TABLE t DROP PRIMARY KEY, ENGINE=MyISAM", "VALUES (?, ?)", "COUNT(*) - COUNT(DISTINCT id)", "0"},
		} {
			app.run("DROP TABLE IF EXISTS t", "CREATE TABLE t ("+tc.columns+")")
			d.learn(t, "SELECT 1 FROM t JOIN items USING (id) WHERE id = 1")
			direct.run(tc.unseen)
			d.writeAtOnce(t, inShop, nil, texts("INSERT INTO t "+tc.insert, 1, 2, 3, 4, 5))
			direct.expect("SELECT "+tc.query+" FROM t", tc.want)
		}
	})
}

// An INSERT ... SELECT keeps the AUTO-INC lock while it waits for a row. A batch that had that row must not want the lock.
func TestABatchThatHoldsRowsNeverInsertsWithIDs(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		d := c.newWriter(t, setup{})
		writes := slices.Concat(texts("UPDATE items SET n = 0 WHERE id = ?", 1, 2, 3), texts("INSERT INTO log (who) VALUES (?)", 1, 2, 3),
			texts("INSERT INTO log (id, who) VALUES (?, 0) ON DUPLICATE KEY UPDATE who = 1", 50, 60))
		direct := connect(t, d.direct, inShop)
		release := d.tap.holdAt(t, "COMMIT AND NO CHAIN", func() {
			clients := connectMany(t, d.addr, len(writes)+2)
			all := slices.Concat(texts("UPDATE items SET n = n WHERE id = ?", 7, 8), writes)
			d.sendAtOnce(t, clients, func(i int) string { return all[i].sql })
		})
		defer release()
		if c.mariaDB() {
			direct.await("SELECT COUNT(*) FROM log WHERE id IN (50, 60)", "2") // These never joined a batch.
			direct.expect("SELECT MAX(trx_rows_modified) <= 3 FROM information_schema.innodb_trx", "1")
		}
	})
}

func TestWritersOfOneRowWaitOnlyForThatRow(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		d := c.newWriter(t, setup{node: "max_connections: 8"})
		app, holder := connect(t, d.addr, inShop), connect(t, d.direct, inShop)
		app.run("CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE, n INT)", "INSERT INTO t VALUES (1, 2, 0), (2, 1, 0)")
		d.learn(t, "SELECT 1 FROM t WHERE id = 1")
		holder.run("BEGIN", "UPDATE t SET n = 1 WHERE id = 1", "INSERT INTO t VALUES (50, 50, 0)")
		defer holder.run("COMMIT")
		d.sendAtOnce(t, connectMany(t, d.addr, 21), func(i int) string {
			if i == 0 {
				return "UPDATE t SET n = 2 WHERE id = 1"
			}
			return "INSERT INTO t VALUES (50, 50, 0)"
		})
		app.run("UPDATE t SET n = 3 WHERE u = 1")
	})
}

func TestMergedUpdatesSellExactlyTheStock(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		d := c.newWriter(t, setup{})
		direct := connect(t, d.direct, inShop)
		d.untilBatched(t, batchMark, func() {
			direct.run("UPDATE items SET n = 5 WHERE id = 1")
			_, answers := d.writeAtOnce(t, inShop, nil, slices.Repeat([]lookup{{sql: "UPDATE items SET n = n - 1 WHERE id = 1 AND n > 0"}}, 12))
			sold := 0
			for _, a := range answers {
				sold += int(a.results[0].end.AffectedRows)
			}
			direct.expect("SELECT n + "+fmt.Sprint(sold)+", n FROM items WHERE id = 1", "5,0")
		})
	})
}

func TestALockedRowDelaysOnlyItsOwnWriters(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		d := c.newWriter(t, setup{node: "max_connections: 8"})
		holder, killer := connect(t, d.direct, inShop), connect(t, d.addr, inShop)
		holder.run("BEGIN", "UPDATE items SET n = 0 WHERE id = 1")
		clients := connectMany(t, d.addr, 44)
		d.sendAtOnce(t, clients, func(i int) string {
			if i%10 == 3 {
				return fmt.Sprint("UPDATE items SET n = 0 WHERE id = ", 2+i/10)
			}
			return "UPDATE items SET n = n + 1 WHERE id = 1"
		})
		var stuck []*client
		for i, one := range clients {
			if i%10 != 3 {
				stuck = append(stuck, one)
			} else if a := one.answer(false); a.err != nil {
				t.Error(a.err)
			}
		}
		// A batch that was waiting would have these rows, and this would be a deadlock.
		holder.run("UPDATE items SET n = n + 1 WHERE id BETWEEN 2 AND 6")
		// The pool has room for others, and a writer that waits can be stopped or time out by itself.
		killer.run(fmt.Sprintf("KILL QUERY %d", stuck[30].greeting.ConnectionID))
		stuck[30].answer(false).expectError(t, wire.CodeInterrupted, "interrupted")
		killer.run("SET innodb_lock_wait_timeout = 1")
		killer.query("UPDATE items SET n = n + 1 WHERE id = 1").expectError(t, wire.CodeLockWaitTimeout, "Lock wait timeout exceeded")
		holder.run("COMMIT")
		for _, one := range slices.Delete(stuck, 30, 31) {
			if a := one.answer(false); a.err != nil {
				t.Error(a.err)
			}
		}
		holder.expect("SELECT SUM(n) FROM items WHERE id <= 6", "43")
	})
}

const addToEach = "UPDATE items SET n = n + 100 WHERE id = ?"

// A heldBatch is six updates of rows 1 to 6, which wait together.
type heldBatch struct {
	*merger
	direct  *client
	clients []*client
}

func (c *cluster) newHeldBatch(t *testing.T) heldBatch {
	d := c.newWriter(t, setup{})
	return heldBatch{d, connect(t, d.direct, inShop), connectMany(t, d.addr, 6)}
}

// start sends the updates, after two that take the lanes. It returns before they are answered.
func (b heldBatch) start(t *testing.T) {
	all := slices.Concat(connectMany(t, b.addr, 2), b.clients)
	updates := texts(addToEach, 7, 8, 1, 2, 3, 4, 5, 6)
	b.sendAtOnce(t, all, func(i int) string { return updates[i].sql })
}

func TestAfterALostCommitEveryMemberIsToldAndNoneRunsAgain(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		b := c.newHeldBatch(t)
		b.tap.muteAt("COMMIT AND NO CHAIN")
		b.start(t)
		b.direct.await("SELECT COUNT(*) FROM items WHERE n > 100", "8")
		b.tap.cut()
		unknown := 0
		for _, one := range b.clients {
			if a := one.answer(false); a.err != nil {
				a.expectError(t, wire.CodeConnectionLost, "outcome of the statement is unknown")
				unknown++
			}
		}
		if unknown == 0 {
			t.Error("no client was told")
		}
		b.direct.expect("SELECT MAX(n) FROM items", "108")
	})
}

func TestABatchThatIsCutOffBeforeItsCommitRunsAgainOnce(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		b := c.newHeldBatch(t)
		b.tap.dropAt(batchMark)
		b.start(t)
		for _, one := range b.clients {
			if a := one.answer(false); a.err != nil {
				t.Error(a.err)
			}
		}
		if b.tap.drop.Load() != nil {
			t.Error("there was no batch")
		}
		b.direct.await("SELECT GROUP_CONCAT(n ORDER BY id) FROM items", "101,102,103,104,105,106,107,108")
	})
}

func TestKillingAMemberOfAStuckBatchSparesTheOthers(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		b := c.newHeldBatch(t)
		release := b.tap.holdAt(t, batchMark, func() { b.start(t) })
		connect(t, b.addr, inShop).run(fmt.Sprintf("KILL QUERY %d", b.clients[3].greeting.ConnectionID))
		b.clients[4].conn.Close()
		killed := b.clients[3].answer(false)
		release()
		for _, one := range []*client{b.clients[0], b.clients[1], b.clients[2], b.clients[5]} {
			if a := one.answer(false); a.err != nil {
				t.Error(a.err)
			}
		}
		fourth := "104" // On a busy machine it may have run before the batch.
		if killed.err != nil {
			killed.expectError(t, wire.CodeInterrupted, "interrupted")
			fourth = "4"
		}
		b.direct.await("SELECT GROUP_CONCAT(n ORDER BY id) FROM items", "101,102,103,"+fourth+",105,106,107,108")
	})
}

func TestWritesThatCouldTellAreNotMerged(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		d := c.newWriter(t, setup{})
		app := connect(t, d.addr, inShop)
		app.run("CREATE TABLE heap (id INT PRIMARY KEY, n INT) ENGINE=MyISAM", "CREATE TABLE watched (id INT PRIMARY KEY, n INT)",
			"CREATE TRIGGER watcher AFTER UPDATE ON watched FOR EACH ROW INSERT INTO log (who) VALUES (NEW.id)")
		d.learn(t, "SELECT 1 FROM watched JOIN items USING (id) WHERE id = 1")
		for sql, why := range map[string]string{
			"UPDATE heap SET n = 1 WHERE id = ?":                      "not an InnoDB table",
			"UPDATE watched SET n = 1 WHERE id = ?":                   "a trigger",
			"UPDATE items SET n = LAST_INSERT_ID(n) WHERE id = ?":     "function or variable of the connection",
			"UPDATE items SET n = CONNECTION_ID() % 7 WHERE id = ?":   "function or variable of the connection",
			"UPDATE items SET n = @@auto_increment_offset WHERE id=?": "function or variable of the connection",
			"UPDATE items SET n = 1 WHERE n = ?":                      "not a write of given rows, or of one row",
			"UPDATE items SET n = (SELECT 1) WHERE id = ?":            "not a write of given rows, or of one row",
		} {
			writes := texts(sql, 1, 2, 3)
			d.writeAtOnce(t, inShop, nil, writes)
			if sent := d.tap.take(); sent.count(wire.ComQuery, batchMark) > 0 {
				t.Errorf("%s was merged", sql)
			}
			if explained := app.run("EXPLAIN ROUTE " + writes[0].sql); !strings.Contains(explained, why) {
				t.Errorf("%s is explained as %s", sql, explained)
			}
		}

		writes := texts("UPDATE items SET n = 1 WHERE id = ?", 1, 2, 3)
		for _, setting := range []string{"SET binlog_format = 'STATEMENT'", "SET unique_checks = 0", "SET @pinned = 1"} {
			if d.writeAtOnce(t, inShop, []string{setting}, writes); d.tap.take().count(wire.ComQuery, batchMark) > 0 {
				t.Errorf("writes were merged after %s", setting)
			}
		}
		off := c.newWriter(t, setup{mysql: "merge_writes: false"})
		if off.writeAtOnce(t, inShop, nil, writes); off.tap.take().count(wire.ComQuery, batchMark) > 0 {
			t.Error("writes were merged although that is off")
		}
	})
}
