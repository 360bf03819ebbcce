package rowmap

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"sync"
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

// Select runs any query. T is a struct, tagged as for a table, with a field for each of the
// result's columns; its other fields stay zero. For a single column, T may be that column's type.
func Select[T any](ctx context.Context, db Querier, query string, args ...any) (all []T, _ error) {
	_, err := fieldsOf(reflect.TypeFor[T]()) // before the query has any effect
	var rows *sql.Rows
	if err == nil {
		rows, err = db.QueryContext(ctx, query, args...)
	}
	if err == nil {
		err = readAny(rows, func(row T) bool { all = append(all, row); return true })
	}
	if err != nil {
		return nil, fmt.Errorf("rowmap: reading %s: %w", reflect.TypeFor[T](), err)
	}
	return all, nil
}

// knownFields caches the fields of each type. A type that is not a struct has one field, without a name.
var knownFields sync.Map

func fieldsOf(t reflect.Type) (all fields, err error) {
	if known, ok := knownFields.Load(t); ok {
		return known.(fields), nil
	} else if isRow(t) {
		err = all.add(t, 0)
	} else if t.Kind() == reflect.Pointer && isRow(t.Elem()) {
		err = fmt.Errorf("use %s, not a pointer to it", t.Elem())
	} else if t.Kind() == reflect.Interface {
		err = errors.New("use a struct or a column's type, not an interface")
	} else {
		all = fields{{}}
		all[0].codec, err = newCodec(t, options{})
	}
	if err == nil {
		knownFields.Store(t, all)
	}
	return all, err
}

// readAny matches a result's columns to T's fields, and closes it.
func readAny[T any](rows *sql.Rows, visit func(T) bool) error {
	defer rows.Close()
	all, err := fieldsOf(reflect.TypeFor[T]())
	if err != nil {
		return err
	} else if len(all) == 1 && all[0].name == "" {
		return newReader[T](all).each(rows, visit)
	}
	names, err := rows.Columns()
	if err != nil {
		return err
	}
	columns := make(fields, 0, len(names))
	for _, name := range names {
		f, err := all.find(name)
		if err != nil {
			return err
		} else if slices.Contains(columns, f) {
			return fmt.Errorf("the result has two columns named %s", name)
		}
		columns = append(columns, f)
	}
	return newReader[T](columns).each(rows, visit)
}
