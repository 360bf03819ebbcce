package engine

import (
	"fmt"
	"math"
	"slices"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/engine/combine"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// rowNumber is the column that joins the tables of one Reduction again.
var rowNumber = &schema.Column{Name: plan.RowNumber, DataType: "bigint", Definition: "bigint"}

// A fetchPart is one query of a Fetch, which goes to each shard of a table.
type fetchPart struct {
	fetch   *Fetch
	driving int
	// reduction is nil if the query only filters the table's rows.
	reduction *plan.Reduction
	// tables has an empty transfer for each table whose columns it selects, and kept has their refs.
	tables  []*transfer
	kept    []int
	filters []joinFilter
	// limit bounds each shard's rows.
	limit uint64
}

func (f *Fetch) newPart(i int) *fetchPart {
	route := f.Plan.Sharded
	part := &fetchPart{fetch: f, driving: i, reduction: f.reductionOf(i), limit: math.MaxUint64}
	kept := []plan.KeptTable{{Ref: i, Columns: route.Refs[i].Columns}}
	if part.reduction != nil {
		kept = part.reduction.Kept
		part.limit, _ = rowsFor(part.reduction, f.Args)
	}
	for n, table := range kept {
		ref := route.Refs[table.Ref]
		part.kept = append(part.kept, table.Ref)
		part.tables = append(part.tables, &transfer{
			ref: ref, columns: table.Columns, numbered: len(kept) > 1, reduced: part.reduction != nil, optional: n > 0,
			// MySQL cannot open a temporary table twice, as each use of a CTE would.
			inline:         f.Inline || ref.InCTE && !f.Args.Mode.MariaDB,
			needsJSONTypes: route.ExaminesJSON || route.Writes,
		})
	}
	return part
}

// rowsFor returns how many rows each shard must give.
func rowsFor(r *plan.Reduction, args *plan.Args) (rows uint64, ok bool) {
	switch {
	case r.OneRow:
		return 1, true
	case !r.Count.Valid():
		return math.MaxUint64, true
	}
	return pageEnd(args, r.Count, r.Offset)
}

// pageEnd adds up a LIMIT's numbers. It reports false if one is a parameter that only a server can read.
func pageEnd(args *plan.Args, count, offset plan.Operand) (uint64, bool) {
	rows, countOK := args.Count(count)
	skipped, offsetOK := args.Count(offset)
	return rows + min(skipped, math.MaxUint64-rows), countOK && (offsetOK || !offset.Valid())
}

// covered returns the refs that its query reads.
func (p *fetchPart) covered() []int {
	if p.reduction == nil {
		return []int{p.driving}
	}
	return p.reduction.Covers
}

func (p *fetchPart) refs() []*plan.Ref {
	return config.Map(p.covered(), func(i int) *plan.Ref { return p.fetch.refs()[i] })
}

// queries returns those for some shards of the driving table.
func (p *fetchPart) queries(sources []shard.Shard) (queries []gateway.Query) {
	for _, from := range sources {
		for _, condition := range joinConditions(p.filters, from.Number) {
			queries = append(queries, p.query(from, condition))
		}
	}
	if queries == nil && p.reduction != nil && p.reduction.Totals != nil {
		return []gateway.Query{p.query(p.tables[0].ref.Rule.Model, func(sql []byte) []byte { return append(sql, " AND FALSE"...) })}
	}
	return queries
}

func (p *fetchPart) query(from shard.Shard, appendCondition func(sql []byte) []byte) gateway.Query {
	f, ref := p.fetch, p.tables[0].ref
	tables := tablesOf(p.refs(), config.Map(p.refs(), func(other *plan.Ref) shard.Shard { return shardBeside(other, ref, from) })...)
	q := gateway.ClientQuery(from.Node, f.Args, nil, tables)
	q.Silent = p.reduction == nil
	keys := plan.ShardKeys{Split: f.Keys, Shard: from.Number}
	limit, prefix := p.limit, f.Plan.Sharded.Prefix
	isPrefix := f.isPrefix(p.driving)
	if isPrefix {
		limit = f.Prefix.Rows
	}
	q.Write = func(r *wire.Request) {
		names := make([]string, len(f.refs()))
		for n, i := range p.covered() {
			names[i] = tables.Names[n]
		}
		p.appendSelect(r)
		if isPrefix {
			prefix.Hidden.Append(r, f.Args, nil)
		}
		if p.reduction != nil {
			p.reduction.From.AppendFor(r, f.Args, names, keys)
			r.SQL = appendCondition(r.SQL)
			p.reduction.Rest.Append(r, f.Args, names)
		} else {
			r.SQL = fmt.Appendf(r.SQL, " FROM %s AS %s WHERE TRUE", from.Quoted, scan.QuoteName(ref.Label))
			ref.Filters.AppendFor(r, f.Args, nil, keys)
			r.SQL = appendCondition(r.SQL)
		}
		if isPrefix {
			prefix.OrderBy.Append(r, f.Args, nil)
		}
		r.SQL = fmt.Appendf(r.SQL, " LIMIT %d", limit)
		ref.Lock.Append(r, f.Args, nil)
		if f.LocksAll && !ref.Locked {
			r.SQL = append(r.SQL, plan.ShareLock...)
		}
	}
	return q
}

func (p *fetchPart) totals() []plan.Total {
	if p.reduction == nil {
		return nil
	}
	return p.reduction.Totals
}

// appendSelect writes the columns of each table, with the totals after those of the first.
func (p *fetchPart) appendSelect(r *wire.Request) {
	before := "SELECT "
	add := func(item string) {
		r.SQL = append(r.SQL, before+item...)
		before = ","
	}
	for n, table := range p.tables {
		prefix := ""
		if len(p.covered()) > 1 {
			prefix = scan.QuoteName(table.ref.Label) + "."
		}
		for _, item := range table.selectItems(prefix) {
			add(item)
		}
		for i := 0; n == 0 && i < len(p.totals()); i++ {
			if total := p.totals()[i]; total.Like != nil {
				add(table.selectExtreme(total.Like, total.SQL.Text(p.fetch.Args)))
			} else {
				add("")
				total.SQL.Append(r, p.fetch.Args, nil)
			}
		}
	}
}

// store puts the part's rows among the fetched tables.
func (p *fetchPart) store(spool *reply.Spool, fetched []*transfer) error {
	first := 0
	for n, empty := range p.tables {
		table := *empty
		table.rows = spool
		table.first = first
		table.selective = table.ref.Filtered || len(p.filters) > 0 || spool.Count <= trialRows || p.fetch.isPrefix(p.driving) || p.limit < math.MaxUint64
		table.columns = slices.Clone(table.columns)
		if spool.Header != nil {
			table.format = spool.Header.Format
		}
		for i := 0; n == 0 && i < len(p.totals()); i++ {
			column, err := totalColumn(p.totals()[i], &spool.Header.Columns[len(table.columns)])
			if err != nil {
				return err
			}
			table.columns = append(table.columns, column)
		}
		first += len(table.columns)
		if table.numbered {
			table.columns = append(table.columns, rowNumber)
		}
		fetched[p.kept[n]] = &table
	}
	return nil
}

// totalColumn returns a column that holds a total exactly, or else combine.ErrUnsuited.
func totalColumn(total plan.Total, sent *wire.Column) (*schema.Column, error) {
	const maxPrecision = 65
	column := &schema.Column{Name: total.Name, Nullable: true}
	switch like := total.Like; {
	case like != nil:
		column.DataType, column.Definition = like.DataType, like.Definition
		column.Charset, column.Collation = like.Charset, like.Collation
		column.Length = like.Length
	case sent.Type == wire.TypeLongLong:
		column.DataType, column.Definition = "bigint", "bigint"
	case sent.Type == wire.TypeDecimal:
		column.DataType = "decimal"
		column.Definition = fmt.Sprintf("decimal(%d,%d)", min(sent.Length, maxPrecision), sent.Decimals)
	case sent.Type == wire.TypeDouble && sent.Decimals >= wire.UnroundedDecimals:
		column.DataType, column.Definition = "double", "double"
	default:
		return nil, combine.ErrUnsuited
	}
	return column, nil
}
