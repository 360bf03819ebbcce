package engine

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// minShardsToLocate is the fewest shards for which LocateValues is worth its queries.
const minShardsToLocate = 16

// LocateValues is for a query with a long IN list on a column other than the shard key. If the shards have few rows, each
// node gets the list once, and says which of its shards has which value. Each shard's own query then has only those.
type LocateValues struct {
	Steps  QuerySteps
	List   *plan.ValueList
	Values map[int64]plan.Operand
	Shards []shard.Shard
	// Next takes the values of each shard that has any, or nil if they are not known.
	Next func(byShard map[int][]plan.Operand) (Operator, error)
}

var locatingRead = &plan.Plan{Traits: plan.Traits{Reads: true, UsesTables: true, ReadsSnapshot: true}}

func (op *LocateValues) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	return op.Steps.together(t, servers, func() (state.Result, error) {
		var byShard map[int][]plan.Operand
		err := servers.WithVariables(valueSettings, func() (err error) {
			byShard, err = op.locate(t, servers)
			return err
		})
		if err != nil {
			return state.Result{}, err
		}
		next, err := op.Next(byShard)
		if err != nil {
			return state.Result{}, err
		}
		return next.Execute(t, servers, sink)
	})
}

func (op *LocateValues) locate(t *netloop.Task, servers Servers) (map[int][]plan.Operand, error) {
	// A shard that has more rows than this does better to look up each value.
	most := 2 * len(op.Values)
	sample := op.Shards[len(op.Shards)/2]
	extra := &reply.Buffer{Budget: op.Steps.Values.Budget.Remainder()}
	probe := gateway.OwnQuery(sample.Node, fmt.Sprintf("SELECT 1 FROM %s LIMIT %d,1", sample.Quoted, most))
	probe.Tables = op.tablesOf(sample)
	if _, err := servers.Run(t, locatingRead, []gateway.Query{probe}, extra); err != nil || len(extra.Rows) > 0 {
		return nil, err
	}
	found := &reply.Buffer{Budget: op.Steps.Values.Budget.Remainder()}
	_, err := servers.Run(t, locatingRead, op.queries(), found)
	if found.Budget.Exceeded() {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	byShard := map[int][]plan.Operand{}
	for row := range found.Rows {
		number := int(integerAt(found, row, 0))
		value, _ := strconv.ParseInt(string(found.Values(row)[1]), 10, 64) // It is one of the list.
		byShard[number] = append(byShard[number], op.Values[value])
	}
	return byShard, nil
}

func (op *LocateValues) tablesOf(s shard.Shard) gateway.Tables {
	return tablesOf(op.Steps.Plan.Sharded.Refs[op.List.Ref:][:1], s)
}

func (op *LocateValues) queries() (queries []gateway.Query) {
	list := strings.Join(config.Map(slices.Sorted(maps.Keys(op.Values)), func(n int64) string { return strconv.FormatInt(n, 10) }), ",")
	for _, node := range op.Steps.Nodes {
		var parts []string
		for _, s := range op.Shards {
			if s.Node == node {
				parts = append(parts, fmt.Sprintf("SELECT %d s,%s v FROM %s", s.Number, scan.QuoteName(op.List.Column.Name), s.Quoted))
			}
		}
		// The LIMIT keeps the server from copying the list into each part.
		if parts != nil {
			queries = append(queries, gateway.OwnQuery(node, "SELECT DISTINCT s,v FROM ("+strings.Join(parts, " UNION ALL ")+" LIMIT "+
				strconv.Itoa(math.MaxInt64)+") AS held WHERE v IN ("+list+")"))
		}
	}
	return queries
}

func (op *LocateValues) Describe(t *netloop.Task) (Description, error) {
	next, err := op.Next(map[int][]plan.Operand{})
	if err != nil {
		return Description{}, err
	}
	description, err := describeOver(t, "LocateValues", next)
	description.Tier = "in steps"
	description.Queries = op.queries()
	return description, err
}

// bindLocated puts a LocateValues over the scatter that bind returns, if the query suits one.
func (b *Binder) bindLocated(s Statement, to *targets, bind func(*targets) (Operator, error)) (Operator, error) {
	route := s.Plan.Sharded
	list := route.ValueList
	if list == nil || list.Ref != route.Driving || len(to.shards[list.Ref]) < minShardsToLocate || b.Txn.LacksSnapshots(s.Plan) || b.Txn.UnderTableLocks() {
		return bind(to)
	}
	values := list.Integers(to.args)
	if values == nil {
		return bind(to)
	}
	all := to.shards[list.Ref]
	next := func(byShard map[int][]plan.Operand) (Operator, error) {
		if byShard == nil {
			return bind(to)
		}
		located := *to
		located.keys = to.keys.With(list, byShard)
		located.shards = slices.Clone(to.shards)
		// The first is asked in any case, since the answer needs its columns.
		located.shards[list.Ref] = slices.DeleteFunc(slices.Clone(all), func(s shard.Shard) bool { return byShard[s.Number] == nil && s != all[0] })
		return bind(&located)
	}
	return &LocateValues{Steps: b.querySteps(s, to), List: list, Values: values, Shards: all, Next: next}, nil
}
