package engine_test

import (
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/engine"
	"github.com/carpooldb/carpool/internal/mysql/engine/planner"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

var lookups = map[string]string{
	"plain":   "SELECT name FROM users WHERE id = 12345",
	"list":    "SELECT id FROM users WHERE name IN ('a', 'b', 'c')",
	"sharded": "SELECT name FROM orders WHERE id = 12345",
}

// withCachedPlan passes to measure the steps that a lookup takes each time, once its plan is cached.
func withCachedPlan(t testing.TB, sql string, measure func(scanAndBind func())) {
	c := newClient(t)
	c.onTask(func(task *netloop.Task) {
		request := wire.Request{SQL: []byte(sql)}
		text := &planner.Text{}
		text.Scan(task, request, c.Session.Settings, nil)
		planned, _ := c.Services.Planner.Plan(task, text, nil)
		measure(func() {
			text.Scan(task, request, c.Session.Settings, c.Services.Topology.NodeNames)
			op, err := c.Bind(task, engine.Statement{Plan: planned.Plan, Text: text})
			if _, isLookup := op.(*engine.BatchedRead); !isLookup {
				t.Errorf("%s is bound as %T, with %v", sql, op, err)
			}
		})
	})
}

func TestBindingALookupAllocatesNothing(t *testing.T) {
	for name, sql := range lookups {
		withCachedPlan(t, sql, func(scanAndBind func()) {
			expect(t, "allocations of a "+name+" lookup", testing.AllocsPerRun(100, scanAndBind), 0)
		})
	}
}

func BenchmarkScanAndBind(b *testing.B) {
	for name, sql := range lookups {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			withCachedPlan(b, sql, func(scanAndBind func()) {
				for b.Loop() {
					scanAndBind()
				}
			})
		})
	}
}
