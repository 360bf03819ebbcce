package rowmap

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unsafe"
)

var integerKinds = map[reflect.Kind]func(*codec){
	reflect.Int: useInteger[int], reflect.Uint: useInteger[uint],
	reflect.Int8: useInteger[int8], reflect.Uint8: useInteger[uint8],
	reflect.Int16: useInteger[int16], reflect.Uint16: useInteger[uint16],
	reflect.Int32: useInteger[int32], reflect.Uint32: useInteger[uint32],
	reflect.Int64: useInteger[int64], reflect.Uint64: useInteger[uint64],
}

// useKind sets the codec by its type's kind. It leaves decode and encode nil for a kind that no column can hold.
func (c *codec) useKind() {
	c.plain = true
	c.reads = asNumber
	switch kind := c.typ.Kind(); {
	case integerKinds[kind] != nil:
		integerKinds[kind](c)
	case kind == reflect.Bool:
		use(c, parseBool, func(v bool) any { return v })
	case kind == reflect.Float32:
		use(c, parseFloat[float32], func(v float32) any { return float64(v) })
	case kind == reflect.Float64:
		use(c, parseFloat[float64], func(v float64) any { return v })
	case kind == reflect.String:
		c.reads = asText
		use(c, parseString, func(v string) any { return v })
	default:
		c.plain = false
		c.reads = asText
		c.useCompound()
	}
}

func (c *codec) useCompound() {
	switch t := c.typ; {
	case isBytes(t):
		use(c, func(src any) ([]byte, error) {
			data, err := bytesOf(src)
			return append([]byte{}, data...), err
		}, func(v []byte) any { return v })
		c.zeroAsNull()
	case t.Kind() == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		c.decode = func(at unsafe.Pointer, src any, _ *zone) error {
			data, err := bytesOf(src)
			copy(unsafe.Slice((*byte)(at), t.Len()), data)
			if err == nil && len(data) != t.Len() {
				return fmt.Errorf("%d bytes do not fit %s", len(data), t)
			}
			return err
		}
		c.encode = func(at unsafe.Pointer) (any, error) { return bytes.Clone(unsafe.Slice((*byte)(at), t.Len())), nil }
	case t.Kind() == reflect.Struct && t.ConvertibleTo(timeType):
		c.reads = asItComes
		c.decode, c.encode = decodeTime, encodeTime
	}
}

func use[V any](c *codec, parse func(src any) (V, error), argument func(V) any) {
	c.decode = func(at unsafe.Pointer, src any, _ *zone) (err error) {
		*(*V)(at), err = parse(src)
		return err
	}
	c.encode = func(at unsafe.Pointer) (any, error) { return argument(*(*V)(at)), nil }
}

// bytesOf returns the driver's own bytes, or else the value as a server would print it.
func bytesOf(src any) ([]byte, error) {
	switch v := src.(type) {
	case []byte:
		return v, nil
	case nil:
		return nil, errNull
	case float32:
		return strconv.AppendFloat(nil, float64(v), 'f', -1, 32), nil
	case float64:
		return strconv.AppendFloat(nil, v, 'f', -1, 64), nil
	}
	return fmt.Append(nil, src), nil
}

// textOf is bytesOf as a string, which must not be kept.
func textOf(src any) (string, error) {
	data, err := bytesOf(src)
	return unsafe.String(unsafe.SliceData(data), len(data)), err
}

func parseString(src any) (string, error) {
	data, err := bytesOf(src)
	return string(data), err
}

func doesNotFit[V any](src any) (zero V, _ error) {
	text, err := parseString(src)
	if err != nil {
		return zero, err
	}
	return zero, fmt.Errorf("%.40q does not fit %T", text, zero)
}

// parseBool also reads a BIT(1), which comes as one byte.
func parseBool(src any) (bool, error) {
	if n, ok := src.(int64); ok && n>>1 == 0 {
		return n == 1, nil
	}
	switch text, _ := textOf(src); text {
	case "0", "\x00", "false":
		return false, nil
	case "1", "\x01", "true":
		return true, nil
	}
	return doesNotFit[bool](src)
}

type integer interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64
}

func useInteger[V integer](c *codec) {
	use(c, parseInteger[V], func(v V) any {
		if n := int64(v); n >= 0 || v < 0 {
			return n
		}
		return uint64(v)
	})
}

func fit[V, From integer](n From, src any) (V, error) {
	if v := V(n); From(v) == n && (v < 0) == (n < 0) {
		return v, nil
	}
	return doesNotFit[V](src)
}

// parseInteger also accepts a decimal without a fraction, as SUM returns.
func parseInteger[V integer](src any) (V, error) {
	switch n := src.(type) {
	case int64:
		return fit[V](n, src)
	case uint64:
		return fit[V](n, src)
	case float64:
		if n == math.Trunc(n) && math.Abs(n) <= 1<<53 {
			return fit[V](int64(n), src)
		}
	}
	text, _ := textOf(src)
	whole, fraction, _ := strings.Cut(text, ".")
	if strings.Trim(fraction, "0") != "" {
		return doesNotFit[V](src)
	} else if strings.HasPrefix(whole, "-") {
		if n, err := strconv.ParseInt(whole, 10, 64); err == nil {
			return fit[V](n, src)
		}
	} else if n, err := strconv.ParseUint(whole, 10, 64); err == nil {
		return fit[V](n, src)
	}
	return doesNotFit[V](src)
}

// parseFloat widens a FLOAT by its digits, so that 0.1 stays 0.1.
func parseFloat[V float32 | float64](src any) (V, error) {
	var n float64
	var err error
	switch v := src.(type) {
	case V:
		return v, nil
	case float64:
		n = v
	case int64:
		n = float64(v)
	case float32:
		var room [32]byte
		n, err = strconv.ParseFloat(string(strconv.AppendFloat(room[:0], float64(v), 'g', -1, 32)), 64)
	default:
		text, failure := textOf(src)
		n, err = strconv.ParseFloat(text, 64)
		err = errors.Join(failure, err)
	}
	if err != nil || math.IsInf(float64(V(n)), 0) {
		return doesNotFit[V](src)
	}
	return V(n), nil
}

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
		t, err = time.ParseInLocation(layout, text, zone.location())
		if err != nil {
			_, err = doesNotFit[time.Time](src)
			return err
		}
	}
	if t.Year() == 1 && t.Equal(time.Date(1, 1, 1, 0, 0, 0, 0, t.Location())) {
		t = time.Time{}
	}
	*(*time.Time)(at) = t
	return nil
}

// A zone finds the time zone of a result's times, when the first of them arrives as text.
type zone struct {
	rows  *sql.Rows
	found *time.Location
}

// location returns the DSN's loc. The driver writes times in that zone even without parseTime, and has no method
// that returns it, so it is read from the connection by reflection. With any other driver it is UTC.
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
