package resp

import "strconv"

// A Writer appends replies to B, in RESP3 if V3 is set and otherwise in RESP2.
type Writer struct {
	B  []byte
	V3 bool
}

func (w *Writer) head(kind byte, n int64) {
	switch {
	case uint64(n) < 10:
		w.B = append(w.B, kind, '0'+byte(n), '\r', '\n')
	case uint64(n) < 100:
		w.B = append(w.B, kind, '0'+byte(n/10), '0'+byte(n%10), '\r', '\n')
	default:
		w.B = append(strconv.AppendInt(append(w.B, kind), n, 10), '\r', '\n')
	}
}

func (w *Writer) either(v3, v2 string) {
	if w.V3 {
		v2 = v3
	}
	w.B = append(w.B, v2...)
}

func (w *Writer) aggregate(v3 byte, n int) {
	if !w.V3 {
		v3 = '*'
	}
	w.head(v3, int64(n))
}

// line writes a one-line reply. It replaces line breaks, so that text from a client cannot end the reply early.
func (w *Writer) line(kind byte, text string) {
	w.B = append(w.B, kind)
	for _, c := range []byte(text) {
		if c == '\r' || c == '\n' {
			c = ' '
		}
		w.B = append(w.B, c)
	}
	w.B = append(w.B, '\r', '\n')
}

func (w *Writer) OK() { w.B = append(w.B, "+OK\r\n"...) }

// Status writes a simple string.
func (w *Writer) Status(text string) { w.line('+', text) }

// Fail writes an error reply. An error that is not an Error gets the code ERR.
func (w *Writer) Fail(err error) {
	if coded, ok := err.(Error); ok { //nolint:errorlint // a wrapped one no longer starts with its code
		w.line('-', string(coded))
	} else {
		w.line('-', "ERR "+err.Error())
	}
}

func (w *Writer) Int(n int) { w.head(':', int64(n)) }

func (w *Writer) Int64(n int64) { w.head(':', n) }

// Flag writes the integer 1 or 0.
func (w *Writer) Flag(set bool) {
	if set {
		w.Int(1)
	} else {
		w.Int(0)
	}
}

// Bulk writes a string.
func (w *Writer) Bulk(b []byte) {
	w.head('$', int64(len(b)))
	w.B = append(append(w.B, b...), '\r', '\n')
}

// Text is Bulk for a Go string.
func (w *Writer) Text(s string) {
	w.head('$', int64(len(s)))
	w.B = append(append(w.B, s...), '\r', '\n')
}

// Texts writes an array of strings.
func (w *Writer) Texts(all ...string) {
	w.Array(len(all))
	for _, s := range all {
		w.Text(s)
	}
}

// Verbatim writes text that is meant for people: a verbatim string in RESP3, and a bulk string in RESP2.
func (w *Writer) Verbatim(s string) {
	if !w.V3 {
		w.Text(s)
		return
	}
	w.head('=', int64(len("txt:")+len(s)))
	w.B = append(append(append(w.B, "txt:"...), s...), '\r', '\n')
}

// Float writes a double, which in RESP2 is a bulk string.
func (w *Writer) Float(f float64) {
	if w.V3 {
		w.B = append(AppendFloat(append(w.B, ','), f), '\r', '\n')
		return
	}
	var room [40]byte
	w.Bulk(AppendFloat(room[:0], f))
}

// Null writes a missing string.
func (w *Writer) Null() { w.either("_\r\n", "$-1\r\n") }

// NullArray writes a missing array.
func (w *Writer) NullArray() { w.either("_\r\n", "*-1\r\n") }

// Array writes the header of an array of n values.
func (w *Writer) Array(n int) { w.head('*', int64(n)) }

// Set writes the header of a set of n members.
func (w *Writer) Set(n int) { w.aggregate('~', n) }

// Push writes the header of an out-of-band message of n values.
func (w *Writer) Push(n int) { w.aggregate('>', n) }

// Map writes the header of a map of n keys, each of which is followed by its value.
func (w *Writer) Map(n int) {
	if !w.V3 {
		n *= 2
	}
	w.aggregate('%', n)
}

// Insert inserts a header for n values at offset at of B, for values that could be counted only as they were written. announce is
// the method that writes the header, such as (*Writer).Array.
func (w *Writer) Insert(at int, announce func(*Writer, int), n int) {
	end := len(w.B)
	announce(w, n)
	var room [24]byte
	head := append(room[:0], w.B[end:]...)
	copy(w.B[at+len(head):], w.B[at:end])
	copy(w.B[at:], head)
}
