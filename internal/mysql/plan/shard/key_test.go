package shard

import (
	"hash/crc32"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// upperCase weighs as a collation that ignores case would.
type upperCase struct{}

func (upperCase) Weigh(_ *schema.Column, text []byte, _ int) ([]byte, error) {
	return []byte(strings.ToUpper(strings.ReplaceAll(string(text), "é", "e"))), nil
}

func (upperCase) TimeZone() string { return "" }

// Rows are stored by these results, so none may ever change.
func TestPlacement(t *testing.T) {
	const shards, unplaced = 1000, -1
	tiny := &schema.Column{Name: "k", DataType: "tinyint", Definition: "tinyint"}
	big := &schema.Column{Name: "k", DataType: "bigint", Definition: "bigint unsigned"}
	bytes := &schema.Column{Name: "k", DataType: "varbinary", Length: 4}
	text := &schema.Column{Name: "k", DataType: "varchar", Collation: "utf8mb4_general_ci", Length: 3}
	for c := range 128 {
		text.ASCIIWeights = append(text.ASCIIWeights, strings.ToUpper(string(rune(c))))
	}
	crc := func(s string) int { return int(crc32.ChecksumIEEE([]byte(s)) % shards) }
	for _, c := range []struct {
		column *schema.Column
		kind   ValueKind
		data   string
		want   int
	}{
		{tiny, Number, "7", 7}, {tiny, Number, "-1", 615}, {tiny, Number, "6.5", 7}, {tiny, Number, "300", 127}, {tiny, String, "007", 7},
		{tiny, Float, "7e0", 7}, {tiny, Null, "", 0}, {tiny, Float, "6.5e0", unplaced}, {tiny, String, "7x", unplaced}, {tiny, Binary, "7", unplaced},
		{big, Number, "18446744073709551615", 615}, {big, Number, "-5", 0}, {big, Float, "9007199254740993e0", unplaced},
		{bytes, Binary, "ab\x00", crc("ab")}, {bytes, String, "abcde", crc("abcd")}, {bytes, Number, "5", crc("5")}, {bytes, Number, "05", unplaced},
		{text, String, "e ", crc("E")}, {text, String, "é ", crc("E")}, {text, String, "abcd", crc("ABC")}, {text, String, "", 0},
	} {
		key, err := NewKey(&Rule{Table: config.Table{Key: "K", By: config.ByHash}, Shards: make([]Shard, shards)}, &schema.Table{Columns: []*schema.Column{c.column}})
		if err != nil {
			t.Fatal(err)
		}
		got, err := key.Place(Value{Kind: c.kind, Data: []byte(c.data)}, Stored, scan.Mode{}, upperCase{})
		if err != nil {
			got = unplaced
		}
		if got != c.want {
			t.Errorf("%q in %s: shard %d, want %d", c.data, c.column.DataType, got, c.want)
		}
	}
}

func TestASpaceWithoutWeight(t *testing.T) {
	const shards = 1000
	column := &schema.Column{Name: "k", DataType: "varchar", Collation: "utf8mb4_general_ci", ASCIIWeights: make([]string, 128)}
	column.ASCIIWeights['e'] = "E"
	key, err := NewKey(&Rule{Table: config.Table{Key: "k", By: config.ByHash}, Shards: make([]Shard, shards)}, &schema.Table{Columns: []*schema.Column{column}})
	if err != nil {
		t.Fatal(err)
	}
	want := int(crc32.ChecksumIEEE([]byte("E")) % shards)
	for _, text := range []string{"e", "é"} {
		if got, err := key.Place(Value{Kind: String, Data: []byte(text)}, Stored, scan.Mode{}, upperCase{}); err != nil || got != want {
			t.Errorf("%q: shard %d, %v; want %d", text, got, err, want)
		}
	}
}
