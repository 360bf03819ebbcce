package gateway_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

var (
	reads  = &plan.Plan{Traits: plan.Traits{Reads: true, UsesTables: true}}
	writes = &plan.Plan{Traits: plan.Traits{UsesTables: true}}
)

// queriesOn returns the queries q0, q1 and so on, for the given nodes.
func queriesOn(nodes ...int) (queries []gateway.Query) {
	for i, node := range nodes {
		q := gateway.OwnQuery(node, fmt.Sprint("q", i))
		q.Silent = false
		q.Tables = gateway.Tables{Renames: renames, Shards: 1}
		queries = append(queries, q)
	}
	return queries
}

func (c *client) run(p *plan.Plan, queries []gateway.Query) *outcome {
	c.t.Helper()
	return c.statement(func(task *netloop.Task, sink reply.RowSink) (state.Result, error) {
		return c.Run(task, p, queries, sink)
	})
}

func TestRunMakesOneResultInTheOrderOfTheNodes(t *testing.T) {
	c := newClient(t)
	c.on("q0", rowsReply(wire.OK{AffectedRows: 1, Info: []byte("Rows: 1")}, "1"))
	c.on("q1", rowsReply(wire.OK{AffectedRows: 2, Info: []byte("Rows: 2"), Warnings: 1}, "2", "3"))
	c.on("q2", okReply(wire.OK{AffectedRows: 4, Warnings: 1}))
	queries := queriesOn(1, 0, 1)
	queries[2].Silent = true
	got := c.run(writes, queries)
	c.expectSent("n1: q1", "n1: "+showWarnings, "n2: q0", "n2: q2")
	expect(t, "rows", textOf(&got.rows), []string{"2", "3", "1"})
	expect(t, "sources", got.rows.Sources, []int{1, 1, 0})
	expect(t, "OK", got.OK, wire.OK{AffectedRows: 7, Info: []byte("Rows: 3")})
	expect(t, "the first query's count", got.PerQuery[0].AffectedRows, uint64(1))
	expect(t, "warnings", got.Warnings.Total, 1)
	expect(t, "activity", c.Activity(), gateway.Activity{Sent: true, Shards: 3})
}

func TestNodesReadSideBySide(t *testing.T) {
	c := newClient(t)
	meeting := make(chan bool)
	c.onCall(": q", func() [][]byte {
		select {
		case meeting <- true:
		case <-meeting:
		case <-time.After(5 * time.Second):
			return nil
		}
		return rowsReply(wire.OK{}, "1")
	})
	got := c.run(reads, queriesOn(0, 1))
	expect(t, "error", got.err, nil)
	expect(t, "rows", textOf(&got.rows), []string{"1", "1"})
}

func TestTheFirstFailureStopsTheRest(t *testing.T) {
	c := newClient(t)
	c.on("q0", errorReply(wire.CodeDuplicate, "in t_0001"))
	got := c.run(writes, queriesOn(0, 0, 1))
	c.expectSent("n1: q0", "n1: "+showWarnings)
	expect(t, "error", got.err, wire.Errorf(wire.CodeDuplicate, "in t"))
}

func TestAResultBeginsOnlyWithARowOrASuccess(t *testing.T) {
	c := newClient(t)
	c.on("q0", slices.Delete(rowsReply(wire.OK{}, "1"), 2, 3)) // This has a column and no row.
	expect(t, "begun after a success", c.run(reads, queriesOn(0)).rows.Header != nil, true)
	c.on("q1", errorReply(wire.CodeTimeout, ""))
	expect(t, "begun before a failure", c.run(reads, queriesOn(0, 0)).rows.Header != nil, false)
}

func TestShardsWithOtherColumnsAreRefused(t *testing.T) {
	c := newClient(t)
	c.on("q0", rowsReply(wire.OK{}, "1"))
	c.on("q1", rowsReply(wire.OK{}, "2 3"))
	got := c.run(reads, queriesOn(0, 0))
	expect(t, "error", got.code(), wire.CodeNotSupported)
	expect(t, "rows", textOf(&got.rows), []string{"1"})
}

func TestBinaryRowsTakeTheFirstShardsWidth(t *testing.T) {
	c := newClient(t)
	binaryReply := func(columnType wire.Type, value ...byte) [][]byte {
		packets := rowsReply(wire.OK{}, "1")
		packets[1] = (&wire.Column{Type: columnType}).Append(nil, capabilities)
		packets[2] = append([]byte{0, 0}, value...)
		return packets
	}
	queries := queriesOn(0, 1)
	queries[0].Binary = true
	queries[1].Binary = true
	c.on("q0", binaryReply(wire.TypeShort, 1, 0))
	c.on("q1", binaryReply(wire.TypeTiny, 0xff))
	expect(t, "rows", textOf(&c.run(writes, queries).rows), []string{"\x01\x00", "\xff\xff"})

	c.on("q1", binaryReply(wire.TypeLong, 0, 0, 1, 0))
	expect(t, "error for a value that is too wide", c.run(writes, queries).code(), wire.CodeNotSupported)
}

type fullSink struct{ reply.RowSink }

func (fullSink) Row(*netloop.Task, int, []byte) error { return reply.ErrEnough }

func TestASinkThatHasEnoughEndsTheRunCleanly(t *testing.T) {
	c := newClient(t)
	runUntilFull := func() *outcome {
		return c.statement(func(task *netloop.Task, sink reply.RowSink) (state.Result, error) {
			return c.Run(task, reads, queriesOn(0, 0), fullSink{sink})
		})
	}
	c.on("q0", rowsReply(wire.OK{}, "1", "2"))
	expect(t, "error", runUntilFull().err, nil)
	c.expectSent("n1: q0")
	expect(t, "connections kept", c.idleOn(0), 1)

	c.on("q0", append(rowsReply(wire.OK{}, "1", "2")[:4], errorReply(wire.CodeTimeout, "")...))
	expect(t, "error after the last wanted row", runUntilFull().code(), wire.CodeTimeout)
}

func TestAnInterruptedStatementSendsOnlyItsCleanUp(t *testing.T) {
	c := newClient(t)
	got := c.statement(func(task *netloop.Task, sink reply.RowSink) (state.Result, error) {
		_, _ = c.Exec(task, 0, "before")
		task.Interrupt = wire.Errorf(wire.CodeInterrupted, "killed")
		result, err := c.Run(task, writes, queriesOn(0), sink)
		_, _ = c.Exec(task, 0, "clean up")
		return result, err
	})
	c.expectSent("n1: before", "n1: clean up")
	expect(t, "error", got.code(), wire.CodeInterrupted)
	expect(t, "sent", c.Activity().Sent, false)
}

func TestVariablesAreChangedOnlyWithinTheirScope(t *testing.T) {
	c := newClient(t)
	before := c.Session.Settings.ID
	c.on("q0", errorReply(wire.CodeTimeout, ""))
	c.statement(func(task *netloop.Task, sink reply.RowSink) (state.Result, error) {
		return state.Result{}, c.WithVariables([]backend.Variable{{Name: "max_sort_length", Value: "9"}}, func() error {
			_, err := c.Run(task, reads, queriesOn(0), sink)
			return err
		})
	})
	expect(t, "settings are restored", c.Session.Settings.ID == before, true)
	c.forward(0, "DO 1")
	c.expectSent("n1: SET @@SESSION.max_sort_length=9", "n1: q0", "n1: "+showWarnings, "n1: SET @@SESSION.max_sort_length=0", "n1: DO 1")
}
