package engine

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/mysql/txn"
)

// commitsFirst reports whether a statement would commit the open transaction on one server, and the proxy must do
// that because the server that gets the statement does not have all of the transaction.
func (b *Binder) commitsFirst(s Statement) (bool, error) {
	p, defaultNode := s.Plan, b.Services.Topology.Default
	switch {
	case !b.Txn.Open():
		return false, nil
	case p.Kind == plan.FanOut && p.Commits || p.Kind == plan.LockShards || p.Kind == plan.RenameShards || b.decidesLayout(s) || b.beginsSnapshots(s),
		p.Commits && s.isHinted() && s.Text.Hints.Node != defaultNode,
		b.endsTableLocks(p) || b.locksServers(s):
		return true, nil
	case b.Txn.State() != txn.CrossNode && b.Txn.FirstNode() == defaultNode:
		return false, nil
	case !b.Session.Settings.Autocommit && slices.Contains(p.Variables, "autocommit"):
		on, known := s.Text.Count(p.Operand)
		if !known {
			return false, wire.Refusef("in a transaction across nodes, set autocommit alone, to 0 or 1")
		}
		return on == 1, nil
	}
	return p.Commits || p.Kind == plan.Begin || slices.Contains(p.Pins, tableLocks), nil
}

// beginsSnapshots reports whether a statement asks for a snapshot that several nodes must give.
func (b *Binder) beginsSnapshots(s Statement) bool {
	return s.Plan.Transaction.Snapshot && s.Plan.Kind == plan.Begin && b.Txn.Conns.KeepsDigests()
}

// asSent returns the client's statement, unchanged, for the transaction's first node.
func (b *Binder) asSent(s Statement) gateway.Query {
	return gateway.ClientQuery(b.Txn.FirstNode(), &s.Text.Args, nil, gateway.Tables{})
}

// bindTransactionControl answers without a server where no server needs to know yet. Otherwise the statement goes to
// the transaction's first node, whose answer tells the transaction its new state.
func (b *Binder) bindTransactionControl(s Statement) Operator {
	tx, session := b.Txn, b.Session
	command := s.Plan.Transaction
	pinned := session.Pins.Any()
	switch s.Plan.Kind {
	case plan.Begin:
		// At any other level a server ignores the clause, and warns.
		if b.beginsSnapshots(s) && tx.Isolation() == plan.RepeatableRead && !tx.UnderTableLocks() {
			return &BeginSnapshots{Txn: tx, Command: command}
		}
		// The servers differ in what a second BEGIN keeps of the first, so that is left to them.
		if command.Simple && !tx.Open() && !pinned {
			return &Local{"BEGIN", func(*state.Result) { tx.Defer(command.ReadOnly) }}
		}
	case plan.End:
		isPlain := command.Simple && !pinned && session.Settings.PlainCommit
		if isPlain && tx.MayEndLater() {
			return &Local{"end of a transaction that has only read", func(*state.Result) { tx.EndLater(command.Rollback) }}
		}
		noServerKnows := isPlain && tx.State() <= txn.Deferred
		if noServerKnows || tx.State() == txn.CrossNode || tx.HasTemporaryTable() || b.holdsTableLocks() {
			return &EndTransaction{Txn: tx, Command: command, Statement: b.asSent(s)}
		}
	case plan.Autocommit:
		if on, known := s.Text.Count(s.Plan.Operand); known && on <= 1 && !tx.Open() && !pinned {
			return &Local{"SET autocommit", func(*state.Result) { session.Settings = session.Settings.WithAutocommit(on == 1) }}
		}
	case plan.NextTransaction:
		if !tx.Open() && len(s.Text.Text) <= plan.MaxReusable {
			sql := string(s.Text.Text)
			return &Local{"SET TRANSACTION", func(*state.Result) { tx.SetNext(sql, command) }}
		}
	}
	return b.bindPassThrough(s)
}
