package audit

import (
	"context"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/sqlclient"
)

// These stand in for the shard number of a part whose name has none.
const (
	emptyModel = -1 // _cp_name, as package shard numbers it
	unsharded  = -2 // the logical table's own name
)

// A part is one physical table that is named after a logical one.
type part struct {
	node           *node
	database, name string
	number         int
	isModel        bool // it is the rule's Model, whose constraints have the names that the client gave

	definition string // SHOW CREATE TABLE
	table      schema.Table
}

func (p *part) String() string { return p.node.name + "." + p.name }

func (p *part) quoted() string { return scan.QuoteName(p.database) + "." + scan.QuoteName(p.name) }

// suffix is what a shard's name adds to the logical table's.
func (p *part) suffix() string {
	if p.number < 0 {
		return ""
	}
	return p.name[strings.LastIndexByte(p.name, '_'):]
}

func (p *part) describe(ctx context.Context) error {
	var name string
	if err := p.node.db.QueryRowContext(ctx, "SHOW CREATE TABLE "+p.quoted()).Scan(&name, &p.definition); err != nil {
		return err
	}
	_, rows, err := sqlclient.Query(ctx, p.node.db, `SELECT column_name, data_type, character_set_name, collation_name, extra
		FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position`, p.database, p.name)
	for _, row := range rows {
		p.table.Columns = append(p.table.Columns, &schema.Column{
			Name: row[0], DataType: row[1], Charset: row[2], Collation: row[3],
			AutoIncrement: strings.Contains(strings.ToLower(row[4]), "auto_increment"),
		})
	}
	return err
}
