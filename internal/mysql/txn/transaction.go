// Package txn holds a client's transaction, and the server connections that the client keeps for it or for its pins.
//
// A Transaction is always in one of four states:
//
//	Idle ──BEGIN──> Deferred ──first statement──> OneNode ──statement on another node──> CrossNode
//
// With autocommit off, the first statement goes from Idle straight to OneNode. COMMIT and ROLLBACK lead from every
// state back to Idle. The first node runs a plain transaction, so one that stays there costs nothing extra. Later
// nodes join by XA, and package xa commits them together.
//
// The first reads of a READ COMMITTED transaction leave it Deferred, as outside.go explains.
//
// Reads on several nodes use snapshots that show every other transaction whole. snapshots.go opens those.
//
// A connection whose part in the transaction is not known for certain is closed, which rolls that part back.
package txn

import (
	"cmp"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A State says which servers know of a transaction.
type State uint8

// The states, in the order that a transaction can pass through them.
const (
	// Idle means that there is no transaction.
	Idle State = iota
	// Deferred means that the proxy has answered BEGIN and not sent it. The first statement will choose the node.
	Deferred
	// OneNode means that one node has a plain transaction or, with autocommit off, the table locks of one.
	OneNode
	// CrossNode means that further nodes have joined.
	CrossNode
)

func (s State) String() string { return [...]string{"idle", "deferred", "one node", "cross-node"}[s] }

// Connections is how a Transaction reaches the servers. Conns implements it.
type Connections interface {
	// Default returns the node that has the tables without a rule, and Count the number of nodes.
	Default() int
	Count() int
	// MaySpread reports whether a statement may become several, on shards or on other nodes.
	MaySpread() bool
	// Acquire makes the client hold a connection to a node, and Conn returns that.
	Acquire(t *netloop.Task, node int, use Use) error
	Conn(node int) Conn
	// NoteWrite makes the client's later reads wait for what it may write to a node.
	NoteWrite(node int)
	// CheckWritable fails unless the held connection is to the node's one primary.
	CheckWritable(t *netloop.Task, node int, byProgram bool) error
	// Identity returns the number by which recovery finds the node that has a transaction's decision.
	Identity(t *netloop.Task, node int) uint64
	// CommitInTwoPhases prepares the others, and commits them together with the first node's plain transaction.
	CommitInTwoPhases(t *netloop.Task, secret string, first int, others []xa.Participant) error
	// HideFromSnapshots keeps snapshots from seeing half of a commit that cannot change the digests itself.
	HideFromSnapshots(t *netloop.Task, nodes []int, commit func() error) error
	SnapshotSource
}

// Conn is what a Transaction needs of a *backend.Conn.
type Conn interface {
	Query(t *netloop.Task, sql string) (backend.Rows, error)
	Pipeline(sql string)
	AwaitPipelined(t *netloop.Task) error
	EndLater(sql string)
	Busy() bool
	Lost() bool
	Check() error
	NoReuse(reason string)
	Abort(reason error)
}

// A Transaction belongs to one client, and serves each of its transactions in turn.
type Transaction struct {
	Session *state.Session
	Conns   Connections
	// Shape identifies the shape of the running statement.
	Shape uint64
	current
	// undone is set if the running statement had a transaction of its own, which was rolled back.
	undone bool

	outside        outside
	withAutocommit derivedSettings
}

// current is all that ends with a transaction. The zero one is Idle.
type current struct {
	state State
	// begin is the statement that a Deferred transaction will send.
	begin string
	// branches has the part of each node that knows of the transaction, the first node first.
	branches []branch
	// status has the transaction's flags, as a server reports them.
	status wire.Status
	// characteristics are those of SET TRANSACTION. They are kept even while Idle, for the next transaction.
	characteristics characteristics
	savepoints      []string
	// firstRead is the shape of the statement that opened its first snapshot.
	firstRead uint64
	// lockedPeriods are the dated tables whose missing shards it has locked.
	lockedPeriods []*shard.Rule
	// holdsRows is set once a statement may have written or locked a row.
	holdsRows bool
	// impure is set once it has used tables by anything but a plan.PureRead.
	impure bool

	// own is set for a transaction that the proxy began for one statement. The client is shown outerStatus meanwhile.
	own         bool
	outerStatus wire.Status
	// snapshotOnly is set if that statement is a read. Every node then runs a plain one.
	snapshotOnly bool
	// atomic is set while a statement of several steps runs, which must be undone as a whole if one fails.
	atomic bool
	// hasTemporary is set once a gather has made a temporary table in it.
	hasTemporary bool

	// The XA branches are named after secret and decider, which is the identity of the first node.
	secret  string
	decider uint64
}

// A branch is one node's part of a transaction.
type branch struct {
	node int
	name xa.Branch
	xid  string // name as SQL, or "" for a plain transaction
	// wrote is set once a write has been sent, and active while the server reports a transaction.
	wrote, active bool
	// marked is set once the running atomic statement has its savepoint here, and snapshotAtMark is as it was then.
	marked         bool
	snapshotAtMark snapshotUse
	// inEngine is set once InnoDB is known to have the transaction. See savepoints.go.
	inEngine bool
	// snapshot is none unless the transaction keeps its snapshots in step.
	snapshot snapshotUse
}

func (tx *Transaction) State() State { return tx.state }

// Open reports whether the client has a transaction, on a server or not yet.
func (tx *Transaction) Open() bool { return tx.state != Idle }

func (tx *Transaction) onServer() bool { return tx.state >= OneNode }

// Stateless reports whether the client has nothing but its settings, so that any connection can serve it.
func (tx *Transaction) Stateless() bool {
	return tx.state == Idle && !tx.Session.Pins.Any() && tx.characteristics.pending == nil
}

func (tx *Transaction) branch(node int) *branch {
	for i := range tx.branches {
		if tx.branches[i].node == node {
			return &tx.branches[i]
		}
	}
	return nil
}

// FirstNode returns the node with the plain transaction, or else the default node.
func (tx *Transaction) FirstNode() int {
	if tx.onServer() {
		return tx.branches[0].node
	}
	return tx.Conns.Default()
}

// WroteOn reports whether the transaction may have changed rows on a node.
func (tx *Transaction) WroteOn(node int) bool {
	b := tx.branch(node)
	return b != nil && b.wrote
}

// IsXAOn reports whether a node's part of the transaction is an XA branch.
func (tx *Transaction) IsXAOn(node int) bool {
	b := tx.branch(node)
	return b != nil && b.xid != ""
}

// NodeFor returns the node for a statement that names no table with a rule.
func (tx *Transaction) NodeFor(p *plan.Plan) int {
	controlsTransaction := p.Savepoint || p.Kind == plan.End || p.Kind == plan.Begin
	runsAnywhere := !p.UsesTables && !tx.Session.Pins.Any() && len(p.Pins) == 0 && !p.LocksChange && p.Kind != plan.Kill
	if controlsTransaction || runsAnywhere {
		return tx.FirstNode()
	}
	return tx.Conns.Default()
}

// Branches gives the names of the transaction's nodes, out of all, and its first XA branch if it has one.
func (tx *Transaction) Branches(names []string) (nodes []string, xid string) {
	nodes = []string{}
	for _, b := range tx.branches {
		nodes = append(nodes, names[b.node])
		xid = cmp.Or(xid, b.xid)
	}
	return nodes, xid
}

// ReadOnly reports whether a statement could not write now.
func (tx *Transaction) ReadOnly() bool {
	return tx.Open() && tx.status.Has(wire.StatusInReadOnly) || tx.characteristics.readOnly(tx.Session.Settings.ReadOnly)
}

// Isolation returns the level of the transaction that is open, or else of the next.
func (tx *Transaction) Isolation() plan.Isolation {
	return cmp.Or(tx.characteristics.isolation, tx.Session.Settings.Isolation, plan.RepeatableRead)
}

// NoteLockedPeriods records that the transaction has locked the shards that a dated table lacks.
func (tx *Transaction) NoteLockedPeriods(rule *shard.Rule) {
	if !tx.HasLockedPeriods(rule) {
		tx.lockedPeriods = append(tx.lockedPeriods, rule)
	}
}

func (tx *Transaction) HasLockedPeriods(rule *shard.Rule) bool {
	return slices.ContainsFunc(tx.lockedPeriods, func(locked *shard.Rule) bool { return locked.String() == rule.String() })
}

// NoteTemporaryTable records that a gather has made a temporary table.
func (tx *Transaction) NoteTemporaryTable() { tx.hasTemporary = tx.Open() }

// HasTemporaryTable reports whether the proxy must end the transaction itself, to hide the server's warning that it
// cannot roll back such a table.
func (tx *Transaction) HasTemporaryTable() bool { return tx.hasTemporary }

// Status returns the flags that a server would report between statements.
func (tx *Transaction) Status() wire.Status {
	settings := tx.Session.Settings
	if settings == nil {
		return wire.StatusAutocommit
	}
	if tx.outside.active {
		return tx.outside.status
	}
	flags := tx.status
	if tx.own {
		flags = tx.outerStatus
	}
	if settings.Autocommit {
		flags |= wire.StatusAutocommit
	}
	if settings.Mode.NoBackslashEscapes {
		flags |= wire.StatusNoBackslashEscapes
	}
	if settings.Mode.ANSIQuotes && settings.Mode.MariaDB {
		flags |= wire.StatusANSIQuotes
	}
	return flags
}

// HideOwn takes a transaction of the proxy's own out of a server's flags.
func (tx *Transaction) HideOwn(flags wire.Status) wire.Status {
	if !tx.own {
		return flags
	}
	return tx.withOwnFlags(flags)
}

// withOwnFlags replaces those of a server's flags that concern the transaction.
func (tx *Transaction) withOwnFlags(flags wire.Status) wire.Status {
	const own = transactionFlags | wire.StatusAutocommit
	return flags&^own | tx.Status()&own
}

// run sends statements to a node that the client holds. If one fails, the connection is not reused.
func (tx *Transaction) run(t *netloop.Task, node int, statements ...string) error {
	conn := tx.Conns.Conn(node)
	for _, sql := range statements {
		if _, err := conn.Query(t, sql); err != nil {
			conn.NoReuse("its transaction is half begun or half ended")
			return err
		}
	}
	return nil
}
