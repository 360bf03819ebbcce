package engine_test

import (
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

func TestShardWriteAddsUpCounts(t *testing.T) {
	c := newClient(t)
	c.on("orders_0000", affects(1, "Rows matched: 2  Changed: 1  Warnings: 0"))
	c.on("orders_0001", affects(9, "Rows matched: 9  Changed: 9  Warnings: 0"))
	got := c.run("UPDATE orders SET name = NOW()").succeeds().sends(`
		atomically {
			at one time {
				n1: UPDATE orders_0000 AS orders SET name = NOW()
				n2: UPDATE orders_0001 AS orders SET name = NOW()
			}
		}`)
	expect(t, "affected rows", got.OK.AffectedRows, 10)
	expect(t, "message", string(got.OK.Info), "Rows matched: 11  Changed: 10  Warnings: 0")
}

func TestAColumnThatTakesTheTimeFixesIt(t *testing.T) {
	const sql = "UPDATE orders SET name = 'a'"
	c := newClient(t)
	expect(t, "fixed times", c.run(sql).count("at one time"), 0)
	c.tables["orders"].Column("name").UsesClock = true
	expect(t, "fixed times", c.run(sql).count("at one time"), 1)
}

func TestHoldRowsGivesNoRowOfAWriteThatFails(t *testing.T) {
	const sql = "DELETE FROM orders RETURNING id"
	c := newClient(t)
	c.on("DELETE", rows("2"))
	c.run(sql).returns("2", "2")

	c.Services.Config.GatherMaxRows = 1
	got := c.run(sql).fails(wire.CodeNotSupported, "gather_max_rows")
	expect(t, "rollbacks", got.count("} failed"), 1)

	c.Services.Config.GatherMaxRows = 100
	c.on("orders_0001", failure(wire.CodeDeadlock))
	c.run(sql).fails(wire.CodeDeadlock, "")
}

func TestFindAndChangeLocksRowsAndChangesThemByKey(t *testing.T) {
	c := newClient(t)
	c.on("SELECT .*orders_0000", rows("2 2 2", "8 8 8"))
	c.on("SELECT .*orders_0001", rows("3 3 3", "9 9 9"))
	c.on("DELETE", affects(1, ""))
	got := c.run("DELETE FROM orders ORDER BY id LIMIT 2").succeeds().sends(`
		atomically {
			with character_set_results,sql_select_limit {
				consistently {
					n1: SELECT orders.id,orders.id,... FROM orders_0000 AS orders ORDER BY id LIMIT 2 FOR UPDATE
					n2: SELECT orders.id,orders.id,... FROM orders_0001 AS orders ORDER BY id LIMIT 2 FOR UPDATE
				}
			}
			atomically {
				n1: DELETE FROM orders_0000 WHERE id IN (2) AND (id) IN (2)...
				n2: DELETE FROM orders_0001 WHERE id IN (3) AND (id) IN (3)...
			}
		}`)
	expect(t, "affected rows", got.OK.AffectedRows, 2)
}

func TestFindAndChangeChangesARowOnce(t *testing.T) {
	c := newClient(t)
	c.on("SELECT", noRowsLike("2 2"))
	c.on("SELECT .*orders_0000", rows("2 2", "2 2"))
	got := c.run("UPDATE orders SET name = 'a' LIMIT 5").succeeds()
	expect(t, "updates", got.count("UPDATE orders_0000 AS orders SET name='a' WHERE id IN (2) AND (id) IN ((2))"), 1)
}

func TestFindAndChangeLetsAServerCheckAStatementThatFindsNothing(t *testing.T) {
	c := newClient(t)
	c.on("SELECT", noRowsLike("2 2"))
	c.on("UPDATE .* WHERE FALSE", failure(wire.CodeTableDenied))
	c.run("UPDATE orders SET name = 'a' LIMIT 5").fails(wire.CodeTableDenied, "")
}

func TestARowMovesOnlyIfItsNewKeyIsInAnotherShard(t *testing.T) {
	c := newClient(t)
	c.on("SELECT", noRowsLike("2 2 2"))
	c.on("SELECT .*items_0002", rows("2 50 6"))
	got := c.run("UPDATE items SET order_id = 6 WHERE id = 50").succeeds()
	expect(t, "updates", got.count("UPDATE items_0002 AS items SET order_id=6 WHERE order_id IN (2) AND (id) IN ((50))"), 1)
	expect(t, "deletes", got.count("DELETE"), 0)

	c.on("SELECT .*items_0002", rows("2 50 7"))
	c.on("SELECT CAST.*items_0002", noRowsLike("50 7"))
	got = c.run("UPDATE items SET order_id = 7 WHERE id = 50").fails(wire.CodeNotSupported, "is not stored as it is given")
	expect(t, "deletes of a row that was not read back", got.count("DELETE"), 0)
}
