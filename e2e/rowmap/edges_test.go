package rowmap_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/carpooldb/carpool/rowmap"
)

type holder[V any] struct {
	ID int `sql:",primary"`
	V  V
}

func survives[V any](p place, column string, values ...V) {
	p.Helper()
	p.create("plainly", "id INT PRIMARY KEY, v "+column)
	table := rowmap.MustTable[holder[V]]("plainly")
	var rows []holder[V]
	for i, v := range values {
		rows = append(rows, holder[V]{i, v})
	}
	must(p.T, table.On(p).InsertAll(p.Context(), rows))
	for _, reader := range []place{p, p.with("&parseTime=true")} {
		p.is(rows)(table.On(reader).Where(rowmap.Ge("id", 0)).OrderBy("id").All(p.Context()))
	}
}

func testColumnTypes(p place) {
	survives[uint16](p, "BIT(16)", 0x3132, 5)
	survives(p, "DECIMAL(10,2)", 12, -3)
	survives(p, "DATE", "2026-01-02", "0001-01-01")
	survives(p, "DATETIME(3)", "2026-01-02 03:04:05.100")
	survives(p, "DOUBLE", "12345678")
	survives(p, "FLOAT", 2000000)
}

type level int

var levels = []string{"low", "mid", "high"}

func (l level) MarshalText() ([]byte, error) { return []byte(levels[l]), nil }

func (l *level) UnmarshalText(text []byte) error {
	*l = level(slices.Index(levels, string(text)))
	return nil
}

// An address has a Value that is not how a binary column stores it.
type address struct{ netip.Addr }

func (a address) Value() (driver.Value, error) { return a.String(), nil }

func testArguments(p place) {
	type row struct {
		Name  string  `sql:",primary"`
		Level level   `sql:",string"`
		From  address `sql:",binary"`
		Score int     `sql:",implicitnull"`
	}
	p.create("names", "name VARCHAR(20) PRIMARY KEY, level ENUM('low', 'mid', 'high'), `from` VARBINARY(16), score INT")
	ctx, q, from := p.Context(), rowmap.MustTable[row]("names").On(p), address{netip.MustParseAddr("192.0.2.1")}
	rows := []row{{"a", 2, from, 5}, {Name: "b", Level: 1}}
	must(p.T, q.InsertAll(ctx, rows))
	for _, cond := range []rowmap.Cond{
		rowmap.Eq("level", 2), rowmap.Eq("level", uint8(2)), rowmap.Eq("level", "high"), rowmap.Gt("score", 0), rowmap.Ne("score", 0),
		rowmap.Eq("from", &from), rowmap.Eq("from", sql.Null[address]{V: from, Valid: true}),
	} {
		p.is(rows[:1])(q.Where(cond).All(ctx))
	}
	p.fails("column name", "holds text")(q.Get(ctx, 0))
	p.fails("column name", "holds text")(q.Loader().Get(ctx, false))
	p.fails("not a pointer")(rowmap.Select[*row](ctx, p, "SELECT name FROM names"))
}

func testOddScopes(p place) {
	ctx := p.Context()
	type row struct {
		ID    int `sql:",primary"`
		Org   string
		Day   time.Time
		Token []byte
		Owner int `sql:",readonly"`
		N     int64
	}
	p.create("docs", "id INT PRIMARY KEY, org VARCHAR(9), day DATETIME, token VARBINARY(9), owner INT DEFAULT 1, n BIGINT, twice BIGINT AS (n * 2) STORED")
	q := rowmap.MustTable[row]("docs").On(p)
	p.fails("column owner", "readonly")(nil, q.Scope("owner", 2).Upsert(ctx, []row{{ID: 1}}))

	mine, first := q.Scope("day", time.Unix(1e9, 0)).Scope("token", []byte("a")), row{ID: 1, Org: "Acme"}
	must(p.T, mine.Insert(ctx, &first))
	first.Token[0] = 'b'
	read, err := mine.Scope("org", "acme").Get(ctx, 1)
	must(p.T, err)
	read.N++
	p.is(int64(1))(mine.Scope("org", "acme").Update(ctx, &read))
	p.is(int64(0))(mine.Scope("org", "other").Delete(ctx, &read))
	if err := mine.Upsert(ctx, []row{{ID: 2, N: 1 << 62}}); err == nil || errors.Is(err, rowmap.ErrOutOfScope) {
		p.Error(err)
	}
	must(p.T, mine.UpsertColumns(ctx, []row{{ID: 1, N: 9}}))
	p.is(read)(q.Get(ctx, 1))

	type link struct {
		Tenant, ID int `sql:",primary"`
	}
	p.create("orders", "tenant INT, id INT, PRIMARY KEY (tenant, id)")
	links := rowmap.MustTable[link]("orders").On(p).Scope("tenant", 2)
	must(p.T, links.Upsert(ctx, []link{{ID: 1}, {ID: 1}}))
	p.is([]link{{2, 1}})(links.All(ctx))
}

type keyed[K any] struct {
	ID K `sql:",primary"`
}

type oneLess int

func (n oneLess) Value() (driver.Value, error) { return int64(n) - 1, nil }

// flipped changes the bytes that it is given.
type flipped []byte

func (f *flipped) Scan(src any) error {
	*f = src.([]byte)
	slices.Reverse(*f)
	*f = slices.Clone(*f)
	return nil
}

func testOddKeys(p place) {
	p.create("plainly", "id DECIMAL(30, 0) PRIMARY KEY")
	p.run("INSERT INTO plainly VALUES (100000000000000000001), (100000000000000000002)")
	batch(p, rowmap.MustTable[keyed[string]]("plainly").On(p), 1, []any{"100000000000000000001"}, []any{"100000000000000000002"}, []any{"100000000000000000003"})

	p.create("plainly", "id YEAR PRIMARY KEY")
	p.run("INSERT INTO plainly VALUES (2024)")
	batch(p, rowmap.MustTable[keyed[int]]("plainly").On(p), 3, []any{2023}, []any{24})

	p.create("kinds", "id BIGINT PRIMARY KEY, v BLOB")
	p.run("INSERT INTO kinds VALUES (1, 'ab'), (2, 'cd')")
	type row struct {
		ID *int64  `sql:",primary,auto"`
		V  flipped `sql:",readonly"`
	}
	batch(p, rowmap.MustTable[row]("kinds").On(p), 2, []any{1}, []any{1}, []any{new(oneLess(2))})
}

func testLoaderInATransaction(p place) {
	q := p.orders(some...)
	p.is(nil)(nil, rowmap.Transact(p.Context(), p, rowmap.TxOptions{}, func(tx *sql.Tx) error {
		loader := q.On(tx).Loader()
		gone, cancel := context.WithCancel(p.Context())
		cancel()
		var done sync.WaitGroup
		for range 20 {
			done.Go(func() { p.is(some[1])(loader.Get(p.Context(), 2)) })
			done.Go(func() { p.is(some[0])(loader.Get(p.Context(), "1")) })
			done.Go(func() { p.fails("canceled")(loader.Get(gone, 3)) })
		}
		done.Wait()
		return nil
	}))
}
