package batch

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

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
	failed  bool
	// mustBeUndone is set if it has had an effect for which some member cannot be given its own answer.
	mustBeUndone bool
}

// combineInserts returns the statements for some members. Their order is free, since all are waiting at once.
func combineInserts(members []*writeMember) (statements []*writeStatement) {
	inserts := map[rowForm]*writeStatement{}
	for _, m := range members {
		if m.Row != nil && inserts[m.form()] != nil {
			inserts[m.form()].members = append(inserts[m.form()].members, m)
			continue
		}
		s := &writeStatement{members: []*writeMember{m}, request: m.Request}
		statements = append(statements, s)
		if m.Row != nil {
			inserts[m.form()] = s
		}
	}
	for _, s := range inserts {
		if s.isCombined() {
			s.request = insertOf(s.members)
		}
	}
	return statements
}

func (s *writeStatement) isCombined() bool { return len(s.members) > 1 }

// insertOf returns one INSERT of the members' rows. It has the server return their ids, which need not be consecutive.
func insertOf(members []*writeMember) wire.Request {
	first := members[0]
	request := wire.Request{SQL: []byte(first.Row.Head), Binary: first.Request.Binary}
	for i, m := range members {
		if i > 0 {
			request.SQL = append(request.SQL, ',')
		}
		request.SQL = append(request.SQL, m.Row.Tuple...)
		request.Params = append(request.Params, m.Request.Params...)
	}
	if returned := slices.DeleteFunc([]string{first.Row.Returning, first.Row.IDColumn}, func(s string) bool { return s == "" }); len(returned) > 0 {
		request.SQL = append(request.SQL, " RETURNING "+strings.Join(returned, ",")...)
	}
	return request
}

// asksForID reports whether only LAST_INSERT_ID() can tell if the statement has generated an id.
func (s *writeStatement) asksForID() bool {
	return !s.isCombined() && s.members[0].IDEffect == plan.UnknownID
}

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
	s.record(answer, failure, isWhole && answer.OK.Warnings == 0)
	return nil
}

// readResult returns the server's error. It reports false if the statement returned more rows than were kept.
func (s *writeStatement) readResult(t *netloop.Task, conn *backend.Conn, answer *WriteAnswer) (isWhole bool, _ error) {
	header := &reply.Header{Format: wire.RowFormat{Binary: s.request.Binary}}
	err := conn.ReadHeader(t, header, s.members[0].Renames)
	isWhole = true
	if err == nil && len(header.Columns) > 0 {
		answer.Returned = reply.Buffer{Header: header, Budget: &reply.Budget{MaxRows: maxReturnedRows, MaxBytes: maxReturnedBytes * len(s.members)}}
		var row []byte
		for row, err = conn.ReadRow(t); row != nil; row, err = conn.ReadRow(t) {
			isWhole = isWhole && answer.Returned.Row(t, 0, row) == nil
		}
	}
	end := &conn.End
	answer.OK = wire.OK{AffectedRows: end.AffectedRows, InsertID: end.InsertID, Status: end.Status, Warnings: end.Warnings, Info: bytes.Clone(end.Info)}
	return isWhole, err
}

// record gives each member its part of the answer. A warning makes that inexact, since later statements have replaced it.
func (s *writeStatement) record(answer WriteAnswer, failure error, isExact bool) {
	first := s.members[0]
	s.failed = failure != nil
	switch {
	case s.failed && s.isCombined():
		// Nothing says whose fault it was. An account without SELECT on the id column would fail like this every time.
		s.undo(plan.BatchFailed, wire.HasCode(failure, wire.CodeTableDenied) || wire.HasCode(failure, wire.CodeColumnDenied))
	case wire.HasCode(failure, wire.CodeLockWaitTimeout):
		first.obstacle = plan.RowLocked
	case s.failed:
		first.obstacle = plan.OwnOutcome
	case !isExact || s.isCombined() && !s.shareOut(answer):
		s.undo(plan.OwnOutcome, true)
	case !s.isCombined():
		if first.IDEffect == plan.GeneratesID {
			answer.GeneratedID = answer.OK.InsertID
		}
		first.answer = answer
		first.applied = true
	}
}

// undo has the batch roll back, and the statement's members run alone.
func (s *writeStatement) undo(why plan.MergeStatus, mayRecur bool) {
	s.mustBeUndone = true
	for _, m := range s.members {
		m.obstacle = why
		m.spoilsBatches = mayRecur
	}
}

// shareOut answers the members of a combined INSERT, each as if its row had gone alone. It reports false if the server's
// answer is not the expected one.
func (s *writeStatement) shareOut(whole WriteAnswer) bool {
	returned := &whole.Returned
	if returned.Header == nil && (whole.OK.AffectedRows != uint64(len(s.members)) || whole.OK.InsertID != 0) ||
		returned.Header != nil && len(returned.Rows) != len(s.members) {
		return false
	}
	for i, m := range s.members {
		m.answer.OK.AffectedRows = 1
		if returned.Header != nil && !m.takeReturned(returned.Header, returned.Values(i)) {
			return false
		}
		m.applied = true
	}
	return true
}

// takeReturned takes the member's row of a combined INSERT's result. It reports false if that has no valid id.
func (m *writeMember) takeReturned(header *reply.Header, values [][]byte) bool {
	own := len(values)
	if m.Row.IDColumn != "" {
		own--
		id, ok := readInteger(header, own, values[own])
		if !ok {
			return false
		}
		m.answer.OK.InsertID = id
		if m.Row.GeneratesID {
			m.answer.GeneratedID = id
		}
	}
	if own > 0 { // A result ends with no count and no id.
		ownHeader := header.First(own)
		m.answer.OK = wire.OK{}
		m.answer.Returned = reply.Buffer{Header: &ownHeader, Rows: [][]byte{header.Format.Append(nil, values[:own])}}
	}
	return true
}
