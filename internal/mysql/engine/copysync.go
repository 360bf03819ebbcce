package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// CopySync makes one node's copy of a table equal to another's, by comparing all their rows.
type CopySync struct {
	Tables Tables
	Budget *reply.Budget // each copy may have as many rows as this allows
}

var noForeignKeyChecks = []backend.Variable{{Name: "foreign_key_checks", Value: "0"}}

func (s CopySync) makeEqual(t *netloop.Task, servers Servers, table *plan.Ref, from, to int) error {
	if err := s.Tables.Verify(t, table, table.Rule.CopyOn(from)); err != nil {
		return err
	}
	source, err := s.read(t, servers, table, from)
	if err != nil {
		return err
	}
	stale, err := s.read(t, servers, table, to)
	if err != nil {
		return err
	}
	gone, changed, missing := compareCopies(source, stale)
	if len(missing) > 0 && len(gone)+len(changed) > 0 {
		if err := s.checkChildren(t, source, stale, to); err != nil {
			return err
		}
	}
	run := func(sql string) error { return runOwn(t, servers, ownWrite, to, sql) }
	remove := func(conditions []string) error {
		for some := range slices.Chunk(slices.Compact(conditions), rowsPerStatement) {
			if err := run("DELETE FROM " + table.Quoted() + " WHERE " + strings.Join(some, " OR ") + " LIMIT " + noLimit); err != nil {
				return err
			}
		}
		return nil
	}
	return servers.WithVariables(transferSettings, func() error {
		if err := remove(gone); err != nil {
			return err
		}
		// A row that is only replaced keeps its children.
		return servers.WithVariables(noForeignKeyChecks, func() error {
			if err := remove(changed); err != nil {
				return err
			}
			source.rows = &reply.Buffer{Rows: missing}
			return source.insertInto(t, table.Quoted(), run)
		})
	})
}

// A wholeCopy is all the rows of one node's copy.
type wholeCopy struct {
	transfer
	buffer     reply.Buffer
	identities []string // of each row
}

// read locks and returns a node's copy.
func (s CopySync) read(t *netloop.Task, servers Servers, table *plan.Ref, node int) (*wholeCopy, error) {
	stored := slices.DeleteFunc(slices.Clone(table.Table.Columns), func(column *schema.Column) bool { return column.Generated })
	whole := &wholeCopy{transfer: transfer{ref: table, columns: stored, needsJSONTypes: true}, buffer: reply.Buffer{Budget: s.Budget.Another(s.Budget.MaxRows)}}
	sql := fmt.Sprintf("SELECT %s FROM %s LIMIT %d FOR UPDATE", strings.Join(whole.selectItems(""), ","), table.Quoted(), s.Budget.MaxRows+1)
	if _, err := servers.Run(t, ownRead, []gateway.Query{gateway.OwnQuery(node, sql)}, &whole.buffer); err != nil {
		return nil, err
	}
	whole.rows = &whole.buffer
	whole.format = whole.buffer.Header.Format
	return whole, whole.each(t, func(values [][]byte) error {
		whole.identities = append(whole.identities, whole.identityOf(values))
		return nil
	})
}

// compareCopies returns conditions for the stale rows that the source lacks or has changed, and the source's rows to
// insert. In a table without a key, no row counts as unchanged.
func compareCopies(source, stale *wholeCopy) (gone, changed []string, missing [][]byte) {
	hasKey := source.ref.Table.Identity() != nil
	wanted, present := map[string]bool{}, map[string]bool{}
	for i, identity := range source.identities {
		wanted[string(source.buffer.Rows[i])] = true
		present[identity] = true
	}
	for i, identity := range stale.identities {
		row := string(stale.buffer.Rows[i])
		switch {
		case hasKey && wanted[row]:
			delete(wanted, row)
		case present[identity]:
			changed = append(changed, identity)
		default:
			gone = append(gone, identity)
		}
	}
	for _, row := range source.buffer.Rows {
		if wanted[string(row)] {
			missing = append(missing, row)
		}
	}
	return gone, changed, missing
}

// checkChildren refuses to replay a change of a referenced value as a delete and an insert, since a foreign key
// would treat those otherwise than an update.
func (s CopySync) checkChildren(t *netloop.Task, source, stale *wholeCopy, node int) error {
	table := source.ref
	referenced, err := s.Tables.ReferencedColumns(t, node, table.Database, table.Name)
	if err != nil || len(referenced) == 0 {
		return err
	}
	// keysOf gives each row's identity together with its referenced values.
	keysOf := func(rows *wholeCopy) []string {
		keys := slices.Clone(rows.identities)
		for row := range keys {
			values := rows.buffer.Values(row)
			for _, name := range referenced {
				if at := slices.Index(rows.columns, table.Table.Column(name)); at >= 0 {
					keys[row] += fmt.Sprintf("%q", values[at])
				}
			}
		}
		return keys
	}
	kept := map[string]bool{}
	for _, key := range keysOf(source) {
		kept[key] = true
	}
	if slices.ContainsFunc(keysOf(stale), func(key string) bool { return !kept[key] }) {
		return wire.Refusef("a referenced key of %s can be changed only by a statement that every copy can repeat: without LIMIT, other tables or random values", table.Rule)
	}
	return nil
}
