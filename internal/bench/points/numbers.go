package points

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	// Spaces of any width and apostrophes can only group digits.
	groupMarks = strings.NewReplacer(" ", "_", "\u00a0", "_", "\u202f", "_", "\u2009", "_", "'", "_", "’", "_")
	withPoint  = spelling(`,`, `\.`)
	withComma  = spelling(`\.`, `,`)
)

// spelling takes India's groups of two as well.
func spelling(group, decimal string) *regexp.Regexp {
	return regexp.MustCompile(fmt.Sprintf(`^[+-]?(\d+|[1-9]\d{0,2}([_%[1]s]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(%[2]s\d+)?([eE][+-]?\d+)?$`, group, decimal))
}

func readings(cell string) (point, comma bool) {
	cell = groupMarks.Replace(cell)
	return withPoint.MatchString(cell), withComma.MatchString(cell)
}

func isNumber(cell string) bool {
	point, comma := readings(cell)
	return point || comma
}

func isMissing(cell string) bool {
	switch strings.ToLower(cell) {
	case "", "-", "–", "—", "na", "n/a", "#n/a", "null", "nan":
		return true
	}
	return false
}

// parseNumber takes the table's decimal mark.
func parseNumber(cell, decimal string) (float64, bool) {
	point, comma := readings(cell)
	plain := strings.ReplaceAll(groupMarks.Replace(cell), "_", "")
	switch {
	case decimal == "," && comma:
		plain = strings.NewReplacer(".", "", ",", ".").Replace(plain)
	case decimal == "." && point:
		plain = strings.ReplaceAll(plain, ",", "")
	default:
		return 0, false
	}
	n, err := strconv.ParseFloat(plain, 64)
	return n, err == nil
}

// decimalMark goes by the first number that can be read only one way.
func (t *Table) decimalMark(rows []row, separator rune) (string, error) {
	var unclear string
	var line int
	for _, r := range rows {
		for _, cell := range r.cells {
			switch point, comma := readings(cell); {
			case point && !comma:
				return ".", nil
			case comma && !point:
				return ",", nil
			case point && unclear == "" && strings.ContainsAny(cell, ".,"):
				unclear, line = cell, r.line
			}
		}
	}
	if strings.Contains(unclear, ".") && separator != ',' {
		return "", fmt.Errorf("line %d: the point in %s may mark decimals or thousands; say which mark is for decimals with --decimal . or --decimal ,", line, unclear)
	} else if strings.Contains(unclear, ".") {
		t.note("the point in %s is read as a decimal mark; if it is not one, give --decimal ,", unclear)
	} else if strings.Contains(unclear, ",") {
		t.note("the comma in %s is read as a thousands separator; if it is not one, give --decimal ,", unclear)
	}
	return ".", nil
}
