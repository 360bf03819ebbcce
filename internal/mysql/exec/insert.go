package exec

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/reply"
)

// maxPartParams leaves room under the protocol's limit for one more row.
const maxPartParams = 60000

func (r *Runner) newInsertion(p *plan.Plan) *insertion {
	return &insertion{Runner: r, Insert: p.Spread.Insert, statement: p, ref: p.Spread.Refs[0]}
}

func (r *Runner) insert(p *plan.Plan) error {
	in := r.newInsertion(p)
	if err := in.checkGrant(); err != nil {
		return err
	}
	run := func() error {
		return r.atOneTime(p.Spread.Clocked && (in.Select != nil || len(in.Rows) > 1 || in.ref.Rule.Dated()), in.run)
	}
	if in.Select != nil {
		return r.Lease.Atomically(r.task, run)
	}
	return run()
}

type inserter struct {
	profile backend.Profile
	rule    *shard.Rule
}

// checkGrant keeps an account that may not insert from using up ids or creating shards.
func (in *insertion) checkGrant() error {
	l, rule := &in.Lease, in.ref.Rule
	who := inserter{l.Profiles[l.Default], rule}
	if !rule.Dated() && in.ref.Table.AutoIncrement() == nil || in.loop.Now() < in.inserters.entries[who].value {
		return nil
	}
	defer l.Settle()
	c, err := l.Conn(in.task, l.Default)
	if err != nil {
		return err
	}
	d, err := c.Prepare(in.task, []byte("INSERT INTO "+rule.Model.Quoted+" VALUES ()"), c.Settings)
	if err != nil {
		return reply.Renames{renameOf(in.ref, rule.Model.Table)}.Error(err)
	}
	if c.CloseStatement(d.ID); !l.Pinned() { // which a role would be
		in.inserters.put(who, in.loop.Now()+descriptionLifetime, 1)
	}
	return nil
}

func (in *insertion) run() (err error) {
	if err := in.readRows(); err != nil {
		return err
	}
	var unusedFrom uint64
	id := in.ref.Table.AutoIncrement()
	if id != nil {
		if unusedFrom, err = in.number(id); err != nil {
			return err
		}
	}
	if in.ref.Key == nil {
		return in.toEveryCopy(in.statement, in.ref, !in.VolatileTail, in.toCopy)
	}
	if err := in.place(); err != nil {
		return err
	}
	if id != nil {
		if err := in.checkIDs(id, unusedFrom); err != nil {
			return err
		}
	}
	in.Lease.Settle()
	return in.send()
}

func (in *insertion) toCopy(node int) error {
	for i := range in.rows {
		in.rows[i].shard = in.ref.Rule.CopyOn(node)
	}
	if node == in.Cluster.Default {
		return in.send()
	}
	parts, _ := in.parts()
	return in.runSilently(in.statement, parts, nil)
}

// parts returns the statements, and the rows of each. Rows go one by one where the client must be told which were inserted.
func (in *insertion) parts() (parts []part, rowsOf [][]int) {
	singly := in.Conditional && (in.Returns || slices.ContainsFunc(in.rows, func(row newRow) bool { return row.generated }))
	var bodies []*wire.Request
	open := map[int]int{}
	for i := range in.rows {
		to := in.rows[i].shard
		at, ok := open[to.Number]
		if ok && !singly && len(bodies[at].Params) < maxPartParams && (in.Select == nil || len(bodies[at].SQL) < insertChunk) {
			bodies[at].SQL = append(bodies[at].SQL, ',')
		} else {
			at, open[to.Number] = len(parts), len(parts)
			bodies = append(bodies, &wire.Request{Binary: in.args.Binary})
			parts, rowsOf = append(parts, in.partFor(to, in.Head, bodies[at])), append(rowsOf, nil)
		}
		rowsOf[at] = append(rowsOf[at], i)
		in.appendRow(bodies[at], &in.rows[i])
	}
	return parts, rowsOf
}

func (in *insertion) partFor(to shard.Shard, head *plan.Template, rows *wire.Request) part {
	n := nameAll([]*plan.Ref{in.ref}, to)
	return part{node: to.Node, naming: n, binary: in.args.Binary, write: func(request *wire.Request) {
		head.Append(request, &in.args, n.names)
		request.SQL, request.Params = append(request.SQL, rows.SQL...), append(request.Params, rows.Params...)
		in.Tail.Append(request, &in.args, n.names)
	}}
}

func (in *insertion) appendRow(r *wire.Request, row *newRow) {
	r.SQL = append(r.SQL, '(')
	for i, c := range row.cells {
		if i > 0 {
			r.SQL = append(r.SQL, ',')
		}
		switch {
		case c.IsID && row.generated && r.Binary: // so that the prepared statement can be used again
			r.SQL = append(r.SQL, '?')
			r.Params = append(r.Params, wire.Param{Type: wire.TypeLongLong, Unsigned: true, Value: binary.LittleEndian.AppendUint64(nil, row.id)})
		case c.spelled:
			r.SQL = append(r.SQL, c.value.Data...)
		case c.known:
			r.SQL = append(r.SQL, in.literal(c.value)...)
		case c.IsDefault:
			r.SQL = append(r.SQL, "DEFAULT"...)
		default:
			c.SQL.Append(r, &in.args, nil)
		}
	}
	r.SQL = append(r.SQL, ')')
}

func (in *insertion) send() error {
	t := in.top().written
	parts, rowsOf := in.parts()
	if len(parts) == 0 { // the server still checks the statement, and describes what it returns
		parts, rowsOf = []part{in.partFor(in.ref.Rule.Model, in.Empty, &wire.Request{})}, [][]int{nil}
	}
	if err := in.runWrites(in.statement, parts); err != nil {
		return err
	}
	var duplicates, last uint64
	returned := map[int]bool{}
	for _, at := range t.returned.parts {
		returned[at] = true
	}
	for at, one := range parts {
		rows := rowsOf[at]
		if numbers := counts.FindAll(one.end.Info, -1); len(numbers) > 1 {
			n, _ := shard.Whole(shard.Value{Kind: shard.Number, Data: numbers[1]})
			duplicates += n
		} else if one.end.AffectedRows != 1 && in.Resolves {
			duplicates++
		}
		for _, i := range rows {
			// A server reports the id of the row that it inserted, or else of the one that it updated.
			inserted := !in.Conditional || one.end.InsertID == in.rows[i].id || in.Returns && returned[at] && in.Ignores
			if in.rows[i].generated && inserted && (t.generated == 0 || in.rows[i].id < t.generated) {
				t.generated = in.rows[i].id
			}
			if i == len(in.rows)-1 {
				last = one.end.InsertID
			}
		}
	}
	if t.InsertID = cmp.Or(t.generated, last, t.InsertID); len(in.rows) > 1 || in.Select != nil {
		t.Info = fmt.Appendf(nil, "Records: %d  Duplicates: %d  Warnings: %d", len(in.rows), duplicates, in.warningsNoted())
	}
	t.returned.reorder(rowsOf)
	return nil
}
