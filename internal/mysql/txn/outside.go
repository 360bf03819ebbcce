package txn

import (
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// In READ COMMITTED each read has a snapshot of its own. So until a transaction has written or locked something, its
// reads see just what they would see in autocommit. They run as such, and the transaction stays Deferred, with no
// connection. The one difference is that it holds no metadata locks meanwhile, so DDL does not wait for it.

// outside is what a transaction keeps while one of its reads runs outside it.
type outside struct {
	active      bool
	transaction current
	settings    *backend.Settings
	status      wire.Status
}

// MayReadOutside reports whether a statement of the client's transaction can run as if in autocommit.
func (tx *Transaction) MayReadOutside(p *plan.Plan) bool {
	if p.Pure == nil || !tx.startsWith(p) || tx.own || tx.Session.Pins.Any() {
		return false
	}
	// SET TRANSACTION may have given the transaction another level than the session's.
	return tx.Isolation() == plan.ReadCommitted && tx.Session.Settings.Isolation != plan.ReadUncommitted
}

// StepOutside puts the session in autocommit, with no transaction, until StepBack.
func (tx *Transaction) StepOutside() {
	tx.outside = outside{active: true, transaction: tx.current, settings: tx.Session.Settings, status: tx.Status()}
	tx.current = current{}
	tx.Session.Settings = tx.withAutocommit.get(tx.Session.Settings, func(s *backend.Settings) *backend.Settings { return s.WithAutocommit(true) })
}

// StepBack returns to the transaction. It takes the read's outcome, and returns the flags for the client.
func (tx *Transaction) StepBack(flags wire.Status, failure error) wire.Status {
	tx.current = tx.outside.transaction
	tx.Session.Settings = tx.outside.settings
	tx.outside = outside{}
	neverRan := wire.HasCode(failure, wire.CodeSyntax) || wire.HasCode(failure, wire.CodeUnknownColumn) || wire.HasCode(failure, wire.CodeNoSuchTable)
	if tx.state == Idle && !neverRan { // With autocommit off, the read has begun the transaction.
		tx.Defer(false)
	}
	return tx.withOwnFlags(flags)
}
