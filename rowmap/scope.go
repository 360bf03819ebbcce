package rowmap

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"
)

// convert returns v as the field's own type, or the type inside it, if that changes nothing but the type.
func (f *field) convert(v any) (any, error) {
	given := reflect.ValueOf(v)
	if given.Kind() == reflect.Pointer && !given.IsNil() {
		given = given.Elem()
	}
	if !given.IsValid() || given.Kind() == reflect.Pointer {
		return nil, f.blame(errors.New("it was given nil"))
	}
	own := f.codec
	for own.inner != nil && given.Type() != own.typ {
		own = own.inner
	}
	switch converted := reflect.New(own.typ); {
	case given.Type() == own.typ || given.Kind() == own.typ.Kind() && given.CanConvert(own.typ):
		return given.Convert(own.typ).Interface(), nil
	case own.isInteger() && given.CanInt() && own.decode(converted.UnsafePointer(), given.Int(), nil) == nil,
		own.isInteger() && given.CanUint() && own.decode(converted.UnsafePointer(), given.Uint(), nil) == nil:
		return converted.Elem().Interface(), nil
	}
	return nil, f.blame(fmt.Errorf("the %T that it was given does not fit %s", v, own.typ))
}

// claim gives a row the scopes' values that it lacks.
func (q *Query[T]) claim(row *T) error {
	for _, s := range q.scopes {
		at := s.in(unsafe.Pointer(row))
		if s.isZero(at) {
			set(s.codec.value(at), reflect.ValueOf(s.value))
			continue
		}
		has, err := s.argument(s.codec.value(at).Interface())
		wanted, _ := s.argument(s.value) // the statement reports any error
		if err != nil {
			return s.blame(err)
		} else if !reflect.DeepEqual(has, wanted) {
			return s.blame(ErrOutOfScope)
		}
	}
	return nil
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
