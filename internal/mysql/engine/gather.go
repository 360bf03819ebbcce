package engine

import (
	"cmp"
	"errors"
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
	// Finish returns the operator that runs the rewritten statement on that node.
	Finish func(gateway.Query) Operator
	// NewTableName returns a name for a temporary table, without its database.
	NewTableName func() string
}

func (op *Gather) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (result state.Result, err error) {
	defer func() { result.Tier = plan.Gathered }()
	fetch := op.Fetch
	if op.Txn.Open() || !op.Txn.Session.Settings.Autocommit {
		// This makes the gather's node the transaction's first node, if it has none yet. MySQL allows no temporary table inside
		// XA, and only the first node is outside it.
		if err := runOwn(t, servers, ownRead, fetch.Node, "DO 0"); err != nil {
			return result, err
		}
		fetch.Inline = fetch.Inline || !fetch.Args.Mode.MariaDB && op.Txn.FirstNode() != fetch.Node
	}
	unspent := *fetch.Budget
	result, err = op.attempt(t, servers, &fetch, sink)
	if errors.Is(err, errNoTemporaryTables) {
		fetch.Inline = true
		*fetch.Budget = unspent
		return op.attempt(t, servers, &fetch, sink)
	}
	return result, err
}

func (op *Gather) attempt(t *netloop.Task, servers Servers, fetch *Fetch, sink reply.RowSink) (state.Result, error) {
	var fetched []*transfer
	err := servers.Consistently(t, func() (err error) {
		fetched, err = fetch.all(t, servers)
		return err
	})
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
	return op.finish(tables).Execute(t, servers, sink)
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
