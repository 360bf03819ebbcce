package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// The keys of one side of a join narrow what is fetched of the other. Up to maxJoinKeys of any type go in one list. More
// than that must be integers, which an index looks up in batches.
const (
	maxJoinKeys   = 1000
	maxProbedKeys = 200000
)

// A joinFilter holds, as literals, the only values of a column that can join a table that has been fetched.
type joinFilter struct {
	column string
	all    []string
	// byShard is nil unless the column is the shard key, and each value is known to be in one shard.
	byShard map[int][]string
}

func (j joinFilter) literalsFor(shard int) []string {
	if j.byShard != nil {
		return j.byShard[shard]
	}
	return j.all
}

// joinConditions returns, for each query that a shard needs, a function that appends its conditions. Only the first filter
// can be long enough for several.
func joinConditions(filters []joinFilter, shard int) (conditions []func(sql []byte) []byte) {
	if len(filters) == 0 {
		return append(conditions, func(sql []byte) []byte { return sql })
	}
	if slices.ContainsFunc(filters, func(filter joinFilter) bool { return filter.literalsFor(shard) == nil }) {
		return nil
	}
	for batch := range slices.Chunk(filters[0].literalsFor(shard), maxJoinKeys) {
		conditions = append(conditions, func(sql []byte) []byte {
			sql = fmt.Appendf(sql, " AND %s IN (%s)", filters[0].column, strings.Join(batch, ","))
			for _, filter := range filters[1:] {
				sql = fmt.Appendf(sql, " AND %s IN (%s)", filter.column, strings.Join(filter.literalsFor(shard), ","))
			}
			return sql
		})
	}
	return conditions
}

// joinFilters returns all the short filters that a table can have, or else the shortest long one.
func (f *Fetch) joinFilters(t *netloop.Task, ref *plan.Ref, fetched []*transfer) ([]joinFilter, error) {
	var short, long []joinFilter
	for _, link := range ref.Links {
		class, other := link.Column.Class(), fetched[link.Other]
		comparesAlike := class == link.OtherColumn.Class() && link.Column.Collation == link.OtherColumn.Collation
		if other == nil || !slices.Contains(other.columns, link.OtherColumn) || !comparesAlike || class != schema.Integer && class != schema.Text {
			continue
		}
		most := maxJoinKeys
		if ref.Key != nil && class == schema.Integer && isWorthProbing(ref, link.Column, other) {
			most = maxProbedKeys
		}
		values, err := other.distinct(t, slices.Index(other.columns, link.OtherColumn), most)
		switch {
		case errors.Is(err, reply.ErrTooManyRows):
		case err != nil:
			return nil, err
		case len(values) <= maxJoinKeys:
			short = append(short, f.newJoinFilter(ref, link.Column, values))
		case long == nil || len(values) < len(long[0].all):
			long = []joinFilter{f.newJoinFilter(ref, link.Column, values)}
		}
	}
	if short == nil {
		return long, nil
	}
	return short, nil
}

// isWorthProbing reports whether looking up many keys is likely to cost less than reading the table.
func isWorthProbing(ref *plan.Ref, column *schema.Column, keys *transfer) bool {
	finds := func(index schema.Index) bool { return index.Searchable > 0 && index.Columns[0] == column }
	findsOneRow := func(index schema.Index) bool { return finds(index) && len(index.Columns) == 1 }
	isIndexed := slices.ContainsFunc(ref.Table.Unique, finds) || slices.ContainsFunc(ref.Table.NonUnique, finds)
	return isIndexed && keys.selective || slices.ContainsFunc(ref.Table.Unique, findsOneRow)
}

func (f *Fetch) newJoinFilter(ref *plan.Ref, column *schema.Column, values []string) joinFilter {
	filter := joinFilter{column: scan.QuoteName(ref.Label) + "." + scan.QuoteName(column.Name)}
	if ref.Key != nil && column == ref.Key.Column {
		filter.byShard = map[int][]string{}
	}
	if len(values) == 0 && ref.Key == nil {
		filter.all = []string{"NULL"} // The query is still sent, so that the server checks the client's grant.
	}
	for _, text := range values {
		v := shard.Value{Kind: kindOf(column), Data: []byte(text)}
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
