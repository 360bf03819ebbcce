package engine

import (
	"bytes"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/engine/planner"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// maxRestatedText bounds a statement on tables with rules that the client has computed.
const maxRestatedText = 1 << 20

// bindIndirect is for a statement in whose place another text may run.
func (b *Binder) bindIndirect(t *netloop.Task, s Statement) (Operator, error) {
	indirect, args := s.Plan.Indirect, &s.Text.Args
	restater := b.restater(s)
	source := TextSource{Indirect: indirect, Args: args, Values: b.valueReader(s), Placer: b.Placer, Charset: s.Text.Reading.Text("character_set_client")}
	switch indirect.Verb {
	case plan.PrepareText:
		return &PrepareText{Source: source, Restater: restater, Session: b.Session, OnServer: *b.bindPassThrough(s), Check: b.checkPreparable}, nil
	case plan.ExecuteImmediate:
		return &ExecuteText{Source: source, Restater: restater, OnServer: func() (Operator, error) { return b.bindDirect(t, s) }}, nil
	case plan.ExecuteText:
		kept, ok := b.Session.Prepared[indirect.Name]
		if !ok || !b.Session.Pins.Has(preparedPin(indirect.Name)) {
			return b.bindDirect(t, s)
		}
		if kept.Reading.ReadingID != s.Text.Reading.ReadingID {
			return nil, wire.Refusef("%s was prepared with another database, sql_mode or character set; prepare it again", indirect.Name)
		}
		return &ExecuteText{Source: source, Restater: restater, Kept: kept.SQL}, nil
	case plan.ExpandViews:
		if err := b.checkExpandable(s); err != nil {
			return nil, err
		}
		return &ExpandViews{Restater: restater, Request: indirect.Text.Render(args, nil)}, nil
	case plan.CreateLike:
		return &CreateLike{Restater: restater, Copy: indirect.Copy, Args: args, Charset: source.Charset}, nil
	case plan.CreateFromQuery:
		if !indirect.Copy.Temporary && b.Session.Pins.Has(indirect.Copy.Pin) {
			return nil, wire.Refusef("the temporary table %s would get the new table's rows; drop it first", indirect.Copy.Pin.Name)
		}
		like := CreateLike{Restater: restater, Copy: indirect.Copy, Args: args, Charset: source.Charset}
		return &CreateFromQuery{Like: like, NewTableName: b.Services.newTableName}, nil
	case plan.RenameInTurn:
		return &RenameInTurn{Restater: restater, Renames: indirect.Renames}, nil
	case plan.SetStatement:
		return &SetStatement{Restater: restater, Session: b.Session, Set: []byte(indirect.Set.Text(args)), SQL: []byte(indirect.Text.Text(args))}, nil
	}
	return &AsQuery{Restater: restater, SQL: []byte(indirect.Text.Text(args))}, nil
}

// checkExpandable refuses a statement in whose session the queries of its views would mean something else.
func (b *Binder) checkExpandable(s Statement) error {
	indirect := s.Plan.Indirect
	for _, temporary := range b.Session.Pins.Names(plan.TemporaryTable) {
		if strings.Contains(indirect.ViewsText, temporary) {
			return wire.Refusef("the temporary table %s has the name of a view of a sharded table, or of a table in one; drop it first", temporary)
		}
	}
	for view, collation := range indirect.ViewCollations {
		if s.Text.Reading.Text("collation_connection") != collation {
			return wire.Refusef("the view %s reads a sharded table, and its strings need the collation_connection %s; "+
				"set that, or create the view again after SET NAMES utf8mb4", view, collation)
		}
	}
	return nil
}

func (b *Binder) restater(outer Statement) Restater {
	planText := func(t *netloop.Task, request wire.Request) (Statement, error) {
		text := &planner.Text{Account: outer.Text.Account, BeforeRouting: func() error {
			if len(request.SQL) > max(maxRestatedText, 2*len(outer.Text.Text)) {
				return wire.Refusef("a computed statement on a table with a rule can have %d bytes", maxRestatedText)
			}
			return nil
		}}
		text.Scan(t, wire.Request{SQL: bytes.Clone(request.SQL), Binary: outer.Text.Binary, Params: request.Params}, outer.Text.Reading, nil)
		planned, err := b.Services.Planner.Plan(t, text, nil)
		return Statement{Plan: planned.Plan, Text: text}, err
	}
	return Restater{Plan: planText, Bind: b.bindUnshared}
}

func (b *Binder) checkPreparable(t *netloop.Task, servers Servers, s Statement) error {
	if s.Plan.Sharded == nil {
		return nil
	}
	q := b.ModelQuery(s)
	q.Binary = true // So its question marks stay.
	return servers.Check(t, q)
}
