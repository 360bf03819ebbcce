package txn_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/mysql/txn/snapshot"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
	"github.com/carpooldb/carpool/internal/netloop"
)

var (
	read     = &plan.Plan{Traits: plan.Traits{Reads: true, UsesTables: true}}
	query    = &plan.Plan{Traits: plan.Traits{Reads: true, UsesTables: true, ReadsSnapshot: true}}
	write    = &plan.Plan{Traits: plan.Traits{UsesTables: true}}
	noTable  = &plan.Plan{Traits: plan.Traits{Reads: true}}
	ddl      = &plan.Plan{Traits: plan.Traits{UsesTables: true, Commits: true}}
	call     = &plan.Plan{Traits: plan.Traits{UsesTables: true, MultiResult: true, Program: schema.MayCommit}}
	commit   = &plan.Plan{Kind: plan.End}
	labels   = map[*plan.Plan]string{read: "read", query: "query", write: "write", noTable: "no table", ddl: "DDL", call: "CALL", commit: "client's COMMIT"}
	errLost  = wire.Errorf(wire.CodeConnectionLost, "lost")
	errOther = wire.Errorf(wire.CodeDuplicate, "failed")
)

// A client is a transaction on three fake nodes, of which 0 is the default. It implements txn.Nodes.
type client struct {
	txn.Transaction
	t     *testing.T
	conns [3]fakeConn
	// log has a line for each thing that was done to a node, such as "1 BEGIN".
	log []string
	// failures gives the error for some lines.
	failures map[string]error
	xids     []string
	// disagreements is how many of the next comparisons of snapshots fail.
	disagreements int
	shapes        snapshot.Shapes
}

func newClient(t *testing.T) *client {
	c := &client{t: t, failures: map[string]error{}}
	c.Session = &state.Session{Settings: new(backend.Settings).WithAutocommit(true)}
	c.Conns = c
	for node := range c.conns {
		c.conns[node] = fakeConn{client: c, node: node}
	}
	return c
}

// begun returns a client whose BEGIN has been answered, and that has run p on each of some nodes. Its log is empty.
func begun(t *testing.T, p *plan.Plan, nodes ...int) *client {
	c := newClient(t)
	c.Defer(false)
	for _, node := range nodes {
		c.run(node, p)
	}
	c.log = nil
	return c
}

var xid = regexp.MustCompile(`'carpool-\S+`)

// record calls the XA branches x1, x2 and so on, in the order of their first mention.
func (c *client) record(node int, text string) error {
	text = xid.ReplaceAllStringFunc(text, func(name string) string {
		if !slices.Contains(c.xids, name) {
			c.xids = append(c.xids, name)
		}
		return fmt.Sprint("x", slices.Index(c.xids, name)+1)
	})
	line := fmt.Sprint(node, " ", strings.TrimSuffix(text, " AND NO CHAIN NO RELEASE"))
	c.log = append(c.log, line)
	return c.failures[line]
}

// try runs a statement as the gateway does. flags and failure are the server's answer.
func (c *client) try(node int, p *plan.Plan, flags wire.Status, failure error) error {
	if err := c.Join(nil, node, p); err != nil {
		return err
	}
	_ = c.record(node, labels[p])
	c.Observe(nil, node, p, flags, failure)
	return failure
}

// run runs a statement that succeeds, and leaves any transaction open.
func (c *client) run(node int, p *plan.Plan) {
	c.t.Helper()
	flags := c.Status()
	if c.Open() || !c.Session.Settings.Autocommit && p.UsesTables {
		flags |= wire.StatusInTransaction
	}
	c.succeeds(c.try(node, p, flags, nil))
}

// expect checks the state, and the log since its last call.
func (c *client) expect(want txn.State, lines ...string) {
	c.t.Helper()
	if c.State() != want || !slices.Equal(c.log, lines) {
		c.t.Errorf("%v after %q,\nwant %v after %q", c.State(), c.log, want, lines)
	}
	c.log = nil
}

func (c *client) succeeds(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *client) fails(err error, code wire.Code) {
	c.t.Helper()
	if !wire.HasCode(err, code) {
		c.t.Errorf("got %v, want error %d", err, code)
	}
}

func (c *client) check(claim string, holds bool) {
	c.t.Helper()
	if !holds {
		c.t.Errorf("it is not so that %s", claim)
	}
}

func (c *client) Default() int                       { return 0 }
func (c *client) Count() int                         { return len(c.conns) }
func (c *client) Conn(node int) txn.Conn             { return &c.conns[node] }
func (c *client) NoteWrite(node int)                 { c.conns[node].written = true }
func (c *client) Identity(*netloop.Task, int) uint64 { return 1 }

func (c *client) MaySpread() bool                                   { return true }
func (c *client) KeepsDigests() bool                                { return true }
func (c *client) Serves(node int) bool                              { return c.conns[node].unreachable == nil }
func (c *client) Shapes() *snapshot.Shapes                          { return &c.shapes }
func (c *client) LeaveReplicas(*txn.Transaction) bool               { return false }
func (c *client) RequestPause() txn.Pause                           { return fakePause{c} }
func (c *client) MetadataLockWait(*netloop.Task, int) time.Duration { return time.Minute }

func (c *client) OpenAnyTable(_ *netloop.Task, node int) {
	c.log = append(c.log, fmt.Sprint("open a table on ", node))
}

func (c *client) HideFromSnapshots(_ *netloop.Task, nodes []int, commit func() error) error {
	c.log = append(c.log, fmt.Sprint("hide ", nodes))
	return commit()
}

func (c *client) SnapshotsAgree(_ *netloop.Task, nodes []int, _ []*shard.Rule) (bool, error) {
	c.log = append(c.log, fmt.Sprint("compare ", nodes))
	c.disagreements--
	return c.disagreements < 0, nil
}

type fakePause struct{ c *client }

func (p fakePause) Await(*netloop.Task, time.Duration) bool {
	p.c.log = append(p.c.log, "pause")
	return true
}

func (p fakePause) Drained() bool       { return true }
func (p fakePause) Leave(*netloop.Task) { p.c.log = append(p.c.log, "resume") }

func (c *client) Acquire(_ *netloop.Task, node int, use txn.Use) error {
	c.conns[node].use = use
	return c.conns[node].unreachable
}

func (c *client) CheckWritable(_ *netloop.Task, node int, _ bool) error { return c.conns[node].demoted }

func (c *client) CommitInTwoPhases(_ *netloop.Task, secret string, first int, others []xa.Participant) error {
	text := "decides"
	for _, other := range others {
		text += fmt.Sprintf(" %v on %d", other.Branch, other.Node)
		c.check("the secret names the branch", other.Branch == xa.NewBranch(secret, 1, other.Branch.Number))
	}
	return c.record(first, text)
}

type fakeConn struct {
	client *client
	node   int
	// A test sets these.
	lost, busy           bool
	unreachable, demoted error
	// The transaction sets these.
	use     txn.Use
	written bool
}

func (f *fakeConn) Query(_ *netloop.Task, sql string) (backend.Rows, error) {
	if err := f.Check(); err != nil {
		return backend.Rows{}, err
	}
	return backend.Rows{}, f.client.record(f.node, sql)
}

func (f *fakeConn) Check() error {
	if f.lost {
		return errLost
	}
	return nil
}

func (f *fakeConn) Abort(error) {
	f.lost = true
	_ = f.client.record(f.node, "aborted")
}

func (f *fakeConn) Pipeline(sql string)                { _ = f.client.record(f.node, sql+" pipelined") }
func (f *fakeConn) EndLater(sql string)                { _ = f.client.record(f.node, sql+" later") }
func (f *fakeConn) NoReuse(string)                     { _ = f.client.record(f.node, "not reused") }
func (f *fakeConn) AwaitPipelined(*netloop.Task) error { return nil }
func (f *fakeConn) Busy() bool                         { return f.busy }
func (f *fakeConn) Lost() bool                         { return f.lost }
