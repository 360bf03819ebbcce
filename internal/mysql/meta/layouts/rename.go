package layouts

import (
	"fmt"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Rename runs rename, which gives the tables of one rule the names of another, while no proxy can create or record either.
// It then moves the record.
func (r *Resolver) Rename(t *netloop.Task, from, to *shard.Rule, rename func() error) error {
	oldName, newName := r.fold(nameOf(from.Table)), r.fold(nameOf(to.Table))
	return r.withLock(t, oldName, func() error {
		return r.withLock(t, newName, func() error {
			if err := r.checkFree(t, newName, to); err != nil {
				return err
			}
			defer r.Dropped(t, []*shard.Rule{from, to})
			// Without its record, a copy would be taken for a plain table. Shards cannot be used until they have theirs.
			record := func() error { return r.change(t, nil, &to.Table) }
			first, second := rename, record
			if to.IsCopy() {
				first, second = record, rename
			}
			if err := first(); err != nil {
				return err
			}
			return second()
		})
	})
}

// checkFree fails if a table of any kind has a name.
func (r *Resolver) checkFree(t *netloop.Task, name Name, rule *shard.Rule) error {
	if err := r.Settle(t, name); err != nil {
		return err
	}
	s := &survey{name: name}
	r.listTables(t, s)
	if err := r.firstFailure(s, rule); err != nil {
		return err
	}
	if r.heldRecords()[name] != nil || slices.Contains(s.tables[r.wanted.Default], name.Table) {
		return &wire.Error{Code: 1050, State: "42S01", Message: fmt.Sprintf("Table '%s' already exists", name.Table)}
	}
	return nil
}
