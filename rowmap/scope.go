package rowmap

import (
	"reflect"
	"time"
	"unsafe"
)

// applyScopes fills in a row's zero scope fields, and refuses a row of another scope. If the statement has a WHERE,
// differing strings are left for the server to compare, since its collation may call them equal.
func (q *Query[T]) applyScopes(row *T, hasWhere bool) error {
	for _, s := range q.scopes {
		at := s.in(unsafe.Pointer(row))
		if s.isZero(at) {
			set(s.codec.value(at), unshared(reflect.ValueOf(s.value)))
			continue
		}
		has, err := s.argument(s.codec.value(at).Interface())
		wanted, _ := s.argument(s.value) // the statement reports any error
		_, isText := has.(string)
		if err != nil {
			return s.wrap(err)
		} else if !same(has, wanted) && (!isText || !hasWhere) {
			return s.wrap(ErrOutOfScope)
		}
	}
	return nil
}

func same(a, b any) bool {
	if t, ok := a.(time.Time); ok {
		other, _ := b.(time.Time)
		return t.Equal(other)
	}
	return reflect.DeepEqual(a, b)
}

// set puts v in a field of its type, or in a pointer or a Null of that.
func set(to, v reflect.Value) {
	switch {
	case to.Type() == v.Type():
		to.Set(v)
	case to.Kind() == reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		set(to.Elem(), v)
	default:
		set(to.Field(0), v)
		to.Field(1).SetBool(true)
	}
}
