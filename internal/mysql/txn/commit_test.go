package txn_test

import (
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
)

func TestCommitTakesTwoPhasesOnlyForSeveralWriters(t *testing.T) {
	for _, test := range []struct {
		statements []*plan.Plan // by node
		want       []string
	}{
		{[]*plan.Plan{write}, []string{"0 COMMIT"}},
		{[]*plan.Plan{read, read}, []string{"0 COMMIT", "1 XA END x1", "1 XA COMMIT x1 ONE PHASE"}},
		{[]*plan.Plan{write, read}, []string{"0 COMMIT", "1 XA END x1", "1 XA COMMIT x1 ONE PHASE"}},
		{[]*plan.Plan{read, write}, []string{"1 XA END x1", "1 XA COMMIT x1 ONE PHASE", "0 COMMIT"}},
		{[]*plan.Plan{write, write}, []string{"0 decides x1 on 1"}},
		{[]*plan.Plan{read, write, write}, []string{"0 decides x1 on 1 x2 on 2"}},
		{[]*plan.Plan{write, read, write}, []string{"0 decides x2 on 2", "1 XA END x1", "1 XA COMMIT x1 ONE PHASE"}},
	} {
		c := begun(t, nil)
		for node, p := range test.statements {
			c.run(node, p)
		}
		c.log = nil
		c.succeeds(c.Commit(nil))
		c.expect(txn.Idle, test.want...)
	}
}

func TestTheDecisionIsAWriteToTheFirstNode(t *testing.T) {
	c := begun(t, read, 0)
	c.run(1, write)
	c.run(2, write)
	c.succeeds(c.Commit(nil))
	c.check("the first node is marked", c.conns[0].written)
}

func TestReadersRollBackIfTheCommitFails(t *testing.T) {
	c := begun(t, write, 0, 1)
	c.run(2, read)
	c.log = nil
	c.failures["0 decides x1 on 1"] = xa.RolledBack(errOther)
	c.fails(c.Commit(nil), wire.CodeRolledBack)
	c.expect(txn.Idle, "0 decides x1 on 1", "2 XA END x2", "2 XA ROLLBACK x2")
}

func TestAReadersFailureDoesNotHideThatTheWriteCommitted(t *testing.T) {
	c := begun(t, read, 0)
	c.run(1, write)
	c.failures["0 COMMIT"] = errLost
	c.succeeds(c.Commit(nil))

	c = begun(t, read, 0)
	c.failures["0 COMMIT"] = errLost
	c.fails(c.Commit(nil), wire.CodeConnectionLost)
}

func TestAConnectionLostDuringTheCommitLeavesItUnknown(t *testing.T) {
	c := begun(t, write, 0)
	c.failures["0 COMMIT"] = errLost
	c.fails(c.Commit(nil), wire.CodeCommitUnknown)
	c.expect(txn.Idle, "0 COMMIT", "0 not reused")
}

func TestNothingCommitsIfANodeIsLostOrDemoted(t *testing.T) {
	c := begun(t, write, 0)
	c.run(1, read)
	c.log = nil
	c.conns[1].lost = true
	c.fails(c.Commit(nil), wire.CodeRolledBack)
	c.expect(txn.Idle, "0 ROLLBACK", "1 not reused")

	c = begun(t, write, 0, 1)
	c.conns[1].demoted = errOther
	c.fails(c.Commit(nil), wire.CodeRolledBack)
	c.expect(txn.Idle, "0 ROLLBACK", "1 XA END x1", "1 XA ROLLBACK x1")
}

func TestRollbackReachesEveryNodeThatItCan(t *testing.T) {
	c := begun(t, write, 0, 1, 2)
	c.conns[0].busy = true
	c.failures["1 XA END x1"] = errOther
	c.failures["2 XA ROLLBACK x2"] = errOther
	c.Rollback(nil)
	c.expect(txn.Idle, "0 not reused", "1 XA END x1", "1 XA ROLLBACK x1", "2 XA END x2", "2 XA ROLLBACK x2", "2 not reused")
}
