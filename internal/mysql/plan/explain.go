package plan

import (
	"github.com/carpooldb/carpool/internal/mysql/shard"
	"github.com/carpooldb/carpool/internal/mysql/syntax"
	"github.com/carpooldb/carpool/internal/mysql/wire"
)

// ExplainColumns head the answer to EXPLAIN ROUTE.
var ExplainColumns = []string{"tier", "node", "tables", "sql"}

func explain(source *syntax.Source, scope Scope) (*Plan, error) {
	inner := *source
	inner.Tokens = source.Tokens[2:]
	b := &builder{Source: &inner, Scope: scope, lead: inner.Tokens[0].Start}
	explained, err := b.build()
	if err != nil {
		return nil, err
	}
	if explained.Rewrite == nil {
		explained.Rewrite = b.whole()
	}
	return &Plan{Kind: Explain, Explained: explained}, nil
}

// Describe returns a row for each statement that one run of the explained plan would send.
func (p *Plan) Describe(a *Args, layout *shard.Layout, server shard.Weigher) (rows [][]string, err error) {
	p = p.Explained
	tier, steps := "fan-out", p.Steps
	switch {
	case p.Route != nil:
		index, err := p.Route.Shard(a, server)
		if err != nil {
			return nil, err
		}
		tier, steps = "one shard", []Step{{Shard: p.Route.Shards[index], SQL: p.Rewrite}}
	case p.Kind != FanOut:
		tier, steps = "unsharded", []Step{{Shard: shard.Shard{Node: layout.Default}, SQL: p.Rewrite}}
	}
	if p.Lookup != nil {
		if _, ok := p.Lookup.Admit(a); ok {
			tier += ", mergeable"
		}
	}
	for _, step := range steps {
		var r wire.Request
		step.SQL.Append(&r, a, step.Suffix())
		rows = append(rows, []string{tier, layout.Nodes[step.Node], step.Table, string(r.SQL)})
	}
	return rows, nil
}
