package engine_test

import (
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/batch"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/status"
)

func TestAMergedLookupSendsNoQueryOfItsOwn(t *testing.T) {
	c := newClient(t)
	c.batcher.outcome = plan.Merged
	c.on("deliver", rows("a"))
	got := c.run("SELECT name FROM users WHERE id IN (7, 8)").returns("a").sends(`
		choose n1
		submit [7 8] to []
		deliver`)
	expect(t, "merging", got.Merging, plan.Merged)
	expect(t, "tier", got.Tier, plan.Unsharded)
	expect(t, "flags", got.OK.Status, wire.StatusAutocommit)

	got = c.run("SELECT name FROM orders WHERE id = 9").returns("a").sends(`
		choose n2
		submit [9] to [orders_0001]
		deliver`)
	expect(t, "tier", got.Tier, plan.OneShard)
	expect(t, "shards", got.Shards, 1)
}

func TestALookupThatIsNotMergedRunsUnchanged(t *testing.T) {
	for _, why := range []plan.MergeStatus{plan.Alone, plan.BatchFailed, plan.TiedRows} {
		c := newClient(t)
		c.batcher.outcome = why
		c.on("SELECT", rows("a"))
		got := c.run("SELECT name FROM users WHERE id = 7").returns("a").sends(`
			choose n1
			submit ...
			release on response
			n1: SELECT name FROM users WHERE id = 7`)
		expect(t, "merging", got.Merging, why)
	}
}

func TestALookupThatMayNotBeMergedIsNotOffered(t *testing.T) {
	c := newClient(t)
	got := c.run("SELECT name FROM users WHERE id = 7.5").succeeds()
	expect(t, "merging", got.Merging, plan.OtherValue)
	expect(t, "offers", got.count("submit"), 0)

	c.given("BEGIN")
	got = c.run("SELECT name FROM users WHERE id = 7").succeeds()
	expect(t, "merging", got.Merging, plan.InTransaction)
	expect(t, "offers", got.count("submit"), 0)
}

func TestALookupThatFailsWhileWaitingIsNotRun(t *testing.T) {
	for _, step := range []string{"choose", "submit"} {
		c := newClient(t)
		c.on(step, failure(wire.CodeUnreachable))
		got := c.run("SELECT name FROM users WHERE id = 7").fails(wire.CodeUnreachable, "")
		expect(t, "queries", got.count("SELECT"), 0)
	}
}

// A query that fails before any response has not released its request. If it kept its turn, the next would hang.
func TestALookupGivesBackItsTurn(t *testing.T) {
	c := newClient(t)
	c.Services.Batcher = batch.New(c.loop, 1, &status.Histogram{})
	c.on("SELECT", failure(wire.CodeUnreachable))
	for range 3 {
		got := c.run("SELECT name FROM users WHERE id = 7").fails(wire.CodeUnreachable, "")
		expect(t, "merging", got.Merging, plan.Alone)
	}
}

func TestWhatKeepsAPreparedLookupFromMerging(t *testing.T) {
	c := newClient(t)
	params := []wire.Param{{Type: wire.TypeTiny, Value: []byte{7}}}
	request := wire.Request{SQL: []byte("SELECT name FROM users WHERE id = ?"), Binary: true, Params: params}
	expect(t, "offers", c.runRequest(request).count("submit [7]"), 1)

	c.cursor = &gateway.Cursor{}
	expect(t, "merging with a cursor", c.runRequest(request).Merging, plan.OtherSettings)

	c.cursor = nil
	c.preparedWith = c.Session.Settings
	c.set("sql_mode", "''")
	expect(t, "merging after a change of sql_mode", c.runRequest(request).Merging, plan.OtherSettings)
}
