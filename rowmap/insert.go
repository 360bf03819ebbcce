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

func (q *Query[T]) appendRow(args []any, row *T) ([]any, error) {
	switch {
	case q.err != nil:
		return nil, q.err
	case row == nil:
		return nil, errNilRow
	case q.conds != nil:
		return nil, errors.New("an insert takes no Where")
	}
	if i := slices.IndexFunc(q.scopes, func(s scope) bool { return s.readOnly }); i >= 0 {
		return nil, q.scopes[i].wrap(errors.New("it is readonly, so a new row cannot be put in its scope"))
	} else if err := q.applyScopes(row, false); err != nil {
		return nil, err
	}
	for _, f := range q.table.written {
		var v any
		if at := f.in(unsafe.Pointer(row)); !f.auto || !f.isZero(at) {
			var err error
			v, err = f.encode(at)
			if err != nil {
				return nil, f.wrap(err)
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
		return t.wrap(fmt.Errorf("the row was inserted, but its id is lost: %w", t.auto.wrap(err)))
	}
	return nil
}

// InsertAll adds rows, with as many statements as their size needs; use a transaction to have all or none.
// It does not set auto fields, since a server need not give consecutive ids.
func (q Query[T]) InsertAll(ctx context.Context, rows []T) error {
	return q.table.wrap(q.insertChunks(ctx, rows, ""))
}

// Upsert is InsertAll, except that a row whose primary or unique key is taken updates the row that has it.
func (q Query[T]) Upsert(ctx context.Context, rows []T) error {
	return q.upsert(ctx, rows, q.table.fields.where(q.maySet))
}

// UpsertColumns is Upsert that updates only the named columns. With none, a row that is there stays as it is.
func (q Query[T]) UpsertColumns(ctx context.Context, rows []T, columns ...string) error {
	set, err := q.settable(columns)
	if err != nil {
		return q.table.wrap(err)
	}
	return q.upsert(ctx, rows, set)
}

// noOpColumn chooses a column to set to itself, for an upsert that must change nothing. It avoids keys and scopes,
// because Carpool refuses the scope's guard in an assignment to a shard key.
func (q *Query[T]) noOpColumn() *field {
	likeKey := func(f *field) (marks int) {
		if f.primary {
			marks += 2
		}
		if q.isScope(f) {
			marks++
		}
		return marks
	}
	return slices.MinFunc(q.table.written, func(a, b *field) int { return likeKey(a) - likeKey(b) })
}

func (q *Query[T]) upsert(ctx context.Context, rows []T, set fields) error {
	noOp := len(set) == 0
	if noOp && len(q.table.written) == 0 {
		return q.table.wrap(errNoColumns)
	} else if noOp {
		set = fields{q.noOpColumn()}
	}
	assignments := make([]string, len(set))
	for i, f := range set {
		value := "VALUES(" + f.quoted + ")"
		if noOp {
			value = f.quoted
		}
		if i == 0 && q.scopes != nil {
			value = "IF(" + q.scopeGuard() + ", " + value + ", " + f.quoted + ")"
		}
		assignments[i] = f.quoted + " = " + value
	}
	err := q.insertChunks(ctx, rows, " ON DUPLICATE KEY UPDATE "+strings.Join(assignments, ", "))
	if q.scopes != nil && serverCode(err) == codeOverflow && strings.Contains(err.Error(), "~") {
		err = fmt.Errorf("%w: %w", ErrOutOfScope, err)
	}
	return q.table.wrap(err)
}

// scopeGuard returns SQL that is true if the existing row has the same scope, and otherwise overflows. An upsert has
// no WHERE and no way to raise an error, but an overflow fails the statement in every SQL mode.
func (q *Query[T]) scopeGuard() string {
	same := make([]string, len(q.scopes))
	for i, s := range q.scopes {
		same[i] = s.quoted + " <=> VALUES(" + s.quoted + ")"
	}
	return "~0 + (NOT (" + strings.Join(same, " AND ") + "))"
}

func (q *Query[T]) insertChunks(ctx context.Context, rows []T, tail string) (err error) {
	t := q.table
	width := len(q.table.written)
	for i := range rows { // every row is checked before the first chunk is written
		if err := q.applyScopes(&rows[i], false); err != nil {
			return fmt.Errorf("row %d: %w", i, err)
		}
	}
	most := min(chunkRows, chunkArgs/max(width, 1), len(rows))
	args := make([]any, 0, most*width)
	for done := 0; done < len(rows); args = args[:0] {
		count := 0
		for bytes := 0; count < most && done+count < len(rows); count++ {
			args, err = q.appendRow(args, &rows[done+count])
			if err != nil {
				err = fmt.Errorf("row %d: %w", done+count, err)
				break
			}
			bytes += sizeOf(args[count*width:])
			if bytes > chunkBytes && count > 0 {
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
		bytes += usual
		switch v := arg.(type) {
		case string:
			bytes += len(v)
		case []byte:
			bytes += len(v)
		}
	}
	return bytes
}
