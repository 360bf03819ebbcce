// Package readonly tells from a server's variables whether it takes writes. Health checks, the check before a write
// and the commands all use it, so they agree.
package readonly

import "strings"

// Columns is a select list of the two variables that can make a server read-only. Aurora's readers set only the second.
// The casts keep the values from being converted to a client's character set.
const Columns = "CAST(@@GLOBAL.read_only AS BINARY),CAST(@@GLOBAL.innodb_read_only AS BINARY)"

// A MariaDB server that runs without InnoDB refuses Columns with CodeUnknownVariable, and is then asked for ColumnsWithoutInnoDB.
const (
	CodeUnknownVariable  = 1193
	ColumnsWithoutInnoDB = "CAST(@@GLOBAL.read_only AS BINARY),CAST(0 AS BINARY)"
)

// Writable reports whether the values of Columns allow writes.
func Writable(readOnly, innoDBReadOnly string) bool { return isOff(readOnly) && isOff(innoDBReadOnly) }

// isOff takes a number or a word. From MariaDB 12, read_only is a word such as OFF, ON or NO_LOCK, and each of those is 0 as a number.
func isOff(value string) bool {
	value = strings.ReplaceAll(value, "\x00", "") // in a session that uses UTF-16, ASCII characters can come with zero bytes
	return value == "0" || value == "OFF"
}
