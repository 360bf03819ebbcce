package engine

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// rowsPerStatement is how many rows one statement of the proxy's names.
const rowsPerStatement = 1000

// FindAndChange runs an UPDATE or DELETE that the shards cannot each run for themselves, such as one with a LIMIT.
// It locks the rows with a query, and then changes them by their primary key. It must run within an Atomic.
type FindAndChange struct {
	Change *plan.Change
	Target *plan.Ref
	Args   *plan.Args
	// NewShard is that of the value which an UPDATE gives the shard key, or -1. Every row must be there already.
	NewShard int
	Values   ValueReader
	Placer   Placer
}

func (op *FindAndChange) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	found, warnings, err := op.find(t, servers)
	result := state.Result{Warnings: warnings}
	if err != nil {
		return result, err
	}
	for _, condition := range op.conditions(found) {
		request := wire.Request{Binary: op.Args.Binary}
		op.Change.Head.Append(&request, op.Args, nil)
		request.SQL = append(request.SQL, " WHERE "+condition...)
		op.Change.Tail.Append(&request, op.Args, nil)
		step, err := op.Values.RunStep(t, servers, request, sink)
		if err != nil {
			return result, err
		}
		result.Add(step)
	}
	return result, nil
}

func (op *FindAndChange) findSQL() string {
	return "SELECT " + identifyingColumns(op.Target) + op.Change.Find.Text(op.Args) + " FOR UPDATE"
}

func (op *FindAndChange) find(t *netloop.Task, servers Servers) (found []foundRow, warnings state.Warnings, err error) {
	rows, err := op.Values.query(t, servers, op.findSQL(), op.Change.Ignores)
	if err != nil {
		return nil, warnings, err
	}
	seen := map[foundRow]bool{}
	err = rows.each(func(values []shard.Value) error {
		number, err := op.Placer.placeStored(op.Target.Key, values[0])
		if op.NewShard >= 0 && (err != nil || number != op.NewShard) {
			return op.Target.ErrKeyChange()
		}
		row := newFoundRow(op.Placer, number, values)
		if !seen[row] { // A join can find a row twice, and it must change once.
			seen[row] = true
			found = append(found, row)
		}
		return nil
	})
	return found, rows.warnings, err
}

// conditions returns the WHERE of each statement that changes the rows.
func (op *FindAndChange) conditions(found []foundRow) (conditions []string) {
	if len(found) == 0 {
		return []string{"FALSE"} // The server still checks the statement, and describes what it returns.
	}
	size := 1
	if !op.Change.RowByRow { // Then only the order within a shard matters, and each statement need reach few shards.
		size = rowsPerStatement
		slices.SortStableFunc(found, func(a, b foundRow) int { return a.shard - b.shard })
	}
	for rows := range slices.Chunk(found, size) {
		conditions = append(conditions, conditionFor(op.Target, "", rows))
	}
	return conditions
}

func (op *FindAndChange) Describe(*netloop.Task) (Description, error) {
	find := sketch(noNode, op.Target.Name, op.findSQL())
	return Description{Name: "FindAndChange", Tier: "find, then change by key", Queries: []gateway.Query{find}}, nil
}
