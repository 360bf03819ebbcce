package engine_test

import (
	"math"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// newInsertingClient has no explicit id that could exist already, and its grant has been checked.
func newInsertingClient(t *testing.T) *client {
	c := newClient(t)
	c.given("INSERT INTO orders VALUES (1, '')", "INSERT INTO items VALUES (10, 1)")
	c.ledger.next = 10
	return c
}

func TestInsertGeneratesIDsAndSendsEachShardItsRows(t *testing.T) {
	c := newInsertingClient(t)
	c.on("orders_0000", affects(2, "Records: 2  Duplicates: 0  Warnings: 0"))
	c.on("orders_0001", affects(1, "").warning("1265"))
	got := c.run("INSERT INTO orders (name) VALUES ('a'), ('b'), ('c')").succeeds().sends(`
		ledger: generate 3
		atomically {
			n1: INSERT INTO orders_0000 (name,id) VALUES ('a',10),('c',12)
			n2: INSERT INTO orders_0001 (name,id) VALUES ('b',11)
		}`)
	expect(t, "affected rows", got.OK.AffectedRows, 3)
	expect(t, "insert id", got.OK.InsertID, 10)
	expect(t, "LAST_INSERT_ID()", got.GeneratedID, 10)
	expect(t, "message", string(got.OK.Info), "Records: 3  Duplicates: 0  Warnings: 1")
}

func TestWhichValuesGetAnID(t *testing.T) {
	for _, test := range []struct {
		id, mode, sent string
		generated      uint64
	}{
		{"NULL", "''", "ledger: generate 1\nn1: ... VALUES (10,'a')", 10},
		{"DEFAULT", "''", "ledger: generate 1\nn1: ... VALUES (10,'a')", 10},
		{"0", "''", "ledger: generate 1\nn1: ... VALUES (10,'a')", 10},
		{"0", "'NO_AUTO_VALUE_ON_ZERO'", "ledger: observe 0\nledger: settle [0]\nn1: ... VALUES (0,'a')", 0},
		{"21", "''", "ledger: observe 21\nn2: ... VALUES (21,'a')", 0},
	} {
		c := newInsertingClient(t)
		c.set("sql_mode", test.mode)
		got := c.run("INSERT INTO orders VALUES (" + test.id + ", 'a')").succeeds().sends(test.sent)
		expect(t, "LAST_INSERT_ID() for "+test.id, got.GeneratedID, test.generated)
		expect(t, "message for one row", string(got.OK.Info), "")
	}
}

func TestIDsFollowTheSessionsIncrementAndExplicitIDs(t *testing.T) {
	c := newInsertingClient(t)
	c.set("auto_increment_increment", "2")
	c.run("INSERT INTO orders VALUES (NULL,'a'), (20,'b'), (NULL,'c')").succeeds().sends(`
		ledger: observe 20
		ledger: generate 2
		atomically {
			n2: ... VALUES (21,'a'),(23,'c')
			n1: ... VALUES (20,'b')
		}`)
}

func TestInsertRefusesWhenIDsRunOut(t *testing.T) {
	c := newInsertingClient(t)
	c.ledger.next = math.MaxInt32
	c.run("INSERT INTO orders (name) VALUES ('a'), ('b')").fails(wire.CodeNotSupported, "no ids left").sends("ledger: generate 2")
}

func TestAnAccountWithoutTheGrantTakesNoID(t *testing.T) {
	c := newInsertingClient(t)
	c.logIn("bob")
	c.on("check", failure(wire.CodeTableDenied))
	for range 2 {
		got := c.run("INSERT INTO orders (name) VALUES ('a')").fails(wire.CodeTableDenied, "")
		got.sends("n1 check: INSERT INTO orders_0000 VALUES ()")
	}
}

func TestInsertIgnoreReportsTheFirstRowThatWasInserted(t *testing.T) {
	c := newInsertingClient(t)
	c.on("'b',11", answer{ok: wire.OK{AffectedRows: 1, InsertID: 11}})
	c.on("'c',12", answer{ok: wire.OK{AffectedRows: 1, InsertID: 12}})
	got := c.run("INSERT IGNORE INTO orders (name) VALUES ('a'), ('b'), ('c')").succeeds()
	expect(t, "statements", got.count("INSERT"), 3)
	expect(t, "LAST_INSERT_ID()", got.GeneratedID, 11)
	expect(t, "message", string(got.OK.Info), "Records: 3  Duplicates: 1  Warnings: 0")
}

func TestReturningKeepsTheStatementsOrderAndWaitsForTheCommit(t *testing.T) {
	const sql = "INSERT INTO orders VALUES (4,'a'), (1,'b'), (2,'c') RETURNING name"
	c := newInsertingClient(t)
	even := rows("a", "c")
	even.ok.AffectedRows = 2
	c.on("orders_0000", even)
	c.on("orders_0001", rows("b"))
	got := c.run(sql).returns("a", "b", "c")
	expect(t, "affected rows after a result", got.OK.AffectedRows, 0)

	c.on("atomically", failure(wire.CodeRolledBack))
	c.run(sql).fails(wire.CodeRolledBack, "")
}

func TestAServerComputesAKeyOnce(t *testing.T) {
	c := newInsertingClient(t)
	c.on("AS v", rows("7"))
	c.run("INSERT INTO orders VALUES (3 + 4, 'a')").succeeds().sends(`
		with character_set_results,sql_select_limit {
			n1: SELECT 3 + 4 AS v
		}
		ledger: observe 7
		ledger: settle [7]
		n2: INSERT INTO orders_0001 (id,name) VALUES (7,'a')`)
}

func TestAWarningInAComputedKeyFailsOnlyAStrictInsert(t *testing.T) {
	c := newInsertingClient(t)
	c.on("AS v", rows("7").warning("1292"))
	got := c.run("INSERT INTO orders VALUES ('3x' + 4, 'a')").fails(1292, "the server warned")
	expect(t, "inserts", got.count("INSERT"), 0)

	got = c.run("INSERT IGNORE INTO orders VALUES ('3x' + 4, 'a')").succeeds()
	expect(t, "warnings with IGNORE", got.Warnings.Total, 1)

	c.set("sql_mode", "''")
	got = c.run("INSERT INTO orders VALUES ('3x' + 4, 'a')").succeeds()
	expect(t, "warnings without strict mode", got.Warnings.Total, 1)
}

func TestInsertSelect(t *testing.T) {
	const sql = "INSERT INTO orders SELECT id, name FROM users"
	c := newInsertingClient(t)
	c.on("FROM users", rows("3 a", "5 b"))
	got := c.run(sql).succeeds().sends(`
		atomically {
			with character_set_results,sql_select_limit {
				n1: SELECT id, name FROM users LOCK IN SHARE MODE
			}
			ledger: observe 5
			ledger: settle [3 5]
			n2: INSERT INTO orders_0001 (id,name) VALUES (3,'a'),(5,'b')
		}`)
	expect(t, "message", string(got.OK.Info), "Records: 2  Duplicates: 0  Warnings: 0")

	c.on("FROM users", noRowsLike("3 a"))
	got = c.run(sql).succeeds()
	expect(t, "statements that check the target", got.count("n1: INSERT INTO orders_0000"), 1)
	expect(t, "message", string(got.OK.Info), "Records: 0  Duplicates: 0  Warnings: 0")

	c.on("FROM users", rows("3"))
	c.run(sql).fails(wire.CodeValueCount, "")
}

func TestAnIDMustBeUniqueAcrossShards(t *testing.T) {
	c := newInsertingClient(t)
	c.on("n2 latest.*items_0002 FORCE INDEX .PRIMARY. WHERE id", rows("0 5"))
	c.on("FROM items_0002 FORCE INDEX .PRIMARY. WHERE id IN .5. LIMIT 1 LOCK", rows("5"))
	c.run("INSERT INTO items VALUES (5, 1)").fails(wire.CodeDuplicate, "Duplicate entry '5' for key 'PRIMARY'").sends(`
		ledger: observe 5
		ledger: settle [5]
		atomically {
			n1: INSERT INTO items_0001 (id,order_id) VALUES (5,1)
			n1 latest: ... FROM items_0000 FORCE INDEX (PRIMARY) WHERE id IN (5) LOCK IN SHARE MODE NOWAIT) UNION ALL ... FROM items_0001 FORCE INDEX (PRIMARY) WHERE FALSE ...
			n2 latest: ... FROM items_0002 FORCE INDEX (PRIMARY) WHERE id IN (5) ... UNION ALL ... FROM items_0003 FORCE INDEX (PRIMARY) WHERE id IN (5) ...
			n2: SELECT ... FROM items_0002 FORCE INDEX (PRIMARY) WHERE id IN (5) LIMIT 1 LOCK IN SHARE MODE
		} failed`)

	// The row in the later shard is taken back before the wait for the other.
	got := c.run("INSERT INTO items VALUES (5, 3)").fails(wire.CodeDuplicate, "'5'")
	expect(t, "the last but one step", got.sent[len(got.sent)-2], "} failed")

	c.run("REPLACE INTO items VALUES (5, 1)").fails(wire.CodeNotSupported, "a row cannot move")
	c.run("REPLACE INTO items VALUES (5, 2)").succeeds()
	c.run("INSERT INTO items VALUES (50, 1), (50, 2)").fails(wire.CodeDuplicate, "'50'")
	c.run("INSERT INTO items VALUES (60, 1)").succeeds().sends(`
		ledger: observe 60
		n1: INSERT INTO items_0001 (id,order_id) VALUES (60,1)`)
}

func TestInsertCreatesPeriodsOnlyIfEveryRowHasOne(t *testing.T) {
	c := newClient(t)
	c.run("INSERT INTO events VALUES (1, '2026-02-01'), (2, '2026-01-31'), (3, '2026-02-28')").succeeds().sends(`
		n1 check: INSERT INTO _cp_events VALUES ()
		ledger: create [202601 202602]
		atomically {
			n2: INSERT INTO events_202602 (id,day) VALUES (1,'2026-02-01'),(3,'2026-02-28')
			n1: INSERT INTO events_202601 (id,day) VALUES (2,'2026-01-31')
		}`)
	c.run("INSERT INTO events VALUES (1, '2026-03-01'), (2, NULL)").fails(1048, "cannot be null").sendsNothing()
}

func TestAServerReadsADateThatTheProxyCannot(t *testing.T) {
	c := newClient(t)
	c.on(`CAST\('26/2/1' AS date\) AS v`, rows("2026-02-01"))
	got := c.run("INSERT INTO events VALUES (1, '26/2/1')").succeeds()
	expect(t, "inserts", got.count("INSERT INTO events_202602 (id,day) VALUES (1,'2026-02-01')"), 1)
}

func TestAPreparedInsertSendsEachShardItsParameters(t *testing.T) {
	c := newInsertingClient(t)
	params := []wire.Param{{Type: wire.TypeVarString, Value: []byte("a")}, {Type: wire.TypeVarString, Value: []byte("b")}}
	c.runRequest(wire.Request{SQL: []byte("INSERT INTO orders (name) VALUES (?), (?)"), Binary: true, Params: params}).succeeds().sends(`
		ledger: generate 2
		atomically {
			n1: ... VALUES (?,?) with "a" with "\n\x00\x00\x00\x00\x00\x00\x00"
			n2: ... VALUES (?,?) with "b" with "\v\x00\x00\x00\x00\x00\x00\x00"
		}`)
}
