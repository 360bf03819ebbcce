package session

import (
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

var (
	errMalformed  = wire.Errorf(wire.CodeMalformedPacket, "Malformed communication packet")
	errOutOfOrder = wire.Errorf(wire.CodeOutOfOrder, "Got packets out of order")
)

// serve reads one command and answers it.
func (s *session) serve(t *netloop.Task) {
	defer s.giveBackRoom()
	if err := s.read(t); err != nil {
		s.refuse(err)
		return
	}
	s.commands.Add(1)
	t.Interrupt = nil
	message := s.runner.Command
	if err := s.dispatch(t, wire.Command(message[0]), message[1:]); err != nil {
		s.Out.Error(wire.AsError(err))
	}
}

func (s *session) read(t *netloop.Task) (err error) {
	header, err := s.Out.Await(t, wire.HeaderSize)
	if err != nil {
		return err
	}
	length, seq := wire.Header(header)
	switch s.Out.Seq = seq + 1; {
	case seq != 0:
		return errOutOfOrder
	case length == 0:
		return errMalformed
	}
	limit := s.era.Config.MaxPacket
	if length > ownShare && length <= limit {
		if length == wire.MaxChunk { // its length is not known yet, and two who each had half could wait for each other
			length = limit
		}
		if err := s.awaitRoom(t, length); err != nil {
			return err
		}
	}
	if s.runner.Command, err = s.Out.ReadInto(t, s.runner.Command, limit); s.room > 0 {
		s.host.commands.resize(&s.room, len(s.runner.Command), 0)
	}
	if wire.HasCode(err, wire.CodePacketTooLarge) {
		return wire.Errorf(wire.CodePacketTooLarge, "Got a packet bigger than %d bytes (carpool: max_packet)", limit)
	}
	return err
}

// awaitRoom leaves a long command unread until the allowance has room for it.
func (s *session) awaitRoom(t *netloop.Task, size int) error {
	cfg, commands := s.era.Config, &s.host.commands
	limit := sharedLimit(cfg)
	t.Interrupt = nil
	if commands.freed.Await(t, s.loop.Now()+cfg.PoolWaitTimeout, func() bool { return commands.resize(&s.room, size, limit) }) {
		return nil
	}
	return wire.Errorf(wire.CodeOutOfResources, "carpool: other clients' long commands filled their %d bytes for %v (max_packet, pool_wait_timeout)", limit, cfg.PoolWaitTimeout)
}

func (s *session) giveBackRoom() {
	if s.room > 0 {
		s.runner.DropCommand()
		s.host.commands.resize(&s.room, 0, 0)
	}
}

func (s *session) dispatch(t *netloop.Task, command wire.Command, argument []byte) error {
	r := s.runner
	switch command {
	case wire.ComQuery:
		return r.Query(argument)
	case wire.ComPrepare:
		return s.statements.prepare(r, argument)
	case wire.ComExecute, wire.ComSendLongData, wire.ComFetch, wire.ComResetStatement, wire.ComCloseStatement:
		return s.statements.serve(r, command, argument)
	case wire.ComQuit:
		s.Out.Close(errQuit)
		return nil
	case wire.ComPing:
		return r.Ping()
	case wire.ComInitDB:
		return r.InitDB(argument)
	case wire.ComFieldList:
		return r.FieldList(argument)
	case wire.ComStatistics:
		return r.Statistics()
	case wire.ComProcessKill:
		fields := wire.NewReader(argument)
		return r.Kill(fields.Uint32())
	case wire.ComSetOption:
		return s.setOption(argument)
	case wire.ComResetConnection:
		s.statements.clear()
		return r.Reset()
	case wire.ComChangeUser:
		if err := s.changeUser(t, argument); err != nil {
			s.refuse(err)
		}
		return nil
	}
	return wire.Errorf(wire.CodeUnknownCommand, "Unknown command (carpool does not serve command %d)", command)
}

func (s *session) setOption(argument []byte) error {
	const multiStatementsOn, multiStatementsOff = "\x00\x00", "\x01\x00"
	switch string(argument) {
	case multiStatementsOn:
		s.Out.Capabilities |= wire.CapMultiStatements
	case multiStatementsOff:
		s.Out.Capabilities &^= wire.CapMultiStatements
	default:
		return wire.Errorf(wire.CodeUnknownCommand, "Unknown command")
	}
	s.Out.End(wire.OK{Status: s.Out.Status})
	return nil
}
