package rowmap

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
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
	// turn is held for each query on a Tx or a Conn, which has room for one. On a pool it is nil.
	turn chan struct{}

	mu      sync.Mutex
	busy    bool
	waiting []*load[T]
}

type load[T any] struct {
	ctx context.Context
	key []any // whole, and of its fields' own types
	// done is closed once the rest is set. If alone is, the batch could not answer.
	done         chan struct{}
	row          T
	found, alone bool
}

// Loader returns one for the query's rows. Keep it, and share it between goroutines.
func (q Query[T]) Loader() *Loader[T] {
	if _, isPool := q.db.(interface{ Stats() sql.DBStats }); isPool {
		return &Loader[T]{q: q}
	}
	return &Loader[T]{q: q, turn: make(chan struct{}, 1)}
}

// Get returns what [Query.Get] would. No part of its row is shared with another caller.
func (l *Loader[T]) Get(ctx context.Context, key ...any) (row T, _ error) {
	own := &load[T]{ctx: ctx, key: l.ownKey(key), done: make(chan struct{})}
	if err := ctx.Err(); err != nil {
		return row, l.q.table.wrap(err)
	} else if own.key == nil {
		return l.getAlone(ctx, key)
	}
	l.mu.Lock()
	leads := !l.busy
	if l.busy = true; !leads {
		l.waiting = append(l.waiting, own)
	}
	if l.mu.Unlock(); leads {
		defer l.next()
		return l.getAlone(ctx, key)
	}
	select {
	case <-ctx.Done():
		l.leave(own)
		return row, l.q.table.wrap(ctx.Err())
	case <-own.done:
	}
	if own.alone {
		return l.getAlone(ctx, key)
	} else if !own.found {
		return row, ErrNotFound
	}
	return own.row, nil
}

func (l *Loader[T]) getAlone(ctx context.Context, key []any) (row T, _ error) {
	if l.turn != nil {
		select {
		case l.turn <- struct{}{}:
			defer func() { <-l.turn }()
		case <-ctx.Done():
			return row, l.q.table.wrap(ctx.Err())
		}
	}
	return l.q.Get(ctx, key...)
}

func (l *Loader[T]) leave(own *load[T]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.waiting, own); i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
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
		} else if v, err = f.convert(values[i]); err != nil {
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

// run has each caller ask alone if the batch fails, so that one bad key, row or Scanner harms no other.
func (l *Loader[T]) run(batch []*load[T]) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(batch[0].ctx))
	defer cancel()
	if l.turn != nil { // it is never given up, which would close the connection under its other users
		l.turn <- struct{}{}
	} else {
		var left atomic.Int32
		for _, one := range batch {
			defer context.AfterFunc(one.ctx, func() {
				if int(left.Add(1)) == len(batch) {
					cancel()
				}
			})()
		}
	}
	err := l.query(ctx, batch)
	if l.turn != nil {
		<-l.turn
	}
	for _, one := range batch {
		one.alone = err != nil
		close(one.done)
	}
	l.next()
}

// query selects one more column, with a digit for each key that says whether the row has it.
// Only the server knows which strings its collation calls equal.
func (l *Loader[T]) query(ctx context.Context, batch []*load[T]) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // it comes again to the caller whose it is
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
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

// A YEAR takes 24 for 2024, and on MySQL in = but not in IN.
var errUnmatched = errors.New("the keys cannot be matched by value")

// deal reads a row again for each caller after the first who asked for it.
func (l *Loader[T]) deal(rows *sql.Rows, batch []*load[T], byValue bool) (err error) {
	t, key := l.q.table, l.q.table.key[0]
	r := t.reader()
	defer t.release(r)
	r.rereads = true
	if r.types, err = rows.ColumnTypes(); err != nil || byValue && r.types[slices.Index(t.fields, key)].DatabaseTypeName() == "YEAR" {
		return cmp.Or(err, errUnmatched)
	}
	var digits string
	var more []any
	if !byValue {
		more = []any{&digits}
	}
	for rows.Next() {
		row, err := r.scan(rows, more...)
		value, claimed := key.value(key.in(unsafe.Pointer(&row))).Interface(), false
		for i, one := range batch {
			if err == nil && !one.found && (byValue && one.key[0] == value || i < len(digits) && digits[i] == '1') {
				if one.row, one.found = row, true; claimed {
					one.row, err = r.scan(rows, more...)
				}
				claimed = true
			}
		}
		if err != nil || !claimed {
			return cmp.Or(err, errUnmatched)
		}
	}
	return rows.Err()
}
