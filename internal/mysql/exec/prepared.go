package exec

import (
	"bytes"
	"cmp"
	"time"
	"unique"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// descriptionLifetime bounds how long a prepare is answered without a server,
// and so how long DDL that bypassed the proxy goes unseen by it.
const descriptionLifetime = 10 * time.Second

// A Prepared is a client's prepared statement. It belongs to no connection.
type Prepared struct {
	wire.Execute
	SQL      []byte
	settings *backend.Settings // when it was prepared
	columns  int
	planned  *planned // the latest
	cursor   uint32   // the server's statement, while it has a cursor open
}

type descriptionKey struct {
	profile  backend.Profile
	settings unique.Handle[string]
	sql      string
}

type described struct {
	*backend.Description
	sql     []byte
	schema  uint64
	expires time.Duration
}

func (r *Runner) descriptionKey(sql []byte, settings *backend.Settings) descriptionKey {
	return descriptionKey{r.Lease.Profiles[r.Cluster.Default], settings.ID, string(sql)}
}

// Prepare answers COM_STMT_PREPARE, and gives the statement the number id.
func (r *Runner) Prepare(id uint32, sql []byte) (*Prepared, error) {
	if err := r.Settle(r.Config.PoolWaitTimeout); err != nil {
		return nil, err
	}
	l, out := &r.Lease, &r.Out
	d := r.descriptions.entries[descriptionKey{l.Profiles[l.Default], l.Settings.ID, string(sql)}].value
	if d == nil || d.schema != r.Fleet.Schema.Load() || d.expires <= r.loop.Now() || l.Pinned() {
		r.beginAttempts()
		var err error
		for again := true; again; again = err != nil && r.retry(nil, err) {
			d, err = r.describe(sql)
		}
		if err != nil {
			r.rowCount = -1
			r.failWith(wire.AsError(err))
		}
		if r.release(err) != nil {
			return nil, err
		}
	}
	head := d.Prepared
	head.ID = id
	out.Build(head.Append)
	for i, definition := range d.Definitions {
		if out.Send(definition); i+1 == int(d.Params) || i+1 == len(d.Definitions) {
			out.EndColumns(0)
		}
	}
	return &Prepared{Execute: wire.Execute{ID: id, Params: make([]wire.Param, d.Params)}, SQL: d.sql, settings: l.Settings, columns: int(d.Columns)}, nil
}

func (r *Runner) describe(sql []byte) (*described, error) {
	d := &described{sql: bytes.Clone(sql), schema: r.Fleet.Schema.Load(), expires: r.loop.Now() + descriptionLifetime}
	r.prepared, r.renames, r.expendable = nil, r.renames[:0], true
	p, err := r.plan(r.scan(wire.Request{SQL: d.sql, Binary: true}))
	if err = cmp.Or(r.checkRules(p), err); err != nil {
		return nil, err
	}
	if p.Kind == plan.FanOut || p.Kind == plan.LockShards || p.Kind == plan.Explain || p.Kind == plan.Admin {
		d.Description = r.describeLocally(p)
		return d, nil
	}
	if d.Description, err = r.describeOnServer(p); err != nil {
		return nil, err
	}
	if size := len(sql); !r.Lease.Pinned() && size <= plan.MaxReusable && d.Warnings == 0 {
		for _, definition := range d.Definitions {
			size += len(definition)
		}
		r.descriptions.put(r.descriptionKey(sql, r.Lease.Settings), d, size)
	}
	return d, nil
}

func (r *Runner) describeOnServer(p *plan.Plan) (*backend.Description, error) {
	node := r.home(p)
	if r.render(nil); p.Spread != nil {
		models := make([]shard.Shard, len(p.Spread.Refs))
		for i, ref := range p.Spread.Refs {
			if ref.Rule != nil {
				models[i] = ref.Rule.Model
			}
		}
		n := nameAll(p.Spread.Refs, models...)
		r.names, r.renames = n.names, append(r.renames, n.renames...)
	}
	if p.Spread != nil || p.Presents {
		r.render(p.Rewrite)
	}
	c, err := r.Lease.Conn(r.task, node)
	if err != nil {
		return nil, err
	}
	defer r.land(r.task, c)
	if err := r.takeOff(c); err != nil {
		return nil, err
	}
	d, err := c.Describe(r.task, r.request.SQL)
	if err != nil {
		return nil, r.renames.Error(err)
	}
	for i, definition := range d.Definitions {
		d.Definitions[i] = r.renames.AppendColumn(nil, definition, c.Capabilities)
	}
	return d, nil
}

func (r *Runner) describeLocally(p *plan.Plan) *backend.Description {
	d := &backend.Description{}
	add := func(name string) {
		column := wire.TextColumn(name)
		d.Definitions = append(d.Definitions, column.Append(nil, r.Out.Capabilities))
	}
	for range r.args.ParamCount() {
		add("?")
		d.Params++
	}
	if p.Kind == plan.Explain {
		for _, name := range plan.ExplainColumns {
			add(name)
			d.Columns++
		}
	}
	return d
}

// Execute runs a statement whose parameters have been read.
func (r *Runner) Execute(s *Prepared) error {
	r.CloseCursor(s)
	r.prepared = s
	err := r.run(r.scan(wire.Request{SQL: s.SQL, Binary: true, Params: s.Params}))
	if err != nil || s.columns > 0 && s.columns != r.outcome.Columns { // its table may have changed
		r.descriptions.remove(r.descriptionKey(s.SQL, s.settings))
	}
	return err
}
