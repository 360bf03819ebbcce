package gateway

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// render is Render for the client's own connections.
func (g *Gateway) render(r *Rendering, q *Query) (wire.Request, reply.Renames) {
	request, renames := r.Render(q)
	if locked := g.Session.Locks.Tables; locked != nil && q.Tables.Shards > 0 {
		request.SQL, renames = useLockedAliases(request.SQL, g.reading.Mode, locked, renames)
	}
	return request, renames
}

// useLockedAliases rewrites a query on shards for a connection under LOCK TABLES. The query has the client's label as
// each shard's alias, but the shard was locked under an alias of its own. The returned renames undo the change.
func useLockedAliases(sql []byte, mode scan.Mode, locked []plan.TableLock, renames reply.Renames) ([]byte, reply.Renames) {
	source, err := syntax.Tokenize(sql, mode)
	if err != nil {
		return sql, renames
	}
	shardAt := func(i int) int {
		if source.At(i).Kind != scan.QuotedName || !source.Is(i-1, ".") {
			return -1
		}
		return slices.IndexFunc(renames, func(r reply.Rename) bool { return r.Sent == source.Name(i) })
	}
	aliases := map[string]string{} // by label
	declared := map[int]bool{}     // the tokens that give a shard its label
	for i := range source.Tokens {
		at := i + 1
		if source.Is(at, "AS") {
			at++
		}
		if shardAt(i) < 0 || !source.At(at).Kind.IsName() {
			continue
		}
		table, label := renames[shardAt(i)], source.Name(at)
		if slices.ContainsFunc(locked, func(l plan.TableLock) bool {
			return l.Rule != nil && l.Rule.Name == table.Asked && strings.EqualFold(l.Label, label)
		}) {
			aliases[label] = plan.LockedAlias(label, table.Asked, table.Sent)
			declared[at] = true
		}
	}

	var rewritten []byte
	copied := int32(0)
	for i, token := range source.Tokens {
		qualifiesColumn := source.Is(i+1, ".") && !source.Is(i-1, ".") && shardAt(i+2) < 0
		if !token.Kind.IsName() || !declared[i] && !qualifiesColumn && !standsForTable(source, i) || aliases[source.Name(i)] == "" {
			continue
		}
		alias := aliases[source.Name(i)]
		if token.Kind == scan.QuotedName { // A bare label stays bare, so that a column's name can be changed back.
			alias = scan.QuoteName(alias)
		}
		rewritten = append(append(rewritten, sql[copied:token.Start]...), alias...)
		copied = token.End
	}
	for label, alias := range aliases {
		renames = append(slices.Clip(renames), reply.Rename{Sent: alias, Asked: label})
	}
	return append(rewritten, sql[copied:]...), renames
}

// standsForTable reports whether the name at token i is a label by itself: in the list of a DELETE or of FOR UPDATE OF,
// or as that of a derived table, whose columns are qualified in the same way.
func standsForTable(source *syntax.Source, i int) bool {
	first := i
	for source.Is(first-1, ",") && source.At(first-2).Kind.IsName() {
		first -= 2
	}
	if source.Is(first-1, "FROM") {
		first--
	}
	for source.Is(first-1, "IGNORE", "QUICK", "LOW_PRIORITY") {
		first--
	}
	if source.Is(first-1, "DELETE", "OF") && !source.Is(i+1, ".") {
		return true
	}
	closing := i - 1
	if source.Is(closing, "AS") {
		closing--
	}
	for opening := 0; source.Is(closing, ")") && opening < closing; opening++ {
		if source.Is(opening, "(") && source.Is(opening+1, "SELECT", "WITH", "(") && source.Closing(opening) == closing {
			return source.Is(opening-1, "FROM", "JOIN", "LATERAL", ",")
		}
	}
	return false
}
