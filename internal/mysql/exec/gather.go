package exec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/scan"
	"github.com/carpooldb/carpool/internal/mysql/schema"
	"github.com/carpooldb/carpool/internal/mysql/shard"
	"github.com/carpooldb/carpool/internal/mysql/wire"
)

// A side of a join with at most so many values narrows what is fetched of the other.
const maxJoinKeys = 1000

var errNoTemporary = errors.New("the account cannot create temporary tables")

// A gathering brings the rows that a statement needs to one server, which then runs it.
type gathering struct {
	*Runner
	*plan.Spread
	statement *plan.Plan
	shards    [][]shard.Shard
	host      int
	inline    bool    // no temporary table can be made there
	loads     []*load // by ref; nil for a table that is read where it is
}

func (r *Runner) newGathering(p *plan.Plan, targets [][]shard.Shard) (*gathering, error) {
	s, l := p.Spread, &r.Lease
	if s.Gather == nil {
		return nil, wire.Refusef("%s works only where the statement needs one shard; give the shard key a value", s.Ungatherable)
	}
	g := &gathering{Runner: r, Spread: s, statement: p, shards: targets, host: l.Default, loads: make([]*load, len(s.Refs))}
	// MySQL allows no temporary table inside XA, and only the first node is outside it.
	mySQL := !l.Settings.Mode.MariaDB
	if mySQL && p.Reads && !s.Homebound && !slices.ContainsFunc(s.Refs, func(ref *plan.Ref) bool { return ref.Rule == nil }) {
		g.host = l.First()
	}
	g.inline = l.ReadOnly()
	return g, nil
}

func (r *Runner) gather(p *plan.Plan, targets [][]shard.Shard) error {
	g, err := r.newGathering(p, targets)
	if err != nil {
		return err
	}
	if l := &r.Lease; l.InTransaction() || !l.Settings.Autocommit { // so that the host is first, if none is yet
		if err := r.runText(proxyPlan(true), g.host, []byte("DO 0")); err != nil {
			return err
		}
		g.inline = g.inline || !l.Settings.Mode.MariaDB && l.First() != g.host
	}
	budget := *r.top().allowance()
	if err = g.run(); errors.Is(err, errNoTemporary) {
		g.inline, g.loads, *r.top().budget = true, make([]*load, len(g.Refs)), budget
		err = g.run()
	}
	return err
}

func (g *gathering) run() error {
	if err := g.Lease.Consistently(g.task, g.fetchAll); err != nil {
		return err
	}
	g.Lease.Settle()
	g.Lease.LeaveReplicas() // where a temporary table would be refused, or logged as a write of their own
	defer g.unload()
	n, err := g.load()
	if err != nil {
		return err
	}
	return g.runWhole(g.statement, g.Gather, g.host, n)
}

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
	rank := func(i int) (rank int) {
		ref := g.Refs[i]
		for weight, holds := range []bool{
			ref.Filtered, len(g.shards[i]) <= 1, slices.ContainsFunc(ref.Links, func(l plan.Link) bool { return slices.Contains(order, l.Other) }),
		} {
			if holds {
				rank += 1 << weight
			}
		}
		return rank
	}
	for len(rest) > 0 {
		best := slices.MaxFunc(rest, func(a, b int) int { return rank(a) - rank(b) })
		order, rest = append(order, best), slices.DeleteFunc(rest, func(i int) bool { return i == best })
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

func (g *gathering) fetches(i int, one *load) (parts []part) {
	shards, narrowing := g.narrow(i)
	switch {
	case one.Rule == nil:
		shards = []shard.Shard{{Node: g.Cluster.Default, Quoted: one.Quoted()}}
	case one.Key == nil:
		shards = []shard.Shard{one.Rule.CopyOn(g.host)}
	}
	for _, from := range shards {
		p := part{node: from.Node, Request: wire.Request{Binary: g.args.Binary}}
		p.SQL = fmt.Appendf(nil, "SELECT %s FROM %s AS %s WHERE TRUE", one.selection(), from.Quoted, scan.QuoteName(one.Label))
		one.Filters.Append(&p.Request, &g.args, nil)
		p.SQL = fmt.Appendf(p.SQL, "%s LIMIT %d", narrowing, one.budget.limit+1)
		if one.Lock.Append(&p.Request, &g.args, nil); one.Rule != nil {
			p.renames, p.shards = append(p.renames, renameOf(one.Ref, from.Table)), 1
		}
		parts = append(parts, p)
	}
	return parts
}

// narrow limits a ref to the values that the tables fetched so far can join it by.
func (g *gathering) narrow(i int) (shards []shard.Shard, conditions string) {
	ref, shards := g.Refs[i], g.shards[i]
	for _, link := range ref.Links {
		class, other := link.Column.Class(), g.loads[link.Other]
		if other == nil || class == schema.Other || class == schema.Bytes || class != link.OtherColumn.Class() || link.Column.Collation != link.OtherColumn.Collation {
			continue
		}
		values, ok := other.distinct(link.OtherColumn)
		if !ok {
			continue
		}
		literals, runs := []string{"NULL"}, []shard.Run{}
		for _, v := range values {
			literals = append(literals, string(plan.AppendLiteral(nil, v)))
			if ref.Key != nil && link.Column == ref.Key.Column && scan.IsASCII(v.Data) {
				runs = append(runs, ref.Key.Matching("=", v, g.args.Mode, (*weigher)(g.Runner))...)
			} else {
				runs = shard.All()
			}
		}
		set := shard.Merged(runs)
		shards = slices.DeleteFunc(slices.Clone(shards), func(s shard.Shard) bool { return !set.Has(s.Number) })
		conditions += fmt.Sprintf(" AND %s IN (%s)", scan.QuoteName(link.Column.Name), strings.Join(literals[min(len(values), 1):], ","))
	}
	return shards, conditions
}

// load hands the rows to the host, and returns what stands for each ref there.
func (g *gathering) load() (*naming, error) {
	n := &naming{names: make([]string, len(g.Refs))}
	for i, ref := range g.Refs {
		var err error
		switch one := g.loads[i]; {
		case one == nil:
			n.names[i] = ref.Quoted()
		case one.inline:
			n.names[i], err = one.derived(g.args.Mode, g.args.Text)
		default:
			g.temporaries++
			table := fmt.Sprintf("carpool_%d_rows", g.temporaries)
			n.names[i] = scan.QuoteName(ref.Database) + "." + table
			n.renames = append(n.renames, renameTo(table, ref.Name))
			err = g.fill(one, n.names[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return n, nil
}

func (g *gathering) fill(one *load, name string) error {
	return g.under(func() error {
		err := g.runText(proxyPlan(true), g.host, []byte("CREATE TEMPORARY TABLE "+name+one.definition()))
		if wire.HasCode(err, wire.CodeDatabaseDenied) || wire.HasCode(err, wire.CodeUnknownDatabase) {
			g.top().noted = nil
			return errNoTemporary
		} else if err != nil {
			return err
		}
		one.temporary, g.madeTemporary = name, g.Lease.InTransaction()
		return one.inserts(name, one.all(), func(sql []byte) error { return g.runText(proxyPlan(true), g.host, sql) })
	}, loadingSettings...)
}

// unload runs even after an interrupt, so that the connection can be lent again.
func (g *gathering) unload() {
	var names []string
	for _, one := range g.loads {
		if one != nil && one.temporary != "" {
			names = append(names, one.temporary)
		}
	}
	if names == nil {
		return
	}
	c := g.Lease.Held(g.host)
	if _, err := c.Query(g.task, "DROP TEMPORARY TABLE "+strings.Join(names, ",")); err != nil {
		c.Doubt("it has gathered rows")
	}
}
