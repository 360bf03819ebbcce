package rowmap_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/carpooldb/carpool/rowmap"
)

type order struct {
	ID     int64 `sql:",primary,auto"`
	Tenant int
	Total  int
	Note   *string
}

func (p place) orders(rows ...order) rowmap.Query[order] {
	p.create("orders", "id BIGINT AUTO_INCREMENT PRIMARY KEY, tenant INT NOT NULL, total INT NOT NULL, note VARCHAR(20)")
	q := rowmap.MustTable[order]("orders").On(p)
	must(p.T, q.InsertAll(p.Context(), rows))
	return q
}

var some = []order{{1, 1, 10, nil}, {2, 2, 20, new("a")}, {3, 3, 30, new("b")}, {4, 1, 40, nil}}

func testQueries(p place) {
	ctx, q := p.Context(), p.orders(some...).OrderBy("id")
	for want, cond := range map[string]rowmap.Cond{
		"14": rowmap.Eq("tenant", 1), "23": rowmap.Ne("note", nil), "1": rowmap.Lt("total", 20), "12": rowmap.Le("total", 20), "4": rowmap.Gt("total", 30),
		"34": rowmap.Ge("total", 30), "": rowmap.In("id", []int{}), "124": rowmap.In("note", []*string{nil, new("a")}), "1234": rowmap.And(),
		"13": rowmap.Or(rowmap.Eq("id", 1), rowmap.And(rowmap.Eq("note", "B"), rowmap.Eq("tenant", 3))), "24": rowmap.Raw("total % ? = 0", 20),
	} {
		got := ""
		for row, err := range q.Where(cond).Iter(ctx) {
			must(p.T, err)
			got += fmt.Sprint(row.ID)
		}
		p.is(want)(got, nil)
		p.is(int64(len(want)))(q.Where(cond).Limit(1).Count(ctx))
	}
	p.is(some[1:3])(q.Offset(1).Limit(2).All(ctx))
	p.is(some[3:])(q.Offset(3).All(ctx))
	if _, err := q.Get(ctx, 9); !errors.Is(err, sql.ErrNoRows) {
		p.Error(err)
	}
	for range q.Iter(ctx) {
		break
	}
	p.is(0)(p.Stats().InUse, nil)

	conn, err := p.Conn(ctx)
	must(p.T, err)
	defer conn.Close()
	p.is(some[1])(q.On(conn).Get(ctx, 2))
	p.is([]order{{Tenant: 1, Total: 50}})(rowmap.Select[order](ctx, conn, "SELECT SUM(total) AS TOTAL, tenant FROM orders GROUP BY tenant HAVING COUNT(*) > ?", 1))
}

func testWrites(p place) {
	ctx, q := p.Context(), p.orders(some...)
	row := order{Tenant: 2, Total: 5}
	must(p.T, q.Insert(ctx, &row))
	p.is(row)(q.Get(ctx, row.ID))

	mine := q.Scope("tenant", 2)
	row.Total, row.Note = 0, new("")
	p.is(int64(1))(mine.UpdateColumns(ctx, &row, "note"))
	p.is(order{row.ID, 2, 5, new("")})(q.Get(ctx, row.ID))
	p.is(int64(0))(q.Where(rowmap.Eq("total", 6)).Update(ctx, &row))
	p.is(int64(1))(q.Where(rowmap.Eq("total", 5)).Update(ctx, &row))
	p.is(row)(q.Get(ctx, row.ID))
	p.is(int64(1))(q.Delete(ctx, &row))
	p.is(int64(2))(q.Where(rowmap.IsNull("note")).UpdateAll(ctx, &order{Total: 7}, "total"))
	p.is(int64(0))(q.Where(rowmap.In("id", []int64(nil))).DeleteAll(ctx))
	p.is(int64(1))(q.Where(rowmap.Eq("total", 7)).OrderBy("id DESC").Limit(1).DeleteAll(ctx))
	must(p.T, q.UpsertColumns(ctx, []order{{2, 2, 21, nil}, {9, 9, 90, nil}}, "total"))
	p.is([]order{{1, 1, 7, nil}, {2, 2, 21, new("a")}, some[2], {9, 9, 90, nil}})(q.OrderBy("id").All(ctx))

	many := make([]order, 2500)
	for i := range many {
		many[i].Tenant = i
	}
	must(p.T, q.InsertAll(ctx, many))
	p.is(int64(2504))(q.Count(ctx))
	many[2400].ID, many[2400].Tenant = 9, 9
	p.fails("after 2000 of 2500 rows", "1062")(nil, q.InsertAll(ctx, many))
}

func testScopes(p place) {
	ctx, q := p.Context(), p.orders(some...)
	mine := q.Scope("tenant", 1).OrderBy("id")
	p.is([]order{some[0], some[3]})(mine.Where(rowmap.Raw("TRUE OR TRUE")).All(ctx))
	p.fails("no rows")(mine.Get(ctx, 2))
	p.fails("no rows")(mine.Loader().Get(ctx, 2))
	p.is(int64(0))(mine.Update(ctx, &order{ID: 2}))
	p.is(int64(0))(mine.Delete(ctx, &order{ID: 2}))
	p.is(int64(2))(mine.Where(rowmap.Raw("TRUE")).UpdateAll(ctx, &order{}, "total"))
	must(p.T, mine.Upsert(ctx, []order{{ID: 1, Total: 11, Note: new("c")}}))

	// Tenants 1 and 5 share a shard.
	if err := q.Scope("tenant", 5).Upsert(ctx, []order{{ID: 1, Total: 99}}); !errors.Is(err, rowmap.ErrOutOfScope) {
		p.Error(err)
	}
	p.fails("table orders")(nil, mine.Upsert(ctx, []order{{ID: 2, Total: 99}}))
	p.is([]order{{1, 1, 11, new("c")}, some[1], some[2], {4, 1, 0, nil}})(q.OrderBy("id").All(ctx))
}

// A turnstile counts queries, and holds the first until it is opened.
type turnstile struct {
	rowmap.Querier
	queries atomic.Int32
	open    chan struct{}
}

func (t *turnstile) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	t.queries.Add(1)
	<-t.open
	return t.Querier.QueryContext(ctx, query, args...)
}

// watched tells when a Get has begun to wait.
type watched struct {
	context.Context
	waits func()
}

func (w watched) Done() <-chan struct{} {
	w.waits()
	return w.Context.Done()
}

// batch has all the keys wait behind one Get, and compares each answer with a Get of its own.
func batch[T any](p place, q rowmap.Query[T], queries int, keys ...[]any) []T {
	gate := &turnstile{Querier: p, open: make(chan struct{})}
	loader, got := q.On(gate).Loader(), make([]T, len(keys))
	var waiting, done sync.WaitGroup
	done.Go(func() { _, _ = loader.Get(p.Context(), keys[0]...) })
	for gate.queries.Load() == 0 {
		must(p.T, p.PingContext(p.Context()))
	}
	for i, key := range keys {
		waiting.Add(1)
		done.Go(func() {
			var err error
			got[i], err = loader.Get(watched{p.Context(), sync.OnceFunc(waiting.Done)}, key...)
			want, wantErr := q.Get(p.Context(), key...)
			p.is([]any{want, fmt.Sprint(wantErr)})([]any{got[i], fmt.Sprint(err)}, nil)
		})
	}
	waiting.Wait()
	close(gate.open)
	done.Wait()
	p.is(1+queries)(int(gate.queries.Load()), nil)
	return got
}

func testLoader(p place) {
	var keys [][]any
	for i := range 150 {
		keys = append(keys, []any{i % 6})
	}
	if got := batch(p, p.orders(some...), 2, keys...); got[2].Note == got[8].Note {
		p.Error("two callers share a value")
	}

	type name struct {
		Name string `sql:",primary"`
		Tags []int  `sql:",json"`
	}
	p.create("names", "name VARCHAR(20) PRIMARY KEY, tags JSON")
	p.run(`INSERT INTO names VALUES ('abc', '[1]'), ('é', '[2]'), ('', '[]'), ('bad', '{}')`)
	names := rowmap.MustTable[name]("names").On(p)
	batch(p, names, 3, []any{"abc"}, []any{"bad"})
	got := batch(p, names, 1, []any{"abc"}, []any{"ABC "}, []any{"E"}, []any{" "}, []any{"ab"})
	if p.is(name{"é", []int{2}})(got[2], nil); &got[0].Tags[0] == &got[1].Tags[0] {
		p.Error("two callers share a slice")
	}

	type pair struct {
		Name string `sql:",primary"`
		N    uint8  `sql:",primary"`
	}
	p.create("names", "name VARCHAR(20), n TINYINT, PRIMARY KEY (name, n)")
	pairs := rowmap.MustTable[pair]("names").On(p)
	must(p.T, pairs.Upsert(p.Context(), []pair{{"a", 1}, {"b", 2}, {"A", 1}}))
	p.is([]pair{{"a", 1}, {}, {"b", 2}})(batch(p, pairs, 1, []any{"A", 1}, []any{"a", 2}, []any{"b", 2}), nil)
	p.is([]pair{{}, {"b", 2}})(batch(p, pairs.Scope("name", "B"), 1, []any{1}, []any{2}), nil)
}

func testTransactions(p place) {
	ctx, q := p.Context(), p.orders(some...)
	rowmap.SizePool(p.DB, 4)
	var holding, done sync.WaitGroup
	var runs atomic.Int32
	holding.Add(2)
	for _, pair := range [][]order{{some[0], some[2]}, {some[2], some[0]}} {
		held := sync.OnceFunc(holding.Done)
		done.Go(func() {
			p.is(nil)(nil, rowmap.Transact(ctx, p, rowmap.TxOptions{Retries: 10}, func(tx *sql.Tx) error {
				runs.Add(1)
				for _, wanted := range pair {
					mine := q.On(tx).Scope("tenant", wanted.Tenant)
					row, err := mine.ForUpdate().Get(ctx, wanted.ID)
					if row.Total++; err == nil {
						_, err = mine.UpdateColumns(ctx, &row, "total")
					}
					if held(); err != nil {
						return err
					}
					holding.Wait()
				}
				return nil
			}))
		})
	}
	done.Wait()
	p.is([]int{12, 20, 32, 40})(rowmap.Select[int](ctx, p, "SELECT total FROM orders ORDER BY id"))
	if runs.Load() < 3 {
		p.Error("there was no deadlock")
	}

	for range 20 {
		done.Go(func() {
			for range 10 {
				p.is(some[1])(q.Get(ctx, 2))
			}
		})
	}
	done.Wait()
	p.is(int64(0))(p.Stats().MaxIdleClosed, nil)
}
