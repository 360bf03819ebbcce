package session

import (
	"github.com/carpooldb/carpool/internal/mysql/exec"
	"github.com/carpooldb/carpool/internal/mysql/wire"
)

// Limits of one client's prepared statements. The count is a server's default for all its clients.
const (
	maxStatements     = 16382
	maxStatementBytes = 64 << 20 // or max_packet, if that is more
	bytesPerParam     = 32
)

// statements are a client's prepared statements.
type statements struct {
	byID     map[uint32]*statement
	latestID uint32
	bytes    int
	longData int
}

type statement struct {
	*exec.Prepared
	// failure is that of long data, which has no reply, so the next execute reports it.
	failure error
}

func (s *statement) size() int { return len(s.SQL) + bytesPerParam*len(s.Params) }

func (ss *statements) clear() { *ss = statements{latestID: ss.latestID} }

func (ss *statements) prepare(r *exec.Runner, sql []byte) error {
	if limit := max(maxStatementBytes, r.Config.MaxPacket); len(ss.byID) >= maxStatements || ss.bytes+len(sql) > limit {
		return wire.Errorf(wire.CodeTooManyStatements, "carpool: a client can keep %d prepared statements, of %d bytes in all; close some", maxStatements, limit)
	}
	for ss.latestID++; ss.latestID == 0 || ss.byID[ss.latestID] != nil; {
		ss.latestID++
	}
	prepared, err := r.Prepare(ss.latestID, sql)
	if err != nil {
		return err
	}
	if ss.byID == nil {
		ss.byID = map[uint32]*statement{}
	}
	s := &statement{Prepared: prepared}
	ss.byID[ss.latestID] = s
	ss.bytes += s.size()
	return nil
}

// serve answers a command that names a statement.
func (ss *statements) serve(r *exec.Runner, command wire.Command, argument []byte) error {
	fields := wire.NewReader(argument)
	id := fields.Uint32()
	s := ss.byID[id]
	switch {
	case s == nil && (command == wire.ComCloseStatement || command == wire.ComSendLongData): // which have no reply
	case fields.Err() != nil:
		return errMalformed
	case s == nil:
		return wire.Errorf(wire.CodeUnknownStatement, "Unknown prepared statement handler (%d)", id)
	case command == wire.ComExecute:
		defer ss.dropValues(s)
		if s.failure != nil {
			return s.failure
		}
		if s.Parse(argument) != nil {
			return errMalformed
		}
		return r.Execute(s.Prepared)
	case command == wire.ComSendLongData:
		ss.addLongData(s, int(fields.Uint16()), fields.Rest(), r.Config.MaxPacket)
	case command == wire.ComFetch:
		return r.Fetch(s.Prepared, fields.Uint32())
	default:
		ss.dropValues(s)
		if r.CloseCursor(s.Prepared); command == wire.ComResetStatement {
			return r.Ping()
		}
		ss.bytes -= s.size()
		delete(ss.byID, id)
	}
	return nil
}

func (ss *statements) addLongData(s *statement, param int, data []byte, limit int) {
	switch {
	case s.failure != nil:
	case param >= len(s.Params):
		s.failure = wire.Errorf(wire.CodeWrongArguments, "Incorrect arguments to mysqld_stmt_send_long_data")
	case ss.longData+len(data) > limit:
		s.failure = wire.Errorf(wire.CodePacketTooLarge, "carpool: long data is bigger than %d bytes in all (max_packet)", limit)
	default:
		p := &s.Params[param]
		if !p.Long {
			p.Long, p.Value = true, []byte{}
		}
		p.Value = append(p.Value, data...)
		ss.longData += len(data)
	}
}

// dropValues keeps only the parameters' types.
func (ss *statements) dropValues(s *statement) {
	for i := range s.Params {
		p := &s.Params[i]
		if p.Long {
			ss.longData -= len(p.Value)
		}
		p.Long, p.Value = false, nil
	}
	s.failure = nil
}
