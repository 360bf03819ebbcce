package engine_test

import (
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

const alterItems = "ALTER TABLE items ADD note INT"

func TestFanOutRunsOnEachShardInTurn(t *testing.T) {
	c := newClient(t)
	c.on("ALTER", affects(2, "").warning("1831"))
	got := c.run(alterItems).succeeds().sends(`
		at one time {
			n1: ALTER TABLE items_0000 ADD note INT
			n1: ALTER TABLE items_0001 ADD note INT
			n2: ALTER TABLE items_0002 ADD note INT
			n2: ALTER TABLE items_0003 ADD note INT
		}
		announce`)
	expect(t, "affected rows", got.OK.AffectedRows, 8)
	expect(t, "warnings", got.Warnings.Total, 1)
	expect(t, "tier", got.Tier, plan.FannedOut)

	got = c.run("ALTER TABLE countries ADD note INT").succeeds()
	expect(t, "affected rows of a copy", got.OK.AffectedRows, 2)
}

func TestFanOutSaysHowFarItGotAndCanBeRunAgain(t *testing.T) {
	const duplicateColumn = 1060
	c := newClient(t)
	c.on("items_0002", failure(wire.CodeOutOfResources))
	got := c.run(alterItems).fails(wire.CodeOutOfResources, "on n2.items_0002; done: [n1.items_0000, n1.items_0001]")
	expect(t, "shards after the failure", got.count("items_0003"), 0)
	expect(t, "invalidations", c.invalidations, 1)
	expect(t, "announcements", got.count("announce"), 1)

	c.on("n1", failure(duplicateColumn))
	c.on("n2", answer{})
	got = c.run(alterItems).succeeds()
	expect(t, "shards of the second run", got.count("ALTER"), 4)

	c.on("n2", failure(duplicateColumn))
	c.run(alterItems).fails(duplicateColumn, "the server failed (error")
}

func TestFanOutGivesTheFirstShardsErrorAsItIs(t *testing.T) {
	c := newClient(t)
	c.on("ALTER", failure(wire.CodeSyntax))
	got := c.run(alterItems).fails(wire.CodeSyntax, "the server failed (error")
	expect(t, "shards", got.count("ALTER"), 1)
}

func TestFanOutGoesOnWithTheOtherTablesOfAList(t *testing.T) {
	c := newClient(t)
	c.on("orders", failure(wire.CodeTableDenied))
	got := c.run("DROP TABLE orders, items").fails(wire.CodeTableDenied, "")
	expect(t, "shards of the second table", got.count("items_000"), 4)
}

// createsAs makes orders missing until CREATE TABLE has run, and then gives it a definition.
func createsAs(c *client, table *schema.Table) {
	delete(c.tables, "orders")
	c.on("CREATE", answer{effect: func() { c.tables["orders"] = table }})
}

func TestANewTableIsRecorded(t *testing.T) {
	c := newClient(t)
	createsAs(c, newTable(true))
	c.on("ledger: emptied", failure(wire.CodeTimeout))
	got := c.run("CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY) AUTO_INCREMENT = 100").succeeds().sends(`
		layouts: lock shop.orders
		n1: CREATE TABLE orders_0000 ...
		n2: CREATE TABLE orders_0001 ...
		ledger: emptied
		ledger: observe 99
		announce`)
	expect(t, "warnings for the ledger's failure", got.Warnings.Total, 1)
}

func TestANewTableThatCannotBeShardedIsDropped(t *testing.T) {
	c := newClient(t)
	createsAs(c, &schema.Table{InnoDB: true})
	c.run("CREATE TABLE orders (other INT)").fails(wire.CodeNotSupported, "cannot be sharded").sends(`
		layouts: lock shop.orders
		n1: CREATE TABLE orders_0000 (other INT)
		n1: DROP TABLE orders_0000
		announce`)
}

func TestLogicalNamesHideTheModel(t *testing.T) {
	c := newClient(t)
	c.on("ANALYZE", rows("shop.orders_0000 OK"))
	got := c.run("ANALYZE TABLE orders").returns("shop.orders OK")
	expect(t, "shards", got.count("ANALYZE"), 2)

	c.on("SHOW", rows("orders_0000 CREATE~TABLE~`orders_0000`~(`orders_0000x`~int) my~`orders_0000`"))
	c.run("SHOW CREATE TABLE orders").returns("orders CREATE TABLE `orders` (`orders_0000x` int) my `orders_0000`")
}

func TestNothingIsCreatedWithoutItsRecord(t *testing.T) {
	c := newClient(t)
	c.on("layouts: lock", failure(wire.CodeUnreachable))
	c.run("CREATE TABLE orders (id INT)").fails(wire.CodeUnreachable, "").sends("layouts: lock shop.orders")
}
