// Package textfile turns the bytes of a file that a person saved into UTF-8. A byte-order mark is removed, and
// selects UTF-16 if it says so. Bytes without a mark are passed on unchanged, so that the parser can refuse invalid
// ones instead of reading a replacement character.
package textfile

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data as UTF-8.
func Decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// NewReader is Decode for a stream.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}
