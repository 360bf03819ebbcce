package exec

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/scan"
	"github.com/carpooldb/carpool/internal/mysql/schema"
	"github.com/carpooldb/carpool/internal/mysql/shard"
	"github.com/carpooldb/carpool/internal/mysql/wire"
)

// rowsPerChange is how many rows one statement names, of those that a change was found to need.
const rowsPerChange = 1000

// A tally is the answer to a write, held back until all of it is committed.
type tally struct {
	wire.OK
	returned capture
	// generated is the new LAST_INSERT_ID(), or 0.
	generated uint64
}

var counts = regexp.MustCompile(`\d+`)

func (t *tally) add(end wire.OK) {
	t.AffectedRows += end.AffectedRows
	if end.InsertID != 0 {
		t.InsertID = end.InsertID
	}
	earlier := counts.FindAll(t.Info, -1)
	if len(end.Info) == 0 {
		return
	}
	t.Info = counts.ReplaceAllFunc(end.Info, func(digits []byte) []byte {
		n, _ := scan.ParseUint(digits)
		if len(earlier) > 0 {
			before, _ := scan.ParseUint(earlier[0])
			n, earlier = n+before, earlier[1:]
		}
		return strconv.AppendUint(nil, n, 10)
	})
}

// write runs a statement that changes a table with a rule, and then answers the client.
func (r *Runner) write(run func() error) error {
	if r.parent != nil {
		return run()
	}
	t := &tally{returned: capture{budget: r.allowance()}}
	r.written, r.into = t, &t.returned
	if err := run(); err != nil {
		return err
	}
	if t.generated != 0 {
		r.insertID = t.generated
	}
	if r.outcome.AffectedRows = t.AffectedRows; t.returned.definitions == nil {
		r.Out.Status, r.outcome.Warnings = r.Lease.Status(), r.warningsNoted()
		t.Status, t.Warnings = r.Out.Status, r.outcome.Warnings
		r.Out.OK(t.OK)
		return nil
	}
	client := &clientSink{Runner: r, head: t.returned.head}
	for _, row := range t.returned.rows {
		if err := client.row(r.task, 0, row); err != nil {
			return err
		}
	}
	client.end()
	return nil
}

// runWrites runs parts that together take effect or do not.
func (r *Runner) runWrites(p *plan.Plan, parts []part) error {
	t := r.top().written
	run := func() error {
		err := r.runParts(p, parts, &t.returned)
		for _, one := range parts {
			t.add(one.end)
		}
		return err
	}
	if len(parts) == 1 && t.returned.definitions == nil && !p.Spread.Returns() {
		return run()
	}
	return r.Lease.Atomically(r.task, func() error { return r.atOneTime(len(parts) > 1 && isClocked(p), run) })
}

func isClocked(p *plan.Plan) bool {
	return p.Spread.Clocked || slices.ContainsFunc(p.Spread.Refs, func(ref *plan.Ref) bool {
		return ref.Written && ref.Table != nil && slices.ContainsFunc(ref.Table.Columns, func(c *schema.Column) bool { return c.Clocked })
	})
}

// change runs an UPDATE or a DELETE.
func (r *Runner) change(p *plan.Plan, targets [][]shard.Shard) error {
	s := p.Spread
	ref := s.Refs[s.Change.Target]
	if ref.Key == nil {
		return r.changeCopies(p, targets)
	}
	stays := !s.Change.SetsKey || r.parent != nil // whose rows have been checked
	home := -1
	if !stays {
		var err error
		if home, err = ref.Key.Place(r.args.Value(s.Change.NewKey), shard.Stored, r.args.Mode, (*weigher)(r)); err != nil {
			return ref.ErrKeyChange()
		}
		stays = !slices.ContainsFunc(targets[s.Change.Target], func(s shard.Shard) bool { return s.Number != home })
	}
	if node, shards, ok := r.oneNode(s, targets); ok && stays {
		return r.runWhole(p, p.Rewrite, node, r.nameAll(s, shards))
	}
	if s.Anchor < 0 || s.Change.Limited || !stays {
		return r.Lease.Atomically(r.task, func() error {
			return r.atOneTime(isClocked(p), func() error { return r.changeFound(s, home) })
		})
	}
	var parts []part
	for _, to := range targets[s.Anchor] {
		parts = append(parts, r.newPart(to.Node, r.beside(s, to), p.Rewrite))
	}
	return r.runWrites(p, parts)
}

// changeFound locks the rows that a change needs by a query, and then names them.
// Unless home is -1, they must all be in that shard.
func (r *Runner) changeFound(s *plan.Spread, home int) error {
	c, ref := s.Change, s.Refs[s.Change.Target]
	identity := ref.Table.Identity()
	if c.Find == nil || identity == nil || r.parent != nil {
		return wire.Refusef("this change of %s needs a primary key, and new values that come from the row itself; or give the shard key one value", ref.Rule)
	}
	columns := slices.Concat([]*schema.Column{ref.Key.Column}, identity)
	items := make([]string, len(columns))
	for i, column := range columns {
		items[i] = scan.QuoteName(ref.Label) + "." + scan.QuoteName(column.Name)
	}
	rows, err := r.values("SELECT "+strings.Join(items, ",")+c.Find.Text(&r.args)+" FOR UPDATE", c.Ignores)
	if err != nil {
		return err
	}
	// A join can find a row twice, and it must change once.
	seen := map[string]bool{}
	var keys, named []string
	for _, row := range rows {
		literals := make([]string, len(row))
		for i, v := range row {
			literals[i] = r.literal(v)
		}
		if number, err := r.placeFound(ref, row[0]); home >= 0 && (err != nil || number != home) {
			return ref.ErrKeyChange()
		}
		if name := strings.Join(literals, ","); !seen[name] {
			seen[name], keys, named = true, append(keys, literals[0]), append(named, "("+strings.Join(literals[1:], ",")+")")
		}
	}
	step := rowsPerChange
	if c.Singly {
		step = 1
	}
	for from := 0; from == 0 || from < len(named); from += step {
		to := min(from+step, len(named))
		condition := "FALSE"
		if to > from {
			condition = keyIn(ref.Key.Column, keys[from:to]) + " AND (" + quoteAll(identity) + ") IN (" + strings.Join(named[from:to], ",") + ")"
		}
		request := wire.Request{Binary: r.args.Binary}
		c.Head.Append(&request, &r.args, nil)
		request.SQL = append(request.SQL, " WHERE "+condition...)
		c.Tail.Append(&request, &r.args, nil)
		if err := r.nest(request, r.into, (*Runner).runNested); err != nil {
			return err
		}
	}
	return nil
}

// keyIn is a condition on the key that prunes, and that also holds for NULL.
func keyIn(key *schema.Column, values []string) string {
	name := scan.QuoteName(key.Name)
	if slices.Contains(values, "NULL") {
		return "(" + name + " IN (" + strings.Join(values, ",") + ") OR " + name + " IS NULL)"
	}
	return name + " IN (" + strings.Join(values, ",") + ")"
}

// literal writes a value that a server gave, in a form that can prune where there is one.
func (r *Runner) literal(v shard.Value) string {
	if v.Kind == shard.String && scan.IsASCII(v.Data) {
		return string(r.args.Mode.AppendQuoted(nil, v.Data))
	}
	return string(plan.AppendLiteral(nil, v))
}

// placeFound places a value that a server gave, in UTF-8.
func (r *Runner) placeFound(ref *plan.Ref, v shard.Value) (int, error) {
	if ref.Rule.Dated() && v.Kind == shard.String && len(v.Data) > len("2006-01-02") {
		v.Data = v.Data[:len("2006-01-02")]
	}
	return ref.Key.Place(v, shard.Stored, scan.Mode{}, utf8Weigher{r})
}
