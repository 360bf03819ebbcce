package session

import (
	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/engine/planner"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// These limit one client's prepared statements. The count is a server's default for all its clients together.
const (
	maxStatements     = 16382
	maxStatementBytes = 64 << 20 // or max_packet, if that is more
	bytesPerStatement = 192
	bytesPerParam     = 32
	// ownShare is what a client's statements may take without counting against the process's budget.
	ownShare = 256 << 10
)

// A preparedStatement belongs to its client, and is prepared on whichever connection comes to run it.
type preparedStatement struct {
	wire.Execute // the latest
	sql          []byte
	reading      *backend.Settings // those of when it was prepared
	columns      int
	planned      *planner.Planned // the latest
	cursor       gateway.Cursor
	// failure is that of long data, which has no reply. So every execution reports it, until a reset.
	failure error
}

func (p *preparedStatement) size() int {
	return bytesPerStatement + len(p.sql) + bytesPerParam*len(p.Params)
}

// preparedStatements are those of one client, and the memory that they take.
type preparedStatements struct {
	byID     map[uint32]*preparedStatement
	latestID uint32
	// latest is what wire.LatestStatement stands for, or 0.
	latest          uint32
	bytes, longData int
	memory          netloop.Claim
}

func (ps *preparedStatements) clear() {
	ps.byID = nil
	ps.latest = 0
	ps.bytes = 0
	ps.longData = 0
	ps.giveBack()
}

// take makes room for so many more bytes.
func (ps *preparedStatements) take(more int) error {
	if !ps.memory.Use(max(ps.bytes+ps.longData+more-ownShare-ps.memory.Used(), 0)) {
		return wire.Errorf(wire.CodeOutOfResources, "carpool: there is no memory for more prepared statements or long data (memory_limit)")
	}
	return nil
}

func (ps *preparedStatements) giveBack() {
	ps.memory.Set(min(max(ps.bytes+ps.longData-ownShare, 0), ps.memory.Used()))
}

// reserve makes room for another statement. Its parameters are not known yet, so they count against the next.
func (ps *preparedStatements) reserve(sql []byte, cfg *config.MySQL) error {
	if limit := max(maxStatementBytes, cfg.MaxPacket); len(ps.byID) >= maxStatements || ps.bytes+len(sql) > limit {
		return wire.Errorf(wire.CodeTooManyStatements, "carpool: a client can keep %d prepared statements, of %d bytes in all; close some", maxStatements, limit)
	}
	return ps.take(bytesPerStatement + len(sql))
}

// add numbers a statement.
func (ps *preparedStatements) add(p *preparedStatement) {
	ps.latestID++
	for ps.latestID == 0 || ps.latestID == wire.LatestStatement || ps.byID[ps.latestID] != nil {
		ps.latestID++
	}
	p.ID = ps.latestID
	p.cursor.Statement = p.ID
	if ps.byID == nil {
		ps.byID = map[uint32]*preparedStatement{}
	}
	ps.byID[p.ID] = p
	ps.bytes += p.size()
	if p.reading.Mode.MariaDB {
		ps.latest = p.ID
	}
}

func (ps *preparedStatements) find(id uint32) *preparedStatement {
	if id == wire.LatestStatement {
		return ps.byID[ps.latest]
	}
	return ps.byID[id]
}

func (ps *preparedStatements) remove(p *preparedStatement) {
	delete(ps.byID, p.ID)
	ps.bytes -= p.size()
	ps.dropValues(p)
}

func (ps *preparedStatements) addLongData(p *preparedStatement, fields *wire.Reader, cfg *config.MySQL) error {
	index := int(fields.Uint16())
	data := fields.Rest()
	switch {
	case fields.Err() != nil || index >= len(p.Params):
		return wire.Errorf(wire.CodeWrongArguments, "Incorrect arguments to mysqld_stmt_send_long_data")
	case ps.longData+len(data) > cfg.MaxPacket:
		return wire.Errorf(wire.CodePacketTooLarge, "carpool: long data is bigger than %d bytes in all (max_packet)", cfg.MaxPacket)
	}
	if err := ps.take(len(data)); err != nil {
		return err
	}
	param := &p.Params[index]
	if !param.Long {
		param.Long = true
		param.Value = []byte{}
	}
	param.Value = append(param.Value, data...)
	ps.longData += len(data)
	return nil
}

// dropValues keeps only the parameters' types.
func (ps *preparedStatements) dropValues(p *preparedStatement) {
	for i := range p.Params {
		param := &p.Params[i]
		if param.Long {
			ps.longData -= len(param.Value)
		}
		param.Long = false
		param.Value = nil
	}
	ps.giveBack()
}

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
	if failure := p.failure; failure != nil {
		if wire.HasCode(failure, wire.CodeOutOfResources) { // That passes, and drivers do not reset a statement after it.
			p.failure = nil
		}
		return failure
	}
	if p.Parse(argument) != nil {
		return errMalformed
	}
	s.closeCursor(p)
	if err := s.executor.scan(wire.Request{SQL: p.sql, Binary: true, Params: p.Params}, p.reading); err != nil {
		return err
	}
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
