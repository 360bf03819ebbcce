package lease

import (
	"cmp"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
	"github.com/carpooldb/carpool/internal/netloop"
)

// There are only so many different SET TRANSACTION statements, however they are spelled.
const maxCharacteristics = 8

const beginReadOnly = "START TRANSACTION READ ONLY"

type transaction struct {
	// begin has been answered and not sent: the first statement will choose the node.
	begin string
	// branches are the nodes that have the transaction, or the locks of one.
	// The first runs a plain one, so that a transaction on one node pays nothing.
	branches []branch
	status   wire.Status
	// loose is set if it writes nothing, so that every node can run a plain one.
	loose      bool
	secret     string
	decider    uint64
	savepoints []string
	marking    bool // a statement is under way that must be undone as a whole

	// next holds SET TRANSACTION statements, for whichever connection starts one.
	next, applied []string
	nextSent      bool
	nextMode      plan.Transaction // the latest of them that gave an access mode
}

type branch struct {
	node          int
	name          xa.Branch
	xid           string // the same as SQL; empty for a plain transaction
	wrote, marked bool
	active        bool // its server has reported a transaction
}

func (l *Lease) open() bool { return len(l.branches) > 0 }

func (l *Lease) branch(node int) *branch {
	for i := range l.branches {
		if l.branches[i].node == node {
			return &l.branches[i]
		}
	}
	return nil
}

// InTransaction reports whether the client has a transaction, on a server or not yet.
func (l *Lease) InTransaction() bool { return l.open() || l.begin != "" }

// Spread reports whether the transaction is on several nodes.
func (l *Lease) Spread() bool { return len(l.branches) > 1 }

// Branches names the transaction's nodes, and its first XA branch if it has one.
func (l *Lease) Branches() (nodes []string, xid string) {
	nodes = []string{}
	for _, b := range l.branches {
		nodes, xid = append(nodes, l.Nodes[b.node]), cmp.Or(xid, b.xid)
	}
	return nodes, xid
}

// First returns the node with the plain transaction, or the one that would get it.
func (l *Lease) First() int {
	if l.open() {
		return l.branches[0].node
	}
	return l.Default
}

// ReadOnly reports whether a statement could not write now.
func (l *Lease) ReadOnly() bool {
	if l.InTransaction() && l.status.Has(wire.StatusInReadOnly) {
		return true
	}
	if l.next == nil && l.applied == nil {
		return l.Settings.ReadOnly
	}
	return l.nextMode.ReadOnly || l.Settings.ReadOnly && !l.nextMode.ReadWrite
}

// Begin starts a transaction without a server, if it can.
func (l *Lease) Begin(t plan.Transaction) bool {
	// The servers differ in what a second BEGIN keeps of the first.
	if !t.Simple || l.InTransaction() || l.Pinned() {
		return false
	}
	l.defers(t.ReadOnly)
	return true
}

// Chain starts a transaction straight after one has ended.
func (l *Lease) Chain(readOnly bool) { l.defers(readOnly) }

func (l *Lease) defers(readOnly bool) {
	l.begin, l.status = "BEGIN", wire.StatusInTransaction
	if readOnly {
		l.begin = beginReadOnly
	}
	if readOnly || l.ReadOnly() {
		l.status |= wire.StatusInReadOnly
	}
}

// Finish commits or rolls back a transaction that no server knows of, if that is all there is.
func (l *Lease) Finish(t plan.Transaction) bool {
	if !t.Simple || l.open() || l.Pinned() || !l.Settings.PlainCommit {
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
	starts := !l.open() && (l.begin != "" || !l.Settings.Autocommit && p.UsesTables)
	if starts && node != l.Default && l.Pinned() { // its state may not work inside XA
		if _, err := l.Join(t, l.Default, &plan.Plan{Traits: plan.Traits{Reads: true, UsesTables: true}}); err != nil {
			return nil, err
		}
		if err := l.held[l.Default].AwaitBlind(t); err != nil {
			return nil, err
		}
	}
	if p.Program >= schema.Commits && p.Calls && (l.Spread() || node != l.First()) {
		return nil, wire.Refusef("a procedure or EXECUTE, which may commit, cannot run in a transaction across nodes")
	}
	if node != l.Default && l.open() && l.has(plan.Pin{Reason: plan.OtherState, Name: "XA"}) {
		return nil, wire.Refusef("a client that uses XA itself can have transactions only on the default node")
	}
	c, err := l.conn(t, node, p.IsUse() && l.Free())
	if err == nil && p.Writes() {
		l.Touch(node)
		err = l.mayWrite(t, node, p.Calls || p.Program > schema.NoProgram || p.IsXA())
	} else if err == nil && l.open() && p.MayCommit() && l.branches[0].wrote {
		if err = l.checkBranches(t); err != nil {
			c.Abort(err)
			return nil, xa.RolledBack(err)
		}
	}
	switch {
	case err != nil:
	case !l.open():
		err = l.joinFirst(t, c, node, p)
	case p.UsesTables && l.branch(node) == nil:
		err = l.joinLater(t, c, node)
	}
	if err != nil {
		return nil, err
	}
	if b := l.branch(node); b != nil && !p.Reads && p.UsesTables && !p.Savepoint {
		if b.wrote = true; l.marking && !b.marked {
			b.marked = true
			c.SendBlind("SAVEPOINT " + statementMark)
		}
	}
	return c, nil
}

func (l *Lease) joinFirst(t *netloop.Task, c *backend.Conn, node int, p *plan.Plan) error {
	if l.begin != "" || p.UsesTables || p.Kind == plan.Begin || p.Kind == plan.End {
		if err := runAll(t, c, l.next); err != nil {
			return err
		}
		l.nextSent = l.next != nil
	}
	switch {
	case l.begin == "" && (l.Settings.Autocommit || !p.UsesTables):
		return nil
	case l.begin == "":
	case p.Reads:
		c.SendBlind(l.begin)
	default: // a write behind a BEGIN that failed would commit
		if err := runAll(t, c, []string{l.begin}); err != nil {
			return err
		}
	}
	l.opened(node)
	return nil
}

func (l *Lease) opened(node int) {
	l.begin, l.applied, l.next, l.nextSent, l.branches = "", l.next, nil, false, append(l.branches, branch{node: node})
}

// runAll leaves the connection in doubt if a statement fails.
func runAll(t *netloop.Task, c *backend.Conn, statements []string) error {
	for _, sql := range statements {
		if _, err := c.Query(t, sql); err != nil {
			c.Doubt("its transaction is half begun or half ended")
			return err
		}
	}
	return nil
}

// Ran records what a statement did to the transaction. The connection's status must be fresh.
func (l *Lease) Ran(t *netloop.Task, node int, p *plan.Plan, failure error) {
	c, dropped := l.held[node], false
	if b := l.branch(node); b != nil {
		dropped, b.active = b.active && !c.InTransaction(), c.InTransaction()
	}
	switch deadlocked := wire.HasCode(failure, wire.CodeDeadlock); {
	case c.Lost() && l.open():
		return
	case l.Spread() && (deadlocked || dropped && failure != nil):
		l.Rollback(t)
		return
	case l.Spread() && dropped: // the client must not commit the rest
		l.Doubt()
		return
	case l.Spread() || l.open() && node != l.First():
		l.status |= c.End.Status & (wire.StatusInTransaction | wire.StatusInReadOnly)
		return
	case l.open() && (deadlocked || failure == nil && (p.Kind == plan.Begin || p.Kind == plan.End)):
		l.savepoints, l.branches[0].marked = nil, false
	}
	// Without autocommit a table's lock lasts until COMMIT, even if the server's flag is off.
	ended := failure == nil && (p.Commits || p.Kind == plan.End)
	wasOpen, nextSent := l.open(), l.nextSent
	if !c.Lost() && (c.InTransaction() || !l.Settings.Autocommit && !ended && wasOpen) {
		if !wasOpen {
			l.opened(node)
			l.branches[0].wrote, l.branches[0].active = p.UsesTables && !p.Reads, true
		}
		l.status = c.End.Status & (wire.StatusInTransaction | wire.StatusInReadOnly)
		return
	}
	if nextSent && failure == nil {
		l.next = nil
	}
	l.transaction = transaction{next: l.next, nextMode: l.nextMode, branches: l.branches[:0]}
	// Only COMMIT and ROLLBACK are sure to clear a transaction's isolation level and access mode.
	if nextSent || wasOpen && p.Kind != plan.End {
		_ = runAll(t, c, []string{xa.PlainRollback})
	}
}
