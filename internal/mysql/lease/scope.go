package lease

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	statementMark    = "carpool_statement"
	maxSavepoints    = 16384
	maxSavepointName = 1024
)

var errTablesLocked = wire.Errorf(wire.CodeNotLocked, "carpool: a statement across shards cannot run under LOCK TABLES")

func (l *Lease) autocommits() bool { return l.Settings.Autocommit && !l.InTransaction() }

// Atomically runs the parts of one statement so that all take effect, or none.
func (l *Lease) Atomically(t *netloop.Task, parts func() error) error {
	switch {
	case l.marking:
		return parts()
	case l.has(plan.Pin{Reason: plan.TableLocks}):
		return errTablesLocked
	case l.autocommits():
		return l.implicitly(t, parts)
	}
	l.marking = true
	err := parts()
	l.marking = false
	for i := range l.branches {
		b := &l.branches[i]
		if c := l.held[b.node]; b.marked && err != nil && runAll(t, c, []string{"ROLLBACK TO " + statementMark}) != nil {
			c.Abort(err) // the transaction must not commit with half a statement
		}
		b.marked = false
	}
	return err
}

// Consistently gives the parts of one read a single snapshot on each node.
func (l *Lease) Consistently(t *netloop.Task, parts func() error) error {
	switch {
	case !l.autocommits():
		return parts()
	case l.has(plan.Pin{Reason: plan.TableLocks}):
		return errTablesLocked
	}
	l.loose = true
	return l.implicitly(t, parts)
}

func (l *Lease) implicitly(t *netloop.Task, parts func() error) error {
	l.defers(false)
	writes := !l.loose
	if err := parts(); err != nil {
		l.Rollback(t)
		l.undone = writes
		return err
	}
	err := l.Commit(t)
	l.undone = writes && wire.HasCode(err, wire.CodeRolledBack)
	return err
}

// MaySave refuses a savepoint that could not be remembered.
func (l *Lease) MaySave(s plan.Savepoint) error {
	switch {
	case s.Verb != plan.SetSavepoint || len(l.Servers) == 1:
	case len(l.savepoints) >= maxSavepoints:
		return wire.Refusef("a transaction can have %d savepoints; release some", maxSavepoints)
	case len(s.Name) > maxSavepointName:
		return wire.Refusef("a savepoint's name can have %d bytes", maxSavepointName)
	}
	return nil
}

// Saved repeats on the other nodes a savepoint statement that the first has run, and remembers it for those to come.
func (l *Lease) Saved(t *netloop.Task, s plan.Savepoint) {
	if !l.open() || len(l.Servers) == 1 {
		return
	}
	i := slices.IndexFunc(l.savepoints, func(name string) bool { return strings.EqualFold(name, s.Name) })
	switch {
	case s.Verb == plan.SetSavepoint && i >= 0:
		l.savepoints = append(slices.Delete(l.savepoints, i, i+1), s.Name)
	case s.Verb == plan.SetSavepoint:
		l.savepoints = append(l.savepoints, s.Name)
	case i >= 0 && s.Verb == plan.ReleaseSavepoint:
		l.savepoints = l.savepoints[:i]
	case i >= 0:
		l.savepoints = l.savepoints[:i+1]
	}
	for _, b := range l.branches[1:] {
		if err := runAll(t, l.held[b.node], []string{s.Verb + " " + s.Name}); err != nil {
			l.held[b.node].Abort(err)
		}
	}
}
