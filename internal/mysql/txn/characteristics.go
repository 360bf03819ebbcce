package txn

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan"
)

// There are only so many different SET TRANSACTION statements, however they are spelled.
const maxCharacteristics = 8

// characteristics are the isolation level and access mode that SET TRANSACTION gave to one transaction. The proxy
// keeps the statements, for whichever connections come to run that transaction.
type characteristics struct {
	// pending are for the next transaction, and applied are those of the one that a server has.
	pending, applied []string
	// sent is set once a connection has been given pending.
	sent bool
	// access is the latest of the statements that gave an access mode.
	access plan.Transaction
}

// SetNext keeps a SET TRANSACTION for the next transaction. The state must be Idle.
func (tx *Transaction) SetNext(sql string, command plan.Transaction) {
	c := &tx.characteristics
	if command.ReadOnly || command.ReadWrite || c.pending == nil {
		c.access = command
	}
	c.pending = slices.DeleteFunc(c.pending, func(earlier string) bool { return earlier == sql })
	c.pending = append(c.pending, sql)
	c.pending = c.pending[max(len(c.pending)-maxCharacteristics, 0):]
}

func (c *characteristics) apply() { *c = characteristics{applied: c.pending, access: c.access} }

// readOnly returns the transaction's access mode, given the session's.
func (c *characteristics) readOnly(session bool) bool {
	if c.pending == nil && c.applied == nil {
		return session
	}
	return c.access.ReadOnly || session && !c.access.ReadWrite
}
