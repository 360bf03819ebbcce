package engine

import (
	"fmt"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// spareCandidates is how many more rows than it needs a SkipLocked lists at first. Each further list is four times as long.
const spareCandidates = 32

// SkipLocked runs a query that takes the first few unlocked rows of a queue. If every shard locked its own first rows,
// other clients would find none left. So it lists candidates in order without locking them, and locks those by key
// until it has enough.
type SkipLocked struct {
	Query *plan.SkipLocked
	Table *plan.Ref
	Args  *plan.Args
	// Rows is the sum of the query's LIMIT and OFFSET.
	Rows   int
	Values ValueReader
	Placer Placer
	// Whole runs the query as it is. That is right where there are too few rows, for a server then locks them all.
	Whole Operator
}

func (op *SkipLocked) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	locked, err := op.lock(t, servers)
	if err != nil {
		return state.Result{}, err
	}
	if len(locked) < op.Rows || op.Rows == 0 {
		return op.Whole.Execute(t, servers, sink)
	}
	q := op.Query
	request := wire.Request{Binary: op.Args.Binary}
	for _, part := range []*plan.Template{q.Select, q.FromByKey, q.Where} {
		part.Append(&request, op.Args, nil)
	}
	request.SQL = append(request.SQL, op.only(locked)...)
	for _, part := range []*plan.Template{q.OrderBy, q.Limit, q.Lock} {
		part.Append(&request, op.Args, nil)
	}
	return op.Values.RunStep(t, servers, request, sink)
}

func (op *SkipLocked) only(rows []foundRow) string {
	return " AND " + conditionFor(op.Table, scan.QuoteName(op.Table.Label)+".", rows)
}

// lock returns the rows that it has locked. A row is there as often as the query's joins repeat it.
func (op *SkipLocked) lock(t *netloop.Task, servers Servers) (locked []foundRow, err error) {
	q := op.Query
	tried := map[foundRow]bool{}
	for wanted := op.Rows + spareCandidates; len(locked) < op.Rows; wanted *= 4 {
		var listed []foundRow
		// A snapshot would miss the newest rows, and other connections would miss the client's own.
		err := servers.BesideTransaction(t, func() (err error) {
			listed, err = op.read(t, servers, fmt.Sprintf("%s,%s%s%s%s LIMIT %d",
				q.Select.Text(op.Args), identifyingColumns(op.Table), q.From.Text(op.Args), q.Where.Text(op.Args), q.OrderBy.Text(op.Args), wanted))
			return err
		})
		if err != nil { // The whole query will meet the error too, unless it came of the other connections.
			return nil, t.Interrupt
		}
		isLastList := len(listed) < wanted
		candidates := slices.DeleteFunc(listed, func(row foundRow) bool {
			wasTried := tried[row]
			tried[row] = true
			return wasTried
		})
		for len(candidates) > 0 && len(locked) < op.Rows {
			some := candidates[:min(op.Rows-len(locked), len(candidates), rowsPerStatement)]
			candidates = candidates[len(some):]
			got, err := op.read(t, servers, "SELECT "+identifyingColumns(op.Table)+q.FromByKey.Text(op.Args)+q.Where.Text(op.Args)+op.only(some)+q.Lock.Text(op.Args))
			if err != nil {
				return nil, err
			}
			locked = append(locked, got...)
		}
		if isLastList {
			break
		}
	}
	return locked, nil
}

// read runs a query whose last columns are identifyingColumns.
func (op *SkipLocked) read(t *netloop.Task, servers Servers, sql string) (found []foundRow, err error) {
	values := op.Values
	values.Budget = values.Budget.Remainder()
	rows, err := values.query(t, servers, sql, true)
	if err != nil {
		return nil, err
	}
	err = rows.eachFrom(len(rows.columns)-1-len(op.Table.Table.Identity()), func(values []shard.Value) error {
		found = append(found, newFoundRow(op.Placer, 0, values))
		return nil
	})
	return found, err
}

func (op *SkipLocked) Describe(t *netloop.Task) (Description, error) {
	return describeOver(t, "SkipLocked", op.Whole)
}
