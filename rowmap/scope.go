package rowmap

import (
	"reflect"
	"time"
	"unsafe"
)

// claim gives a row the scopes' values that it lacks. If a WHERE follows, that decides which texts are equal.
func (q *Query[T]) claim(row *T, hasWhere bool) error {
	for _, s := range q.scopes {
		at := s.in(unsafe.Pointer(row))
		if s.isZero(at) {
			set(s.codec.value(at), unshared(reflect.ValueOf(s.value)))
			continue
		}
		has, err := s.argument(s.codec.value(at).Interface())
		wanted, _ := s.argument(s.value) // the statement reports any error
		if _, isText := has.(string); err != nil {
			return s.blame(err)
		} else if !same(has, wanted) && (!isText || !hasWhere) {
			return s.blame(ErrOutOfScope)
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
