package engine

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/batch"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A WriteBatcher lets writes that are waiting together share a commit. *batch.WriteBatcher implements it.
type WriteBatcher interface {
	Submit(t *netloop.Task, w *batch.Write) (plan.MergeStatus, error)
	Release(w *batch.Write)
}

// A WriteChooser says where a write would go. *gateway.Gateway implements it, and documents each method.
type WriteChooser interface {
	ChoosePrimary(node int) (*cluster.Node, backend.Want, bool)
	NoteBatchedWrite(q *gateway.Query)
}

// BatchedWrite offers an autocommit write for sharing a commit with those of other clients. If it is not merged, Alone
// runs it unchanged.
type BatchedWrite struct {
	Batcher WriteBatcher
	Chooser WriteChooser
	Plan    *plan.Plan
	// Alone sends Query, which is the whole write.
	Alone Operator
	Query *gateway.Query
	// ShardRow is nil unless Query is an INSERT for a shard.
	ShardRow *ShardRow
	// Obstacle is what in the client's session prevents merging, or NoObstacle.
	Obstacle plan.MergeStatus
}

// A ShardRow describes an INSERT whose ids the proxy has given.
type ShardRow struct {
	// Head and Tuple are nil unless it is a plain INSERT of one row.
	Head, Tuple []byte
	ID          uint64
}

func (op *BatchedWrite) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (result state.Result, err error) {
	outcome := op.Obstacle
	var write *batch.Write
	if outcome == NoObstacle {
		write = op.newWrite()
		defer op.Batcher.Release(write)
		outcome, err = op.Batcher.Submit(t, write)
	}
	if outcome == plan.Merged {
		op.Chooser.NoteBatchedWrite(op.Query)
	}
	switch {
	case err != nil:
	case outcome == plan.Merged:
		answer := &write.Answer
		result = state.Result{OK: answer.OK, PerQuery: []wire.OK{answer.OK}, GeneratedID: answer.GeneratedID}
		if op.Plan.Sharded == nil {
			result.Tier = plan.Unsharded
		}
		err = answer.Returned.WriteTo(t, sink)
	default:
		result, err = op.Alone.Execute(t, servers, sink)
	}
	result.Merging = outcome
	return result, err
}

func (op *BatchedWrite) newWrite() *batch.Write {
	small, q := op.Plan.Write, op.Query
	node, want, logsStatements := op.Chooser.ChoosePrimary(q.Node)
	row, keyFits := small.RowOf(q.Args)
	w := &batch.Write{Plan: op.Plan, Node: node, Want: want, Row: row, Obstacle: small.Obstacle}
	switch {
	case w.Obstacle != plan.NotQuery:
	case logsStatements:
		w.Obstacle = plan.StatementBinlog
	case !keyFits || q.Args.Request().Size() > batch.MaxWriteBytes || slices.ContainsFunc(q.Args.Params, func(p wire.Param) bool { return p.Long }):
		w.Obstacle = plan.OtherValue
	default:
		op.describeStatement(w)
	}
	return w
}

// describeStatement gives a write all that its batch needs in order to send it.
func (op *BatchedWrite) describeStatement(w *batch.Write) {
	small, q := op.Plan.Write, op.Query
	request, renames := new(gateway.Rendering).Render(q)
	w.Request = request.Clone()
	w.Renames = slices.Clone(renames)
	if small.Lock != nil {
		w.Lock = small.Lock.Text(q.Args, q.Tables.Names...)
	}
	if row := op.ShardRow; row != nil {
		w.Head, w.Tuple, w.GivenID = row.Head, row.Tuple, row.ID
		return
	}
	w.IDEffect = op.Plan.IDEffect(q.Args, false)
	if w.IDEffect == plan.GeneratesID && strings.Contains(w.Want.Settings.Text("sql_mode"), "NO_AUTO_VALUE_ON_ZERO") {
		return // Its row may keep an id of zero, and so take none of a statement's series.
	}
	if small.Head != nil {
		w.Head = small.Head.Render(q.Args, nil).SQL
		w.Tuple = small.Row.Render(q.Args, nil).SQL
		w.GivenID = op.Plan.GivenID(q.Args)
	}
}

func (op *BatchedWrite) Describe(t *netloop.Task) (Description, error) {
	description, err := describeOver(t, "BatchedWrite", op.Alone)
	description.OffersMerging = true
	why := op.Obstacle
	if why == NoObstacle {
		why = op.Plan.Write.Obstacle
	}
	if why != plan.NotQuery {
		description.Reason = "not merged: " + why.String()
	}
	return description, err
}
