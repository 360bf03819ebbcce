package mysql_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

const readCommitted = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"

// The statement passes the row's new shard before the move commits, and then waits for the row in its old shard.
func TestARowThatMovesIsNotMissedInReadCommitted(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.addUser(t, "mover", "SELECT, INSERT, UPDATE, DELETE ON shop.*")
		s := setup{tables: idRules, users: "{name: mover, password: mover}"}
		mover := connect(t, c.proxy(t, s).addr, as("mover"))
		app := connect(t, c.proxy(t, s).addr, inShop)
		app.run("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, k INT, v INT)", readCommitted)
		mover.run(readCommitted)
		for _, move := range []struct {
			from       int
			server     string // that has the old shard
			statements []string
		}{
			{3, c.n2.Addr, list("UPDATE t SET k = 0 WHERE id = 1 AND k = 3")},
			{1, c.n1.Addr, list("UPDATE t SET k = 0 WHERE id = 1 AND k = 1")},
			{3, c.n2.Addr, list("DELETE FROM t WHERE id = 1 AND k = 3", "INSERT INTO t VALUES (1, 0, 0)")},
		} {
			watcher := connect(t, move.server, inShop)
			for _, test := range []struct{ before, statement, rows, after string }{
				{"DO 0", "UPDATE t SET v = v + 1 WHERE v < 9", "", "1,1"},
				{"BEGIN", "UPDATE t SET v = v + 1 WHERE v < 9", "", "1,1"},
				{"BEGIN", "UPDATE t SET v = v + 1 WHERE v < 9 ORDER BY id LIMIT 5", "", "1,1"},
				{"DO 0", "DELETE FROM t WHERE v < 9", "", "NULL,NULL"},
				{"BEGIN", "SELECT COUNT(*) FROM t WHERE v < 9 FOR UPDATE", "2", "0,0"},
				{"DO 0", "SELECT id FROM t WHERE id = 1 FOR UPDATE", "1", "0,0"},
			} {
				app.run("DELETE FROM t", fmt.Sprintf("INSERT INTO t VALUES (1, %d, 0), (2, 0, 0)", move.from))
				mover.run("BEGIN", fmt.Sprintf("SELECT * FROM t WHERE id = 1 AND k = %d FOR UPDATE", move.from))
				app.run(test.before)
				app.send(test.statement)
				waits := fmt.Sprintf("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE ID <> CONNECTION_ID() AND INFO LIKE '%%t_%04d%%'", move.from)
				watcher.await(waits, "1")
				mover.run(append(move.statements, "COMMIT")...)
				got := app.answer(false)
				if got.err != nil || got.rows() != test.rows {
					t.Errorf("%s, after %s, beside %q: %v", test.statement, test.before, move.statements, got)
				}
				app.run("COMMIT")
				app.expect("SELECT MIN(v), MAX(v) FROM t", test.after)
			}
		}
	})
}

func TestARowThatMovesIsNotMissedByAJoinOrUnderALongerPrimaryKey(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{tables: idRules})
		app, mover, watcher := connect(t, p.addr, inShop), connect(t, p.addr, inShop), connect(t, c.n1.Addr, inShop)
		app.run("CREATE TABLE t (id INT, k INT, v INT, PRIMARY KEY (id, k))", "CREATE TABLE own"+idColumns, "INSERT INTO own VALUES (1, 0)", readCommitted)
		mover.run(readCommitted)
		for statement, affected := range map[string]string{
			"UPDATE t SET v = v + 1 WHERE id = 1":                                 "1",
			"UPDATE own JOIN t ON t.id = own.id SET own.k = own.k + 1":            "1",
			"DELETE own FROM own LEFT JOIN t ON t.id = own.id WHERE t.id IS NULL": "0",
		} {
			app.run("DELETE FROM t", "INSERT INTO t VALUES (1, 1, 0)")
			mover.run("BEGIN", "SELECT * FROM t WHERE id = 1 AND k = 1 FOR UPDATE")
			app.send(statement)
			watcher.await("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE ID <> CONNECTION_ID() AND INFO LIKE '%t_0001%'", "1")
			mover.run("UPDATE t SET k = 4 WHERE id = 1 AND k = 1", "COMMIT")
			if got := app.answer(false); got.err != nil || app.run("SELECT ROW_COUNT()") != affected {
				t.Errorf("%s: %v", statement, got)
			}
		}
	})
}

func TestMovesOfOtherRowsDoNotHoldUpAWriteByID(t *testing.T) {
	const movers, moves = 8, 10
	eachFlavor(t, func(t *testing.T, c *cluster) {
		taps := []*tap{newTap(t, c.n1.Addr), newTap(t, c.n2.Addr)}
		p := c.proxy(t, setup{tables: idRules, nodes: []string{taps[0].addr, taps[1].addr}})
		app := connect(t, p.addr, inShop)
		app.run("CREATE TABLE t"+idColumns, "INSERT INTO t VALUES "+numbered(1, movers, "(%d, 0)"))
		var running sync.WaitGroup
		for id := 1; id <= movers; id++ {
			mover := connect(t, p.addr, inShop)
			mover.run(readCommitted)
			running.Go(func() {
				for range moves {
					mover.run(fmt.Sprintf("UPDATE t SET k = k + 1 WHERE id = %d", id))
				}
			})
		}
		running.Wait()
		app.expect("SELECT MIN(k), MAX(k) FROM t", fmt.Sprintf("%d,%[1]d", moves))
		if runs := strings.Count(strings.Join(append(taps[0].take(), taps[1].take()...), ""), "DELETE FROM `shop`"); runs != movers*moves {
			t.Errorf("%d moves were made %d times", movers*moves, runs)
		}
	})
}

func TestNoWriteIsLostWhileItsRowKeepsMoving(t *testing.T) {
	const writers, writes = 3, 30
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{tables: idRules})
		mover := connect(t, p.addr, inShop)
		mover.run("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, k INT, v INT)", "INSERT INTO t VALUES (1, 0, 0)", readCommitted)
		var running sync.WaitGroup
		for range writers {
			writer := connect(t, p.addr, inShop)
			writer.run(readCommitted)
			running.Go(func() {
				for range writes {
					writer.run("UPDATE t SET v = v + 1 WHERE id + 0 = 1")
				}
			})
		}
		for range writes {
			mover.run("UPDATE t SET k = k + 3 WHERE id = 1")
		}
		running.Wait()
		mover.expect("SELECT k, v FROM t", fmt.Sprintf("%d,%d", 3*writes, writers*writes))
	})
}

func TestTheCheckForMovesChangesNoAnswer(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{tables: idRules}), inShop)
		w.sayAll(
			readCommitted, "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, k INT, v INT)", "CREATE TABLE own"+idColumns,
			"INSERT INTO t VALUES (1, 0, 0), (2, 1, 0), (3, 2, 0), (4, 3, 0)",
			"UPDATE t SET k = k + 1", "UPDATE t SET v = 1 WHERE id > 2", "SELECT ROW_COUNT()",
			"INSERT INTO own SELECT id, k FROM t ORDER BY id FOR UPDATE",
			// No rollback would undo these, so an earlier move must not make them run twice.
			"CREATE TABLE other (id INT, v INT) ENGINE=MyISAM", "UPDATE t SET k = k + 1 WHERE id = 4",
			"INSERT INTO other SELECT id, v FROM t FOR UPDATE", "SELECT COUNT(*) FROM other",
			"DO LAST_INSERT_ID(10)", "UPDATE t SET k = k + 1 WHERE id = 4", "SELECT LAST_INSERT_ID(LAST_INSERT_ID() + 1) FROM t WHERE id < 2 FOR UPDATE",
			"BEGIN", "UPDATE t SET k = 9 WHERE id = 1", "UPDATE t SET v = v + 1 WHERE id = 1", "UPDATE t SET v = 'x' => 1366",
			"SELECT a.id, b.id FROM t a JOIN t b ON b.id = a.k ORDER BY 1 FOR UPDATE",
			"SELECT id FROM t WHERE id = 2 FOR UPDATE", "SELECT FOUND_ROWS()",
			"DELETE t FROM t JOIN own ON own.k = t.id WHERE own.id = 2", "COMMIT",
			"LOCK TABLES t WRITE", "UPDATE t SET k = k + 1", "UNLOCK TABLES", "SELECT * FROM t ORDER BY id",
		)
		const locking = "SELECT id, v FROM t WHERE id > ? ORDER BY id FOR UPDATE"
		if got, want := w.proxied.prepared(locking, 1), w.plain.prepared(locking, 1); !got.identical(want) {
			t.Error(got.difference(want))
		}
	})
}
