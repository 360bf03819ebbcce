package rowmap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"
)

// One statement of a bulk write has at most this much, unless a single row has more.
const (
	chunkRows  = 1000
	chunkArgs  = 60000
	chunkBytes = 1 << 20
)

var (
	errNilRow    = errors.New("the row is nil")
	errNoColumns = errors.New("there is no column to set")
)

func (s *statement) exec(ctx context.Context, db Querier) (int64, error) {
	if s.err != nil {
		return 0, s.err
	}
	result, err := db.ExecContext(ctx, s.text(), s.args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// appendRow appends the values of a new row.
func (q *Query[T]) appendRow(args []any, row *T) ([]any, error) {
	switch {
	case q.err != nil:
		return nil, q.err
	case row == nil:
		return nil, errNilRow
	case q.conds != nil:
		return nil, errors.New("an insert takes no Where")
	}
	if err := q.claim(row); err != nil {
		return nil, err
	}
	for _, f := range q.table.written {
		var v any
		if at := f.in(unsafe.Pointer(row)); !f.auto || !f.isZero(at) {
			var err error
			if v, err = f.encode(at); err != nil {
				return nil, f.blame(err)
			}
		}
		args = append(args, v)
	}
	return args, nil
}

// Insert adds a row. If its auto field is zero, that is set to the id which the server gave it.
func (q Query[T]) Insert(ctx context.Context, row *T) error {
	t := q.table
	args, err := q.appendRow(make([]any, 0, len(t.written)), row)
	if err != nil {
		return t.wrap(err)
	}
	result, err := q.db.ExecContext(ctx, t.insertOne, args...)
	if err != nil || t.auto == nil || !t.auto.isZero(t.auto.in(unsafe.Pointer(row))) {
		return t.wrap(err)
	}
	id, err := result.LastInsertId()
	if err == nil {
		var src any = id
		if id < 0 { // the driver has no other way to give one of 2^63 or more
			src = uint64(id)
		}
		err = t.auto.decode(t.auto.in(unsafe.Pointer(row)), src, nil)
	}
	if err != nil {
		return t.wrap(fmt.Errorf("the row was inserted, but its id is lost: %w", t.auto.blame(err)))
	}
	return nil
}

// InsertAll adds rows, with as many statements as their size needs; use a transaction to have all or none.
// It does not set auto fields, since a server need not give consecutive ids.
func (q Query[T]) InsertAll(ctx context.Context, rows []T) error {
	return q.table.wrap(q.insertChunks(ctx, rows, ""))
}

// Upsert is InsertAll, except that a row whose primary or unique key is taken updates the row that has it.
// It sets the named columns, or else all but the primary key.
func (q Query[T]) Upsert(ctx context.Context, rows []T, columns ...string) error {
	set, err := q.settable(columns)
	if errors.Is(err, errNoColumns) && len(q.table.key) > 0 { // the key is all there is
		set, err = q.table.key[:1], nil
	}
	if err != nil {
		return q.table.wrap(err)
	}
	assignments := make([]string, len(set))
	for i, f := range set {
		value := "VALUES(" + f.quoted + ")"
		if f.primary {
			value = f.quoted
		}
		if i == 0 && q.scopes != nil {
			value = "IF(" + q.scopeGuard() + ", " + value + ", " + f.quoted + ")"
		}
		assignments[i] = f.quoted + " = " + value
	}
	err = q.insertChunks(ctx, rows, " ON DUPLICATE KEY UPDATE "+strings.Join(assignments, ", "))
	if q.scopes != nil && serverCode(err) == codeOverflow {
		err = fmt.Errorf("%w: %w", ErrOutOfScope, err)
	}
	return q.table.wrap(err)
}

// scopeGuard is true for a row of the same scope. For any other it overflows, which
// fails the statement in every mode: an upsert has no WHERE, and no way to raise an error.
func (q *Query[T]) scopeGuard() string {
	same := make([]string, len(q.scopes))
	for i, s := range q.scopes {
		same[i] = s.quoted + " <=> VALUES(" + s.quoted + ")"
	}
	return "~0 + (NOT (" + strings.Join(same, " AND ") + "))"
}

func (q *Query[T]) insertChunks(ctx context.Context, rows []T, tail string) (err error) {
	t, width := q.table, len(q.table.written)
	for i := range rows { // so that no chunk is written before a refusal
		if err := q.claim(&rows[i]); err != nil {
			return fmt.Errorf("row %d: %w", i, err)
		}
	}
	most := min(chunkRows, chunkArgs/max(width, 1), len(rows))
	args := make([]any, 0, most*width)
	for done := 0; done < len(rows); args = args[:0] {
		count := 0
		for bytes := 0; err == nil && count < most && done+count < len(rows); count++ {
			if args, err = q.appendRow(args, &rows[done+count]); err != nil {
				err = fmt.Errorf("row %d: %w", done+count, err)
			} else if bytes += sizeOf(args[count*width:]); bytes > chunkBytes && count > 0 {
				args = args[:count*width]
				break
			}
		}
		if err == nil {
			_, err = q.db.ExecContext(ctx, t.insertOne+strings.Repeat(", "+t.placeholders, count-1)+tail, args...)
		}
		if err != nil && done > 0 {
			return fmt.Errorf("after %d of %d rows were written: %w", done, len(rows), err)
		} else if err != nil {
			return err
		}
		done += count
	}
	return q.err
}

func sizeOf(args []any) (bytes int) {
	const usual = 16
	for _, arg := range args {
		switch bytes += usual; v := arg.(type) {
		case string:
			bytes += len(v)
		case []byte:
			bytes += len(v)
		}
	}
	return bytes
}

// settable returns the named fields, or else all that an update may set.
func (q *Query[T]) settable(columns []string) (set fields, _ error) {
	may := func(f *field) bool { return !f.primary && !f.auto && !f.readOnly && !q.isScope(f) }
	if len(columns) == 0 {
		set = q.table.fields.where(may)
	}
	for _, column := range columns {
		f, err := q.table.fields.find(column)
		if err != nil {
			return nil, err
		} else if !may(f) {
			return nil, f.blame(errors.New("a key, a scope or an auto or readonly column cannot be set"))
		} else if !slices.Contains(set, f) {
			set = append(set, f)
		}
	}
	if len(set) == 0 {
		return nil, errNoColumns
	}
	return set, nil
}

// Update sets the named columns, or else all, of the row that has row's primary key, zero values included.
// Any Where must hold too. It returns how many rows changed, which is 0 also if the values were the same.
func (q Query[T]) Update(ctx context.Context, row *T, columns ...string) (int64, error) {
	s := q.beginUpdate(row, columns)
	q.writeKey(&s, row)
	n, err := s.exec(ctx, q.db)
	return n, q.table.wrap(err)
}

// UpdateAll gives every row of the query the values of the named columns that from has. It needs a Where.
func (q Query[T]) UpdateAll(ctx context.Context, from *T, column string, more ...string) (int64, error) {
	s := q.beginUpdate(from, append([]string{column}, more...))
	q.writeFilter(&s)
	n, err := s.exec(ctx, q.db)
	return n, q.table.wrap(err)
}

// Delete deletes the row that has row's primary key, if any Where holds too, and returns how many that was.
func (q Query[T]) Delete(ctx context.Context, row *T) (int64, error) {
	s := q.begin("DELETE FROM "+q.table.quoted, len(q.table.key))
	q.writeKey(&s, row)
	n, err := s.exec(ctx, q.db)
	return n, q.table.wrap(err)
}

// DeleteAll deletes every row of the query, and returns how many. It needs a Where.
func (q Query[T]) DeleteAll(ctx context.Context) (int64, error) {
	s := q.begin("DELETE FROM "+q.table.quoted, 0)
	q.writeFilter(&s)
	n, err := s.exec(ctx, q.db)
	return n, q.table.wrap(err)
}

func (q *Query[T]) beginUpdate(row *T, columns []string) statement {
	set, err := q.settable(columns)
	s := q.begin("UPDATE "+q.table.quoted+" SET "+set.list(" = ?", ", "), len(set)+len(q.table.key))
	if s.fail(err); row == nil {
		s.fail(errNilRow)
		return s
	}
	for _, f := range set {
		v, err := f.encode(f.in(unsafe.Pointer(row)))
		s.args = append(s.args, v)
		s.fail(f.blame(err))
	}
	return s
}

func (q *Query[T]) writeKey(s *statement, row *T) {
	switch {
	case row == nil:
		s.fail(errNilRow)
		return
	case len(q.table.key) == 0:
		s.fail(fmt.Errorf("%w: %w", errNoKey, ErrNoCondition))
	}
	s.fail(q.claim(row))
	for _, f := range q.table.key {
		at := f.in(unsafe.Pointer(row))
		v, err := f.encode(at)
		if err == nil && f.auto && f.isZero(at) {
			err = fmt.Errorf("it is zero, so the row was never inserted: %w", ErrNoCondition)
		}
		s.fail(f.blame(err))
		s.and()
		s.write(f.quoted, " = ?")
		s.args = append(s.args, v)
	}
	q.writeWhere(s)
}

// writeFilter takes a scope for no condition, since that is all of a tenant's rows.
func (q *Query[T]) writeFilter(s *statement) {
	if (Cond{kind: junction, parts: q.conds}).vacuous() {
		s.fail(ErrNoCondition)
	} else if q.offset > 0 {
		s.fail(errors.New("an update or delete takes no Offset"))
	}
	q.writeWhere(s)
	q.writePage(s)
}
