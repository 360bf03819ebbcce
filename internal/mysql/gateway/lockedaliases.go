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
		// A label is used before a column, and in the list of a DELETE that has several tables.
		isUse := source.Is(i+1, ".") && !source.Is(i-1, ".") && shardAt(i+2) < 0 || source.Is(i-1, "DELETE", "OF")
		if !token.Kind.IsName() || !declared[i] && !isUse || aliases[source.Name(i)] == "" {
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
