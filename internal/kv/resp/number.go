package resp

import (
	"bytes"
	"math"
	"strconv"
)

// ParseInt accepts only the canonical form of an integer: no plus sign, space or leading zero.
func ParseInt(text []byte) (int64, bool) {
	const maxDigits = 19
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	if len(digits) == 0 || len(digits) > maxDigits || digits[0] == '0' && len(text) > 1 {
		return 0, false
	}
	var n uint64
	for _, c := range digits {
		if c-'0' > 9 {
			return 0, false
		}
		n = 10*n + uint64(c-'0')
	}
	if negative {
		return -int64(n), n <= -math.MinInt64
	}
	return int64(n), n <= math.MaxInt64
}

// ParseFloat accepts what C's strtod does, except NaN and numbers that overflow or underflow.
func ParseFloat(text []byte) (float64, bool) {
	if n, ok := ParseInt(text); ok {
		return float64(n), true
	}
	spelled, exponentMarks := string(text), "eE"
	if bytes.ContainsAny(text, "xX") {
		exponentMarks = "pP"
		if !bytes.ContainsAny(text, exponentMarks) {
			spelled += "p0" // Go requires an exponent on a hexadecimal float
		}
	}
	f, err := strconv.ParseFloat(spelled, 64)
	if end := bytes.IndexAny(text, exponentMarks); f == 0 && end >= 0 && bytes.ContainsAny(text[:end], "123456789") {
		return 0, false
	}
	return f, err == nil && !math.IsNaN(f) && bytes.IndexByte(text, '_') < 0
}

// AppendFloat writes the shortest digits that read back as f, laid out as Redis 7.2 does.
func AppendFloat(dst []byte, f float64) []byte {
	switch {
	case math.IsInf(f, 1):
		return append(dst, "inf"...)
	case math.IsInf(f, -1):
		return append(dst, "-inf"...)
	case math.IsNaN(f):
		return append(dst, "nan"...)
	case f == 0 && math.Signbit(f):
		return append(dst, "-0"...)
	case f == math.Trunc(f) && math.Abs(f) <= 1<<62:
		return strconv.AppendInt(dst, int64(f), 10)
	}
	var room [32]byte
	mantissa, power, _ := bytes.Cut(strconv.AppendFloat(room[:0], f, 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.Atoi(string(power))
	digits := max(len(bytes.TrimPrefix(mantissa, []byte("-")))-1, 1)
	if scale := exponent - digits + 1; scale >= 0 && exponent < digits+7 || scale < 0 && (scale > -7 || max(exponent, -exponent) < 4) {
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	}
	return strconv.AppendInt(append(append(dst, mantissa...), 'e', power[0]), int64(max(exponent, -exponent)), 10)
}
