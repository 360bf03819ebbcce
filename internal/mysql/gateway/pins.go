package gateway

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// updatePins records the state that the statement has made or ended, and that cannot follow the client.
func (tr *tracker) updatePins(got *answer) error {
	p, pins := tr.plan, &tr.session.Pins
	succeeded := got.failure == nil
	if !succeeded && !p.MultiResult && wire.HasCode(got.failure, wire.CodeSyntax) {
		return nil
	}
	if succeeded {
		for _, pin := range p.Unpins {
			delete(*pins, pin)
			if pin.Reason == plan.UserVariable {
				tr.conn.NoReuse("a variable that is NULL keeps its type")
			}
		}
	}
	for _, pin := range p.Pins {
		neverRan := pin.Reason == plan.StoredProgram && p.MultiResult && !got.hadRows && wire.HasCode(got.failure, wire.CodeNoSuchRoutine)
		if succeeded || pin.SurvivesError() && !neverRan {
			pins.Add(pin)
		}
		if succeeded && pin.Reason == plan.Role && len(tr.args.Text) <= plan.MaxReusable {
			tr.session.Role = string(tr.args.Text)
		}
	}
	if p.Renames && len(pins.Names(plan.TemporaryTable)) > 0 {
		pins.Add(plan.Pin{Reason: plan.TemporaryTable}) // Its new name is not known, so no DROP can end this pin.
	}
	if p.LocksChange {
		return tr.updateNamedLocks()
	}
	return nil
}

// updateNamedLocks asks which named locks the client holds, since a lock can be refused, or taken twice.
func (tr *tracker) updateNamedLocks() error {
	const maxLockName = 64
	pins := &tr.session.Pins
	for _, operand := range tr.plan.Locks {
		pin := plan.Pin{Reason: plan.NamedLock} // Without a name, it lasts until RELEASE_ALL_LOCKS().
		name := tr.args.Value(operand)
		if (name.Kind == shard.String || name.Kind == shard.Binary) && scan.IsASCII(name.Data) && len(name.Data) <= maxLockName {
			pin.Name = string(name.Data)
		}
		pins.Add(pin)
	}
	names := slices.DeleteFunc(pins.Names(plan.NamedLock), func(name string) bool { return name == "" })
	if len(names) == 0 {
		return nil
	}
	tests := make([]string, len(names))
	for i, name := range names {
		tests[i] = "CAST(IS_USED_LOCK(" + scan.QuoteText(name) + ")<=>CONNECTION_ID() AS BINARY)"
	}
	rows, err := tr.conn.Query(tr.task, "SELECT "+strings.Join(tests, ",")+" LIMIT 1")
	for i, name := range names {
		if rows.Text(0, i) == "0" {
			delete(*pins, plan.Pin{Reason: plan.NamedLock, Name: name})
		}
	}
	return err
}
