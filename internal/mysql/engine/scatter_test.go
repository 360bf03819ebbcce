package engine_test

import (
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/engine"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

func TestScatterPassesOnEveryShardsRows(t *testing.T) {
	c := newClient(t)
	c.on("orders_0000", rows("4", "2"))
	c.on("orders_0001", rows("3"))
	got := c.run("SELECT id FROM orders FOR UPDATE").returns("4", "2", "3").sends(`
		consistently {
			n1: SELECT id FROM orders_0000 AS orders LIMIT 18446744073709551615 FOR UPDATE
			n2: SELECT id FROM orders_0001 AS orders LIMIT 18446744073709551615 FOR UPDATE
		}`)
	expect(t, "tier", got.Tier, plan.Combined)
	expect(t, "early releases", c.releases, 1)
}

func TestScatterTakesOneSnapshotForANodesShards(t *testing.T) {
	newClient(t).run("SELECT id FROM items WHERE order_id IN (0, 1)").succeeds().sends(`
		consistently {
			n1: SELECT id FROM items_0000 ...
			n1: SELECT id FROM items_0001 ...
		}`)
}

func TestAllShardsReadOneTime(t *testing.T) {
	newClient(t).run("SELECT NOW() FROM orders").succeeds().sends(`
		at one time {
			consistently {
				n1: SELECT NOW() FROM orders_0000 ...
				n2: SELECT NOW() FROM orders_0001 ...
			}
		}`)
}

func TestMergeSortAndLimit(t *testing.T) {
	for _, test := range []struct {
		limit, perShard string
		want            []string
		foundRows       uint64
	}{
		{"3", "3", []string{"a", "b", "c"}, 3},
		{"1, 2", "3", []string{"b", "c"}, 3},
		{"9 OFFSET 3", "12", []string{"d"}, 4},
		{"7, 2", "9", nil, 4},
		{"0", "0", nil, 0},
		{"2, 18446744073709551615", "18446744073709551615", []string{"c", "d"}, 4},
	} {
		c := newClient(t)
		c.on("orders_0000", rows("a 2", "d 10"))
		c.on("orders_0001", rows("b 3", "c 9"))
		got := c.run("SELECT name FROM orders ORDER BY id LIMIT " + test.limit).returns(test.want...)
		got.sends("consistently {\nn1: ... ORDER BY id LIMIT " + test.perShard + "\nn2: ... ORDER BY id LIMIT " + test.perShard + "\n}")
		expect(t, "columns", len(got.rows.Header.Columns), 1)
		expect(t, "FOUND_ROWS() after LIMIT "+test.limit, got.FoundRows, test.foundRows)
		expect(t, "HasFoundRows", got.HasFoundRows, true)
	}
}

func TestMergeSortGoesByWeights(t *testing.T) {
	c := newClient(t)
	c.on("orders_0000", rows("2 z", "4 a"))
	c.on("orders_0001", rows("1 m"))
	c.run("SELECT id FROM orders ORDER BY name DESC").returns("2", "1", "4")
}

func TestTheSessionsSelectLimitBindsTheWhole(t *testing.T) {
	c := newClient(t)
	c.set("sql_select_limit", "3")
	c.on("SELECT", rows("1", "2"))
	c.run("SELECT id FROM orders").returns("1", "2", "1")
	c.run("SELECT id FROM orders LIMIT 4").returns("1", "2", "1", "2")
}

func TestMergeSortGivesNoRowIfAShardFails(t *testing.T) {
	c := newClient(t)
	c.on("orders_0000", rows("2 2"))
	c.on("orders_0001", failure(wire.CodeTimeout))
	c.run("SELECT id FROM orders ORDER BY id").fails(wire.CodeTimeout, "the server failed")
}

func TestMergeSortStopsWhenInterrupted(t *testing.T) {
	c := newClient(t)
	c.on("SELECT", rows("2 2"))
	c.onTask(func(task *netloop.Task) {
		task.Interrupt = engine.ErrKilled
		_, err := c.execute(task, wire.Request{SQL: []byte("SELECT id FROM orders ORDER BY id")}, reply.Discard)
		expect(t, "error", err, error(engine.ErrKilled))
	})
}

func TestAggregateAddsUpGroupsBeforeTheLimit(t *testing.T) {
	c := newClient(t)
	c.on("orders_0000", rows("a 2 a", "b 1 b"))
	c.on("orders_0001", rows("c 3 c", "b 4 b"))
	got := c.run("SELECT name, COUNT(*) FROM orders GROUP BY name ORDER BY 2 DESC LIMIT 2").returns("b 5", "c 3").sends(`
		consistently {
			n1: SELECT name, COUNT(*),... GROUP BY name LIMIT 101
			n2: SELECT name, COUNT(*),... GROUP BY name LIMIT 101
		}`)
	expect(t, "columns", len(got.rows.Header.Columns), 2)
}

func TestAggregateCountsOnlyNewGroupsAgainstItsBudget(t *testing.T) {
	const sql = "SELECT name, COUNT(*) FROM orders GROUP BY name"
	c := newClient(t)
	c.Services.Config.GatherMaxRows = 2
	c.on("SELECT", rows("a 1 a a", "b 1 b b"))
	c.run(sql).returns("a 2", "b 2")

	c.on("orders_0001", rows("c 1 c c"))
	c.on("CREATE TEMPORARY", failure(wire.CodeOutOfResources))
	c.on("SELECT CAST", noRowsLike("a 1"))
	c.run(sql).fails(wire.CodeOutOfResources, "") // More groups than that are left to a server.
}

func TestColumnsThatOnlyAServerCanCombineAreGathered(t *testing.T) {
	for sql, shardAnswer := range map[string]answer{
		"SELECT SUM(id) FROM orders":        {types: []wire.Type{wire.TypeDouble}, rows: []string{"0.1"}},
		"SELECT id FROM orders ORDER BY id": {types: []wire.Type{wire.TypeFloat, wire.TypeFloat}, rows: []string{"0.1 0.1"}},
	} {
		c := newClient(t)
		c.on("orders_000", shardAnswer)
		c.on("SELECT CAST", rows("1"))
		c.on("SELECT .* FROM carpool_1_rows", rows("exact"))
		got := c.run(sql).returns("exact")
		expect(t, "tier", got.Tier, plan.Gathered)
	}
}

func TestAReadIsRepeatedWhereEachQueryHasASnapshotOfItsOwn(t *testing.T) {
	c := newClient(t)
	c.set("transaction_isolation", "'READ-COMMITTED'")
	c.given("BEGIN", "DELETE FROM orders WHERE id = 2")
	c.on("SELECT .*orders_0001", rows("3"))
	changing := rows("1")
	changing.effect = func() { c.on("SELECT .*orders_0000", rows("2")) }
	c.on("SELECT .*orders_0000", changing)
	got := c.run("SELECT id FROM orders").returns("2", "3")
	expect(t, "reads of the first shard", got.count("FROM orders_0000"), 4)
}
