package audit

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/sqlclient"
	"github.com/carpooldb/carpool/internal/testbed"
)

// weigher asks a server for weights, as the proxy does.
type weigher struct {
	ctx  context.Context
	node *node
}

func (weigher) TimeZone() string { return "" }

func (w weigher) Weigh(column *schema.Column, text []byte, _ int) (weights []byte, err error) {
	err = w.node.db.QueryRowContext(w.ctx, fmt.Sprintf("SELECT WEIGHT_STRING(CONVERT(_utf8mb4 X'%X' USING %s) COLLATE %s)",
		text, column.Charset, column.Collation)).Scan(&weights)
	return weights, err
}

// testPlacement wants the audit's SQL to choose the shard that the proxy does.
func testPlacement(t *testing.T, server *testbed.Server) {
	type keys struct {
		definition string
		kind       shard.ValueKind
		values     []string
	}
	binary := []string{"", "\x00", "a", "a\x00\x00", "\x00a", "a ", "\xff\xfe\x00\x01"}
	latin := []string{"", " ", "a", "A  ", " a", "a\t", "a \x01", "a\x00", "Zoë ", "ß", "ßßßßßßßß", "a\u00a0", "12345678"}
	all := []keys{
		{"tinyint", shard.Number, []string{"0", "7", "-1", "-128", "127"}},
		{"bigint", shard.Number, []string{"-9223372036854775808", "9223372036854775807", "-1000", "9007199254740993"}},
		{"bigint unsigned", shard.Number, []string{"18446744073709551615", "9223372036854775808"}},
		{"varbinary(8)", shard.Binary, binary},
		{"binary(8)", shard.Binary, binary},
		{"varchar(8) COLLATE latin1_swedish_ci", shard.String, latin},
	}
	collations := []string{"bin", "general_ci", "unicode_ci", "unicode_520_ci", "0900_ai_ci", "0900_bin"}
	if server.Flavor == testbed.MariaDB {
		collations = append(collations[:4], "uca1400_ai_ci", "general_nopad_ci", "nopad_bin")
	}
	for _, collation := range collations {
		for _, kind := range []string{"char", "varchar"} {
			all = append(all, keys{kind + "(8) COLLATE utf8mb4_" + collation, shard.String, append([]string{"車🚗", "a\u2000", "㍿㍿"}, latin...)})
		}
	}

	cfg := parse(t, server.Addr, server.Addr, "{name: d.t, key: k, shards: 1021}")
	nodes, err := connect(t.Context(), cfg)
	defer nodes.close()
	must(t, err)
	for _, c := range all {
		t.Run(c.definition, func(t *testing.T) {
			values, rows := []shard.Value{{Kind: shard.Null}}, []string{"(0, NULL)"}
			for _, text := range c.values {
				format := map[shard.ValueKind]string{shard.Number: "(%d, %s)", shard.Binary: "(%d, X'%X')", shard.String: "(%d, _utf8mb4 X'%X')"}[c.kind]
				values, rows = append(values, shard.Value{Kind: c.kind, Data: []byte(text)}), append(rows, fmt.Sprintf(format, len(rows), text))
			}
			execute(t, server, create("n INT, k "+c.definition, "t "+strings.Join(rows, ",")))
			p, scales := &part{node: nodes[0], database: "d", name: "t"}, weigher{t.Context(), nodes[0]}
			must(t, p.describe(t.Context()))
			column := p.table.Column("k")
			column.Definition = c.definition
			for ascii := 0; ascii < 128 && column.Class() == schema.Text; ascii++ {
				weights, err := scales.Weigh(column, []byte{byte(ascii)}, 0)
				must(t, err)
				column.ASCIIWeights = append(column.ASCIIWeights, string(weights))
			}
			key, err := shard.NewKey(shard.NewLayout(cfg).Rules[0], &p.table)
			must(t, err)
			expression, err := shard.PlacementSQL(cfg.Tables[0], column, 0)
			must(t, err)
			_, got, err := sqlclient.Query(t.Context(), p.node.db, "SELECT "+expression+", "+literal(column)+" FROM d.t ORDER BY n")
			must(t, err)
			for i, value := range values {
				want, err := key.Place(value, shard.Stored, scan.Mode{}, scales)
				if err != nil || got[i][0] != strconv.Itoa(want) {
					t.Errorf("%q: the audit says shard %s, the proxy %d (error %v)", got[i][1], got[i][0], want, err)
				}
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
