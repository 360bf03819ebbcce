package rowmap

import (
	"context"
	"database/sql"
	"iter"
	"slices"
	"unsafe"
)

func (s *statement) text() string { return unsafe.String(unsafe.SliceData(s.sql), len(s.sql)) }

func (s *statement) query(ctx context.Context, db Querier) (*sql.Rows, error) {
	if s.err != nil {
		return nil, s.err
	}
	return db.QueryContext(ctx, s.text(), s.args...)
}

func (t *Table[T]) each(rows *sql.Rows, err error, visit func(T) bool) error {
	if err != nil {
		return t.wrap(err)
	}
	r := t.reader()
	err = r.each(rows, visit)
	t.release(r)
	return t.wrap(err)
}

func (t *Table[T]) first(rows *sql.Rows, err error) (first T, _ error) {
	found := false
	if err = t.each(rows, err, func(row T) bool { first, found = row, true; return false }); err == nil && !found {
		err = ErrNotFound
	}
	return first, err
}

// Get returns the row with a primary key, or ErrNotFound. Parts of the key that a scope gives may be left out.
func (q Query[T]) Get(ctx context.Context, key ...any) (T, error) {
	t := q.table
	columns, err := q.keyFields(len(key))
	if err == nil && q.err == nil && len(q.scopes)+len(q.conds) == 0 && !q.forUpdate && slices.EqualFunc(columns, key, (*field).takesAsIs) {
		return t.first(q.db.QueryContext(ctx, t.selectOne, key...))
	}
	s := q.begin(t.selectAll, len(key))
	for i, f := range columns {
		s.and()
		s.compare(f, " = ?", key[i])
	}
	s.fail(err)
	q.writeWhere(&s)
	q.writeLock(&s)
	return t.first(s.query(ctx, q.db))
}

func (q *Query[T]) rows(ctx context.Context) (*sql.Rows, error) {
	s := q.begin(q.table.selectAll, 0)
	q.writeWhere(&s)
	q.writePage(&s)
	q.writeLock(&s)
	return s.query(ctx, q.db)
}

// First returns the first row, or ErrNotFound.
func (q Query[T]) First(ctx context.Context) (T, error) {
	if q.limit != 0 {
		q.limit = 1
	}
	return q.table.first(q.rows(ctx))
}

// All returns every row.
func (q Query[T]) All(ctx context.Context) (all []T, _ error) {
	rows, err := q.rows(ctx)
	if err = q.table.each(rows, err, func(row T) bool { all = append(all, row); return true }); err != nil {
		return nil, err
	}
	return all, nil
}

// Iter yields the rows as they arrive, and any error last. It holds a connection until the loop ends.
func (q Query[T]) Iter(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		wanted := true
		rows, err := q.rows(ctx)
		if err = q.table.each(rows, err, func(row T) bool { wanted = yield(row, nil); return wanted }); err != nil && wanted {
			yield(*new(T), err)
		}
	}
}

// Count returns how many rows there are, whatever the limit and offset.
func (q Query[T]) Count(ctx context.Context) (count int64, _ error) {
	s := q.begin("SELECT COUNT(*) FROM ", 0)
	s.write(q.table.quoted)
	q.writeWhere(&s)
	q.writeLock(&s)
	rows, err := s.query(ctx, q.db)
	if err == nil {
		err = readAny(rows, func(n int64) bool { count = n; return true })
	}
	return count, q.table.wrap(err)
}
