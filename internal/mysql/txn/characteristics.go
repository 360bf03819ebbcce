package txn

import (
	"cmp"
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
	// isolation is the level that they gave, or 0. Once a server has the transaction, it is that transaction's level.
	isolation plan.Isolation
}

// SetNext keeps a SET TRANSACTION for the next transaction. The state must be Idle.
func (tx *Transaction) SetNext(sql string, command plan.Transaction) {
	c := &tx.characteristics
	if command.ReadOnly || command.ReadWrite || c.pending == nil {
		c.access = command
	}
	c.isolation = cmp.Or(command.Isolation, c.isolation)
	c.pending = slices.DeleteFunc(slices.Clone(c.pending), func(earlier string) bool { return earlier == sql })
	c.pending = append(c.pending, sql)
	c.pending = c.pending[max(len(c.pending)-maxCharacteristics, 0):]
}

func (c *characteristics) apply(level plan.Isolation) {
	*c = characteristics{applied: c.pending, access: c.access, isolation: level}
}

// forNext returns those of a further transaction like this one.
func (c characteristics) forNext() characteristics {
	next := characteristics{pending: slices.Concat(c.applied, c.pending), access: c.access}
	if next.pending != nil {
		next.isolation = c.isolation
	}
	return next
}

// readOnly returns the transaction's access mode, given the session's.
func (c *characteristics) readOnly(session bool) bool {
	if c.pending == nil && c.applied == nil {
		return session
	}
	return c.access.ReadOnly || session && !c.access.ReadWrite
}
