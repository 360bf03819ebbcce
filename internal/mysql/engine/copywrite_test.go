package engine_test

import (
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

func TestCopyWriteRepeatsAStatementAndCountsItOnce(t *testing.T) {
	for _, sql := range []string{"INSERT INTO countries VALUES (1,'a')", "UPDATE countries SET name = 'a'", "DELETE FROM countries"} {
		c := newClient(t)
		c.on("countries", affects(1, "").warning("1265"))
		got := c.run(sql).succeeds().sends(`
			atomically {
				n1: ... countries...
				n2: ... countries...
			}`)
		expect(t, "affected rows", got.OK.AffectedRows, 1)
		expect(t, "warnings", got.Warnings.Total, 1)
	}
}

func TestCopyWriteStopsIfTheDefaultNodeFails(t *testing.T) {
	c := newClient(t)
	c.on("n1", failure(wire.CodeDeadlock))
	c.run("DELETE FROM countries").fails(wire.CodeDeadlock, "").sends(`
		atomically {
			n1: DELETE FROM countries
		} failed`)
}

func TestCopySyncSendsOnlyTheDifference(t *testing.T) {
	c := newClient(t)
	c.on("n1: SELECT", rows("1 same", "2 new", "4 added"))
	c.on("n2: SELECT", rows("1 same", "2 old", "3 gone"))
	c.run("UPDATE countries SET name = RAND()").succeeds().sends(`
		atomically {
			n1: UPDATE countries ...
			n1: SELECT ... FROM countries LIMIT 101 FOR UPDATE
			n2: SELECT ... FROM countries LIMIT 101 FOR UPDATE
			references to countries
			with sql_mode,time_zone {
				n2: DELETE FROM countries WHERE TRUE AND id=3 LIMIT ...
				with foreign_key_checks {
					n2: DELETE FROM countries WHERE TRUE AND id=2 LIMIT ...
					n2: INSERT INTO countries (id,name) VALUES (2,'new'),(4,'added')
				}
			}
		}`)
}

func TestWhenCopiesAreCompared(t *testing.T) {
	for why, test := range map[string]struct {
		arrange func(*client)
		repeats int
	}{
		"other counts":       {func(c *client) { c.on("n2: DELETE", affects(1, "")) }, 1},
		"a trigger":          {func(c *client) { c.tables["countries"].Triggers = true }, 0},
		"a computed default": {func(c *client) { c.tables["countries"].Column("name").DefaultIsExpression = true }, 0},
	} {
		c := newClient(t)
		c.on("SELECT", rows("1 a"))
		test.arrange(c)
		got := c.run("DELETE FROM countries").succeeds()
		expect(t, why+": repeats", got.count("n2: DELETE"), test.repeats)
		expect(t, why+": copies read", got.count("FOR UPDATE"), 2)
	}
}

func TestCopySyncRefuses(t *testing.T) {
	const sql = "UPDATE countries SET name = RAND()"
	c := newClient(t)
	c.on("n1: SELECT", rows("1 new", "2 same"))
	c.on("n2: SELECT", rows("1 old", "2 same"))
	c.on("references", rows("id"))
	c.run(sql).succeeds()

	c.on("references", rows("name"))
	got := c.run(sql).fails(wire.CodeNotSupported, "a referenced key")
	expect(t, "deletes", got.count("DELETE"), 0)

	c.Services.Config.GatherMaxRows = 1
	c.run(sql).fails(wire.CodeNotSupported, "gather_max_rows")
}
