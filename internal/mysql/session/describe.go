package session

import (
	"bytes"
	"slices"
	"time"
	"unique"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/engine"
	"github.com/carpooldb/carpool/internal/mysql/observe/stats"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
)

// descriptionLifetime bounds how long a prepare is answered without a server, and so how long DDL that bypassed the
// proxies goes unseen by it.
const descriptionLifetime = 10 * time.Second

// A description is the answer to COM_STMT_PREPARE, which clients with the same account and settings can share.
type description struct {
	*backend.Description
	sql     []byte
	schema  uint64 // the count of DDL when it was made
	expires time.Duration
}

type descriptionScope struct {
	profile  backend.Profile
	settings unique.Handle[string]
}

func (s *session) descriptionScope(settings *backend.Settings) descriptionScope {
	return descriptionScope{s.state.Profiles[s.conns.Default()], settings.ID}
}

// describe returns the parameters and columns of a statement that the client prepares.
func (e *executor) describe(sql []byte) (*description, error) {
	s := e.session
	scope, schema := s.descriptionScope(s.state.Settings), s.host.fleet.Schema.Load()
	// A pinned client may have a temporary table or a role, which others lack.
	shareable := !s.state.Pins.Any()
	if d := e.shared.descriptions.Get(scope, sql); shareable && d != nil && d.schema == schema && s.loop.Now() < d.expires {
		return d, nil
	}

	d := &description{sql: bytes.Clone(sql), schema: schema, expires: s.loop.Now() + descriptionLifetime}
	e.expendable = true
	if err := e.scan(wire.Request{SQL: d.sql, Binary: true}, s.state.Settings); err != nil {
		return nil, err
	}
	e.retries.start(s)
	var err error
	for again := true; again; again = err != nil && e.retries.again(e.task, s, nil, e.gateway.Activity(), err) {
		d.Description, err = e.attemptDescription()
	}
	e.ended.Shape = stats.Shape{}
	if err != nil {
		s.state.RecordFailure(wire.AsError(err), state.Warnings{})
	} else if shareable && len(sql) <= plan.MaxReusable && d.Warnings == 0 {
		size := len(sql)
		for _, definition := range d.Definitions {
			size += len(definition)
		}
		e.shared.descriptions.Put(scope, sql, d, size)
	}
	return d, s.endCommand(err)
}

func (e *executor) attemptDescription() (*backend.Description, error) {
	p, err := e.plan(nil, true)
	if err != nil {
		return nil, err
	}
	if p.Kind != plan.FanOut && p.Kind != plan.LockShards && p.Kind != plan.Explain && p.Kind != plan.Admin {
		return e.gateway.Describe(e.task, e.binder.ModelQuery(engine.Statement{Plan: p, Text: &e.text}))
	}
	// No server would take these as they are.
	d := &backend.Description{}
	names := slices.Repeat([]string{"?"}, e.text.ParamCount())
	d.Params = uint16(len(names))
	if p.Kind == plan.Explain {
		names = append(names, plan.ExplainColumns...)
		d.Columns = uint16(len(plan.ExplainColumns))
	}
	d.Definitions = reply.TextHeader(names, true, e.session.out.Capabilities).Definitions
	return d, nil
}

// writeTo answers the prepare, and gives the statement the number id.
func (d *description) writeTo(out *reply.Writer, id uint32) {
	head := d.Prepared
	head.ID = id
	out.Build(head.Append)
	for i, definition := range d.Definitions {
		out.Send(definition)
		if i+1 == int(d.Params) || i+1 == len(d.Definitions) {
			out.EndColumns(0)
		}
	}
}
