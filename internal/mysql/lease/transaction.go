package lease

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// There are only so many different SET TRANSACTION statements, however they are spelled.
const maxCharacteristics = 8

type transaction struct {
	// begin has been answered and not sent: the first statement will choose the node.
	begin string
	// open is set while node has the transaction, or the locks of one.
	open   bool
	node   int
	status wire.Status
	// next holds SET TRANSACTION statements, for whichever connection starts one.
	next     []string
	nextSent bool
	nextMode plan.Transaction // the latest of them that gave an access mode
}

// InTransaction reports whether the client has a transaction, on a server or not yet.
func (l *Lease) InTransaction() bool { return l.open || l.begin != "" }

// Begin starts a transaction without a server, if it can.
func (l *Lease) Begin(t plan.Transaction) bool {
	// The servers differ in what a second BEGIN keeps of the first.
	if !t.Simple || l.InTransaction() || l.Pinned() {
		return false
	}
	l.begin, l.status = "BEGIN", wire.StatusInTransaction
	if t.ReadOnly {
		l.begin = "START TRANSACTION READ ONLY"
	}
	if l.next == nil {
		l.nextMode = plan.Transaction{}
	}
	if t.ReadOnly || l.nextMode.ReadOnly || l.Settings.ReadOnly && !l.nextMode.ReadWrite {
		l.status |= wire.StatusInReadOnly
	}
	return true
}

// Finish commits or rolls back a transaction that no server knows of, if that is all there is.
func (l *Lease) Finish(t plan.Transaction) bool {
	if !t.Simple || l.open || l.Pinned() || !l.Settings.PlainCommit {
		return false
	}
	l.transaction = transaction{}
	return true
}

// SetNext keeps a SET TRANSACTION for later, unless a server must see it now.
func (l *Lease) SetNext(sql string, t plan.Transaction) bool {
	if l.InTransaction() {
		return false
	}
	if t.ReadOnly || t.ReadWrite || l.next == nil {
		l.nextMode = t
	}
	l.next = append(slices.DeleteFunc(l.next, func(s string) bool { return s == sql }), sql)
	l.next = l.next[max(len(l.next)-maxCharacteristics, 0):]
	return true
}

// Join returns the connection for a statement, within the client's transaction. Ran must follow.
func (l *Lease) Join(t *netloop.Task, node int, p *plan.Plan) (*backend.Conn, error) {
	if l.open && l.node != node && p.UsesTables {
		return nil, wire.Refusef("this transaction is on node %s, and cannot also use node %s", l.Nodes[l.node], l.Nodes[node])
	}
	c, err := l.conn(t, node, p.IsUse() && l.Free())
	if err != nil || l.open {
		return c, err
	}
	if l.begin != "" || p.UsesTables || p.Kind == plan.Begin || p.Kind == plan.End {
		for _, sql := range l.next {
			if _, err := c.Query(t, sql); err != nil {
				c.Doubt("its next transaction is half described")
				return nil, err
			}
		}
		l.nextSent = l.next != nil
	}
	if l.begin == "" {
		return c, nil
	}
	if p.Reads {
		c.SendBlind(l.begin)
	} else if _, err := c.Query(t, l.begin); err != nil { // a write behind it would commit
		c.Doubt("its transaction did not begin")
		return nil, err
	}
	l.begin, l.next, l.nextSent, l.open, l.node = "", nil, false, true, node
	return c, nil
}

// Ran records what a statement did to the transaction. The connection's status must be fresh.
func (l *Lease) Ran(t *netloop.Task, node int, p *plan.Plan, failed bool) {
	c := l.held[node]
	if l.open && (l.node != node || c.Lost()) {
		return
	}
	// Without autocommit a table's lock lasts until COMMIT, even if the server's flag is off.
	ended := !failed && (p.Commits || p.Kind == plan.End)
	locked := !l.Settings.Autocommit && !ended && (l.open || p.UsesTables)
	endedUnasked := l.open && p.Kind != plan.End
	l.open, l.node = !c.Lost() && (c.InTransaction() || locked), node
	if l.status = 0; l.open {
		l.status = c.End.Status & (wire.StatusInTransaction | wire.StatusInReadOnly)
	}
	if l.nextSent && (l.open || !failed) {
		l.next = nil
	}
	// Only COMMIT and ROLLBACK are sure to clear a transaction's isolation level and access mode.
	if !l.open && (l.nextSent || endedUnasked) {
		rollBack(t, c)
	}
	l.nextSent = false
}

func rollBack(t *netloop.Task, c *backend.Conn) {
	if _, err := c.Query(t, "ROLLBACK AND NO CHAIN NO RELEASE"); err != nil {
		c.Doubt("it could not roll back")
	}
}
