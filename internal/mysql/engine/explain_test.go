package engine_test

import (
	"bytes"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/engine"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

var rewrite = flag.Bool("rewrite", false, "replace the expected answers in testdata")

// A case of trees.txt may start with a line "given NAME", which puts the session in one of these states.
var situations = map[string]func(*client){
	"BEGIN":                      func(c *client) { c.given("BEGIN") },
	"a transaction on n1":        func(c *client) { c.given("BEGIN", "DELETE FROM orders WHERE id = 2") },
	"a transaction on n2":        func(c *client) { c.given("BEGIN", "DELETE FROM orders WHERE id = 1") },
	"a transaction across nodes": (*client).beginAcrossNodes,
	"SET TRANSACTION":            func(c *client) { c.given("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE") },
	"a pin":                      (*client).pin,
	"autocommit off":             func(c *client) { c.set("autocommit", "0") },
	"sql_select_limit":           func(c *client) { c.set("sql_select_limit", "5") },
	"sql_auto_is_null":           func(c *client) { c.set("sql_auto_is_null", "1") },
	"merge_reads off":            func(c *client) { c.Services.Config.MergeReads = false },
	"autocommit off across nodes": func(c *client) {
		c.set("autocommit", "0")
		c.beginAcrossNodes()
	},
}

// explain returns a case's error, or else the rows of the tree, the reasons, and where each query would go.
func explain(t *testing.T, input string) string {
	c := newClient(t)
	sql := input
	if rest, ok := strings.CutPrefix(input, "given "); ok {
		var situation string
		situation, sql, _ = strings.Cut(rest, "\n")
		situations[situation](c)
	}
	before := *c.Session
	transaction := c.Txn.State()
	got := c.run(sql)
	if len(got.sent) != got.count("check: ") || !reflect.DeepEqual(*c.Session, before) || c.Txn.State() != transaction {
		t.Errorf("%s had an effect, and sent %q", sql, got.sent)
	}
	if got.err != nil {
		return got.err.Error()
	}
	var tree, queries []string
	for i := range got.rows.Rows {
		row := got.rows.Values(i)
		switch string(row[0]) {
		case "tree":
			tree = append(tree, string(row[3]))
		case "why":
			tree = append(tree, "why: "+string(row[3]))
		default:
			queries = append(queries, strings.TrimSpace(string(bytes.Join(row, []byte(" | ")))))
		}
	}
	return strings.Join(append(tree, queries...), "\n")
}

// Each paragraph of the file is a statement, ----, and its answer. A paragraph that starts with # is a comment.
func TestTrees(t *testing.T) {
	const path = "testdata/trees.txt"
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	paragraphs := strings.Split(strings.TrimSpace(string(data)), "\n\n")
	for i, paragraph := range paragraphs {
		if strings.HasPrefix(paragraph, "#") {
			continue
		}
		input, want, _ := strings.Cut(paragraph, "\n----\n")
		got := explain(t, input)
		if got != want && !*rewrite {
			t.Errorf("%s\n got %s\nwant %s", input, got, want)
		}
		paragraphs[i] = input + "\n----\n" + got
	}
	if *rewrite {
		if err := os.WriteFile(path, []byte(strings.Join(paragraphs, "\n\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestExplainIsOnlyForAnAccountThatCouldRunTheStatement(t *testing.T) {
	c := newClient(t)
	c.on("check", failure(wire.CodeTableDenied))
	got := c.run("EXPLAIN ROUTE SELECT * FROM orders WHERE id = 1").fails(wire.CodeTableDenied, "")
	got.sends("n1 check: SELECT * FROM orders_0000 AS orders WHERE id = 1")
}

func TestExplainRefusesToShowTooMuch(t *testing.T) {
	c := newClient(t)
	long := &engine.Scatter{Queries: []gateway.Query{gateway.OwnQuery(0, "SELECT 1"), gateway.OwnQuery(1, "SELECT 2")}}
	c.onTask(func(task *netloop.Task) {
		op := &engine.Explain{Input: long, NodeNames: c.Services.Topology.NodeNames, MaxBytes: 15}
		_, err := op.Execute(task, fakeServers{c}, reply.Discard)
		expect(t, "refused", wire.HasCode(err, wire.CodeNotSupported), true)
	})
}

func TestExplainNamesNoShardForAnIDThatIsStillToBeGenerated(t *testing.T) {
	for _, id := range []string{"NULL", "0", "DEFAULT"} {
		got := explain(t, "EXPLAIN ROUTE INSERT INTO orders VALUES ("+id+", 'a')")
		expect(t, "names a shard for "+id, strings.Contains(got, "orders_000"), false)
	}
}

func TestExplainListsOnlyTheTablesThatAQueryNames(t *testing.T) {
	got := explain(t, "EXPLAIN ROUTE SHOW CREATE TABLE orders")
	expect(t, got, strings.Contains(got, "| orders_0000 |"), true)
}
