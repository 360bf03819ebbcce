package shard

import (
	"testing"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

func keyOn(t *testing.T, table config.Table, shards int, column schema.Column) *Key {
	t.Helper()
	table.Key, column.Name = "k", "k"
	key, err := NewKey(&Rule{Table: table, Shards: make([]Shard, shards), zone: table.Location()}, &schema.Table{Columns: []*schema.Column{&column}})
	if err != nil {
		t.Fatal(err)
	}
	return key
}

var (
	bigint  = schema.Column{DataType: "bigint", Definition: "bigint"}
	varchar = schema.Column{DataType: "varchar", Collation: "utf8mb4_general_ci", Length: 30}
)

// The shards are those that kingshard's own function gives, out of 8 and out of 6.
func TestKingshardsPlacement(t *testing.T) {
	varbinary, char := schema.Column{DataType: "varbinary", Length: 30}, schema.Column{DataType: "char", Length: 3}
	numbers, texts := []schema.Column{bigint}, []schema.Column{varchar, varbinary}
	for _, c := range []struct {
		columns  []schema.Column
		kind     ValueKind
		data     string
		of8, of6 int
	}{
		{append(texts, bigint), Number, "7", 7, 1}, {append(texts, bigint), String, "7", 7, 1}, {append(texts, bigint), String, "007", 7, 1},
		{numbers, Number, "-1", 7, 3}, {texts, String, "-1", 2, 0}, {texts, String, "+7", 1, 3},
		{texts, String, "18446744073709551615", 7, 3}, {texts, String, "18446744073709551616", 0, 4},
		{texts, String, "abc", 2, 0}, {texts, String, "ABC", 0, 0}, {texts, String, "abc ", 0, 2}, {texts, String, "", 0, 0}, {texts, String, "中", 3, 3},
		// Here kingshard went by the spelling, and the proxy goes by what is stored.
		{numbers, String, "-1", 7, 3}, {numbers, String, "+7", 7, 1}, {[]schema.Column{char}, String, "中 ", 3, 3}, {[]schema.Column{char}, String, "abcd", 2, 0},
	} {
		for _, column := range c.columns {
			for shards, want := range map[int]int{8: c.of8, 6: c.of6} {
				key := keyOn(t, config.Table{By: config.ByKingshardHash}, shards, column)
				if got, err := key.Place(Value{Kind: c.kind, Data: []byte(c.data)}, Stored, scan.Mode{}, upperCase{}); got != want || err != nil {
					t.Errorf("%q in %s, of %d: shard %d (%v), want %d", c.data, column.DataType, shards, got, err, want)
				}
			}
		}
	}
}

func TestTextThatKingshardPlacedIsSoughtEverywhere(t *testing.T) {
	for exact, want := range map[bool]Run{false: All()[0], true: {2, 2}} {
		key := keyOn(t, config.Table{By: config.ByKingshardHash, ExactKeys: exact}, 8, varchar)
		if got := key.Matching("=", Value{Kind: String, Data: []byte("abc")}, scan.Mode{}, upperCase{}); len(got) != 1 || got[0] != want {
			t.Errorf("exact_keys %v: got %v", exact, got)
		}
	}
}

func TestUnixSeconds(t *testing.T) {
	const newYear2025InUTC = "1735689600"
	for _, c := range []struct {
		zone, operator, value string
		want                  Run
	}{
		{"UTC", "=", newYear2025InUTC, Run{20250101, 20250101}}, {"UTC", "=", "1735689599", Run{20241231, 20241231}},
		{"America/New_York", "=", newYear2025InUTC, Run{20241231, 20241231}}, {"+08:00", "=", "1735660800", Run{20250101, 20250101}},
		{"UTC", "<", newYear2025InUTC, Run{0, 20241231}}, {"UTC", ">=", newYear2025InUTC, Run{20250101, beyond}},
		{"UTC", "<", newYear2025InUTC + ".4", All()[0]}, {"UTC", "=", "99999999999999", All()[0]},
	} {
		key := keyOn(t, config.Table{By: config.ByDay, TimeZone: c.zone}, 0, bigint)
		if got := key.Matching(c.operator, Value{Kind: Number, Data: []byte(c.value)}, scan.Mode{}, upperCase{}); len(got) != 1 || got[0] != c.want {
			t.Errorf("%s %s in %s: got %v, want %v", c.operator, c.value, c.zone, got, c.want)
		}
	}
}
