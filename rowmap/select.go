package rowmap

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
)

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
		return nil, &namedError{"reading " + reflect.TypeFor[T]().String(), err}
	}
	return all, nil
}

// knownFields holds them by type. A type that is no struct has one field, without a name.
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
