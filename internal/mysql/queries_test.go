package mysql_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// fixtureRules shards fixture.sql, as a value for setup.tables.
func fixtureRules(shards int) string {
	const itemIDs = 200
	return fmt.Sprintf("{name: shop.customers, key: id, by: hash, shards: %[1]d}, "+
		"{name: shop.orders, key: customer_id, by: hash, shards: %[1]d}, "+
		"{name: shop.items, key: id, by: range, shards: %[1]d, width: %[2]d}, "+
		"{name: shop.events, key: at, by: month}, "+
		"{name: shop.countries, by: copy}", shards, (itemIDs+shards-1)/shards)
}

// shardedTwin loads the fixture into a new sharded proxy and into the plain server.
func shardedTwin(t *testing.T, c *cluster, shards int) twin {
	c.everywhere(t, "DROP DATABASE IF EXISTS _carpool") // it may remember another test's layout
	p := c.proxy(t, setup{tables: fixtureRules(shards)})
	loadFixture(t, c, p)
	return c.twin(t, p, inShop)
}

var innermostParentheses = regexp.MustCompile(`\([^()]*\)`)

func hasOuterOrder(sql string) bool {
	for innermostParentheses.MatchString(sql) {
		sql = innermostParentheses.ReplaceAllString(sql, "")
	}
	return strings.Contains(sql, "ORDER BY")
}

func TestShardedQueries(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) { compareQueries(t, shardedTwin(t, c, 4)) })
}

func compareQueries(t *testing.T, w twin) {
	for _, line := range lines(t, "queries.sql") {
		sql, _, _ := strings.Cut(line, " => ")
		for _, prepared := range []bool{false, true} {
			q := trial{sql: sql, prepared: prepared, ordered: hasOuterOrder(sql)}
			want := q.on(w.plain)
			if d := q.mismatch(q.on(w.proxied), want); d != "" {
				t.Errorf("%v\n%s", q, d)
			}
			if problem := checkOutcome(line, w.flavor, want.err); problem != "" {
				t.Errorf("%s: %s", line, problem)
			}
		}
	}
}
