package check

import (
	"context"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/sqlclient"
)

// checkKeys looks for existing shards, such as imported ones, whose key column does not suit their rule.
func (c *nodeCheck) checkKeys(ctx context.Context, own *account) error {
	for _, rule := range shard.NewLayout(c.cfg).Rules {
		if rule.IsCopy() || c.cfg.Nodes[rule.On[0]].Name != c.node.Name {
			continue
		}
		_, rows, err := sqlclient.Query(ctx, own.db, `SELECT table_name, column_name, data_type, column_type, collation_name
			FROM information_schema.columns WHERE table_schema = ? AND column_name = ? AND INSTR(table_name, ?) = 1 ORDER BY 1`,
			rule.Database, rule.Key, rule.Name+"_")
		if err != nil {
			return err
		}
		for _, row := range rows {
			if !strings.EqualFold(strings.TrimRight(row[0], "0123456789"), rule.Name+"_") {
				continue
			}
			column := &schema.Column{Name: row[1], DataType: row[2], Definition: row[3], Collation: row[4]}
			if _, err := shard.NewKey(rule, &schema.Table{Columns: []*schema.Column{column}}); err != nil {
				c.add(Failure, "%s cannot be served: %v", rule, err)
			}
			break
		}
	}
	return nil
}
