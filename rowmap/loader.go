package rowmap

import (
	"context"
	"database/sql"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// The server compares each row with every key, so a batch is kept small.
const batchKeys = 100

// A Loader has concurrent Gets share one query. It keeps no rows, and has no timer: a lone
// Get goes at once, and those that come while a query is under way go together in the next.
type Loader[T any] struct {
	q Query[T]

	mu      sync.Mutex
	busy    bool
	waiting []*load[T]
}

type load[T any] struct {
	ctx context.Context
	key []any // whole, and of its fields' own types
	// done is closed once the rest is set. If alone is, the batch could not answer.
	done  chan struct{}
	row   T
	err   error
	alone bool
}

// Loader returns one for the query's rows. Keep it, and share it between goroutines.
func (q Query[T]) Loader() *Loader[T] { return &Loader[T]{q: q} }

// Get returns what [Query.Get] would. No part of its row is shared with another caller.
func (l *Loader[T]) Get(ctx context.Context, key ...any) (row T, _ error) {
	own := &load[T]{ctx: ctx, key: l.ownKey(key), done: make(chan struct{}), err: ErrNotFound}
	if own.key == nil {
		return l.q.Get(ctx, key...)
	}
	l.mu.Lock()
	leads := !l.busy
	if l.busy = true; !leads {
		l.waiting = append(l.waiting, own)
	}
	if l.mu.Unlock(); leads {
		defer l.next()
		return l.q.Get(ctx, key...)
	}
	select {
	case <-ctx.Done():
		return row, l.q.table.wrap(ctx.Err())
	case <-own.done:
	}
	if own.alone {
		return l.q.Get(ctx, key...)
	}
	return own.row, own.err
}

// ownKey returns nil for a key of other types, which would change how a server compares its neighbours.
func (l *Loader[T]) ownKey(values []any) (key []any) {
	columns, err := l.q.keyFields(len(values))
	if err != nil || l.q.err != nil {
		return nil
	}
	for _, f := range l.q.table.key {
		var v any
		if i := slices.Index(columns, f); i < 0 {
			v = l.q.scopes[slices.IndexFunc(l.q.scopes, func(s scope) bool { return s.field == f })].value
		} else if v, err = f.convert(values[i]); err != nil || (!f.plain || implements(reflect.TypeOf(values[i]), valuerType)) && reflect.TypeOf(values[i]) != f.typ {
			return nil
		}
		key = append(key, v)
	}
	return key
}

// next starts a batch of those that wait, if there are any.
func (l *Loader[T]) next() {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := min(len(l.waiting), batchKeys)
	batch := slices.Clone(l.waiting[:n])
	clear(l.waiting[:n])
	if l.waiting, l.busy = l.waiting[n:], n > 0; n > 0 {
		go l.run(batch)
	}
}

// run gives up the query once every caller has. If it fails each asks alone, so that one bad key harms no other.
func (l *Loader[T]) run(batch []*load[T]) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(batch[0].ctx))
	defer cancel()
	var left atomic.Int32
	for _, one := range batch {
		defer context.AfterFunc(one.ctx, func() {
			if int(left.Add(1)) == len(batch) {
				cancel()
			}
		})()
	}
	err := l.query(ctx, batch)
	for _, one := range batch {
		one.alone = one.alone || err != nil
		close(one.done)
	}
	l.next()
}

// query selects one more column, with a digit for each key that says whether the row has it.
// Only the server knows which strings its collation calls equal.
func (l *Loader[T]) query(ctx context.Context, batch []*load[T]) error {
	q, t := &l.q, l.q.table
	s := q.begin("SELECT "+t.columns, 2*len(batch)*len(t.key))
	byValue := len(t.key) == 1 && t.key[0].plain && t.key[0].isInteger()
	if !byValue {
		s.write(", CONCAT(")
		l.writeKeys(&s, batch, ", ")
		s.write(")")
	}
	s.write(" FROM ", t.quoted)
	if s.and(); len(t.key) == 1 {
		values := make([]any, len(batch))
		for i, one := range batch {
			values[i] = one.key[0]
		}
		s.membership(t.key[0], values)
	} else {
		s.write("(")
		l.writeKeys(&s, batch, " OR ")
		s.write(")")
	}
	q.writeWhere(&s)
	q.writeLock(&s)
	rows, err := s.query(ctx, q.db)
	if err != nil {
		return err
	}
	defer rows.Close()
	return l.deal(rows, batch, byValue)
}

func (l *Loader[T]) writeKeys(s *statement, batch []*load[T], separator string) {
	for i, one := range batch {
		if i > 0 {
			s.write(separator)
		}
		opening := "("
		for part, f := range l.q.table.key {
			s.write(opening)
			s.compare(f, " = ?", one.key[part])
			opening = " AND "
		}
		s.write(")")
	}
}

type skipped struct{}

func (skipped) Scan(any) error { return nil }

// deal reads a row once to learn who asked for it, and again for each of them.
func (l *Loader[T]) deal(rows *sql.Rows, batch []*load[T], byValue bool) error {
	t := l.q.table
	r, peek := t.readers.Get().(*reader[T]), slices.Repeat([]any{skipped{}}, len(t.fields))
	var found T
	var digits string
	var more []any
	if key := t.key[0]; byValue {
		peek[slices.Index(t.fields, key)] = &cell{codec: key.codec, at: key.in(unsafe.Pointer(&found))}
	} else {
		peek, more = append(peek, &digits), []any{skipped{}}
	}
	for rows.Next() {
		if err := rows.Scan(peek...); err != nil {
			return err
		}
		var value any
		if byValue {
			value = t.key[0].value(t.key[0].in(unsafe.Pointer(&found))).Interface()
		}
		for i, one := range batch {
			if one.err != nil && (byValue && one.key[0] == value || i < len(digits) && digits[i] == '1') {
				one.row, one.err = r.scan(rows, more...)
				one.alone = one.err != nil
			}
		}
	}
	r.zone = zone{}
	t.readers.Put(r)
	return rows.Err()
}
