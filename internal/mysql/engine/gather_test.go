package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
)

const gathered = "SELECT GROUP_CONCAT(name) FROM orders WHERE id > 1"

func newGatheringClient(t *testing.T) *client {
	c := newClient(t)
	c.on("orders_0000", rows("2 a"))
	c.on("orders_0001", rows("3 it's"))
	c.on("GROUP_CONCAT", rows("a,it's"))
	return c
}

func TestGatherRunsTheStatementOnTemporaryTables(t *testing.T) {
	got := newGatheringClient(t).run(gathered).returns("a,it's").sends(`
		consistently {
			n1: SELECT CAST(id+0 AS BINARY),CAST(CONVERT(name USING utf8mb4) AS BINARY) FROM orders_0000 AS orders WHERE TRUE AND (id > 1) LIMIT 18446744073709551615
			n2: SELECT ... FROM orders_0001 AS orders WHERE TRUE AND (id > 1) LIMIT 18446744073709551615
		}
		use primaries
		with sql_mode,time_zone {
			n1: CREATE TEMPORARY TABLE carpool_1_rows (id int NOT NULL,name varchar(9) ... utf8mb4_bin NULL,PRIMARY KEY (id)) ENGINE=InnoDB
			n1: INSERT INTO carpool_1_rows (id,name) VALUES (2,'a'),(3,_utf8mb4 X'69742773')
		}
		n1: SELECT GROUP_CONCAT(name) FROM carpool_1_rows AS orders WHERE id > 1
		n1 exec: DROP TEMPORARY TABLE carpool_1_rows`)
	expect(t, "tier", got.Tier, plan.Gathered)
}

func TestGatherDropsExactlyTheTablesThatItMade(t *testing.T) {
	for failing, want := range map[string]string{
		"n2: SELECT":              "} failed",
		"CREATE .*carpool_1_rows": "} failed",
		"INTO carpool_1_rows":     "n1 exec: DROP TEMPORARY TABLE carpool_1_rows",
		"CREATE .*carpool_2_rows": "n1 exec: DROP TEMPORARY TABLE carpool_1_rows",
		"GROUP_CONCAT":            "n1 exec: DROP TEMPORARY TABLE carpool_1_rows,carpool_2_rows",
	} {
		c := newGatheringClient(t)
		c.on(failing, failure(wire.CodeOutOfResources))
		got := c.run("SELECT GROUP_CONCAT(a.name, b.name) FROM orders a JOIN orders b ON a.id < b.id")
		got.fails(wire.CodeOutOfResources, "the server failed")
		expect(t, "the last step after "+failing, got.sent[len(got.sent)-1], want)
	}
}

func TestGatherInlinesRowsForAnAccountWithoutTemporaryTables(t *testing.T) {
	c := newGatheringClient(t)
	c.Services.Config.GatherMaxBytes = 12 // The first attempt's rows must not count against the second.
	c.on("CREATE TEMPORARY", failure(wire.CodeDatabaseDenied))
	got := c.run(gathered).returns("a,it's")
	document := fmt.Sprintf("JSON_TABLE(_utf8mb4 X'%x'", `[["2","a"],["3","it's"]]`)
	expect(t, "statements with the rows", got.count(document), 1)
	expect(t, "drops", got.count("DROP"), 0)
}

func TestGatherInlinesRowsInAReadOnlyTransaction(t *testing.T) {
	c := newGatheringClient(t)
	c.given("START TRANSACTION READ ONLY")
	got := c.run(gathered).returns("a,it's")
	expect(t, "temporary tables", got.count("TEMPORARY"), 0)
	expect(t, "statements with the rows", got.count("JSON_TABLE"), 1)

	c.on("orders_0001", rows("3 "+strings.Repeat("x", 600<<10)))
	c.run(gathered).fails(wire.CodeNotSupported, "only into a temporary table")
}

func TestGatherRefusesTooManyRows(t *testing.T) {
	c := newGatheringClient(t)
	c.Services.Config.GatherMaxBytes = 10
	got := c.run(gathered).fails(wire.CodeNotSupported, "gather_max_bytes")
	expect(t, "temporary tables", got.count("TEMPORARY"), 0)
}

func TestGatherFetchesOnlyRowsThatCanJoin(t *testing.T) {
	c := newGatheringClient(t)
	c.on("FROM users AS u WHERE", rows("3 a", "5 a"))
	got := c.run("SELECT GROUP_CONCAT(o.name) FROM orders o JOIN users u ON u.id = o.id WHERE u.name = 'a'").returns("a,it's")
	expect(t, "fetches from the shard without those keys", got.count("orders_0000"), 0)
	expect(t, "narrowed fetches", got.count("orders_0001 AS o WHERE TRUE AND o.id IN (3,5)"), 1)
}

func TestTheProxyEndsATransactionThatHasGathered(t *testing.T) {
	c := newClient(t)
	c.on("orders_000|items_000", noRowsLike("1 a"))
	c.given("BEGIN", "SELECT GROUP_CONCAT(order_id) FROM items WHERE order_id IN (0, 1)")
	expect(t, "state", c.Txn.State(), txn.OneNode)
	c.run("ROLLBACK").succeeds().sends("n1: " + xa.PlainRollback)
}

func TestGatheredValuesTravelInAFormThatNoSettingChanges(t *testing.T) {
	for _, test := range []struct{ dataType, value, selected, literal string }{
		{"timestamp", "1700000000.5", "CAST(UNIX_TIMESTAMP(name) AS BINARY)", "FROM_UNIXTIME(1700000000.5)"},
		{"timestamp", "0.000", "CAST(UNIX_TIMESTAMP(name) AS BINARY)", "0"},
		{"float", "1e-1", "name+0e0", "1e-1"},
		{"bit", "5", "CAST(name+0 AS BINARY)", "5"},
		{"blob", "ab", "CAST(name AS BINARY)", "_binary X'6162'"},
	} {
		c := newGatheringClient(t)
		*c.tables["orders"].Column("name") = schema.Column{Name: "name", DataType: test.dataType, Definition: test.dataType}
		c.on("orders_000", rows("2 "+test.value))
		got := c.run(gathered).succeeds()
		expect(t, "queries with "+test.selected, got.count(test.selected), 2)
		expect(t, "inserts of "+test.literal, got.count("(2,"+test.literal+")"), 1)
	}
}

func TestTypesThatJSONWouldChangeAreNotInlined(t *testing.T) {
	for _, dataType := range []string{"bit", "enum", "point"} {
		c := newGatheringClient(t)
		c.tables["orders"].Columns[1] = &schema.Column{Name: "name", DataType: dataType}
		c.given("START TRANSACTION READ ONLY")
		c.run(gathered).fails(wire.CodeNotSupported, "("+dataType+") can be gathered only into a temporary table")
	}
}
