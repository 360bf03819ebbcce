package engine

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A side of a join with at most so many values narrows what is fetched of the other side.
const maxJoinKeys = 1000

// Fetch is the first half of a Gather. It reads, from each table's shards, the rows that meet the statement's
// conditions on that table. It reads the selective tables first, and then only the rows that can join theirs.
type Fetch struct {
	Plan *plan.Plan
	Args *plan.Args
	// Shards has, for each ref with a key, the shards that may have its rows. Keys says which of a long list each gets.
	Shards [][]shard.Shard
	Keys   plan.KeySplit
	Placer Placer
	Budget *reply.Budget
	Tables Tables

	// Node is where the rows are brought, and where the statement will run.
	DefaultNode, Node int
	// Inline is set if Node can make no temporary table.
	Inline bool
	// LocksAll is set if the statement writes, and must lock all that it reads.
	LocksAll bool
	// Pinned is set if the client may have a temporary table of its own, which hides a stored one.
	Pinned bool
}

// all returns the rows of each ref, or nil for a table that Node reads where it is.
func (f *Fetch) all(t *netloop.Task, servers Servers) ([]*transfer, error) {
	fetched := make([]*transfer, len(f.Plan.Sharded.Refs))
	for _, i := range f.order() {
		rows := f.newTransfer(i)
		locks := rows.ref.Locked || f.LocksAll
		p := &plan.Plan{Traits: plan.Traits{
			Reads: true, UsesTables: true, LocksRows: locks, ReadsSnapshot: !locks,
			ReadsInsertID: f.Plan.ReadsInsertID, UserVariables: f.Plan.UserVariables,
		}}
		queries := f.queries(i, rows, fetched)
		result, err := servers.Run(t, p, queries, &rows.buffer)
		err = ColumnCheck{Tables: f.Tables, Refs: []*plan.Ref{rows.ref}}.verifyAfter(t, queries, result, err)
		// A table that was read only for its keys can stay where it is, if it has too many.
		tooManyKeys := rows.ref.Key == nil && rows.buffer.Budget.Exceeded()
		if err == nil {
			fetched[i] = rows
		} else if !tooManyKeys {
			return nil, err
		}
		for row := 0; rows.needsJSONTypes && row < len(rows.buffer.Rows); row++ {
			if err := rows.checkJSON(row); err != nil {
				return nil, err
			}
		}
	}
	return fetched, nil
}

// nodes returns the given nodes, and then any other that the fetch may read from.
func (f *Fetch) nodes(first ...int) []int {
	nodes := first
	for _, i := range f.order() {
		for _, from := range f.sources(i) {
			if !slices.Contains(nodes, from.Node) {
				nodes = append(nodes, from.Node)
			}
		}
	}
	slices.Sort(nodes[len(first):])
	return nodes
}

// sources returns the physical tables that the rows of ref i come from.
func (f *Fetch) sources(i int) []shard.Shard {
	switch ref := f.Plan.Sharded.Refs[i]; {
	case ref.Rule == nil:
		return []shard.Shard{{Node: f.DefaultNode, Quoted: ref.Quoted()}}
	case ref.Key == nil:
		return []shard.Shard{ref.Rule.CopyOn(f.Node)}
	}
	return f.Shards[i]
}

// narrowsOthers reports whether a table that need not move is worth reading first, for its keys.
func (f *Fetch) narrowsOthers(i int) bool {
	refs := f.Plan.Sharded.Refs
	ref := refs[i]
	if !ref.Filtered || ref.Written || ref.InCTE || ref.Table == nil || !ref.Table.InnoDB || f.Pinned || f.Inline {
		return false
	}
	return slices.ContainsFunc(refs, func(other *plan.Ref) bool {
		return other.Key != nil && slices.ContainsFunc(other.Links, func(link plan.Link) bool { return link.Other == i })
	})
}

// order returns the refs to fetch. It prefers one that is joined to an earlier one, then one on a single shard, and
// then one with a filter.
func (f *Fetch) order() (order []int) {
	refs := f.Plan.Sharded.Refs
	var rest []int
	for i, ref := range refs {
		if ref.Key != nil || f.narrowsOthers(i) {
			rest = append(rest, i)
		}
	}
	rank := func(i int) (rank int) {
		if slices.ContainsFunc(refs[i].Links, func(link plan.Link) bool { return slices.Contains(order, link.Other) }) {
			rank += 4
		}
		if len(f.Shards[i]) <= 1 {
			rank += 2
		}
		if refs[i].Filtered {
			rank++
		}
		return rank
	}
	for len(rest) > 0 {
		best := slices.MaxFunc(rest, func(a, b int) int { return rank(a) - rank(b) })
		order = append(order, best)
		rest = slices.DeleteFunc(rest, func(i int) bool { return i == best })
	}
	return order
}

func (f *Fetch) newTransfer(i int) *transfer {
	ref := f.Plan.Sharded.Refs[i]
	rows := &transfer{ref: ref, columns: ref.Columns, buffer: reply.Buffer{Budget: f.Budget}}
	// MySQL cannot open a temporary table twice, as each use of a CTE would.
	rows.inline = f.Inline || ref.InCTE && !f.Args.Mode.MariaDB
	rows.needsJSONTypes = ref.Key != nil && (f.Plan.Sharded.ExaminesJSON || f.Plan.Sharded.Writes)
	if ref.Key == nil {
		rows.buffer.Budget = f.Budget.Another(maxJoinKeys)
	}
	return rows
}

// queries returns those for the rows of ref i, given the tables that have been fetched so far.
func (f *Fetch) queries(i int, rows *transfer, fetched []*transfer) []gateway.Query {
	return f.queriesFrom(f.sources(i), rows, fetched)
}

func (f *Fetch) queriesFrom(sources []shard.Shard, rows *transfer, fetched []*transfer) (queries []gateway.Query) {
	ref := rows.ref
	selectList, filters := rows.selectList(), f.joinFilters(ref, fetched)
	for _, from := range sources {
		if slices.ContainsFunc(filters, func(filter joinFilter) bool { return filter.literalsFor(from.Number) == nil }) {
			continue
		}
		q := gateway.ClientQuery(from.Node, f.Args, nil, tablesOf([]*plan.Ref{ref}, from))
		q.Silent = true
		q.Write = func(r *wire.Request) {
			r.SQL = fmt.Appendf(r.SQL, "SELECT %s FROM %s AS %s WHERE TRUE", selectList, from.Quoted, scan.QuoteName(ref.Label))
			ref.Filters.AppendFor(r, f.Args, nil, plan.ShardKeys{Split: f.Keys, Shard: from.Number})
			for _, filter := range filters {
				r.SQL = fmt.Appendf(r.SQL, " AND %s IN (%s)", scan.QuoteName(filter.column.Name), strings.Join(filter.literalsFor(from.Number), ","))
			}
			r.SQL = fmt.Appendf(r.SQL, " LIMIT %d", rows.buffer.Budget.MaxRows+1)
			ref.Lock.Append(r, f.Args, nil)
			if f.LocksAll && !ref.Locked {
				r.SQL = append(r.SQL, plan.ShareLock...)
			}
		}
		queries = append(queries, q)
	}
	return queries
}

func isLockedCopy(ref *plan.Ref) bool {
	return ref.LockedForUpdate && ref.Rule != nil && ref.Rule.IsCopy() && len(ref.Rule.On) > 1
}

// lockOtherCopies locks on the other nodes what the statement has locked of a copy on its own. A join or a foreign key
// there reads that node's copy.
func (f *Fetch) lockOtherCopies(t *netloop.Task, servers Servers, fetched []*transfer) error {
	route := f.Plan.Sharded
	var queries []gateway.Query
	for i, ref := range route.Refs {
		if !isLockedCopy(ref) {
			continue
		}
		others := slices.DeleteFunc(slices.Clone(ref.Rule.Shards), func(s shard.Shard) bool { return s.Node == f.Node })
		if len(route.Refs) > 1 || route.Volatile {
			rows := f.newTransfer(i)
			rows.buffer.Budget = f.Budget.Another(math.MaxInt32) // The rows are not kept.
			queries = append(queries, f.queriesFrom(others, rows, fetched)...)
			continue
		}
		for _, other := range others { // The same statement locks no more there, even with a LIMIT.
			q := gateway.ClientQuery(other.Node, f.Args, f.Plan.Rewrite, tablesOf(route.Refs, other))
			q.Silent = true
			queries = append(queries, q)
		}
	}
	p := *f.Plan
	p.ReadsSnapshot = false
	for i := range queries { // Their columns may differ, so each is run alone.
		if _, err := servers.Run(t, &p, queries[i:i+1], reply.Discard); err != nil {
			return err
		}
	}
	return nil
}

// A joinFilter holds, as literals, the only values of a column that can join a table that has been fetched.
type joinFilter struct {
	column *schema.Column
	all    []string
	// byShard is nil unless the column is the shard key, and each value is known to be in one shard.
	byShard map[int][]string
}

// literalsFor returns nil for a shard that has no row that can join.
func (j joinFilter) literalsFor(shard int) []string {
	if j.byShard != nil {
		return j.byShard[shard]
	}
	return j.all
}

func (f *Fetch) joinFilters(ref *plan.Ref, fetched []*transfer) (filters []joinFilter) {
	for _, link := range ref.Links {
		class := link.Column.Class()
		comparesAlike := class == link.OtherColumn.Class() && link.Column.Collation == link.OtherColumn.Collation
		if fetched[link.Other] == nil || !comparesAlike || class != schema.Integer && class != schema.Text {
			continue
		}
		if values, ok := fetched[link.Other].distinct(link.OtherColumn, maxJoinKeys); ok {
			filters = append(filters, f.newJoinFilter(ref, link.Column, values))
		}
	}
	return filters
}

func (f *Fetch) newJoinFilter(ref *plan.Ref, column *schema.Column, values []shard.Value) joinFilter {
	filter := joinFilter{column: column}
	if ref.Key != nil && column == ref.Key.Column {
		filter.byShard = map[int][]string{}
	}
	if len(values) == 0 && ref.Key == nil {
		filter.all = []string{"NULL"} // The query is still sent, so that the server checks the client's grant.
	}
	for _, v := range values {
		literal := string(plan.AppendLiteral(nil, v))
		filter.all = append(filter.all, literal)
		if filter.byShard == nil || !scan.IsASCII(v.Data) {
			filter.byShard = nil
		} else if number, err := f.Placer.place(ref.Key, v, shard.Compared); err == nil {
			filter.byShard[number] = append(filter.byShard[number], literal)
		} else {
			filter.byShard = nil
		}
	}
	return filter
}
