package engine

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// A foundRow holds the literals that name a row.
type foundRow struct {
	shard         int
	key, identity string
}

// identifyingColumns returns the select list whose values newFoundRow takes.
func identifyingColumns(table *plan.Ref) string {
	return qualify(scan.QuoteName(table.Label)+".", namingColumns(table))
}

// namingColumns are the shard key and the primary key. A table that is not sharded has its first column in place of the former.
func namingColumns(table *plan.Ref) []*schema.Column {
	identity := table.Table.Identity()
	if table.Key == nil {
		return slices.Concat(identity[:1], identity)
	}
	return slices.Concat([]*schema.Column{table.Key.Column}, identity)
}

func qualify(prefix string, columns []*schema.Column) string {
	return strings.Join(config.Map(columns, func(c *schema.Column) string { return prefix + scan.QuoteName(c.Name) }), ",")
}

func newFoundRow(placer Placer, number int, values []shard.Value) foundRow {
	literals := config.Map(values, placer.literal)
	return foundRow{shard: number, key: literals[0], identity: "(" + strings.Join(literals[1:], ",") + ")"}
}

// conditionFor returns a condition that only some rows meet. prefix goes before each column's name.
func conditionFor(table *plan.Ref, prefix string, rows []foundRow) string {
	keys := config.Map(rows, func(row foundRow) string { return row.key })
	identities := config.Map(rows, func(row foundRow) string { return row.identity })
	// The condition on the shard key is what chooses the shards.
	key := prefix + scan.QuoteName(namingColumns(table)[0].Name)
	byKey := key + " IN (" + strings.Join(keys, ",") + ")"
	if slices.Contains(keys, "NULL") {
		byKey = "(" + byKey + " OR " + key + " IS NULL)"
	}
	return byKey + " AND (" + qualify(prefix, table.Table.Identity()) + ") IN (" + strings.Join(identities, ",") + ")"
}
