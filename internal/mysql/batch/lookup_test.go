package batch

import (
	"bytes"
	"fmt"
	"reflect"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// In every table, id is the primary key, code is a unique string, and owner and name have other indexes.
type testCatalog struct{}

func (testCatalog) Known(_, _ string) *schema.Table {
	table := &schema.Table{InnoDB: true, Columns: []*schema.Column{
		{Name: "id", DataType: "int", Definition: "int"},
		{Name: "code", DataType: "varchar", Charset: "utf8mb4", Length: 9},
		{Name: "owner", DataType: "int", Definition: "int"},
		{Name: "name", DataType: "varchar", Charset: "utf8mb4", Length: 9},
	}}
	var indexes []schema.Index
	for i, column := range table.Columns {
		indexes = append(indexes, schema.Index{
			Unique: i < 2, Columns: []*schema.Column{column}, Descending: []bool{false}, Searchable: 1, Seekable: true,
		})
	}
	table.Unique = indexes[:2]
	table.NonUnique = indexes[2:]
	return table
}

func (c testCatalog) Table(_, _ string) (*schema.Table, error)    { return c.Known("", ""), nil }
func (testCatalog) Sharded(*shard.Rule) (*schema.Table, error)    { return nil, nil }
func (testCatalog) Sizes([]*shard.Rule) map[*shard.Rule]plan.Size { return nil }
func (testCatalog) Programs(string) (*schema.Programs, error)     { return &schema.Programs{}, nil }

// lookups returns a request for each WHERE condition.
func lookups(t testing.TB, conditions ...string) (requests []*Request) {
	t.Helper()
	scope := plan.Scope{Layout: &shard.Layout{}, Catalog: testCatalog{}, Database: "shop", Work: func(fn func()) { fn() }}
	for _, condition := range conditions {
		args := &plan.Args{}
		args.Reset(wire.Request{SQL: []byte("SELECT id FROM t WHERE " + condition)}, scan.Mode{})
		p, err := plan.Build(args.Text, args.Mode, scope)
		if err != nil || p.Lookup == nil {
			t.Fatalf("%s is no lookup: %v", condition, err)
		}
		keys, _ := p.Lookup.AppendKeys(nil, args)
		limit, _ := p.Lookup.Limit(args)
		requests = append(requests, &Request{Member: plan.Member{Lookup: p.Lookup, Args: args, Keys: keys}, Limit: limit})
	}
	return requests
}

// numbered fills in a format with each number below n.
func numbered(format string, n int) (conditions []string) {
	for i := range n {
		conditions = append(conditions, fmt.Sprintf(format, i))
	}
	return conditions
}

// textOf returns each row as its values with spaces between them.
func textOf(rows *reply.Buffer) (text []string) {
	for i := range rows.Rows {
		text = append(text, string(bytes.Join(rows.Values(i), []byte(" "))))
	}
	return text
}

func expect(t testing.TB, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
