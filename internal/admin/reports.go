package admin

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/status"
)

// A report is served as SHOW CARPOOL <name> and at /api/v1/<name>. rows returns a slice of structs.
type report struct {
	name, about string
	rows        func(*Console) any
}

// topicsReport is the only one that needs no MySQL door.
const topicsReport = "topics"

var reports = []report{
	{"nodes", "Each server's role, state and lag", func(c *Console) any { return c.door.Servers() }},
	{"pools", "The connections to each server", func(c *Console) any { return c.door.Pools() }},
	{"sessions", "The clients, and why each is pinned", func(c *Console) any { return c.door.Sessions() }},
	{"queries", "Statistics for each shape, by total time", func(c *Console) any { return c.door.Queries() }},
	{"shards", "The physical tables and their estimated sizes", func(c *Console) any { return c.door.Shards() }},
	{"transactions", "Those in doubt, and those that are open", func(c *Console) any { return c.door.Transactions() }},
	{topicsReport, "The ingest door's clients, events and batches", func(c *Console) any { return c.Topics() }},
	{"rules", "The allowed clients and the blocked shapes", func(c *Console) any { return c.rules() }},
	{"settings", "What can be set, and what is not saved", func(c *Console) any { return c.settings() }},
	{"totals", "Counts since the start", func(c *Console) any { return []status.Totals{c.door.Totals()} }},
}

// firstRows takes an empty limit for all of them. It never returns a nil slice, which JSON would call null.
func (r report) firstRows(c *Console, limit string) (any, error) {
	n, err := strconv.ParseUint(limit, 10, 31)
	if limit != "" && err != nil {
		return nil, badField("limit", "%.40q is not a whole number", limit)
	}
	rows := reflect.ValueOf(r.rows(c))
	if rows.IsNil() {
		rows = reflect.MakeSlice(rows.Type(), 0, 0)
	}
	if limit != "" {
		rows = rows.Slice(0, min(int(n), rows.Len()))
	}
	return rows.Interface(), nil
}

type rule struct {
	Rule  string `json:"rule"`
	Value string `json:"value"`
	Shape string `json:"shape"`
}

func (c *Console) rules() (rules []rule) {
	m := c.running.Load().MySQL
	for _, item := range m.Allow {
		rules = append(rules, rule{"allow", item, ""})
	}
	for _, sql := range m.Block {
		rules = append(rules, rule{"block", sql, config.BlockedShape(sql)})
	}
	return rules
}

type setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (c *Console) settings() (settings []setting) {
	cfg := c.running.Load()
	for _, name := range config.Settable {
		settings = append(settings, setting{name, cfg.Get(name)})
	}
	return append(settings, setting{"unsaved", strings.Join(config.Changes(c.saved.Load(), cfg), ", ")})
}

// tabulate takes a slice of structs, and names their columns by a tag.
func tabulate(slice any, tag string) (table status.Table) {
	rows := reflect.ValueOf(slice)
	for field := range rows.Type().Elem().Fields() {
		table.Columns = append(table.Columns, field.Tag.Get(tag))
	}
	for _, row := range rows.Seq2() {
		var cells []string
		for _, value := range row.Fields() {
			cells = append(cells, cell(value.Interface()))
		}
		table.Rows = append(table.Rows, cells)
	}
	return table
}

func cell(value any) string {
	switch v := value.(type) {
	case []string:
		return strings.Join(v, "; ")
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case time.Time:
		if v.IsZero() {
			return ""
		}
		return v.Format(time.RFC3339)
	}
	return fmt.Sprint(value)
}
