package rowmap

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"unsafe"
)

// useKind leaves the codec empty for a kind that is no column's.
func (c *codec) useKind() {
	switch c.plain, c.reads = true, asNumber; c.typ.Kind() {
	case reflect.Bool:
		use(c, parseBool, func(v bool) any { return v })
	case reflect.Int:
		useInteger[int](c)
	case reflect.Int8:
		useInteger[int8](c)
	case reflect.Int16:
		useInteger[int16](c)
	case reflect.Int32:
		useInteger[int32](c)
	case reflect.Int64:
		useInteger[int64](c)
	case reflect.Uint:
		useInteger[uint](c)
	case reflect.Uint8:
		useInteger[uint8](c)
	case reflect.Uint16:
		useInteger[uint16](c)
	case reflect.Uint32:
		useInteger[uint32](c)
	case reflect.Uint64:
		useInteger[uint64](c)
	case reflect.Float32:
		use(c, parseFloat[float32], func(v float32) any { return float64(v) })
	case reflect.Float64:
		use(c, parseFloat[float64], func(v float64) any { return v })
	case reflect.String:
		c.reads = asText
		use(c, parseString, func(v string) any { return v })
	default:
		c.plain, c.reads = false, asText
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
			if copy(unsafe.Slice((*byte)(at), t.Len()), data); err == nil && len(data) != t.Len() {
				return fmt.Errorf("%d bytes do not fit %s", len(data), t)
			}
			return err
		}
		c.encode = func(at unsafe.Pointer) (any, error) { return bytes.Clone(unsafe.Slice((*byte)(at), t.Len())), nil }
	case t.Kind() == reflect.Struct && t.ConvertibleTo(timeType):
		c.reads, c.decode, c.encode = asItComes, decodeTime, encodeTime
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

func misfit[V any](src any) (zero V, _ error) {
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
	return misfit[bool](src)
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
	return misfit[V](src)
}

// parseInteger takes a decimal, as SUM gives, if it is whole.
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
		return misfit[V](src)
	} else if strings.HasPrefix(whole, "-") {
		if n, err := strconv.ParseInt(whole, 10, 64); err == nil {
			return fit[V](n, src)
		}
	} else if n, err := strconv.ParseUint(whole, 10, 64); err == nil {
		return fit[V](n, src)
	}
	return misfit[V](src)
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
		return misfit[V](src)
	}
	return V(n), nil
}
