package exec

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// rowsPerChange is how many rows one statement names, of those that a change was found to need.
const rowsPerChange = 1000

// change runs an UPDATE or a DELETE.
func (rt *routing) change() error {
	p := rt.statement
	switch rt.way {
	case onEveryCopy:
		return rt.changeCopies()
	case onOneNode:
		return rt.runWhole(p, *rt.whole)
	case onEachShard:
		return rt.runWrites(p, rt.forEachShard(p.Rewrite, nil))
	}
	return rt.Lease.Atomically(rt.task, func() error { return rt.atOneTime(isClocked(p), rt.changeFound) })
}

// A foundRow holds the literals that name a row.
type foundRow struct {
	shard         int
	key, identity string
}

// find locks the rows that a change needs.
func (rt *routing) find(ref *plan.Ref) (found []foundRow, err error) {
	var items []string
	for _, column := range slices.Concat([]*schema.Column{ref.Key.Column}, ref.Table.Identity()) {
		items = append(items, scan.QuoteName(ref.Label)+"."+scan.QuoteName(column.Name))
	}
	sql, seen := "SELECT "+strings.Join(items, ",")+rt.Change.Find.Text(&rt.args)+" FOR UPDATE", map[foundRow]bool{}
	err = rt.eachRow(sql, rt.Change.Ignores, func(_ []wire.Column, values []shard.Value) error {
		number, err := rt.placeFound(ref, values[0])
		if rt.newHome >= 0 && (err != nil || number != rt.newHome) {
			return ref.ErrKeyChange()
		}
		for i, v := range values {
			items[i] = rt.literal(v)
		}
		// A join can find a row twice, and it must change once.
		if row := (foundRow{number, items[0], "(" + strings.Join(items[1:], ",") + ")"}); !seen[row] {
			seen[row], found = true, append(found, row)
		}
		return nil
	})
	return found, err
}

// changeFound finds the rows by a query, and then names them.
func (rt *routing) changeFound() error {
	c, ref := rt.Change, rt.Refs[rt.Change.Target]
	found, err := rt.find(ref)
	if err != nil {
		return err
	}
	if len(found) == 0 { // the server still checks the statement, and describes what it returns
		return rt.changeWhere("FALSE")
	}
	step := 1
	if !c.Singly { // then only the order within a shard matters, and each statement need reach few
		step = rowsPerChange
		slices.SortStableFunc(found, func(a, b foundRow) int { return a.shard - b.shard })
	}
	for some := range slices.Chunk(found, step) {
		var keys, identities []string
		for _, row := range some {
			keys, identities = append(keys, row.key), append(identities, row.identity)
		}
		if err := rt.changeWhere(keyIn(ref.Key.Column, keys) + " AND (" + quoteAll(ref.Table.Identity()) + ") IN (" + strings.Join(identities, ",") + ")"); err != nil {
			return err
		}
	}
	return nil
}

func (rt *routing) changeWhere(condition string) error {
	request := wire.Request{Binary: rt.args.Binary}
	rt.Change.Head.Append(&request, &rt.args, nil)
	request.SQL = append(request.SQL, " WHERE "+condition...)
	rt.Change.Tail.Append(&request, &rt.args, nil)
	return rt.nest(request, rt.into)
}

// keyIn is a condition on the key that prunes, and that also holds for NULL.
func keyIn(key *schema.Column, values []string) string {
	name := scan.QuoteName(key.Name)
	if slices.Contains(values, "NULL") {
		return "(" + name + " IN (" + strings.Join(values, ",") + ") OR " + name + " IS NULL)"
	}
	return name + " IN (" + strings.Join(values, ",") + ")"
}
