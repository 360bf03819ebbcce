package txn_test

import (
	"slices"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/txn"
)

func TestAutocommitStatementsStayIdle(t *testing.T) {
	c := newClient(t)
	c.run(1, write)
	c.run(2, read)
	c.expect(txn.Idle, "1 write", "2 read")
	c.check("the client is stateless", c.Stateless())
	c.check("only the write is noted", c.conns[1].written && !c.conns[2].written)
	c.check("the flags say autocommit", c.Status() == wire.StatusAutocommit)
}

func TestADeferredTransactionEndsWithoutAServer(t *testing.T) {
	c := begun(t, nil)
	c.expect(txn.Deferred)
	c.check("the flags show the transaction", c.Status() == wire.StatusAutocommit|wire.StatusInTransaction)
	c.succeeds(c.Commit(nil))
	c.expect(txn.Idle)

	c.Defer(true)
	c.Rollback(nil)
	c.expect(txn.Idle)
	c.check("the access mode has ended", !c.ReadOnly())
}

func TestOnlyAReadIsPipelinedBehindBegin(t *testing.T) {
	c := begun(t, nil)
	c.run(1, read)
	c.run(1, write)
	c.expect(txn.OneNode, "1 BEGIN pipelined", "1 read", "1 write")

	c = begun(t, nil)
	c.run(1, write)
	c.expect(txn.OneNode, "1 BEGIN", "1 write")
}

func TestAFailedJoinLeavesTheStateAsItWas(t *testing.T) {
	c := begun(t, nil)
	c.failures["1 BEGIN"] = errOther
	c.fails(c.Join(nil, 1, write), errOther.Code)
	c.expect(txn.Deferred, "1 BEGIN", "1 not reused")

	c = begun(t, write, 0)
	c.failures["1 XA START x1"] = errOther
	c.fails(c.Join(nil, 1, write), errOther.Code)
	c.expect(txn.OneNode, "1 XA START x1", "1 not reused")

	c.conns[2].unreachable = errLost
	c.fails(c.Join(nil, 2, write), errLost.Code)
	c.expect(txn.OneNode)
}

func TestWithoutAutocommitTheFirstTableBegins(t *testing.T) {
	c := newClient(t)
	c.Session.Settings = c.Session.Settings.WithAutocommit(false)
	c.run(0, noTable)
	c.expect(txn.Idle, "0 no table")

	// The server holds the table's lock, though its flag is off.
	c.succeeds(c.try(1, read, 0, nil))
	c.expect(txn.OneNode, "1 read")

	c.succeeds(c.try(1, commit, 0, nil))
	c.expect(txn.Idle, "1 client's COMMIT")
}

func TestLaterNodesJoinByXA(t *testing.T) {
	c := begun(t, write, 1)
	c.check("one node waits for locks as usual", !c.conns[1].use.BoundLockWaits)
	c.run(0, noTable)
	c.expect(txn.OneNode, "0 no table")

	c.run(2, read)
	c.run(0, write)
	c.run(2, write)
	c.run(1, write)
	c.expect(txn.CrossNode, "2 XA START x1", "2 read", "0 XA START x2", "0 write", "2 write", "1 write")
	for node := range c.conns {
		c.check("each node's lock waits are bounded", c.conns[node].use.BoundLockWaits)
	}
	nodes, firstXID := c.Branches([]string{"a", "b", "c"})
	c.check("the branches are in order", slices.Equal(nodes, []string{"b", "c", "a"}) && firstXID == c.xids[0])
}

func TestEachTransactionHasItsOwnBranchNames(t *testing.T) {
	c := begun(t, write, 0, 1)
	c.Rollback(nil)
	c.Defer(false)
	c.run(0, write)
	c.log = nil
	c.run(1, write)
	c.expect(txn.CrossNode, "1 XA START x2", "1 write")
}

func TestAReadOnlyTransactionNeedsNoXA(t *testing.T) {
	c := newClient(t)
	c.Defer(true)
	c.run(0, read)
	c.run(1, read)
	c.expect(txn.CrossNode, "0 START TRANSACTION READ ONLY pipelined", "0 read", "1 START TRANSACTION READ ONLY", "1 read")
	c.succeeds(c.Commit(nil))
	c.expect(txn.Idle, "0 COMMIT", "1 COMMIT")
}

func TestAPinnedClientBeginsOnTheDefaultNode(t *testing.T) {
	c := begun(t, nil)
	c.Session.Pins.Add(plan.Pin{Reason: plan.TemporaryTable})
	c.run(1, write)
	c.expect(txn.CrossNode, "0 BEGIN pipelined", "1 XA START x1", "1 write")
}

func TestWhatCannotJoin(t *testing.T) {
	c := begun(t, write, 0, 1)
	c.fails(c.Join(nil, 0, call), wire.CodeNotSupported)

	c = begun(t, write, 1)
	c.fails(c.Join(nil, 0, call), wire.CodeNotSupported)

	c = begun(t, write, 0)
	c.succeeds(c.Join(nil, 0, call))
	c.Session.Pins.Add(plan.Pin{Reason: plan.OtherState, Name: "XA"})
	c.fails(c.Join(nil, 1, read), wire.CodeNotSupported)
	c.expect(txn.OneNode)
}

func TestAFormerPrimaryTakesNoWriteOrCommit(t *testing.T) {
	c := begun(t, write, 0)
	c.conns[0].demoted = errOther
	c.fails(c.Join(nil, 0, write), errOther.Code)
	c.run(0, read)
	c.fails(c.Join(nil, 0, commit), wire.CodeRolledBack)
	c.expect(txn.OneNode, "0 read", "0 aborted")
}

func TestNodeFor(t *testing.T) {
	c := begun(t, write, 2)
	c.check("the first node takes what names no table", c.NodeFor(noTable) == 2 && c.NodeFor(commit) == 2)
	c.check("the default node has the tables", c.NodeFor(read) == 0)
	c.Session.Pins.Add(plan.Pin{Reason: plan.UserVariable})
	c.check("the default node has the pinned state", c.NodeFor(noTable) == 0 && c.NodeFor(commit) == 2)
}

func TestSetTransactionReachesEveryNodeOfOneTransaction(t *testing.T) {
	c := newClient(t)
	for _, sql := range []string{"SET A", "SET B", "SET A"} {
		c.SetNext(sql, plan.Transaction{})
	}
	c.run(0, noTable)
	c.expect(txn.Idle, "0 no table")
	c.check("the client has state", !c.Stateless())

	c.Defer(false)
	c.run(1, write)
	c.run(2, write)
	c.expect(txn.CrossNode, "1 SET B", "1 SET A", "1 BEGIN", "1 write", "2 SET B", "2 SET A", "2 XA START x1", "2 write")

	c.Rollback(nil)
	c.expect(txn.Idle, "1 ROLLBACK", "2 XA END x1", "2 XA ROLLBACK x1", "2 ROLLBACK")
	c.check("the client is stateless", c.Stateless())
}

func TestSetTransactionLastsUntilAnAutocommitStatementSucceeds(t *testing.T) {
	c := newClient(t)
	c.SetNext("SET READ ONLY", plan.Transaction{ReadOnly: true})
	c.fails(c.try(0, write, 0, errOther), errOther.Code)
	c.expect(txn.Idle, "0 SET READ ONLY", "0 write", "0 ROLLBACK")
	c.check("it outlasts a failure", c.ReadOnly())

	c.run(1, read)
	c.expect(txn.Idle, "1 SET READ ONLY", "1 read", "1 ROLLBACK")
	c.check("it has ended", !c.ReadOnly() && c.Stateless())
}

func TestSetTransactionOverridesTheSessionsAccessMode(t *testing.T) {
	c := newClient(t)
	c.Session.Settings = c.Session.Settings.With(backend.Variable{Name: "transaction_read_only", Value: "1"})
	c.SetNext("SET SERIALIZABLE", plan.Transaction{})
	c.check("an isolation level leaves the mode", c.ReadOnly())
	c.SetNext("SET READ WRITE", plan.Transaction{ReadWrite: true})
	c.SetNext("SET SERIALIZABLE", plan.Transaction{})
	c.check("READ WRITE overrides it", !c.ReadOnly())
}
