package batch

import (
	"bytes"
	"math/bits"
	"slices"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// RETURNING may give one write this much. A larger answer makes it run alone.
const maxReturnedRows, maxReturnedBytes = 1024, 64 << 10

// A writeStatement is one statement of a batch: a member's own, or an INSERT of several members' rows.
type writeStatement struct {
	members []*writeMember
	request wire.Request
	// failure is the server's error.
	failure error
}

func ownStatement(m *writeMember) *writeStatement {
	return &writeStatement{members: []*writeMember{m}, request: m.Request}
}

// combineInserts returns the statements for some members. Their order is free, since all are waiting at once.
func combineInserts(members []*writeMember, stepVaries bool) (statements []*writeStatement) {
	var groups [][]*writeMember
	for _, m := range members {
		if m.Head == nil || m.IDEffect == plan.UnknownID || m.IDEffect == plan.GeneratesID && stepVaries {
			statements = append(statements, ownStatement(m))
			continue
		}
		at := slices.IndexFunc(groups, func(group []*writeMember) bool { return group[0].combinesWith(m.Write) })
		if at < 0 {
			at = len(groups)
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], m)
	}
	for _, group := range groups {
		for len(group) > 0 {
			n := len(group)
			if group[0].Request.Binary { // Each size must be prepared, so only powers of two are used.
				n = 1 << (bits.Len(uint(n)) - 1)
			}
			statements = append(statements, insertOf(group[:n]))
			group = group[n:]
		}
	}
	return statements
}

// combinesWith reports whether two INSERTs can be one. A server gives consecutive ids to the rows of a statement only if
// it generates them all.
func (w *Write) combinesWith(other *Write) bool {
	sameForm := w.Request.Binary == other.Request.Binary && (!w.Request.Binary || bytes.Equal(w.Tuple, other.Tuple))
	return sameForm && w.IDEffect == other.IDEffect && bytes.Equal(w.Head, other.Head)
}

func insertOf(members []*writeMember) *writeStatement {
	if len(members) == 1 {
		return ownStatement(members[0])
	}
	request := wire.Request{SQL: bytes.Clone(members[0].Head), Binary: members[0].Request.Binary}
	for i, m := range members {
		if i > 0 {
			request.SQL = append(request.SQL, ',')
		}
		request.SQL = append(request.SQL, m.Tuple...)
		request.Params = append(request.Params, m.Request.Params...)
	}
	return &writeStatement{members: members, request: request}
}

// splitIfFailed returns the members' own statements if this one had several and failed, since nothing says whose fault that was.
func (s *writeStatement) splitIfFailed() (own []*writeStatement) {
	for i := 0; i < len(s.members) && s.failure != nil && len(s.members) > 1; i++ {
		own = append(own, ownStatement(s.members[i]))
	}
	return own
}

// asksForID reports whether only LAST_INSERT_ID() can tell if the statement has generated an id.
func (s *writeStatement) asksForID() bool { return s.members[0].IDEffect == plan.UnknownID }

// runStatements sends statements without waiting for each, and then reads their answers. It fails only if the
// transaction cannot go on.
func runStatements(t *netloop.Task, conn *backend.Conn, statements []*writeStatement) error {
	read := 0
	readUpTo := func(sent int) error {
		for ; read < sent; read++ {
			if err := statements[read].readAnswer(t, conn); err != nil {
				return err
			}
		}
		return nil
	}
	for i, s := range statements {
		if conn.NeedsPreparing(&s.request) {
			if err := readUpTo(i); err != nil {
				return err
			}
			if _, err := conn.Describe(t, s.request.SQL); err != nil {
				return err
			}
		}
		if err := s.send(t, conn); err != nil {
			return err
		}
	}
	return readUpTo(len(statements))
}

func (s *writeStatement) send(t *netloop.Task, conn *backend.Conn) error {
	if s.asksForID() {
		conn.Send(wire.ComQuery, []byte("SET @@SESSION.last_insert_id=0"))
	}
	err := conn.Start(t, &s.request, conn.Settings)
	if s.asksForID() {
		conn.Send(wire.ComQuery, []byte("SELECT CAST(LAST_INSERT_ID() AS BINARY) LIMIT 1"))
	}
	return err
}

func (s *writeStatement) readAnswer(t *netloop.Task, conn *backend.Conn) error {
	if s.asksForID() {
		if _, err := conn.ReadAll(t); err != nil {
			return err
		}
	}
	var answer WriteAnswer
	isWhole, failure := s.readResult(t, conn, &answer)
	if conn.Lost() {
		return conn.Check()
	}
	if answer.OK.Status.Has(wire.StatusStateChanged) {
		conn.NoReuse("its state changed unseen")
		isWhole = false
	}
	if s.asksForID() {
		rows, err := conn.ReadAll(t)
		if err == nil {
			answer.GeneratedID, err = strconv.ParseUint(rows.Text(0, 0), 10, 64)
		}
		if err != nil {
			return err
		}
	}
	s.failure = failure
	s.record(answer, isWhole && answer.OK.Warnings == 0, conn.Settings)
	return nil
}

// readResult returns the server's error. It reports false if the statement returned more rows than were kept.
func (s *writeStatement) readResult(t *netloop.Task, conn *backend.Conn, answer *WriteAnswer) (isWhole bool, _ error) {
	header := &reply.Header{Format: wire.RowFormat{Binary: s.request.Binary}}
	err := conn.ReadHeader(t, header, s.members[0].Renames)
	isWhole = true
	if err == nil && len(header.Columns) > 0 {
		answer.Returned = reply.Buffer{Header: header, Budget: &reply.Budget{MaxRows: maxReturnedRows, MaxBytes: maxReturnedBytes}}
		var row []byte
		for row, err = conn.ReadRow(t); row != nil; row, err = conn.ReadRow(t) {
			isWhole = isWhole && answer.Returned.Row(t, 0, row) == nil
		}
	}
	end := &conn.End
	answer.OK = wire.OK{AffectedRows: end.AffectedRows, InsertID: end.InsertID, Status: end.Status, Warnings: end.Warnings, Info: bytes.Clone(end.Info)}
	return isWhole, err
}

// record gives each member its part of the answer. Unless that is exact, the batch will have to roll back.
func (s *writeStatement) record(answer WriteAnswer, isExact bool, settings *backend.Settings) {
	first := s.members[0]
	switch {
	case s.failure != nil && len(s.members) > 1: // Each is tried by itself.
	case wire.HasCode(s.failure, wire.CodeLockWaitTimeout):
		first.obstacle = plan.RowLocked
	case s.failure != nil:
		first.obstacle = plan.OwnOutcome
	case !isExact || len(s.members) > 1 && answer.OK.AffectedRows != uint64(len(s.members)):
		for _, m := range s.members {
			m.warned = true
			m.obstacle = plan.OwnOutcome
		}
	case len(s.members) == 1:
		if first.IDEffect == plan.GeneratesID {
			answer.GeneratedID = answer.OK.InsertID
		}
		first.answer = answer
		first.applied = true
	default:
		s.recordRows(answer.OK.InsertID, max(settings.Number("auto_increment_increment"), 1))
	}
}

// recordRows answers the members of an INSERT of several rows, each as if its row had gone alone.
func (s *writeStatement) recordRows(firstID, step uint64) {
	for i, m := range s.members {
		m.answer.OK = wire.OK{AffectedRows: 1, InsertID: m.GivenID}
		if m.IDEffect == plan.GeneratesID {
			m.answer.OK.InsertID = firstID + uint64(i)*step
			m.answer.GeneratedID = m.answer.OK.InsertID
		}
		m.applied = true
	}
}
