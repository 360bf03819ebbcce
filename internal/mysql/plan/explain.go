package plan

import "github.com/carpooldb/carpool/internal/mysql/sql/syntax"

// ExplainColumns head the answer to EXPLAIN ROUTE.
var ExplainColumns = []string{"tier", "node", "tables", "sql"}

// explain plans the statement after EXPLAIN ROUTE. The inner plan always gets SQL to show.
func explain(source *syntax.Source, scope Scope) (*Plan, error) {
	inner := *source
	inner.Tokens = source.Tokens[2:]
	b := &builder{Source: &inner, Scope: scope, firstByte: inner.Tokens[0].Start}
	explained, err := b.build()
	if err != nil {
		return nil, err
	}
	if explained.Rewrite == nil && explained.Sharded == nil {
		explained.Rewrite = b.whole()
	}
	return &Plan{Kind: Explain, Explained: explained}, nil
}
