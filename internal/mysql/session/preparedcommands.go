package session

import (
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// prepare answers COM_STMT_PREPARE.
func (s *session) prepare(sql []byte) error {
	s.statements.latest = 0
	if err := s.statements.reserve(sql, s.generation.config); err != nil {
		return err
	}
	d, err := s.executor.describe(sql)
	if err != nil {
		s.statements.giveBack()
		return err
	}
	p := &preparedStatement{sql: d.sql, reading: s.state.Settings, columns: int(d.Columns)}
	p.Params = make([]wire.Param, d.Params)
	s.statements.add(p)
	d.writeTo(&s.out, p.ID)
	return nil
}

// servePrepared answers a command that names a prepared statement.
func (s *session) servePrepared(t *netloop.Task, command wire.Command, argument []byte) error {
	fields := wire.NewReader(argument)
	id := fields.Uint32()
	p := s.statements.find(id)
	hasReply := command != wire.ComCloseStatement && command != wire.ComSendLongData
	switch {
	case p == nil && !hasReply:
		return nil
	case fields.Err() != nil:
		return errMalformed
	case p == nil:
		return wire.Errorf(wire.CodeUnknownStatement, "Unknown prepared statement handler (%d)", id)
	}
	switch command {
	case wire.ComExecute:
		return s.execute(p, argument)
	case wire.ComSendLongData:
		if p.failure == nil {
			p.failure = s.statements.addLongData(p, &fields, s.generation.config)
		}
	case wire.ComFetch:
		rows := fields.Uint32()
		if fields.Err() != nil {
			return errMalformed
		}
		return s.endCommand(s.executor.gateway.Fetch(t, &p.cursor, rows, &s.out))
	case wire.ComResetStatement:
		p.failure = nil
		s.statements.dropValues(p)
		s.closeCursor(p)
		s.answerOK()
	default:
		s.statements.remove(p)
		s.closeCursor(p)
	}
	return nil
}

func (s *session) execute(p *preparedStatement, argument []byte) error {
	defer s.statements.dropValues(p)
	if p.failure != nil {
		return p.failure
	}
	if p.Parse(argument) != nil {
		return errMalformed
	}
	s.closeCursor(p)
	s.executor.scan(wire.Request{SQL: p.sql, Binary: true, Params: p.Params}, p.reading)
	sent, err := s.executor.run(p)
	if err != nil || p.columns > 0 && p.columns != sent.Columns { // Its table may have changed.
		s.executor.shared.descriptions.Remove(s.descriptionScope(p.reading), p.sql)
	}
	return err
}

func (s *session) closeCursor(p *preparedStatement) {
	if s.executor.gateway.CloseCursor(&p.cursor) {
		s.disconnect(s.release(), nil)
	}
}
