package txn_test

import (
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/netloop"
)

// readAcross runs a query on some nodes as one statement. It gives the transaction a task, for its clock.
func (c *client) readAcross(nodes ...int) (err error) {
	loops, err := netloop.Start(netloop.Options{Loops: 1})
	c.succeeds(err)
	defer loops.Close()
	<-loops.Loops()[0].Spawn(func(task *netloop.Task) { err = c.Consistently(task, query, nodes, c.steps(nil, query, nodes...)) })
	return err
}

func (c *client) setIsolation(level string) {
	c.Session.Settings = c.Session.Settings.With(backend.Variable{Name: "transaction_isolation", Value: "'" + level + "'"})
}

func TestAnAutocommitReadTriesUntilItsSnapshotsAgree(t *testing.T) {
	c := newClient(t)
	c.disagreements = 1
	c.succeeds(c.readAcross(0, 1))
	c.expect(txn.Idle, "0 BEGIN pipelined", "1 BEGIN pipelined", "compare [0 1]", "0 ROLLBACK", "1 ROLLBACK",
		"pause", "0 BEGIN pipelined", "1 BEGIN pipelined", "compare [0 1]", "resume",
		"0 query", "1 query", "0 COMMIT AND NO CHAIN NO RELEASE pipelined", "1 COMMIT AND NO CHAIN NO RELEASE pipelined")
	c.check("lock waits are as usual", !c.conns[1].use.BoundLockWaits)

	c.fails(c.Consistently(nil, query, []int{0}, c.steps(errOther, query, 0)), errOther.Code)
	c.expect(txn.Idle, "0 BEGIN pipelined", "0 query", "0 ROLLBACK")
	c.check("a read is not undone", !c.Undone())
}

func TestATransactionOnOneNodeComparesNothing(t *testing.T) {
	c := begun(t, query)
	c.run(1, query)
	c.run(1, query)
	c.run(2, write)
	c.expect(txn.CrossNode, "1 BEGIN pipelined", "1 query", "1 query", "2 XA START x1", "2 write")
}

func TestATransactionThatHasWrittenOpensItsSnapshotsInAPause(t *testing.T) {
	c := begun(t, write, 0)
	c.succeeds(c.readAcross(0, 1))
	c.expect(txn.CrossNode, "1 XA START x1", "pause", "compare [0 1]", "resume", "0 query", "1 query")
}

func TestALateNodeThatDisagreesEndsTheTransactionAndTeachesTheNext(t *testing.T) {
	c := begun(t, query, 1)
	c.disagreements = 1
	c.fails(c.try(0, query, 0, nil), wire.CodeDeadlock)
	c.expect(txn.Idle, "0 XA START x1", "compare [1 0]", "1 ROLLBACK", "0 XA END x1", "0 XA ROLLBACK x1")

	c.conns[2].unreachable = errLost
	c.Defer(false)
	c.succeeds(c.readAcross(1))
	c.run(0, query)
	c.expect(txn.CrossNode, "1 BEGIN pipelined", "0 XA START x2", "compare [1 0]", "1 query", "0 query")
	c.Rollback(nil)

	c.Shape++
	c.log = nil
	c.Defer(false)
	c.run(1, query)
	c.expect(txn.OneNode, "1 BEGIN pipelined", "1 query")
}

func TestSpareSnapshotsMakeWayForAProcedure(t *testing.T) {
	c := newClient(t)
	c.shapes.NoteFurtherNode(c.Shape)
	c.Defer(false)
	c.succeeds(c.readAcross(0))
	c.log = nil
	procedure := *call
	procedure.ReadsSnapshot = true
	c.succeeds(c.Join(nil, 0, &procedure))
	c.expect(txn.OneNode, "1 XA END x1", "1 XA ROLLBACK x1", "2 XA END x2", "2 XA ROLLBACK x2")
}

func TestReadCommittedStepsAsideForARead(t *testing.T) {
	c := newClient(t)
	c.setIsolation("READ-COMMITTED")
	c.Defer(false)
	c.run(0, query)
	c.RepeatSavepoint(nil, plan.Savepoint{Verb: plan.SetSavepoint, Name: "s"})
	c.log = nil
	c.succeeds(c.readAcross(1))
	c.expect(txn.Deferred, "0 ROLLBACK", "1 SET TRANSACTION ISOLATION LEVEL REPEATABLE READ pipelined", "1 BEGIN pipelined", "1 query",
		"1 COMMIT AND NO CHAIN NO RELEASE pipelined")

	c.run(2, write)
	c.expect(txn.OneNode, "2 BEGIN", "2 SAVEPOINT s", "2 write")
	c.check("it can no longer step aside", c.LacksSnapshots(query))
}
