package rowmap

import (
	"bytes"
	"database/sql"
	"fmt"
	"time"
	"unsafe"
)

// A reader scans rows into its own row, through destinations that are made once.
type reader[T any] struct {
	row   T
	cells []cell
	dests []any
	result
}

// A result is what has been learnt about the rows being read. Each part is asked for only once a value needs it.
type result struct {
	zone
	types      []*sql.ColumnType
	needsTypes bool
	// rereads is set if a row may be scanned twice, so that a Scanner must get bytes of its own.
	rereads  bool
	panicked any
}

type cell struct {
	*field
	at     unsafe.Pointer
	index  int
	result *result
	// waiting is a value that cannot be read until its column's type is known.
	waiting any
}

func newReader[T any](columns fields) *reader[T] {
	r := &reader[T]{cells: make([]cell, len(columns)), dests: make([]any, len(columns))}
	for i, f := range columns {
		r.cells[i] = cell{field: f, at: f.in(unsafe.Pointer(&r.row)), index: i, result: &r.result}
		r.dests[i] = &r.cells[i]
	}
	return r
}

// Scan holds a panic back until Rows.Scan has returned, which otherwise keeps a lock that closing needs.
func (c *cell) Scan(src any) error {
	defer func() {
		if cause := recover(); cause != nil {
			c.result.panicked = cause
		}
	}()
	unclear := false
	switch v := src.(type) {
	case []byte:
		if unclear = c.reads == asNumber; unclear && c.result.types == nil || c.result.rereads && c.reads == asItComes {
			src = bytes.Clone(v)
		}
	case time.Time:
		unclear = c.reads == asText
	}
	if unclear && c.result.types == nil { // that same lock forbids asking now
		c.waiting, c.result.needsTypes = src, true
		return nil
	} else if unclear {
		src = clarify(src, c.result.types[c.index])
	}
	return c.decode(c.at, src, &c.result.zone)
}

// clarify tells a BIT's bytes from digits, and prints a time as the server did before the driver parsed it.
func clarify(src any, column *sql.ColumnType) any {
	t, isTime := src.(time.Time)
	if !isTime {
		if column.DatabaseTypeName() != "BIT" {
			return src
		}
		var n uint64
		for _, b := range src.([]byte) {
			n = n<<8 | uint64(b)
		}
		return n
	}
	const longest = "2006-01-02 15:04:05.000000"
	width := len(time.DateTime)
	if _, digits, _ := column.DecimalSize(); column.DatabaseTypeName() == "DATE" {
		width = len(time.DateOnly)
	} else if digits > 0 {
		width += 1 + int(min(digits, 6))
	}
	if t.IsZero() && column.DatabaseTypeName() == "TIMESTAMP" {
		return []byte("0000-00-00 00:00:00.000000")[:width]
	}
	return t.AppendFormat(nil, longest[:width])
}

// scan leaves the reader's row zero, so nothing of one row is in the next.
func (r *reader[T]) scan(rows *sql.Rows, more ...any) (row T, err error) {
	var zero T
	r.rows = rows
	if err = rows.Scan(append(r.dests, more...)...); r.needsTypes {
		err = r.finishWaiting(err)
	}
	if err == nil {
		row = r.row
	}
	if r.row = zero; r.panicked != nil {
		panic(r.panicked)
	}
	return row, err
}

func (r *reader[T]) finishWaiting(err error) error {
	if r.needsTypes = false; err == nil {
		r.types, err = r.rows.ColumnTypes()
	}
	for i := range r.cells {
		c := &r.cells[i]
		if c.waiting != nil && err == nil {
			if err = c.Scan(c.waiting); err != nil {
				err = fmt.Errorf("column %q: %w", r.types[i].Name(), err)
			}
		}
		c.waiting = nil
	}
	return err
}

// each closes rows.
func (r *reader[T]) each(rows *sql.Rows, visit func(T) bool) error {
	defer rows.Close()
	for rows.Next() {
		row, err := r.scan(rows)
		if err != nil {
			return err
		} else if !visit(row) {
			return rows.Close()
		}
	}
	return rows.Err()
}

func (t *Table[T]) reader() *reader[T] { return t.readers.Get().(*reader[T]) }

func (t *Table[T]) release(r *reader[T]) {
	r.result = result{}
	t.readers.Put(r)
}
