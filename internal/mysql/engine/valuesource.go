package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A valueSource computes values on one server that another will store. It refuses those that would change on their way as text.
type valueSource struct {
	Values ValueReader
	// Rule is that of the table that stores them.
	Rule *shard.Rule
	// These describe the write: it has IGNORE, may compute more digits than it shows, or calls a stored function.
	Ignores, Divides, CallsFunction bool
	// ReadsOtherCharsets is as namesOtherCharsets says.
	ReadsOtherCharsets bool
}

// query takes the column that each value goes to, or nil for one that is not stored.
func (s valueSource) query(t *netloop.Task, servers Servers, sql string, targets []*schema.Column) (*valueRows, error) {
	found, err := s.Values.query(t, servers, sql, s.Ignores)
	if err != nil || len(found.rows.Rows) == 0 {
		return found, err
	}
	return found, s.check(t, servers, sql, found.columns, targets)
}

// check is for a query that has given rows with these columns.
func (s valueSource) check(t *netloop.Task, servers Servers, sql string, columns []wire.Column, targets []*schema.Column) error {
	if len(columns) != len(targets) {
		return wire.Errorf(wire.CodeValueCount, "Column count doesn't match value count at row 1")
	}
	for i, target := range targets {
		if target != nil && s.changesAsText(&columns[i], target) {
			return wire.Refusef("the value for %s would not reach it as it does on one server; CAST it to %s", target.Name, target.Definition)
		}
	}
	return s.checkJSON(t, servers, sql, columns, targets)
}

// changesAsText reports whether a selected value's text is not what a server would store in a column.
func (s valueSource) changesAsText(source *wire.Column, target *schema.Column) bool {
	const enumOrSet = 0x100 | 0x800
	kind := kindOf(target)
	isQuotient := s.Divides && source.Type == wire.TypeDecimal && source.Decimals > 0 && len(source.OrgTable) == 0
	isText := !source.Type.IsNumber() && source.Collation != wire.CollationBinary
	switch {
	case source.Type == wire.TypeNull || source.Type == wire.TypeYear:
		return false
	case target.DataType == "bit":
		return source.Flags&enumOrSet != 0
	case target.DataType == "time":
		return source.Type == wire.TypeDate
	case target.DataType == "date" || target.DataType == "datetime" || target.DataType == "timestamp":
		return source.Type == wire.TypeTime
	case kind == shard.String:
		return isQuotient || source.Type == wire.TypeBit
	case kind == shard.Binary: // Text arrives in UTF-8, and a server would store its own bytes.
		return isQuotient || isText && s.ReadsOtherCharsets
	case source.Type == wire.TypeDecimal:
		// A quotient has more digits than it shows.
		var precision, scale int
		_, _ = fmt.Sscanf(target.Definition, "decimal(%d,%d)", &precision, &scale) // Any other type leaves scale at 0.
		return isQuotient && (kind == shard.Float || scale > int(source.Decimals))
	}
	return !source.Type.IsNumber() && (source.Flags&enumOrSet != 0 || source.Collation == wire.CollationBinary)
}

// namesOtherCharsets reports whether a statement may read text whose bytes are not those of UTF-8.
func namesOtherCharsets(refs []*plan.Ref) bool {
	isOther := func(c *schema.Column) bool {
		return c.Charset != "" && !strings.HasPrefix(c.Charset, "utf8") && c.Charset != "ascii" && c.Charset != "binary"
	}
	return slices.ContainsFunc(refs, func(ref *plan.Ref) bool { return ref.Table != nil && slices.ContainsFunc(ref.Table.Columns, isOther) })
}
