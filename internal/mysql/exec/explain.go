package exec

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/reply"
)

// An explanation is the answer to EXPLAIN ROUTE: a row for each statement that would be sent.
type explanation struct {
	*Runner
	rows [][]string
	room int // for more SQL
}

func (r *Runner) explain(p *plan.Plan) error {
	e := &explanation{Runner: r, room: r.allowance().bytes}
	// The plan shows a table's columns, so it is only for those who could run it.
	if p.Explained.Spread != nil {
		if _, err := r.describeOnServer(p.Explained); err != nil {
			return err
		}
	}
	r.setFacts()
	if err := e.describe(p.Explained); err != nil {
		return err
	}
	r.Out.Table(plan.ExplainColumns, e.rows, r.args.Binary)
	r.outcome = reply.Outcome{HadRows: true, Columns: len(plan.ExplainColumns), Rows: uint64(len(e.rows))}
	return nil
}

func (e *explanation) add(tier string, parts ...part) error {
	var request wire.Request
	for _, one := range parts {
		var tables []string
		for _, rename := range one.renames {
			if !slices.Contains(tables, rename.Sent) {
				tables = append(tables, rename.Sent)
			}
		}
		if e.compose(&one, &request); e.room < len(request.SQL) {
			return wire.Refusef("the statements for the shards are too long to show; filter by a shard key, or raise gather_max_rows")
		}
		e.room -= len(request.SQL)
		e.rows = append(e.rows, []string{tier, e.Cluster.Nodes[one.node], strings.Join(tables, ","), string(request.SQL)})
	}
	return nil
}

func (e *explanation) describe(p *plan.Plan) error {
	var mergeable string
	if p.Lookup != nil && (p.Spread == nil || p.Spread.Exact.Valid() && !p.Spread.Refs[0].Rule.Dated()) {
		if _, ok := p.Lookup.Admit(&e.args); ok {
			mergeable = ", mergeable"
		}
	}
	switch {
	case p.Kind == plan.FanOut:
		for i := range p.Fans {
			steps, err := e.steps(&p.Fans[i])
			if err != nil {
				return err
			}
			for _, to := range steps {
				if err := e.add("fan-out", e.stepPart(&p.Fans[i], to)); err != nil {
					return err
				}
			}
		}
	case p.Spread == nil:
		return e.add("unsharded"+mergeable, e.newPart(e.tableHome(), naming{}, p.Rewrite))
	case p.Spread.Insert != nil:
		return e.describeInsert(p)
	default:
		return e.describeSpread(p, mergeable)
	}
	return nil
}

func (e *explanation) describeSpread(p *plan.Plan, mergeable string) error {
	rt, err := e.newRouting(p)
	if err != nil {
		return err
	}
	switch rt.way {
	case onEveryCopy:
		ref := rt.Refs[rt.Change.Target]
		for _, node := range ref.Rule.On {
			e.rows = append(e.rows, []string{"every copy", e.Cluster.Nodes[node], ref.Name, ""})
		}
	case onOneNode:
		return e.add("one shard"+mergeable, *rt.whole)
	case onEachShard:
		return e.add("each shard", rt.forEachShard(p.Rewrite, nil)...)
	case byFinding:
		e.rows = append(e.rows, []string{"find, then change by key", "", rt.Refs[rt.Change.Target].Name, "SELECT ..." + rt.Change.Find.Text(&e.args) + " FOR UPDATE"})
	case byMerging:
		_, parts, err := rt.newMerger()
		if err != nil {
			return err
		}
		return e.add("merge", parts...)
	case byGathering:
		return e.describeGather(rt)
	}
	return nil
}

func (e *explanation) describeGather(rt *routing) error {
	g, err := rt.newGathering()
	if err != nil {
		return err
	}
	var n naming
	for _, ref := range g.Refs {
		n.names = append(n.names, ref.Quoted())
	}
	for _, i := range g.order() {
		if err := e.add("gather", g.fetches(i, g.newLoad(i))...); err != nil {
			return err
		}
		n.names[i] = "<gathered " + g.Refs[i].Name + ">"
	}
	return e.add("gather, then run", e.newPart(g.host, n, g.Gather))
}

// describeInsert takes no id and creates no shard, so it shows the rows' shards only if their keys are written out.
func (e *explanation) describeInsert(p *plan.Plan) error {
	in := e.newInsertion(p)
	in.rehearsing = true
	if in.Select != nil || in.ref.Key == nil || in.readRows() != nil || in.place() != nil {
		tier := map[bool]string{true: "every copy", false: "each row's shard"}[in.ref.Key == nil]
		e.rows = append(e.rows, []string{tier, "", in.ref.Name, in.Head.Text(&e.args, in.ref.Quoted()) + "..."})
		return nil
	}
	parts, _ := in.parts()
	return e.add(map[bool]string{true: "one shard", false: "each shard"}[len(parts) == 1], parts...)
}
