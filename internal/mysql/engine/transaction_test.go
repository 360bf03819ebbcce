package engine_test

import (
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
)

func TestLocalStatementsNeedNoServer(t *testing.T) {
	c := newClient(t)
	c.run("START TRANSACTION READ ONLY").succeeds().sendsNothing()
	expect(t, "state", c.Txn.State(), txn.Deferred)
	expect(t, "read-only", c.Txn.ReadOnly(), true)

	c.run("COMMIT").succeeds().sendsNothing()
	expect(t, "state", c.Txn.State(), txn.Idle)

	c.run("SET autocommit = 0").succeeds().sendsNothing()
	expect(t, "autocommit", c.Session.Settings.Autocommit, false)

	c.run("SET TRANSACTION READ ONLY").succeeds().sendsNothing()
	expect(t, "read-only", c.Txn.ReadOnly(), true)
}

func TestEndTransactionAcrossNodes(t *testing.T) {
	const commit = "commit in two phases"
	const rollback = "n1: " + xa.PlainRollback + "\nn2: XA END xid\nn2: XA ROLLBACK xid"
	for _, test := range []struct {
		sql, completion, sent string
		state                 txn.State
		disconnect            error
	}{
		{"COMMIT", "NO_CHAIN", commit, txn.Idle, nil},
		{"ROLLBACK", "NO_CHAIN", rollback, txn.Idle, nil},
		{"COMMIT", "CHAIN", commit, txn.Deferred, nil},
		{"COMMIT", "RELEASE", commit, txn.Idle, gateway.ErrReleased},
		{"COMMIT AND CHAIN", "NO_CHAIN", "n1 check: ...\n" + commit, txn.Deferred, nil},
		{"COMMIT AND NO CHAIN", "CHAIN", "n1 check: ...\n" + commit, txn.Idle, nil},
		{"ROLLBACK RELEASE", "NO_CHAIN", "n1 check: ...\n" + rollback, txn.Idle, gateway.ErrReleased},
	} {
		c := newClient(t)
		c.set("completion_type", test.completion)
		c.beginAcrossNodes()
		got := c.run(test.sql).succeeds().sends(test.sent)
		expect(t, "state after "+test.sql, c.Txn.State(), test.state)
		expect(t, "disconnect after "+test.sql, got.Disconnect, test.disconnect)
	}
}

func TestACommitThatFailsDoesNotChain(t *testing.T) {
	c := newClient(t)
	c.beginAcrossNodes()
	c.on("commit", failure(wire.CodeRolledBack))
	c.run("COMMIT AND CHAIN").fails(wire.CodeRolledBack, "")
	expect(t, "state", c.Txn.State(), txn.Idle)
}

func TestASyntaxErrorLeavesTheTransactionOpen(t *testing.T) {
	for _, sql := range []string{"COMMIT NOW", "CREATE TABLE ("} {
		c := newClient(t)
		c.beginAcrossNodes()
		c.on("check", failure(wire.CodeSyntax))
		c.run(sql).fails(wire.CodeSyntax, "").sends("n1 check: " + sql)
		expect(t, "state", c.Txn.State(), txn.CrossNode)
	}
}

func TestImplicitCommit(t *testing.T) {
	c := newClient(t)
	c.beginAcrossNodes()
	c.on("check", failure(wire.CodeNoSuchTable)) // A server commits before it meets such an error.
	c.run("DROP TABLE users").succeeds().sends(`
		n1 check: DROP TABLE users
		commit in two phases
		n1: DROP TABLE users`)

	c.beginAcrossNodes()
	c.run("BEGIN").succeeds().sends("n1 check: BEGIN\ncommit in two phases")
	expect(t, "state", c.Txn.State(), txn.Deferred)

	c.given("ROLLBACK")
	c.beginAcrossNodes()
	c.on("commit", failure(wire.CodeRolledBack))
	got := c.run("DROP TABLE users").fails(wire.CodeRolledBack, "")
	expect(t, "drops", got.count("n1: DROP"), 0)
}

func TestASavepointIsRepeatedOnlyIfTheFirstNodeTakesIt(t *testing.T) {
	c := newClient(t)
	c.beginAcrossNodes()
	c.run("SAVEPOINT a").succeeds().sends("n1: SAVEPOINT a\nn2: SAVEPOINT a")
	c.run("SAVEPOINT "+strings.Repeat("a", 2000)).fails(wire.CodeNotSupported, "savepoint's name").sendsNothing()

	c.on("ROLLBACK TO b", failure(wire.CodeNoSuchRoutine))
	c.run("ROLLBACK TO b").fails(wire.CodeNoSuchRoutine, "").sends("n1: ROLLBACK TO b")
}

func TestAChainedTransactionStaysReadOnly(t *testing.T) {
	c := newClient(t)
	c.given("START TRANSACTION READ ONLY", "SELECT id FROM orders", "COMMIT AND CHAIN")
	expect(t, "state", c.Txn.State(), txn.Deferred)
	expect(t, "read-only", c.Txn.ReadOnly(), true)
}

func TestAChainedTransactionKeepsItsIsolationLevel(t *testing.T) {
	const serializable = "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"
	c := newClient(t)
	c.given(serializable)
	c.beginAcrossNodes()
	c.given("COMMIT AND CHAIN")
	c.run("DELETE FROM users").succeeds().sends("n1: " + serializable + "\nn1: BEGIN\nn1: DELETE FROM users")
}
