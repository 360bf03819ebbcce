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
	// These come of a value, though their SQLSTATE does not say so: one that is cut, of the wrong type, not a date,
	// not JSON or too deep, or refused by a trigger, a check or an index.
	badValueCodes = []uint16{1265, 1366, 1411, 1644, 3157, 3751, 3819, 4037, 4038, 4040, 4078}
	// With these no server has judged the rows: it is locked, gone, stopping, full of clients or read-only.
	outageCodes = []uint16{1040, 1053, 1158, 1180, 1205, 1213, 1290, 1317, 1402, 1429, 1927, 3169}

	namedColumn = regexp.MustCompile("(?:[Cc]olumn|Field) (?:`[^`]*`\\.`[^`]*`\\.)?[`']([^`']+)[`'](?: at row \\d+| doesn't.*| cannot.*)?$|no shard for a row whose (\\S+)")
	// A server that has run out of ids gives the last one again.
	lastID = regexp.MustCompile(`^Duplicate entry '(127|255|32767|65535|8388607|16777215|2147483647|4294967295|9223372036854775807)' `)
)

// mayComeOfARow reports whether other rows might be stored without the ones that met an error.
func mayComeOfARow(err error) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && !slices.Contains(outageCodes, e.Number)
}

// blames reports whether an error comes of what an event's payload says. In doubt it does not, for a rejected event is lost.
func (l *layout) blames(err error) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok || e.Number == codeDuplicate && lastID.MatchString(e.Message) {
		return false
	}
	match := namedColumn.FindStringSubmatch(e.Message)
	if match != nil && !l.isPayloads(match[1]+match[2]) {
		return false
	}
	switch class := string(e.SQLState[:2]); e.Number {
	case codeNoDefault, codeRefused:
		return match != nil
	case codeNoPartition:
		return l.partitionedByPayload
	default:
		return class == "22" || class == "23" || slices.Contains(badValueCodes, e.Number)
	}
}

// isPayloads reports whether a column is filled or computed from the payload.
func (l *layout) isPayloads(name string) bool {
	named := func(other string) bool { return strings.EqualFold(other, name) }
	return slices.ContainsFunc(l.computed, named) || slices.ContainsFunc(l.columns, func(c column) bool { return named(c.name) && c.source >= fromPayload })
}
