package rowmap

import (
	"database/sql"
	"reflect"
	"strings"
	"time"
	"unsafe"
)

// The driver would send the zero time as 0000-00-00, which MySQL refuses by default.
const zeroTime = "0001-01-01 00:00:00"

func encodeTime(at unsafe.Pointer) (any, error) {
	if t := *(*time.Time)(at); !t.IsZero() {
		return t, nil
	}
	return zeroTime, nil
}

// decodeTime gives the same time whether or not the driver has parsed it.
func decodeTime(at unsafe.Pointer, src any, zone *zone) error {
	t, parsed := src.(time.Time)
	if !parsed {
		text, err := textOf(src)
		if err != nil || strings.HasPrefix(text, "0000-00-00") {
			return err
		}
		layout := time.DateTime // which takes a fraction too
		if len(text) == len(time.DateOnly) {
			layout = time.DateOnly
		}
		if t, err = time.ParseInLocation(layout, text, zone.location()); err != nil {
			_, err = misfit[time.Time](src)
			return err
		}
	}
	if t.Year() == 1 && t.Equal(time.Date(1, 1, 1, 0, 0, 0, 0, t.Location())) {
		t = time.Time{}
	}
	*(*time.Time)(at) = t
	return nil
}

// A zone finds where a result's times are, once one of them comes as text.
type zone struct {
	rows  *sql.Rows
	found *time.Location
}

// location is the DSN's loc. The driver writes times there even without parseTime, and offers
// no way to ask for it, so it is read from the connection. With any other driver it is UTC.
func (z *zone) location() *time.Location {
	if z.found != nil {
		return z.found
	}
	z.found = time.UTC
	v := reflect.ValueOf(z.rows)
	for _, name := range [...]string{"rowsi", "mysqlRows", "mc", "cfg", "Loc"} {
		for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			return z.found
		}
		v = v.FieldByName(name)
	}
	if v.IsValid() && v.Type() == reflect.TypeFor[*time.Location]() && !v.IsNil() {
		z.found = (*time.Location)(v.UnsafePointer())
	}
	return z.found
}
