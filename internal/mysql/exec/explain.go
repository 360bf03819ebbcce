package exec

import (
	"bytes"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/reply"
	"github.com/carpooldb/carpool/internal/mysql/shard"
	"github.com/carpooldb/carpool/internal/netloop"
)

// An explanation is the answer to EXPLAIN ROUTE: a row for each statement that would be sent.
type explanation struct {
	*Runner
	rows [][]string
}

func (r *Runner) explain(p *plan.Plan) error {
	e := &explanation{Runner: r}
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

func (e *explanation) add(tier string, parts ...part) {
	for _, one := range parts {
		var tables []string
		for _, rename := range one.renames {
			if !strings.HasPrefix(rename.Sent, "IF(") && !slices.Contains(tables, rename.Sent) {
				tables = append(tables, rename.Sent)
			}
		}
		e.rows = append(e.rows, []string{tier, e.Cluster.Nodes[one.node], strings.Join(tables, ","), string(one.SQL)})
	}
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
				e.add("fan-out", e.stepPart(&p.Fans[i], to))
			}
		}
	case p.Spread == nil:
		e.add("unsharded"+mergeable, e.newPart(e.tableHome(), nil, p.Rewrite))
	case p.Spread.Insert != nil:
		return e.describeInsert(p)
	default:
		return e.describeSpread(p, mergeable)
	}
	return nil
}

func (e *explanation) describeSpread(p *plan.Plan, mergeable string) error {
	s := p.Spread
	targets, err := e.targets(s)
	if err != nil {
		return err
	}
	node, shards, one := e.oneNode(s, targets)
	switch change := s.Change; {
	case change != nil && s.Refs[change.Target].Key == nil:
		for _, node := range s.Refs[change.Target].Rule.On {
			e.rows = append(e.rows, []string{"every copy", e.Cluster.Nodes[node], s.Refs[change.Target].Name, ""})
		}
	case one:
		e.add("one shard"+mergeable, e.newPart(node, e.nameAll(s, shards), p.Rewrite))
	case change != nil && s.Anchor >= 0 && !change.Limited && !change.SetsKey:
		for _, to := range targets[s.Anchor] {
			e.add("each shard", e.newPart(to.Node, e.beside(s, to), p.Rewrite))
		}
	case change != nil && change.Find != nil:
		e.rows = append(e.rows, []string{"find, then change by key", "", s.Refs[change.Target].Name, "SELECT ..." + change.Find.Text(&e.args) + " FOR UPDATE"})
	case change != nil:
		return e.changeFound(s, -1) // which refuses it
	case s.Scatter != nil:
		_, parts, err := e.newMerger(p, targets[s.Anchor])
		e.add("merge", parts...)
		return err
	default:
		return e.describeGather(p, targets)
	}
	return nil
}

func (e *explanation) describeGather(p *plan.Plan, targets [][]shard.Shard) error {
	g, err := e.newGathering(p, targets)
	if err != nil {
		return err
	}
	n := &naming{}
	for _, ref := range g.Refs {
		n.names = append(n.names, ref.Quoted())
	}
	for _, i := range g.order() {
		e.add("gather", g.fetches(i, g.newLoad(i))...)
		n.names[i] = "<gathered " + g.Refs[i].Name + ">"
	}
	e.add("gather, then run", e.newPart(g.host, n, g.Gather))
	return nil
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
	e.add(map[bool]string{true: "one shard", false: "each shard"}[len(parts) == 1], parts...)
	return nil
}

// A presenter gives models their logical tables' names, in the rows of SHOW.
type presenter struct{ clientSink }

func (p *presenter) row(t *netloop.Task, part int, row []byte) error {
	values, err := p.head.format.Split(nil, row)
	if err != nil {
		return err
	}
	for _, rule := range p.Cluster.Rules {
		for i, value := range values {
			switch model := rule.Model.Table; string(value) {
			case model:
				values[i] = []byte(rule.Name)
			case rule.Database + "." + model:
				values[i] = []byte(rule.String())
			default:
				for _, quote := range []string{"`", `"`, " "} {
					if bytes.HasPrefix(value, []byte("CREATE ")) {
						values[i] = bytes.ReplaceAll(values[i], []byte(quote+model+quote), []byte(quote+rule.Name+quote))
					}
				}
			}
		}
	}
	return p.clientSink.row(t, part, p.head.format.Append(nil, values))
}

func (r *Runner) present(p *plan.Plan) error {
	n := &naming{}
	for _, rule := range r.Cluster.Rules {
		n.renames = append(n.renames, renameTo(rule.Model.Table, rule.Name))
	}
	out := &presenter{clientSink{Runner: r}}
	err := r.runParts(p, []part{r.newPart(r.Cluster.Default, n, p.Rewrite)}, out)
	if r.keepNotes(err); err == nil {
		out.end()
	}
	return err
}
