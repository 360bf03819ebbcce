package mysql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/testbed"
)

const quickRecovery = "recovery_interval: 20ms, decision_retention: 1s"

// leaveInDoubt prepares an insert on the second node as a proxy would, and returns its connection.
func leaveInDoubt(t *testing.T, c *cluster, row int, decider string) (owner *client, id, xid string) {
	id = fmt.Sprintf("%032x", row)
	xid = fmt.Sprintf("'carpool-%s','%s-1',1129335857", id, decider)
	owner = connect(t, c.n2.Addr, inShop)
	owner.run("DO GET_LOCK('carpool-"+id+"-1', 0)", "XA START "+xid, fmt.Sprintf("INSERT INTO t_0002 VALUES (%d, 0)", row), "XA END "+xid, "XA PREPARE "+xid)
	return owner, id, xid
}

func withLedger(t *testing.T, c *cluster) (n1, n2 *client, identity string) {
	p := c.proxy(t, setup{tables: twoWays, mysql: "recovery_interval: 1h"})
	connect(t, p.addr, inShop).run("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (0, 0), (3, 0)")
	n1, n2 = connect(t, c.n1.Addr, inShop), connect(t, c.n2.Addr, inShop)
	return n1, n2, n1.run("SELECT LOWER(LPAD(HEX(id), 16, '0')) FROM _carpool.identity")
}

// rollBack ends a branch from its own connection, which is safe on either server.
func rollBack(owner *client, xid string) { owner.run("XA ROLLBACK " + xid) }

func TestRecoveryFollowsTheDecision(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		n1, n2, identity := withLedger(t, c)
		decided, decidedID, _ := leaveInDoubt(t, c, 6, identity)
		n1.run("INSERT INTO _carpool.decisions VALUES ('" + decidedID + "', TRUE, '2000-01-01')")
		undecided, undecidedID, _ := leaveInDoubt(t, c, 10, identity)
		deciding, decidingID, _ := leaveInDoubt(t, c, 14, identity)
		decider := connect(t, c.n1.Addr, inShop)
		decider.run("BEGIN", "INSERT INTO _carpool.decisions VALUES ('"+decidingID+"', TRUE, UTC_TIMESTAMP())")

		// These are not for this proxy: one has its owner, one is another cluster's, and one another program's.
		live, _, liveXID := leaveInDoubt(t, c, 18, identity)
		defer rollBack(live, liveXID)
		stranger, strangerID, strangerXID := leaveInDoubt(t, c, 22, "00000000000000ff")
		stranger.run("DO RELEASE_ALL_LOCKS()")
		defer rollBack(stranger, strangerXID)
		foreign, foreignXID := connect(t, c.n2.Addr, inShop), fmt.Sprintf("'carpool-%032x','%s-1'", 26, identity)
		foreign.run("XA START "+foreignXID, "INSERT INTO t_0002 VALUES (26, 0)", "XA END "+foreignXID, "XA PREPARE "+foreignXID)
		defer rollBack(foreign, foreignXID)

		for _, gone := range []*client{decided, undecided, deciding} {
			gone.conn.Close()
		}
		c.proxy(t, setup{tables: twoWays, mysql: quickRecovery})
		n1.await("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE INFO LIKE 'INSERT%"+decidingID+"%'", "1")
		decider.run("COMMIT")
		n2.await("SELECT id FROM t_0002 ORDER BY id", "6; 14")
		eventually(t, "three branches to be left", func() bool { return strings.Count(n2.run("XA RECOVER"), "carpool-") == 3 })
		if left := n2.run("XA RECOVER"); !strings.Contains(left, strangerID) || strings.Contains(left, undecidedID) {
			t.Errorf("left: %s", left)
		}
		// Commits are purged, and the abort stays, against a proxy that may yet wake up.
		n1.await("SELECT id, committed FROM _carpool.decisions", undecidedID+",0")
	})
}

func TestADecisionIsKeptWhileItMayBeNeeded(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		n1, _, identity := withLedger(t, c)
		owner, id, xid := leaveInDoubt(t, c, 6, identity)
		age := func(ids ...string) {
			for _, id := range ids {
				n1.run("REPLACE INTO _carpool.decisions VALUES ('" + id + "', TRUE, '2000-01-01')")
			}
		}
		spare := strings.Repeat("f", 32)
		age(id, spare)

		// A proxy that cannot ask every server purges nothing.
		closed, err := testbed.FreeAddr()
		must(t, err)
		tp := newTap(t, c.n1.Addr)
		blind := c.proxy(t, setup{tables: twoWays, mysql: quickRecovery, nodes: []string{tp.addr, closed}})
		eventually(t, "two purges", func() bool { return tp.background("SELECT id FROM _carpool.decisions") >= 2 })
		n1.expect("SELECT COUNT(*) FROM _carpool.decisions WHERE made_at = '2000-01-01'", "2")

		must(t, blind.Reload(c.config(t, setup{tables: twoWays, mysql: quickRecovery})))
		n1.await("SELECT id FROM _carpool.decisions", id)
		owner.run("XA COMMIT " + xid)
		n1.await("SELECT COUNT(*) FROM _carpool.decisions", "0")
	})
}

func TestACommitLeavesItsConnectionsAsTheyWere(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		app := connect(t, c.proxy(t, setup{tables: twoWays, node: "max_connections: 1"}).addr, inShop)
		app.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (0, 0), (2, 0)")
		for _, id := range []string{"0", "2"} {
			app.expect("SELECT @@wait_timeout, @@innodb_lock_wait_timeout FROM t WHERE id = "+id, "28800,50")
		}
		// Its schema may be dropped under it.
		c.everywhere(t, "DROP DATABASE IF EXISTS _carpool")
		if a := app.query("UPDATE t SET v = v + 1"); a.err != nil {
			a.expectError(t, wire.CodeRolledBack, "")
			app.run("UPDATE t SET v = v + 1")
		}
		app.expect("SELECT SUM(v) FROM t", "2")
	})
}

func TestALostReplyIsNeverCalledARollback(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		tp, direct := newTap(t, c.n1.Addr), connect(t, c.n1.Addr, inShop)
		direct.run("CREATE TABLE kv (id INT PRIMARY KEY, v INT)", "INSERT INTO kv VALUES (7, 0)", bumpFunction, hiddenView)
		p := c.proxy(t, setup{nodes: []string{tp.addr}})
		for _, script := range []string{
			"SELECT n FROM hidden",
			"BEGIN; $; COMMIT",
			"BEGIN; $; LOCK TABLES kv WRITE",
			"SET autocommit = 0; LOCK TABLES kv WRITE; $; UNLOCK TABLES",
			"SET autocommit = 0; $; SET autocommit = 1, time_zone = '+01:00'",
			"XA START 'a'; $; XA END 'a'; XA COMMIT 'a' ONE PHASE",
		} {
			direct.run("UPDATE kv SET v = 0")
			app, statements := connect(t, p.addr, inShop), strings.Split(strings.Replace(script, "$", "UPDATE kv SET v = 1", 1), "; ")
			last := len(statements) - 1
			app.run(statements[:last]...)
			tp.muteAt(statements[last])
			app.send(statements[last])
			if strings.HasPrefix(statements[last], "LOCK") { // which would keep a reader out
				eventually(t, "the commit", func() bool { // the server refreshes this table only after 100 ms unread
					return direct.run("DO SLEEP(0.15)", "SELECT COUNT(*) FROM information_schema.INNODB_TRX WHERE trx_rows_modified > 0") == "0"
				})
			} else {
				direct.await("SELECT v FROM kv", "1")
			}
			tp.cut()
			if a := app.answer(false); a.err == nil || !strings.Contains(a.err.Message, "is unknown") {
				t.Errorf("%s: got %v", script, a)
			}
			direct.expect("SELECT v FROM kv", "1")
		}
	})
}

func TestAPurgedDecisionIsNotTakenForARollback(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		n1, _, _ := withLedger(t, c)
		first, later := newTap(t, c.n1.Addr), newTap(t, c.n2.Addr)
		app := connect(t, c.proxy(t, setup{tables: twoWays, mysql: quickRecovery, nodes: []string{first.addr, later.addr}}).addr, inShop)
		first.muteAt("COMMIT AND NO CHAIN")
		app.send("UPDATE t SET v = v + 1")
		n1.await("SELECT v FROM t_0000", "1")
		later.cut()
		n1.await("SELECT COUNT(*) FROM _carpool.decisions", "0")
		first.cut()
		app.answer(false).expectError(t, wire.CodeCommitUnknown, "unknown")
		app.expect("SELECT v FROM t", "1; 1")
	})
}

func TestRecoveryAsksEveryClone(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		n1, n2, identity := withLedger(t, c)
		n2.run("UPDATE _carpool.identity SET id = CONV('" + identity + "', 16, 10)")
		c.addUser(t, "node", "ALL ON *.*")
		owner, id, _ := leaveInDoubt(t, c, 6, identity)
		n1.run("INSERT INTO _carpool.decisions VALUES ('"+id+"', TRUE, UTC_TIMESTAMP())", "ALTER USER node IDENTIFIED BY 'other'")
		owner.conn.Close()
		tp := newTap(t, c.n2.Addr)
		c.proxy(t, setup{tables: twoWays, mysql: quickRecovery, nodes: []string{c.n1.Addr, tp.addr}, node: "user: node, password: node"})
		eventually(t, "several searches", func() bool { return tp.background("IS_USED_LOCK") > 10 || n2.run("XA RECOVER") == "" })
		n1.run("ALTER USER node IDENTIFIED BY 'node'")
		n2.await("SELECT id FROM t_0002", "6")
	})
}

// Hints can write to several nodes in one transaction, though no table has a rule.
func TestRecoveryRunsWithoutRules(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		n1, n2, identity := withLedger(t, c)
		owner, id, _ := leaveInDoubt(t, c, 6, identity)
		n1.run("INSERT INTO _carpool.decisions VALUES ('" + id + "', TRUE, UTC_TIMESTAMP())")
		owner.conn.Close()
		c.proxy(t, setup{nodes: []string{c.n1.Addr, c.n2.Addr}, mysql: quickRecovery})
		n2.await("SELECT id FROM t_0002", "6")
	})
}
