package session

import (
	"errors"

	"github.com/carpooldb/carpool/internal/mysql/meta/layouts"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/txn"
)

// holdsTables reports whether the client may have a snapshot or a lock on some server.
func (s *session) holdsTables() bool {
	return s.txn.State() >= txn.OneNode || s.state.Pins.Any() && s.txn.UnderTableLocks()
}

// passGate waits while carpool reshard switches tables that the scanned statement may use.
func (e *executor) passGate() error {
	s := e.session
	if !s.holdsTables() {
		return s.host.gate.Enter(e.task, &s.ticket, e.text.Text)
	}
	err := s.host.gate.Continue(e.task, &s.ticket, e.text.Text, s.txn.Isolation() >= plan.RepeatableRead)
	if errors.Is(err, layouts.ErrOldSnapshot) {
		s.txn.Rollback(e.task)
	}
	return err
}

// checkHiddenTables ends a transaction whose snapshot is older than a switch, if the statement may reach tables that its text
// does not name. The gate has only the text to go by.
func (e *executor) checkHiddenTables(p *plan.Plan) error {
	s := e.session
	hidesTables := p.NamesView || p.Program > schema.NoProgram || p.Indirect != nil
	if !hidesTables || !s.holdsTables() || s.txn.Isolation() < plan.RepeatableRead || !s.host.gate.HasSwitchedSince(&s.ticket) {
		return nil
	}
	s.txn.Rollback(e.task)
	return layouts.ErrOldSnapshot
}

// hasMetSwitch reports whether a statement has failed, with no effect, on a table that carpool reshard had taken away.
// If so, it waits for the end of the switch, since a statement that came through a view would pass the gate again.
func (e *executor) hasMetSwitch(p *plan.Plan, err error) bool {
	s := e.session
	// What the attempt has written is taken back first, since it would be sent while the task waits.
	if !e.hasMissedTable(p, err) || !s.out.Rewind(e.retries.answer) {
		return false
	}
	return e.mayHaveMetSwitch(p) && s.host.gate.AwaitOpen(e.task)
}

// isCutShortBySwitch is hasMetSwitch for a statement that cannot run again, because part of its answer has left the proxy.
func (e *executor) isCutShortBySwitch(p *plan.Plan, err error) bool {
	return e.hasMissedTable(p, err) && !e.session.out.Rewind(e.retries.answer) && e.mayHaveMetSwitch(p)
}

// hasMissedTable reports whether a statement has failed, with no effect, in a way that a switch could explain.
func (e *executor) hasMissedTable(p *plan.Plan, err error) bool {
	isMissing := wire.HasCode(err, wire.CodeNoSuchTable) || wire.HasCode(err, wire.CodeInvalidView) || errors.Is(err, layouts.ErrOutdated)
	return isMissing && e.session.conns.Cluster.Layouts.InUse() && (p == nil || e.retries.hadNoEffect(p, true))
}

// mayHaveMetSwitch reports whether a switch may have been under way while the statement ran.
func (e *executor) mayHaveMetSwitch(p *plan.Plan) bool {
	s := e.session
	stored := s.conns.Cluster.Layouts
	stored.Refresh(e.task) // The proxy may have been frozen through the whole switch.
	// A switch that was undone leaves no trace, so a proxy that has missed one knows only that the job goes on.
	return s.host.gate.HasClosedSince(&s.ticket) || p != nil && stored.IsResharding(p.Rules)
}
