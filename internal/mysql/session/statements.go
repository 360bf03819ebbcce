package session

import (
	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/exec"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// Limits of one client's prepared statements. The count is a server's default for all its clients.
const (
	maxStatements     = 16382
	maxStatementBytes = 64 << 20 // or max_packet, if that is more
	bytesPerStatement = 192
	bytesPerParam     = 32
)

// statements are a client's prepared statements.
type statements struct {
	byID     map[uint32]*statement
	latestID uint32
	// latest is what wire.LatestStatement stands for, or 0.
	latest          uint32
	bytes, longData int
	shared          *allowance
	part            int // of shared
}

type statement struct {
	*exec.Prepared
	// failure is that of long data, which has no reply, so every execute reports it until a reset.
	failure error
}

func (s *statement) size() int { return bytesPerStatement + len(s.SQL) + bytesPerParam*len(s.Params) }

func (ss *statements) clear() {
	ss.byID, ss.latest, ss.bytes, ss.longData = nil, 0, 0, 0
	ss.giveBack()
}

// take makes room for so many more bytes.
func (ss *statements) take(more int, cfg *config.MySQL) error {
	if limit := sharedLimit(cfg); !ss.shared.resize(&ss.part, max(ss.bytes+ss.longData+more-ownShare, 0), limit) {
		return wire.Errorf(wire.CodeOutOfResources, "carpool: all clients' prepared statements and long data can have %d bytes (max_packet)", limit)
	}
	return nil
}

func (ss *statements) giveBack() {
	ss.shared.resize(&ss.part, min(max(ss.bytes+ss.longData-ownShare, 0), ss.part), 0)
}

func (ss *statements) prepare(r *exec.Runner, sql []byte) error {
	ss.latest = 0
	if limit := max(maxStatementBytes, r.Config.MaxPacket); len(ss.byID) >= maxStatements || ss.bytes+len(sql) > limit {
		return wire.Errorf(wire.CodeTooManyStatements, "carpool: a client can keep %d prepared statements, of %d bytes in all; close some", maxStatements, limit)
	}
	// Its parameters are not known until it has been answered, so they count against the next.
	if err := ss.take(bytesPerStatement+len(sql), r.Config); err != nil {
		return err
	}
	for ss.latestID++; ss.latestID == 0 || ss.latestID == wire.LatestStatement || ss.byID[ss.latestID] != nil; {
		ss.latestID++
	}
	prepared, err := r.Prepare(ss.latestID, sql)
	if err != nil {
		ss.giveBack()
		return err
	}
	if ss.byID == nil {
		ss.byID = map[uint32]*statement{}
	}
	s := &statement{Prepared: prepared}
	ss.byID[ss.latestID] = s
	if ss.bytes += s.size(); r.Lease.Settings.Mode.MariaDB {
		ss.latest = ss.latestID
	}
	return nil
}

// serve answers a command that names a statement.
func (ss *statements) serve(r *exec.Runner, command wire.Command, argument []byte) error {
	fields := wire.NewReader(argument)
	id := fields.Uint32()
	s := ss.byID[id]
	if id == wire.LatestStatement {
		s = ss.byID[ss.latest]
	}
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
		if s.failure == nil {
			s.failure = ss.addLongData(s, &fields, r.Config)
		}
	case command == wire.ComFetch:
		if rows := fields.Uint32(); fields.Err() == nil {
			return r.Fetch(s.Prepared, rows)
		}
		return errMalformed
	case command == wire.ComResetStatement:
		s.failure = nil
		ss.dropValues(s)
		r.CloseCursor(s.Prepared)
		return r.Ping()
	default:
		delete(ss.byID, s.ID)
		ss.bytes -= s.size()
		ss.dropValues(s)
		r.CloseCursor(s.Prepared)
	}
	return nil
}

func (ss *statements) addLongData(s *statement, fields *wire.Reader, cfg *config.MySQL) error {
	param, data := int(fields.Uint16()), fields.Rest()
	switch {
	case fields.Err() != nil || param >= len(s.Params):
		return wire.Errorf(wire.CodeWrongArguments, "Incorrect arguments to mysqld_stmt_send_long_data")
	case ss.longData+len(data) > cfg.MaxPacket:
		return wire.Errorf(wire.CodePacketTooLarge, "carpool: long data is bigger than %d bytes in all (max_packet)", cfg.MaxPacket)
	}
	if err := ss.take(len(data), cfg); err != nil {
		return err
	}
	p := &s.Params[param]
	if !p.Long {
		p.Long, p.Value = true, []byte{}
	}
	p.Value = append(p.Value, data...)
	ss.longData += len(data)
	return nil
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
	ss.giveBack()
}
