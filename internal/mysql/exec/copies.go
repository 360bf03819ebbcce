package exec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

func (rt *routing) changeCopies() error {
	r, p, s := rt.Runner, rt.statement, rt.Spread
	ref := s.Refs[s.Change.Target]
	repeatable := !s.Volatile && !s.Change.Limited && !slices.ContainsFunc(s.Refs, func(ref *plan.Ref) bool { return ref.Rule == nil || ref.Key != nil })
	return r.toEveryCopy(p, ref, repeatable, func(node int) error {
		if node != r.Cluster.Default {
			return r.runSilently(p, []part{r.newPart(node, rt.beside(shard.Shard{Node: node}), p.Rewrite)}, nil)
		}
		if rt.whole != nil && rt.whole.node == node {
			return r.runWhole(p, *rt.whole)
		}
		return rt.gather()
	})
}

// toEveryCopy writes to the default node first, whose locks put writers in one order. The other
// nodes run the same if that is sure to do the same, and are otherwise made equal row by row.
func (r *Runner) toEveryCopy(p *plan.Plan, ref *plan.Ref, repeatable bool, run func(node int) error) error {
	repeatable = repeatable && !ref.Table.Triggers && !slices.ContainsFunc(ref.Table.Columns, func(c *schema.Column) bool { return c.Computed })
	each := func() error {
		if err := run(r.Cluster.Default); err != nil {
			return err
		}
		top := r.top()
		affected := top.lastAffected
		for _, node := range ref.Rule.On {
			var err error
			if node != r.Cluster.Default && repeatable {
				err = run(node)
			}
			// Without gap locks, another client's row may have come in between.
			if err == nil && node != r.Cluster.Default && (!repeatable || top.lastAffected != affected) {
				err = r.equalise(ref, node)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return r.Lease.Atomically(r.task, func() error { return r.atOneTime(isClocked(p), each) })
}

func (r *Runner) readCopy(ref *plan.Ref, node int) (*load, error) {
	stored := slices.DeleteFunc(slices.Clone(ref.Table.Columns), func(c *schema.Column) bool { return c.Generated })
	rows := &load{Ref: ref, columns: stored, capture: capture{budget: newBudget(r.Config.GatherMaxRows)}}
	sql := fmt.Appendf(nil, "SELECT %s FROM %s LIMIT %d FOR UPDATE", rows.selection(), ref.Quoted(), r.Config.GatherMaxRows+1)
	return rows, r.runSilently(proxyPlan(true), []part{textPart(node, sql)}, rows)
}

// identities returns, for each row, a condition that only it meets.
func (l *load) identities() []string {
	conditions := make([]string, len(l.rows))
	for i := range l.rows {
		tests, values := []string{"TRUE"}, l.values(i)
		for _, c := range l.Table.Identity() {
			if at := slices.Index(l.columns, c); at >= 0 {
				tests = append(tests, scan.QuoteName(c.Name)+"="+string(l.appendValue(nil, c, values[at])))
			}
		}
		conditions[i] = strings.Join(tests, " AND ")
	}
	return conditions
}

// checkChildren refuses to replay a change of a referenced value as a delete and an insert, which foreign keys would treat otherwise.
func (r *Runner) checkChildren(source, stale *load, node int) error {
	rows, err := r.Cluster.Servers[node].Query(r.task, cluster.Describing, "SELECT REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE WHERE REFERENCED_TABLE_SCHEMA="+
		scan.QuoteText(source.Database)+" AND REFERENCED_TABLE_NAME="+scan.QuoteText(source.Name))
	referenced := func(l *load, row int) (text string) {
		values := l.values(row)
		for i := range rows.Values {
			if at := slices.Index(l.columns, l.Table.Column(rows.Text(i, 0))); at >= 0 {
				text += fmt.Sprintf("%q", values[at])
			}
		}
		return text
	}
	kept := map[string]bool{}
	for i, identity := range source.identities() {
		kept[identity+referenced(source, i)] = true
	}
	for i, identity := range stale.identities() {
		if len(rows.Values) > 0 && !kept[identity+referenced(stale, i)] {
			return wire.Refusef("a referenced key of %s can be changed only by a statement that every copy can repeat: without LIMIT, other tables or random values", source.Rule)
		}
	}
	return err
}

// equalise makes a node's copy the same as the default node's.
func (r *Runner) equalise(ref *plan.Ref, node int) error {
	source, err := r.readCopy(ref, r.Cluster.Default)
	if err != nil {
		return err
	}
	stale, err := r.readCopy(ref, node)
	if err != nil {
		return err
	}
	wanted, present := map[string]bool{}, map[string]bool{}
	for i, identity := range source.identities() {
		wanted[string(source.rows[i])], present[identity] = ref.Table.Identity() != nil, true
	}
	var gone, changed []string
	for i, identity := range stale.identities() {
		switch row := string(stale.rows[i]); {
		case wanted[row]:
			delete(wanted, row)
		case present[identity]:
			changed = append(changed, identity)
		default:
			gone = append(gone, identity)
		}
	}
	missing := slices.DeleteFunc(source.all(), func(i int) bool {
		_, ok := wanted[string(source.rows[i])]
		return !ok
	})
	if len(missing) > 0 && len(gone)+len(changed) > 0 {
		if err := r.checkChildren(source, stale, node); err != nil {
			return err
		}
	}
	run := func(sql []byte) error { return r.runText(proxyPlan(false), node, sql) }
	remove := func(identities []string) error {
		for some := range slices.Chunk(slices.Compact(identities), rowsPerChange) {
			if err := run([]byte("DELETE FROM " + ref.Quoted() + " WHERE " + strings.Join(some, " OR ") + " LIMIT " + noLimit)); err != nil {
				return err
			}
		}
		return nil
	}
	return r.under(func() error {
		if err := remove(gone); err != nil {
			return err
		}
		// A row that is only replaced keeps its children.
		return r.under(func() error {
			if err := remove(changed); err != nil {
				return err
			}
			return source.inserts(ref.Quoted(), missing, run)
		}, backend.Variable{Name: "foreign_key_checks", Value: "0"})
	}, loadingSettings...)
}
