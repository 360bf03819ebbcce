package sink

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

const (
	codeDuplicate   = 1062
	codeNoSuchTable = 1146
	codeDeadlock    = 1213
	codeRefused     = 1235
	codeNoDefault   = 1364
	codeNoPartition = 1526
)

var (
	// These errors are caused by a value, though their SQLSTATE does not say so. The value is truncated, of the wrong type,
	// not a date, not JSON or too deep, or is refused by a trigger, a check or an index.
	badValueCodes = []uint16{1265, 1366, 1411, 1644, 3157, 3751, 3819, 4037, 4038, 4040, 4078}
	// These errors say nothing about the rows: the server is locked, gone, stopping, full of clients or read-only.
	outageCodes = []uint16{1040, 1053, 1158, 1180, 1205, 1213, 1290, 1317, 1402, 1429, 1927, 3169}

	namedColumn = regexp.MustCompile("(?:[Cc]olumn|Field) (?:`[^`]*`\\.`[^`]*`\\.)?[`']([^`']+)[`'](?: at row \\d+| doesn't.*| cannot.*)?$|no shard for a row whose (\\S+)")
	// A table that has run out of AUTO_INCREMENT ids repeats its last one, and so reports a duplicate.
	lastID = regexp.MustCompile(`^Duplicate entry '(127|255|32767|65535|8388607|16777215|2147483647|4294967295|9223372036854775807)' `)
)

// mayBeCausedByRow reports whether err may be caused by some of the rows, so that the others could be stored without them.
func mayBeCausedByRow(err error) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && !slices.Contains(outageCodes, e.Number)
}

// causedByPayload reports whether err is certainly caused by an event's payload. In doubt it says no, since a rejected event is lost.
func (l *layout) causedByPayload(err error) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok || e.Number == codeDuplicate && lastID.MatchString(e.Message) {
		return false
	}
	match := namedColumn.FindStringSubmatch(e.Message)
	if match != nil && !l.isFromPayload(match[1]+match[2]) {
		return false
	}
	switch e.Number {
	case codeNoDefault, codeRefused:
		return match != nil
	case codeNoPartition:
		return l.partitionedByPayload
	default:
		class := string(e.SQLState[:2]) // 22 is a data exception, and 23 a violated constraint
		return class == "22" || class == "23" || slices.Contains(badValueCodes, e.Number)
	}
}

// isFromPayload reports whether a column is filled or computed from the payload.
func (l *layout) isFromPayload(name string) bool {
	named := func(other string) bool { return strings.EqualFold(other, name) }
	return slices.ContainsFunc(l.computed, named) || slices.ContainsFunc(l.columns, func(c column) bool { return named(c.name) && c.source >= fromPayload })
}
