package catalog

import (
	"reflect"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
)

// rowsOf makes a row of each line, whose values are separated by |. An empty value is NULL.
func rowsOf(lines ...string) (rows backend.Rows) {
	for _, line := range lines {
		var values [][]byte
		for value := range strings.SplitSeq(line, "|") {
			values = append(values, append([]byte(nil), value...))
		}
		rows.Values = append(rows.Values, values)
	}
	return rows
}

func TestColumnTypes(t *testing.T) {
	got := columns(rowsOf("name|varchar|varchar(40)|utf8mb4|utf8mb4_bin|40|YES||", "doc|json|json||||NO||"), true)
	want := []*schema.Column{
		{Name: "name", DataType: "varchar", Definition: "varchar(40)", Charset: "utf8mb4", Collation: "utf8mb4_bin", Length: 40, Nullable: true},
		{Name: "doc", DataType: "json", Definition: "json", JSON: true},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %+v", got[0], got[1])
	}
}

func TestColumnExtrasAndDefaults(t *testing.T) {
	for extraAndDefault, want := range map[string]schema.Column{
		"auto_increment|":   {AutoIncrement: true},
		"STORED GENERATED|": {Generated: true},
		"INVISIBLE|7":       {Invisible: true, Default: "7"},
		// These are as MariaDB shows them.
		"|NULL":                              {},
		"|'a (b)'":                           {Default: "'a (b)'"},
		"|uuid()":                            {Default: "uuid()", DefaultIsExpression: true},
		"|current_timestamp(6)":              {Default: "current_timestamp(6)", UsesClock: true},
		"on update current_timestamp()|NULL": {UsesClock: true, OnUpdate: true},
		// These are as MySQL shows them.
		"DEFAULT_GENERATED|CURRENT_TIMESTAMP": {Default: "CURRENT_TIMESTAMP", UsesClock: true},
		"DEFAULT_GENERATED|`a`":               {Default: "`a`", DefaultIsExpression: true},
	} {
		if got := columns(rowsOf("|||||||"+extraAndDefault), true)[0]; !reflect.DeepEqual(*got, want) {
			t.Errorf("%s: got %+v", extraAndDefault, *got)
		}
	}
}

func TestIndexes(t *testing.T) {
	a, b := &schema.Column{Name: "a"}, &schema.Column{Name: "b"}
	got := indexes(rowsOf(
		"PRIMARY|a|0|BTREE||A", "PRIMARY|B|0|BTREE||D",
		"prefix|b|0|BTREE|10|A",
		"expression|a|1|BTREE||A", "expression||1|BTREE||A", "expression|b|1|BTREE||A",
		"words|b|1|FULLTEXT||",
	), &schema.Table{Columns: []*schema.Column{a, b}})
	want := []schema.Index{
		{Name: "PRIMARY", Unique: true, Columns: []*schema.Column{a, b}, Descending: []bool{false, true}, Searchable: 2, Seekable: true},
		{Name: "prefix", Unique: true, Columns: []*schema.Column{b}, Descending: []bool{false}, Searchable: 1},
		{Name: "expression", Columns: []*schema.Column{a, b}, Descending: []bool{false, false}, Searchable: 1, HasExpression: true},
		{Name: "words", Columns: []*schema.Column{b}, Descending: []bool{false}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf(" got %+v\nwant %+v", got, want)
	}
}
