package exec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// A side of a join with at most so many values narrows what is fetched of the other.
const maxJoinKeys = 1000

// narrows reports whether a table that need not move is worth reading first, for its keys.
func (g *gathering) narrows(i int) bool {
	ref := g.Refs[i]
	return ref.Key == nil && ref.Filtered && !ref.Written && ref.Table != nil && ref.Table.Plain && !g.Lease.Pinned() && !g.inline && !ref.InCTE &&
		slices.ContainsFunc(g.Refs, func(other *plan.Ref) bool {
			return other.Key != nil && slices.ContainsFunc(other.Links, func(l plan.Link) bool { return l.Other == i })
		})
}

// order puts the selective tables first, and then those that are joined to them.
func (g *gathering) order() (order []int) {
	var rest []int
	for i, ref := range g.Refs {
		if ref.Key != nil || g.narrows(i) {
			rest = append(rest, i)
		}
	}
	placed := make([]bool, len(g.Refs))
	rank := func(i int) (rank int) {
		ref := g.Refs[i]
		for weight, holds := range []bool{
			ref.Filtered, len(g.targets[i]) <= 1, slices.ContainsFunc(ref.Links, func(l plan.Link) bool { return placed[l.Other] }),
		} {
			if holds {
				rank += 1 << weight
			}
		}
		return rank
	}
	for len(rest) > 0 {
		best := slices.MaxFunc(rest, func(a, b int) int { return rank(a) - rank(b) })
		order, placed[best] = append(order, best), true
		rest = slices.DeleteFunc(rest, func(i int) bool { return i == best })
	}
	return order
}

func (g *gathering) newLoad(i int) *load {
	ref := g.Refs[i]
	// MySQL cannot open a temporary table twice, as each use of a CTE would.
	one := &load{Ref: ref, columns: ref.Columns, inline: g.inline || ref.InCTE && !g.Lease.Settings.Mode.MariaDB}
	if one.budget = g.top().allowance(); ref.Key == nil {
		one.budget = newBudget(maxJoinKeys)
	}
	return one
}

func (g *gathering) fetchAll() error {
	for _, i := range g.order() {
		one := g.newLoad(i)
		fetching := &plan.Plan{Traits: plan.Traits{Reads: true, UsesTables: true, ReadsInsertID: g.statement.ReadsInsertID, UserVariables: g.statement.UserVariables}}
		switch err := g.runSilently(fetching, g.fetches(i, one), one); {
		case err == nil:
			g.loads[i] = one
		case one.Key != nil || !errors.Is(err, errOverBudget):
			return err
		}
	}
	return nil
}

// fetches returns the queries for the rows of one ref.
func (g *gathering) fetches(i int, one *load) (parts []part) {
	shards, narrowings := g.targets[i], g.narrowings(one.Ref)
	switch {
	case one.Rule == nil:
		shards = []shard.Shard{{Node: g.Cluster.Default, Quoted: one.Quoted()}}
	case one.Key == nil:
		shards = []shard.Shard{one.Rule.CopyOn(g.host)}
	}
	selection := one.selection()
	for _, from := range shards {
		if slices.ContainsFunc(narrowings, func(n narrowing) bool { return n.byShard != nil && n.byShard[from.Number] == nil }) {
			continue
		}
		write := func(request *wire.Request) {
			request.SQL = fmt.Appendf(request.SQL, "SELECT %s FROM %s AS %s WHERE TRUE", selection, from.Quoted, scan.QuoteName(one.Label))
			one.Filters.AppendFor(request, &g.args, nil, plan.Hand{Deal: g.deal, Shard: from.Number})
			for _, n := range narrowings {
				request.SQL = n.append(request.SQL, from.Number)
			}
			request.SQL = fmt.Appendf(request.SQL, " LIMIT %d", one.budget.limit+1)
			one.Lock.Append(request, &g.args, nil)
		}
		parts = append(parts, part{node: from.Node, naming: nameAll(g.Refs[i:i+1], from), binary: g.args.Binary, write: write})
	}
	return parts
}

// A narrowing holds, as literals, the values of a column that can join a table that has been fetched.
type narrowing struct {
	column *schema.Column
	all    []string
	// byShard is nil unless the column is the key, and each value is known to be in one shard.
	byShard map[int][]string
}

func (g *gathering) narrowings(ref *plan.Ref) (all []narrowing) {
	for _, link := range ref.Links {
		class, other := link.Column.Class(), g.loads[link.Other]
		if other == nil || class == schema.Other || class == schema.Bytes || class != link.OtherColumn.Class() || link.Column.Collation != link.OtherColumn.Collation {
			continue
		}
		if values, ok := other.distinct(link.OtherColumn); ok {
			all = append(all, g.narrowing(ref, link.Column, values))
		}
	}
	return all
}

func (g *gathering) narrowing(ref *plan.Ref, column *schema.Column, values []shard.Value) narrowing {
	n := narrowing{column: column, byShard: map[int][]string{}}
	for _, v := range values {
		literal := string(plan.AppendLiteral(nil, v))
		if n.all = append(n.all, literal); n.byShard == nil || ref.Key == nil || column != ref.Key.Column || !scan.IsASCII(v.Data) {
			n.byShard = nil
		} else if number, err := ref.Key.Place(v, shard.Compared, g.args.Mode, (*weigher)(g.Runner)); err == nil {
			n.byShard[number] = append(n.byShard[number], literal)
		} else {
			n.byShard = nil
		}
	}
	if len(values) == 0 && ref.Key == nil {
		n.all, n.byShard = []string{"NULL"}, nil
	}
	return n
}

func (n narrowing) append(sql []byte, shard int) []byte {
	literals := n.all
	if n.byShard != nil {
		literals = n.byShard[shard]
	}
	return fmt.Appendf(sql, " AND %s IN (%s)", scan.QuoteName(n.column.Name), strings.Join(literals, ","))
}
