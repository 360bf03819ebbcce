package rowmap

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Errors to test for with errors.Is. Others wrap the driver's own.
var (
	// ErrNotFound is sql.ErrNoRows.
	ErrNotFound = sql.ErrNoRows
	// ErrNoCondition refuses to update or delete every row by accident.
	ErrNoCondition = errors.New(`it has no condition; to mean every row, use Where(Raw("TRUE"))`)
	// ErrOutOfScope refuses to write a row of another scope.
	ErrOutOfScope = errors.New("the row belongs to another scope")
)

// A Querier is a *sql.DB, a *sql.Tx or a *sql.Conn.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// A Table maps the struct T to a table's rows. Any goroutine may use it.
type Table[T any] struct {
	name, quoted         string
	fields, key, written fields
	auto                 *field
	// The statements that are always the same, or how they begin.
	columns, selectAll, selectOne, insertOne, placeholders string
	readers                                                sync.Pool
}

// NewTable declares a table, whose name may be database.table. It reports any mistake in T's fields and tags.
func NewTable[T any](name string) (*Table[T], error) {
	t := &Table[T]{name: name}
	parts := strings.Split(name, ".")
	if len(parts) > 2 || slices.Contains(parts, "") || strings.ContainsAny(name, "?\x00") {
		return nil, fmt.Errorf("rowmap: %q is not the name of a table", name)
	} else if err := t.readFields(); err != nil {
		return nil, t.wrap(err)
	}
	t.quoted = strings.ReplaceAll(quote(name), ".", "`.`")
	t.columns = t.fields.list("", ", ")
	t.selectAll = "SELECT " + t.columns + " FROM " + t.quoted
	t.selectOne = t.selectAll + " WHERE " + t.key.list(" = ?", " AND ")
	t.placeholders = "(" + strings.TrimSuffix(strings.Repeat("?, ", len(t.written)), ", ") + ")"
	t.insertOne = "INSERT INTO " + t.quoted + " (" + t.written.list("", ", ") + ") VALUES " + t.placeholders
	t.readers.New = func() any { return newReader[T](t.fields) }
	return t, nil
}

// MustTable is NewTable that panics, for a package's variables.
func MustTable[T any](name string) *Table[T] {
	t, err := NewTable[T](name)
	if err != nil {
		panic(err)
	}
	return t
}

func (t *Table[T]) readFields() error {
	typ := reflect.TypeFor[T]()
	if typ.Kind() != reflect.Struct {
		return fmt.Errorf("%s is not a struct", typ)
	} else if err := t.fields.add(typ, 0); err != nil {
		return err
	} else if t.fields == nil {
		return fmt.Errorf("%s has no exported field", typ)
	}
	for _, f := range t.fields {
		switch {
		case f.encode == nil && !f.readOnly:
			return fmt.Errorf("column %s: %s cannot be written; give it a Value method, or tag it readonly", f.name, f.typ)
		case f.primary && (f.readOnly || f.inner != nil && !f.auto):
			return fmt.Errorf("column %s: a primary key can be neither readonly nor NULL", f.name)
		case f.auto && t.auto != nil:
			return fmt.Errorf("both %s and %s are auto", t.auto.name, f.name)
		case f.auto && (!f.isInteger() || f.format != ""):
			return fmt.Errorf("column %s: auto needs an integer, not %s", f.name, f.typ)
		case f.auto:
			t.auto = f
		}
	}
	t.key = t.fields.where(func(f *field) bool { return f.primary })
	t.written = t.fields.where(func(f *field) bool { return !f.readOnly })
	return nil
}

func (c *codec) isInteger() bool {
	if c.inner != nil {
		return c.inner.isInteger()
	}
	return c.typ.Kind() >= reflect.Int && c.typ.Kind() <= reflect.Uint64
}

// On returns a query for all the table's rows.
func (t *Table[T]) On(db Querier) Query[T] { return Query[T]{table: t, db: db, limit: -1} }

func (t *Table[T]) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("rowmap: table %s: %w", t.name, err)
}

func (f *field) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("column %s: %w", f.name, err)
}
