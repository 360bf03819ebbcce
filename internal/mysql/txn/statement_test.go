package txn_test

import (
	"fmt"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/txn"
)

// steps returns a statement that runs p on some nodes, and then ends with err.
func (c *client) steps(err error, p *plan.Plan, nodes ...int) func() error {
	return func() error {
		for _, node := range nodes {
			c.run(node, p)
		}
		return err
	}
}

func TestAtomicallyHasItsOwnTransactionInAutocommit(t *testing.T) {
	c := newClient(t)
	c.succeeds(c.Atomically(nil, c.steps(nil, write, 0, 1)))
	c.expect(txn.Idle, "0 BEGIN", "0 write", "1 XA START x1", "1 write", "0 decides x1 on 1")
	c.check("a commit is not undone", !c.Undone())

	c.fails(c.Atomically(nil, c.steps(errOther, write, 0)), errOther.Code)
	c.expect(txn.Idle, "0 BEGIN", "0 write", "0 ROLLBACK")
	c.check("a rollback is undone", c.Undone())

	c.Save(&txn.Checkpoint{})
	c.check("the next statement starts afresh", !c.Undone())
}

func TestACommitOfUnknownOutcomeIsNotUndone(t *testing.T) {
	for code, undone := range map[wire.Code]bool{wire.CodeRolledBack: true, wire.CodeCommitUnknown: false} {
		c := newClient(t)
		c.failures["0 decides x1 on 1"] = wire.Errorf(code, "failed")
		c.fails(c.Atomically(nil, c.steps(nil, write, 0, 1)), code)
		c.check(fmt.Sprintf("Undone is %v after error %d", undone, code), c.Undone() == undone)
	}
}

func TestAtomicallyUndoesOnlyItsOwnWritesInATransaction(t *testing.T) {
	const mark, undo = " SAVEPOINT carpool_statement pipelined", " ROLLBACK TO carpool_statement"
	c := begun(t, write, 0, 1, 2)
	c.succeeds(c.Atomically(nil, c.steps(nil, write, 0, 0, 2)))
	c.expect(txn.CrossNode, "0"+mark, "0 write", "0 write", "2"+mark, "2 write")

	err := c.Atomically(nil, func() error {
		c.run(2, read)
		c.succeeds(c.Atomically(nil, c.steps(nil, write, 0)))
		return c.steps(errOther, write, 1)()
	})
	c.fails(err, errOther.Code)
	c.expect(txn.CrossNode, "2 read", "0"+mark, "0 write", "1"+mark, "1 write", "0"+undo, "1"+undo)
	c.check("the client's transaction is not undone", !c.Undone())

	c.failures["1"+undo] = errOther
	c.fails(c.Atomically(nil, c.steps(errOther, write, 1)), errOther.Code)
	c.expect(txn.CrossNode, "1"+mark, "1 write", "1"+undo, "1 not reused", "1 aborted")
}

func TestUnderLockTablesAStatementHasNeitherBeginNorXA(t *testing.T) {
	c := newClient(t)
	c.Session.Pins.Add(plan.Pin{Reason: plan.TableLocks})
	c.succeeds(c.Atomically(nil, c.steps(nil, write, 0, 1)))
	c.expect(txn.Idle, "0 write", "1 write", "hide [0 1]", "0 COMMIT AND NO CHAIN NO RELEASE pipelined", "1 COMMIT AND NO CHAIN NO RELEASE pipelined")
	c.check("autocommit was off", c.conns[0].use.WithoutAutocommit && c.conns[1].use.WithoutAutocommit)

	c.fails(c.Atomically(nil, c.steps(errOther, write, 0, 1)), errOther.Code)
	c.expect(txn.Idle, "0 write", "1 write", "0 ROLLBACK", "1 ROLLBACK")

	c.succeeds(c.Consistently(nil, query, []int{0, 1}, c.steps(nil, query, 0, 1)))
	c.expect(txn.Idle, "0 query", "1 query")
}

func TestRewindLetsAFirstStatementBeginAgainElsewhere(t *testing.T) {
	c := newClient(t)
	c.SetNext("SET A", plan.Transaction{})
	c.Defer(true)
	var checkpoint txn.Checkpoint
	c.Save(&checkpoint)
	c.run(1, read)
	c.log = nil
	c.check("it can rewind", c.CanRewind(&checkpoint))
	c.Rewind(nil, &checkpoint)
	c.expect(txn.Deferred, "1 ROLLBACK")

	c.run(2, read)
	c.expect(txn.OneNode, "2 SET A", "2 START TRANSACTION READ ONLY pipelined", "2 read")
	c.Save(&checkpoint)
	c.check("a second statement cannot rewind", !c.CanRewind(&checkpoint))
}

func TestAStatementThatPinsCannotRewind(t *testing.T) {
	c := newClient(t)
	var checkpoint txn.Checkpoint
	c.Save(&checkpoint)
	c.Session.Pins.Add(plan.Pin{Reason: plan.UserVariable})
	c.check("it cannot rewind", !c.CanRewind(&checkpoint))
}
