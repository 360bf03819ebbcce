// Package plan decides what a statement needs: where it goes, what it does to its session, and whether it can be
// merged with others. It uses no network, and learns about tables through a Catalog.
//
// A statement's shape is its text with the literals, parameters and comments cut out; those are its holes. Build
// makes one immutable Plan for a shape, and each run supplies the holes in its Args. So a Plan holds an Operand
// where it needs a value, and a Template where it needs SQL. Code that lets a value influence a Plan must clear
// Reusable.
//
// Build takes these steps:
//
//  1. It reads the tokens, which works for any statement: the kind (classify.go), the names of tables and routines
//     (names.go), and the use of session state (state.go).
//  2. It parses SELECT, INSERT, UPDATE and DELETE, and decides where the statement goes (place.go).
//  3. For tables with rules, it resolves the columns (resolve.go) and pushes the conditions down to the tables
//     (filter.go, prune.go). It then prepares each way of running the statement (scatter.go, gather.go, insert.go,
//     change.go). The engine chooses among these for each run, because the values decide which shards are needed.
//
// A rule is the configuration of one logical table. It makes the table either sharded, so that a key column places
// each row, or a copy, which is whole on each node. The rule's model is a physical table on the default node that has
// the definition. Two tables are sharded alike if equal keys are in shards of the same number and node.
//
// In doubt the planner takes the slower safe choice: it asks more shards, gathers, pins the client or refuses.
package plan
