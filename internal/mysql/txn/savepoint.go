package txn

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// With several nodes, savepoints are remembered for the nodes that join later. These are the limits of that.
const (
	maxSavepoints    = 16384
	maxSavepointName = 1024
)

// CheckSavepoint refuses a savepoint that could not be remembered.
func (tx *Transaction) CheckSavepoint(s plan.Savepoint) error {
	switch {
	case s.Verb != plan.SetSavepoint || tx.Nodes.Count() == 1:
	case len(tx.savepoints) >= maxSavepoints:
		return wire.Refusef("a transaction can have %d savepoints; release some", maxSavepoints)
	case len(s.Name) > maxSavepointName:
		return wire.Refusef("a savepoint's name can have %d bytes", maxSavepointName)
	}
	return nil
}

// RepeatSavepoint takes a savepoint statement that the first node has run. It repeats that on the other nodes, and
// remembers it for those to come.
func (tx *Transaction) RepeatSavepoint(t *netloop.Task, s plan.Savepoint) {
	if !tx.onServer() || tx.Nodes.Count() == 1 {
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
			tx.Nodes.Conn(b.node).Abort(err)
		}
	}
}
