package txn_test

import (
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/txn"
)

var errDeadlock = wire.Errorf(wire.CodeDeadlock, "deadlock")

func TestAnOrdinaryErrorLeavesTheTransactionOpen(t *testing.T) {
	c := begun(t, write, 0, 1)
	c.fails(c.try(1, write, wire.StatusInTransaction, errOther), errOther.Code)
	c.expect(txn.CrossNode, "1 write")
}

func TestADeadlockRollsBackEveryNode(t *testing.T) {
	c := begun(t, write, 0, 1)
	c.fails(c.try(1, write, wire.StatusInTransaction, errDeadlock), wire.CodeDeadlock)
	c.expect(txn.Idle, "1 write", "0 ROLLBACK", "1 XA END x1", "1 XA ROLLBACK x1")

	c = begun(t, write, 0)
	c.fails(c.try(0, write, 0, errDeadlock), wire.CodeDeadlock)
	c.expect(txn.Idle, "0 write", "0 ROLLBACK")
}

func TestANodeThatEndsItsPartEndsTheRest(t *testing.T) {
	c := begun(t, write, 0, 1)
	c.fails(c.try(0, write, 0, errOther), errOther.Code)
	c.expect(txn.Idle, "0 write", "0 ROLLBACK", "1 XA END x1", "1 XA ROLLBACK x1")

	// Without an error, the client cannot be told, so it must lose its connection.
	c = begun(t, write, 0, 1)
	c.succeeds(c.try(0, write, 0, nil))
	c.expect(txn.CrossNode, "0 write", "0 aborted", "1 aborted")
}

func TestALostConnectionNeverLooksLikeAnEndedTransaction(t *testing.T) {
	c := begun(t, write, 0)
	c.conns[0].lost = true
	c.fails(c.try(0, write, 0, errLost), errLost.Code)
	c.expect(txn.OneNode, "0 write")
	c.fails(c.Commit(nil), wire.CodeRolledBack)
}

func TestAServerCanBeginAndEndATransactionItself(t *testing.T) {
	c := newClient(t)
	c.succeeds(c.try(0, call, wire.StatusInTransaction, nil))
	c.expect(txn.OneNode, "0 CALL")

	c.run(1, write)
	c.succeeds(c.Commit(nil))
	c.expect(txn.Idle, "1 XA START x1", "1 write", "0 decides x1 on 1")

	c = begun(t, write, 0)
	c.succeeds(c.try(0, ddl, 0, nil))
	c.expect(txn.Idle, "0 DDL", "0 ROLLBACK")
}
