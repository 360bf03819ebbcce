package engine

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// maxGivingWay is how often an INSERT gives way to others with the same id.
const maxGivingWay = 8

var errGivesWay = errors.New("another INSERT has the same id, and goes first")

// uniqueIDs keeps the explicit ids of an Insert unique. It makes sure that no proxy will generate them. If the id is
// not the shard key, it also looks for them in the other shards, whose indexes the rows never meet.
//
// It looks after it has written, and sees uncommitted rows too. So of two INSERTs with the same id, at least one sees
// the other. It then reads that row with a lock, which waits for the outcome. If both did so they would deadlock, so
// the one in the later shard takes its own row back first.
type uniqueIDs struct {
	Input  Operator
	Source *RowSource
	Rows   []newRow
	// Doubtful are, in order, the ids that are not known to be unused.
	Doubtful []uint64
	Claim    *ledger.Claim
	Ledger   Ledger
	CanUndo  bool

	shardOf map[uint64]shard.Shard
}

func (op *uniqueIDs) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	table := op.Source.Table
	op.shardOf = make(map[uint64]shard.Shard, len(op.Rows))
	for _, row := range op.Rows {
		if table.Key == nil {
			row.shard = table.Rule.Model
		}
		if earlier, ok := op.shardOf[row.id]; ok && earlier != row.shard && op.spansShards() {
			return state.Result{}, op.duplicate(row.id)
		}
		op.shardOf[row.id] = row.shard
	}
	if len(op.Doubtful) > 0 {
		allExist := func(ids []uint64) (bool, error) { return op.existInOwnShards(t, servers, ids) }
		if err := op.Ledger.Settle(t, idTableOf(table, servers), op.Doubtful, op.Claim, allExist); err != nil {
			return state.Result{}, err
		}
	}
	if len(op.Doubtful) == 0 || !op.spansShards() {
		return op.Input.Execute(t, servers, sink)
	}
	for tries := 0; ; tries++ {
		returned := &reply.Buffer{Budget: op.Source.Values.Budget.Remainder()}
		result, rivals, err := op.writeAndLook(t, servers, returned, op.CanUndo && tries < maxGivingWay)
		if err == nil {
			return result, returned.WriteTo(t, sink)
		}
		if errors.Is(err, errGivesWay) {
			err = op.confirm(t, servers, rivals)
		}
		if err != nil {
			return state.Result{}, err
		}
	}
}

// index returns the unique key that has the id and not the shard key, if there is one.
func (op *uniqueIDs) index() (found *schema.Index) {
	table := op.Source.Table
	for i, index := range table.Table.Unique {
		if table.Key == nil || !slices.Contains(index.Columns, table.Table.AutoIncrement()) || slices.Contains(index.Columns, table.Key.Column) {
			continue
		}
		if found == nil || len(index.Columns) < len(found.Columns) {
			found = &table.Table.Unique[i]
		}
	}
	return found
}

func (op *uniqueIDs) spansShards() bool { return op.index() != nil }

func (op *uniqueIDs) duplicate(id uint64) error {
	table, index := op.Source.Table, op.index()
	if op.Source.Insert.AllowsDuplicates || len(index.Columns) > 1 {
		return wire.Refusef("%s already has %s %d with another %s, and a row cannot move; delete it first",
			table.Rule, table.Table.AutoIncrement().Name, id, table.Key.Column.Name)
	}
	return wire.Errorf(wire.CodeDuplicate, "Duplicate entry '%d' for key '%s'", id, index.Name)
}

func (op *uniqueIDs) search(servers Servers) idSearch {
	noWait := " FOR SHARE NOWAIT"
	if op.Source.Args.Mode.MariaDB {
		noWait = plan.ShareLock + " NOWAIT"
	}
	search := idSearch{servers: servers, noWait: noWait, column: scan.QuoteName(op.Source.Table.Table.AutoIncrement().Name)}
	if op.spansShards() {
		search.hint = " FORCE INDEX (" + scan.QuoteName(op.index().Name) + ")"
	}
	return search
}

func (op *uniqueIDs) existInOwnShards(t *netloop.Task, servers Servers, ids []uint64) (bool, error) {
	wanted := map[shard.Shard][]uint64{}
	for _, id := range ids {
		wanted[op.shardOf[id]] = append(wanted[op.shardOf[id]], id)
	}
	found, err := op.search(servers).each(t, wanted)
	if isLocked(err) {
		return false, nil
	}
	count := 0
	for _, some := range found {
		count += len(some)
	}
	return count == len(ids), err
}

// writeAndLook leaves no row behind if it fails. With errGivesWay it returns the ids that other shards have.
func (op *uniqueIDs) writeAndLook(t *netloop.Task, servers Servers, sink reply.RowSink, mayGiveWay bool) (result state.Result, rivals map[shard.Shard][]uint64, err error) {
	err = servers.Atomically(t, func() (err error) {
		result, err = op.Input.Execute(t, servers, sink)
		if err != nil {
			return err
		}
		rivals, err = op.findRivals(t, servers)
		if err != nil {
			return err
		}
		for other, ids := range rivals {
			if mayGiveWay && slices.ContainsFunc(ids, func(id uint64) bool { return other.Number < op.shardOf[id].Number }) {
				return errGivesWay
			}
		}
		if err := op.confirm(t, servers, rivals); err != nil {
			return err
		}
		return op.recordMoves(t, servers, rivals)
	})
	return result, rivals, err
}

// recordMoves is for rivals that have turned out to be gone. If the client has deleted one, it has moved that row by hand.
func (op *uniqueIDs) recordMoves(t *netloop.Task, servers Servers, rivals map[shard.Shard][]uint64) error {
	var nodes []int
	for other, ids := range rivals {
		if len(ids) > 0 {
			nodes = shard.AddNode(nodes, other.Node)
		}
	}
	for _, node := range nodes {
		if err := servers.RecordMove(t, node, op.Source.Table.Rule); err != nil {
			return err
		}
	}
	return nil
}

func (op *uniqueIDs) findRivals(t *netloop.Task, servers Servers) (map[shard.Shard][]uint64, error) {
	shards, err := op.Ledger.Shards(t, op.Source.Table.Rule, shard.All())
	if err != nil {
		return nil, err
	}
	return op.search(servers).elsewhere(t, shards, op.Doubtful, op.shardOf)
}

// confirm fails if a rival row is still there for the client, once any transaction that has changed it has ended.
func (op *uniqueIDs) confirm(t *netloop.Task, servers Servers, rivals map[shard.Shard][]uint64) error {
	inOrder := slices.SortedFunc(maps.Keys(rivals), func(a, b shard.Shard) int { return a.Number - b.Number })
	for _, s := range inOrder {
		for some := range slices.Chunk(rivals[s], rowsPerStatement) {
			search := op.search(servers)
			q := gateway.OwnQuery(s.Node, "SELECT CAST("+search.column+" AS BINARY) FROM "+s.Quoted+search.hint+" WHERE "+search.isAmong(some)+" LIMIT 1"+plan.ShareLock)
			rows := &reply.Buffer{Budget: op.Source.Values.Budget.Remainder()}
			_, err := servers.Run(t, ownLockingRead, []gateway.Query{q}, rows)
			switch {
			case wire.HasCode(err, wire.CodeTableDenied): // The account may only insert.
				return op.duplicate(some[0])
			case err != nil:
				return err
			case len(rows.Rows) > 0:
				id, _ := strconv.ParseUint(string(rows.Values(0)[0]), 10, 64)
				return op.duplicate(id)
			}
		}
	}
	return nil
}

func (op *uniqueIDs) Describe(t *netloop.Task) (Description, error) { return op.Input.Describe(t) }
