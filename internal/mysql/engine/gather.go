package engine

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/netloop"
)

var errNoTemporaryTables = errors.New("the account cannot create temporary tables")

// Gather runs any statement that the shards cannot answer in parts. It fetches the rows that the statement may need,
// puts them in temporary tables on one node, and has that node run the statement on those. Where no
// temporary table can be made, the rows travel inside the statement.
type Gather struct {
	Fetch Fetch
	Txn   *txn.Transaction
	Scope ReadScope
	// Finish returns the operator that runs the rewritten statement on that node.
	Finish func(gateway.Query) Operator
	// NewTableName returns a name for a temporary table, without its database.
	NewTableName func() string
}

func (op *Gather) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (result state.Result, err error) {
	defer func() { result.Tier = plan.Gathered }()
	p := op.Fetch.Plan
	route := p.Sharded
	switch {
	case route.Writes: // The locks on the rows that it reads must last until it has written.
		err = servers.Atomically(t, func() (err error) {
			result, err = op.run(t, servers, sink, op.fetchInScope(t, servers))
			return err
		})
		return result, err
	case op.Txn.Autocommits() && !p.LocksRows && !route.DefaultNodeOnly && !slices.ContainsFunc(route.Refs, isReadInPlace):
		return op.run(t, servers, sink, op.fetchInScope(t, servers))
	}
	// The last statement reads stored rows too, or belongs to the client's transaction. So all is one scope.
	servers.UsePrimaries()
	nodes := op.Fetch.nodes(op.Fetch.Node)
	return op.Scope.run(t, servers, p, nodes, sink, func(watched Servers, sink reply.RowSink) (state.Result, error) {
		return op.run(t, servers, sink, func(fetch *Fetch) ([]*transfer, error) {
			fetched, err := fetch.all(t, watched)
			if err == nil && slices.ContainsFunc(route.Refs, isReadInPlace) {
				err = op.Scope.checkMidway(t, p, nodes)
			}
			return fetched, err
		})
	})
}

// isReadInPlace reports whether a gather's last statement reads a ref's own table, and not fetched rows.
func isReadInPlace(ref *plan.Ref) bool { return ref.Key == nil && !ref.Written }

// A fetcher returns what Fetch.all does.
type fetcher func(*Fetch) ([]*transfer, error)

// fetchInScope returns a fetcher whose reads see the data of one moment.
func (op *Gather) fetchInScope(t *netloop.Task, servers Servers) fetcher {
	return func(fetch *Fetch) (fetched []*transfer, err error) {
		if fetch.LocksAll {
			return fetch.all(t, servers)
		}
		p := *fetch.Plan
		p.Reads = true
		p.ReadsSnapshot = true
		_, err = op.Scope.run(t, servers, &p, fetch.nodes(), reply.Discard, func(watched Servers, _ reply.RowSink) (_ state.Result, err error) {
			fetched, err = fetch.all(t, watched)
			return state.Result{}, err
		})
		return fetched, err
	}
}

func (op *Gather) run(t *netloop.Task, servers Servers, sink reply.RowSink, fetchAll fetcher) (state.Result, error) {
	fetch := op.Fetch
	if !op.Txn.Autocommits() {
		// This makes the gather's node the transaction's first node, if it has none yet. MySQL allows no temporary table inside
		// XA, and only the first node is outside it.
		if err := runOwn(t, servers, ownRead, fetch.Node, "DO 0"); err != nil {
			return state.Result{}, err
		}
		fetch.Inline = fetch.Inline || !fetch.Args.Mode.MariaDB && op.Txn.IsXAOn(fetch.Node)
	}
	unspent := *fetch.Budget
	result, err := op.attempt(t, servers, &fetch, sink, fetchAll)
	if errors.Is(err, errNoTemporaryTables) {
		fetch.Inline = true
		*fetch.Budget = unspent
		return op.attempt(t, servers, &fetch, sink, fetchAll)
	}
	return result, err
}

func (op *Gather) attempt(t *netloop.Task, servers Servers, fetch *Fetch, sink reply.RowSink, fetchAll fetcher) (state.Result, error) {
	fetched, err := fetchAll(fetch)
	if err != nil {
		return state.Result{}, err
	}
	// On a replica, a temporary table would be refused, or be logged as a write of the replica's own.
	servers.UsePrimaries()

	var temporary []string
	defer func() {
		if temporary != nil { // If this fails, the connection is not reused.
			_, _ = servers.Exec(t, fetch.Node, "DROP TEMPORARY TABLE "+strings.Join(temporary, ","))
		}
	}()
	var tables gateway.Tables
	for i, ref := range fetch.Plan.Sharded.Refs {
		name := ref.Quoted() // A table that was not fetched is read where it is.
		switch rows := fetched[i]; {
		case rows != nil && rows.inline:
			name, err = inlineTable(rows, fetch.Args)
		case rows != nil:
			table := op.NewTableName()
			name = scan.QuoteName(ref.Database) + "." + table
			tables.Renames = append(tables.Renames, reply.Rename{Sent: table, Asked: ref.Name})
			err = servers.WithVariables(transferSettings, func() error {
				if err := op.create(t, servers, name, rows); err != nil {
					return err
				}
				temporary = append(temporary, name)
				return op.fill(t, servers, name, rows)
			})
		}
		if err != nil {
			return state.Result{}, err
		}
		tables.Names = append(tables.Names, name)
	}
	result, err := op.finish(tables).Execute(t, servers, sink)
	if err != nil {
		return result, err
	}
	return result, fetch.lockOtherCopies(t, servers, fetched)
}

func (op *Gather) create(t *netloop.Task, servers Servers, name string, rows *transfer) error {
	head := "CREATE TEMPORARY TABLE " + name
	err := runOwn(t, servers, ownRead, op.Fetch.Node, head+temporaryDefinition(rows, addedKeyOnMySQL))
	// MariaDB gets the key only if it insists, because by default it logs statements, for which UUID_SHORT() is unsafe.
	if wire.HasCode(err, wire.CodePrimaryKeyNeeded) {
		err = runOwn(t, servers, ownRead, op.Fetch.Node, head+temporaryDefinition(rows, addedKey))
	}
	if wire.HasCode(err, wire.CodeDatabaseDenied) || wire.HasCode(err, wire.CodeUnknownDatabase) {
		return errNoTemporaryTables
	}
	if err == nil {
		op.Txn.NoteTemporaryTable()
	}
	return err
}

func (op *Gather) fill(t *netloop.Task, servers Servers, name string, rows *transfer) error {
	all := make([]int, len(rows.buffer.Rows))
	for i := range all {
		all[i] = i
	}
	return rows.insertInto(name, all, func(sql string) error { return runOwn(t, servers, ownRead, op.Fetch.Node, sql) })
}

func (op *Gather) finish(tables gateway.Tables) Operator {
	return op.Finish(gateway.ClientQuery(op.Fetch.Node, op.Fetch.Args, op.Fetch.Plan.Sharded.Gather, tables))
}

// Describe cannot show how the rows of one table narrow the queries for the next.
func (op *Gather) Describe(t *netloop.Task) (Description, error) {
	route := op.Fetch.Plan.Sharded
	reason := cmp.Or(route.WhyGathered, "its LIMIT is not a whole number")
	if slices.ContainsFunc(route.Refs, isLockedCopy) {
		reason = "it locks rows of a copy, which every node has"
	}
	description := Description{Name: "Gather", Reason: "gathered: " + reason}
	var tables gateway.Tables
	for _, ref := range route.Refs {
		tables.Names = append(tables.Names, ref.Quoted())
	}
	none := make([]*transfer, len(route.Refs))
	for _, i := range op.Fetch.order() {
		name := route.Refs[i].Name
		queries := op.Fetch.queries(i, op.Fetch.newTransfer(i), none)
		description.Inputs = append(description.Inputs, Description{Name: "Fetch " + name, Tier: "gather", Queries: queries})
		tables.Names[i] = "<gathered " + name + ">"
	}
	last, err := op.finish(tables).Describe(t)
	last.Tier = "gather, then run"
	description.Inputs = append(description.Inputs, last)
	return description, err
}
