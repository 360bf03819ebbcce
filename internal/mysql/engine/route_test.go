package engine_test

import (
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

func TestOneServerAnswersWhole(t *testing.T) {
	for _, test := range []struct {
		sql, sent string
		tier      plan.Tiers
	}{
		{"SELECT  id+1 FROM users -- as is", "n1: SELECT  id+1 FROM users -- as is", plan.Unsharded},
		{"/*n2*/ SELECT RAND() FROM orders", "n2: /*n2*/ SELECT RAND() FROM orders", plan.Unsharded},
		{"SELECT CONNECTION_ID()", "n1: SELECT IF(1,CAST(42 AS UNSIGNED),CONNECTION_ID())", plan.Unsharded},
		{"SELECT RAND() FROM orders WHERE id = 7", "n2: SELECT RAND() FROM orders_0001 AS orders WHERE id = 7", plan.OneShard},
		{"SELECT RAND() FROM orders WHERE id IN (2, 4)", "n1: SELECT RAND() FROM orders_0000 AS orders WHERE id IN (2,4)", plan.OneShard},
	} {
		c := newClient(t)
		c.on("SELECT", rows("8").warning("1292"))
		got := c.run(test.sql).returns("8").sends(test.sent)
		expect(t, "tier", got.Tier, test.tier)
		expect(t, "warnings", got.Warnings.Total, 1)
		expect(t, "from a server", got.FromServer, true)

		c.on("SELECT", failure(wire.CodeNoSuchTable))
		got = c.run(test.sql).fails(wire.CodeNoSuchTable, "the server failed")
		expect(t, "tier of a failure", got.Tier, test.tier)
	}
}
