package main

import (
	"context"

	"github.com/jmoiron/sqlx"

	"github.com/carpooldb/carpool/internal/bench/probe"
)

// measureWithCounters is measure that also counts what reaches the server, and what Carpool merges.
func (t target) measureWithCounters(ctx context.Context, load func() (loadResult, error)) (sample, error) {
	before, err := readCounters(ctx, t)
	if err != nil {
		return sample{}, err
	}
	var result loadResult
	s, err := t.measure(func() (_ loadResult, err error) {
		result, err = load()
		return result, err
	})
	if err != nil {
		return sample{}, err
	}
	after, err := readCounters(ctx, t)
	s.logins = (after.logins - before.logins) / result.queries
	s.statements = (after.statements - before.statements) / result.queries
	s.mergedShare = (after.merged - before.merged) / result.selects
	return s, err
}

// counters are totals since a target started.
type counters struct {
	logins, statements float64 // on the server, whoever sent them
	proxied            float64 // statements that Carpool answered
	merged             float64 // those of them that it answered from a merged query
}

func readCounters(ctx context.Context, t target) (counters, error) {
	status, err := probe.Status(ctx, t.servers[0].DB())
	if err != nil {
		return counters{}, err
	}
	c := counters{logins: float64(status["Connections"]), statements: float64(status["Questions"])}
	if isBuild(t.name) {
		c.proxied, c.merged, err = countMerged(ctx, t.addr)
	}
	return c, err
}

func countMerged(ctx context.Context, addr string) (all, merged float64, err error) {
	db, err := openDB(addr)
	if err != nil {
		return 0, 0, err
	}
	defer db.Close()
	var shapes []struct{ Count, Merged float64 } // Merged is a share of Count.
	// Unsafe lets sqlx ignore the report's other columns.
	if err := sqlx.NewDb(db, "mysql").Unsafe().SelectContext(ctx, &shapes, "SHOW CARPOOL QUERIES"); err != nil {
		return 0, 0, err
	}
	for _, shape := range shapes {
		all += shape.Count
		merged += shape.Count * shape.Merged
	}
	return all, merged, nil
}
