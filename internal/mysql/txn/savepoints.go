package txn

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// InnoDB learns of a transaction when that first uses a table. Rolling back to a savepoint from before then also drops
// the node's snapshot, which would leave it out of step with the others. So InnoDB is told of it before a savepoint is set.

// With tables that have rules, savepoints are remembered for the servers that join later. These are the limits of that.
const (
	maxSavepoints    = 16384
	maxSavepointName = 1024
)

// PrepareSavepoint comes before a savepoint statement. It refuses a savepoint that could not be remembered.
func (tx *Transaction) PrepareSavepoint(t *netloop.Task, s plan.Savepoint) error {
	switch {
	case s.Verb != plan.SetSavepoint || !tx.Conns.MaySpread():
	case len(tx.savepoints) >= maxSavepoints:
		return wire.Refusef("a transaction can have %d savepoints; release some", maxSavepoints)
	case len(s.Name) > maxSavepointName:
		return wire.Refusef("a savepoint's name can have %d bytes", maxSavepointName)
	case tx.keepsSnapshots() && tx.Conns.KeepsDigests():
		if err := tx.join(t, tx.FirstNode(), anyRead); err != nil {
			return err
		}
		for i := range tx.branches {
			tx.enterEngine(t, &tx.branches[i])
		}
	}
	return nil
}

func (tx *Transaction) enterEngine(t *netloop.Task, b *branch) {
	if !b.inEngine && b.snapshot == noSnapshot && tx.keepsSnapshots() && tx.Conns.KeepsDigests() {
		tx.Conns.OpenAnyTable(t, b.node)
		b.inEngine = true
	}
}

// RepeatSavepoint takes a savepoint statement that the first node has run. It repeats that on the other nodes, and
// remembers it for those to come.
func (tx *Transaction) RepeatSavepoint(t *netloop.Task, s plan.Savepoint) {
	if !tx.onServer() || !tx.Conns.MaySpread() {
		return
	}
	i := slices.IndexFunc(tx.savepoints, func(name string) bool { return strings.EqualFold(name, s.Name) })
	switch {
	case s.Verb == plan.SetSavepoint && i >= 0:
		tx.savepoints = append(slices.Delete(tx.savepoints, i, i+1), s.Name)
	case s.Verb == plan.SetSavepoint:
		tx.savepoints = append(tx.savepoints, s.Name)
	case i >= 0 && s.Verb == plan.ReleaseSavepoint:
		tx.savepoints = tx.savepoints[:i]
	case i >= 0:
		tx.savepoints = tx.savepoints[:i+1]
	}
	for _, b := range tx.branches[1:] {
		if err := tx.run(t, b.node, s.Verb+" "+s.Name); err != nil {
			tx.Conns.Conn(b.node).Abort(err)
		}
	}
}
