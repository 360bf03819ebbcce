package engine

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/engine/combine"
	"github.com/carpooldb/carpool/internal/mysql/engine/planner"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/netloop"
)

// bindSharded chooses the cheapest tree that is exact for a statement on tables with rules.
func (b *Binder) bindSharded(t *netloop.Task, s Statement) (Operator, error) {
	route := s.Plan.Sharded
	if err := b.checkLocked(route); err != nil {
		return nil, err
	}
	if route.TestsNullID && b.Session.Settings.AutoIsNull {
		return nil, wire.Refusef("sql_auto_is_null does not work on a table with a rule; compare the id with LAST_INSERT_ID()")
	}
	if op := b.bindByExactKey(s); op != nil {
		return op, nil
	}
	return b.withMoveCheck(t, s, func() (Operator, error) { return b.bindToShards(t, s) })
}

// bindToShards is for a statement that may need any number of shards.
func (b *Binder) bindToShards(t *netloop.Task, s Statement) (Operator, error) {
	route := s.Plan.Sharded
	if route.Insert != nil {
		return b.holdReturned(route, b.bindInsert(s, false)), nil
	}
	return b.withPeriodLocks(t, s, func(to *targets) (Operator, error) {
		switch {
		case to.whole == nil && b.awaitAlters(t, s):
			return nil, planner.ErrStalePlan
		case route.Change != nil:
			return b.bindChange(s, to)
		case to.whole != nil && !b.locksCopies(route):
			return b.bindRoute(s, *to.whole), nil
		}
		whole, err := b.bindAcrossShards(s, to, func(q gateway.Query) Operator { return &Route{Plan: s.Plan, Query: q} })
		stopsEarly := route.Scatter != nil && route.Scatter.Order == nil && !b.locksCopies(route) // as a ScatterUntil
		if err != nil || route.SkipLocked == nil || stopsEarly || b.Txn.Autocommits() || b.Txn.UnderTableLocks() {
			return whole, err
		}
		return b.bindSkipLocked(s, whole), nil
	})
}

// awaitAlters waits while the shards of a statement's tables are getting other columns, and reports whether it has.
func (b *Binder) awaitAlters(t *netloop.Task, s Statement) (hasWaited bool) {
	var limit time.Duration
	if b.Txn.State() >= txn.OneNode || b.Txn.UnderTableLocks() {
		limit = time.Second // The ALTER may be waiting for this very client.
	}
	for _, rule := range s.Plan.Rules {
		hasWaited = b.Services.Layouts.AwaitAlter(t, rule, limit) || hasWaited
	}
	return hasWaited
}

// bindSkipLocked returns whole if the LIMIT has a parameter that only a server can read.
func (b *Binder) bindSkipLocked(s Statement, whole Operator) Operator {
	route := s.Plan.Sharded
	count, countOK := s.Text.Count(route.SkipLocked.Count)
	offset, offsetOK := s.Text.Count(route.SkipLocked.Offset)
	if most := uint64(b.Services.Config.GatherMaxRows); !countOK || !offsetOK && route.SkipLocked.Offset.Valid() || count > most || offset > most {
		return whole
	}
	return &SkipLocked{Query: route.SkipLocked, Table: route.Refs[0], Args: &s.Text.Args, Rows: int(count + offset), Values: b.valueReader(s), Placer: b.Placer, Whole: whole}
}

// locksCopies reports whether a query locks rows of a copy for update, which it must do on every node.
func (b *Binder) locksCopies(route *plan.ShardRoute) bool {
	return route.Gather != nil && slices.ContainsFunc(route.Refs, isLockedCopy)
}

// bindByExactKey is the short way for a statement on one table whose shard key has one value. Otherwise it returns nil.
func (b *Binder) bindByExactKey(s Statement) Operator {
	route := s.Plan.Sharded
	if !route.ExactKey.Valid() || route.DefaultNodeOnly || route.Change != nil && (route.Change.SetsKey || route.Change.NeedsRows) || route.Refs[0].Rule.Dated() {
		return nil
	}
	ref := route.Refs[0]
	number, err := b.Placer.place(ref.Key, s.Text.Value(route.ExactKey), shard.Compared)
	if err != nil {
		return nil
	}
	to := &ref.Rule.Shards[number]
	b.shardName[0] = to.Quoted
	b.shardRename[0] = reply.Rename{Sent: to.Table, Asked: ref.Rule.Name}
	tables := gateway.Tables{Names: b.shardName[:], Renames: b.shardRename[:], Shards: 1}
	return b.bindRoute(s, gateway.ClientQuery(to.Node, &s.Text.Args, s.Plan.Rewrite, tables))
}

// bindRoute is for a statement that one node answers whole.
func (b *Binder) bindRoute(s Statement, q gateway.Query) Operator {
	b.route = Route{Plan: s.Plan, Query: q}
	if s.Plan.Lookup != nil && !readsDated(s.Plan) {
		return b.bindLookup(s, &b.route, &b.route.Query)
	}
	if s.Plan.Write != nil {
		return b.bindWrite(s, &b.route, &b.route.Query)
	}
	return &b.route
}

// bindAcrossShards is for a statement that reads from more than one shard. finish runs it on a gather's node.
func (b *Binder) bindAcrossShards(s Statement, to *targets, finish func(gateway.Query) Operator) (op Operator, err error) {
	route := s.Plan.Sharded
	newGather := func() (Operator, error) { return b.bindGather(s, to, finish) }
	// Only a snapshot lets queries that are planned apart see the same rows.
	mayTakeSteps := !b.Txn.LacksSnapshots(s.Plan)
	switch {
	case route.Scatter != nil && !b.locksCopies(route):
		op, err = b.bindLocated(s, to, func(to *targets) (Operator, error) { return b.bindScatter(s, to, newGather) })
	case route.Counted != nil && mayTakeSteps:
		op = &CountedPage{Steps: b.querySteps(s, to), Query: route.Counted}
	case route.SubqueriesFirst != nil && mayTakeSteps && to.hasManyShards():
		op = &SubqueriesFirst{Steps: b.querySteps(s, to), Query: route.SubqueriesFirst, NewGather: newGather}
	default:
		op, err = newGather()
	}
	if err == nil && route.ReadsClock {
		op = &FixedTime{op}
	}
	return op, err
}

// bindScatter has each shard answer its own part of a query, and combines the parts.
func (b *Binder) bindScatter(s Statement, to *targets, newGather LateBinding) (Operator, error) {
	scatter, cfg := s.Plan.Sharded.Scatter, b.Services.Config
	limit, ok := b.readLimit(s)
	if !ok {
		return newGather()
	}
	// One shard may hold the whole page, and none knows how many of its rows come before it.
	rowsPerShard := limit.Count + min(limit.Offset, math.MaxUint64-limit.Count)
	if scatter.Regroups {
		rowsPerShard = uint64(cfg.GatherMaxRows) + 1 // More than that are gathered.
	}
	queriesFor := func(rows func() uint64) []gateway.Query {
		return to.forEachShard(scatter.Query, func(r *wire.Request) {
			r.SQL = fmt.Appendf(r.SQL, " LIMIT %d", rows())
			scatter.Lock.Append(r, &s.Text.Args, nil)
		})
	}
	queries := queriesFor(func() uint64 { return rowsPerShard })
	for i := range queries {
		queries[i].MayBeNeedless = !scatter.Regroups && scatter.Order == nil && limit.Count < math.MaxUint64
	}
	var check ColumnCheck
	if scatter.DependsOnTypes {
		check = ColumnCheck{Tables: b.tables(), Refs: s.Plan.Sharded.Refs}
	}
	var op Operator = &Scatter{Plan: s.Plan, Queries: queries, Scope: b.readScope(), Check: check}
	if s.Plan.LocksRows && scatter.Count.Valid() && !scatter.Regroups && scatter.Order == nil {
		op = &ScatterUntil{Plan: s.Plan, Rows: rowsPerShard, QueriesFor: queriesFor}
	}

	layout, err := b.newRowLayout(scatter)
	if err != nil {
		return nil, err
	}
	if scatter.Regroups {
		op = &Aggregate{Input: op, Layout: layout, Budget: b.statementBudget().Remainder()}
	} else if scatter.Order != nil {
		op = &MergeSort{Input: op, Layout: layout, Sources: len(queries), MaxDisk: int64(cfg.SortMaxDisk), Budget: b.statementBudget()}
	}
	if limit.Offset > 0 || limit.Count < math.MaxUint64 {
		limit.Input = op
		op = limit
	}
	if scatter.Regroups || scatter.Order != nil {
		op = &GatherIfUnsuited{Input: op, NewGather: newGather}
	}
	return op, nil
}

func (b *Binder) querySteps(s Statement, to *targets) QuerySteps {
	// A step may gather, which it does on the default node or else on the transaction's first.
	nodes := []int{b.Services.Topology.Default}
	for _, one := range slices.Concat(to.shards...) {
		nodes = shard.AddNode(nodes, one.Node)
	}
	slices.Sort(nodes[1:])
	return QuerySteps{Plan: s.Plan, Args: &s.Text.Args, Nodes: nodes, Values: b.valueReader(s)}
}

func (b *Binder) readScope() ReadScope { return ReadScope{Txn: b.Txn, Budget: b.statementBudget()} }

// readLimit reports false if the query's LIMIT has a parameter that is no whole number, which only a server can read.
func (b *Binder) readLimit(s Statement) (*Limit, bool) {
	scatter := s.Plan.Sharded.Scatter
	limit := &Limit{Count: b.Session.Settings.Number("sql_select_limit")}
	countOK, offsetOK := true, true
	if scatter.Count.Valid() {
		limit.Count, countOK = s.Text.Count(scatter.Count)
	}
	if scatter.Offset.Valid() {
		limit.Offset, offsetOK = s.Text.Count(scatter.Offset)
	}
	return limit, countOK && offsetOK
}

// newRowLayout finds the weight of a space in each collation that pads with them, which comparing rows needs.
func (b *Binder) newRowLayout(scatter *plan.Scatter) (layout combine.RowLayout, err error) {
	layout = combine.RowLayout{Scatter: scatter, Spaces: map[string][]byte{}}
	keys := slices.Concat(scatter.Order, scatter.Groups)
	for _, total := range scatter.Aggregates {
		keys = append(keys, total.Key)
	}
	for _, key := range keys {
		if err == nil && key.WeightsOf != nil && key.WeightsOf.Pads() {
			layout.Spaces[key.WeightsOf.Collation], err = b.Placer.Client.Weigh(key.WeightsOf, []byte(" "), 0)
		}
	}
	return layout, err
}

func (b *Binder) bindGather(s Statement, to *targets, finish func(gateway.Query) Operator) (Operator, error) {
	route, services := s.Plan.Sharded, b.Services
	if route.Gather == nil {
		return nil, wire.Refusef("%s works only where the statement needs one shard; give the shard key a value", route.Ungatherable)
	}
	fetch := Fetch{
		Plan: s.Plan, Args: &s.Text.Args, Shards: to.shards, Keys: to.keys, Placer: b.Placer, Budget: b.statementBudget(), Tables: b.tables(),
		DefaultNode: services.Topology.Default, Node: services.Topology.Default, Inline: b.Txn.ReadOnly(), Pinned: b.Session.Pins.Any(),
	}
	fetch.LocksAll = route.Writes && (b.Txn.Isolation() >= plan.RepeatableRead || slices.ContainsFunc(route.Refs, isReadInPlace))
	// MySQL allows no temporary table inside XA, and only the transaction's first node is outside it.
	if !s.Text.Mode.MariaDB && s.Plan.Reads && !needsDefaultNode(route) && !b.locksCopies(route) {
		fetch.Node = b.Txn.FirstNode()
	}
	hasOddLimit := func(r *plan.Reduction) bool {
		_, ok := rowsFor(r, fetch.Args)
		return !ok
	}
	fetch.Reduces = route.Reduced != nil && !slices.ContainsFunc(route.Reductions, hasOddLimit)
	var err error
	fetch.Prefix, err = b.bindPrefix(s)
	gather := &Gather{Fetch: fetch, Txn: b.Txn, Scope: b.readScope(), Finish: finish, NewTableName: services.newTableName}
	if fetch.Reduces && strings.Contains(s.Text.Reading.Text("sql_mode")+b.Session.Settings.Text("sql_mode"), "ONLY_FULL_GROUP_BY") {
		gather.CheckGrouping = b.ModelQuery(s)
	}
	return gather, err
}
